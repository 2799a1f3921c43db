/* From a config to a GGUF's metadata, in the form that llama.cpp reads. */
#include "base/common.h"
#include "model/arch/arch.h"
#include "model/arch/shared/keys.h"
#include "model/entries.h"
#include "model/limits.h"

/* Zeros are left out, except for Gemma 4's, which llama.cpp requires. */
static void write_plain_key(qm_entries *entries, const qm_plain_key *key, const qm_config *config) {
    const void *field = (const char *)config + key->offset;
    if (key->most == 0 && *(const float *)field != 0) {
        qm_put_f32(entries, key->name, *(const float *)field);
    } else if (key->most != 0 &&
               (*(const uint32_t *)field != 0 || key->feature == QM_HAS_LAYER_VARIETY)) {
        qm_put_u32(entries, key->name, *(const uint32_t *)field);
    }
}

/* One count if all the layers have the same, and otherwise a list. */
static void write_layer_count(qm_entries *entries, const char *key, const qm_config *config,
                              size_t offset) {
    uint32_t counts[QM_MAX_LAYERS] = {0};
    bool all_same = true;
    for (uint32_t i = 0; i < qm_config_all_layers(config); i++) {
        counts[i] = *(const uint32_t *)((const char *)&config->layers[i] + offset);
        all_same &= counts[i] == counts[0];
    }
    if (all_same) {
        qm_put_u32(entries, key, counts[0]);
    } else {
        qm_put_array(entries, key, QM_GGUF_I32, counts, qm_config_all_layers(config));
    }
}

/* The N for which all layers slide but every Nth, or 0 if there is none. */
static uint32_t find_period(const uint8_t *slides, uint32_t count) {
    uint32_t period = 1;
    while (period <= count && slides[period - 1]) {
        period++;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (slides[i] != ((i + 1) % period != 0)) {
            return 0;
        }
    }
    return period;
}

/* Where an architecture has no pattern of its own, a window is left out if it covers the whole
 * context, and the pattern if every layer slides. */
static void write_window(qm_entries *entries, const qm_config *config) {
    const bool has_pattern = config->architecture->window_period != 0;
    const uint32_t layers = qm_config_all_layers(config);
    uint8_t slides[QM_MAX_LAYERS];
    uint32_t sliding_layers = 0;
    for (uint32_t i = 0; i < layers; i++) {
        const uint32_t window = config->layers[i].window;
        slides[i] = window != 0 && (has_pattern || window < config->trained_context);
        sliding_layers += slides[i];
    }
    if (sliding_layers > 0 || has_pattern) {
        qm_put_u32(entries, QM_KEY_WINDOW, config->usual_layer.window);
    }
    const bool takes_period = has_pattern && !qm_has_feature(config, QM_HAS_LAYER_VARIETY);
    const uint32_t period = takes_period ? find_period(slides, layers) : 0;
    if (period != 0) {
        qm_put_u32(entries, QM_KEY_WINDOW_PATTERN, period);
    } else if (has_pattern || (sliding_layers > 0 && sliding_layers < layers)) {
        qm_put_array(entries, QM_KEY_WINDOW_PATTERN, QM_GGUF_BOOL, slides, layers);
    }
}

static void write_rope(qm_entries *entries, const qm_config *config) {
    const qm_rope_config *rope = &config->usual_layer.rope;
    const bool yarn = rope->scaling == QM_SCALING_YARN;
    qm_put_u32(entries, QM_KEY_ROPE_SIZE, 2 * rope->pairs);
    qm_put_f32(entries, QM_KEY_ROPE_BASE, rope->base);
    if (yarn || rope->scaling == QM_SCALING_LINEAR) {
        qm_put_text(entries, QM_KEY_ROPE_SCALING, yarn ? "yarn" : "linear");
        qm_put_f32(entries, QM_KEY_ROPE_FACTOR, rope->factor);
    }
    if (yarn || rope->scaling == QM_SCALING_LONG || config->temperature != 0) {
        qm_put_u32(entries, QM_KEY_ROPE_CONTEXT, rope->original_context);
    }
    if (rope->attention_factor != 1) {
        qm_put_f32(entries, QM_KEY_ROPE_MAGNITUDE, rope->attention_factor);
    }
    if (qm_has_feature(config, QM_HAS_SLIDING_ROPE)) {
        qm_put_f32(entries, QM_KEY_ROPE_BASE QM_SLIDING, config->sliding_layer.rope.base);
    }
}

static void write_features(qm_entries *entries, const qm_config *config) {
    if (qm_has_feature(config, QM_HAS_SIGMOID_ROUTER)) {
        qm_put_u32(entries, QM_KEY_ROUTER, QM_ROUTER_SIGMOID);
        qm_put_bool(entries, QM_KEY_EXPERT_NORM, true);
        qm_put_u32(entries, "expert_shared_count", config->shared_experts);
    }
    if (qm_has_feature(config, QM_HAS_DELTA_NET)) {
        /* The sections say which pairs follow an image's rows and columns. In text all agree. */
        const uint32_t pairs = config->usual_layer.rope.pairs;
        const uint32_t sections[] = {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0};
        qm_put_array(entries, QM_KEY_ROPE_SECTIONS, QM_GGUF_I32, sections, QM_COUNT(sections));
        qm_put_u32(entries, QM_KEY_DELTA_WIDTH,
                   config->delta_value_heads * config->delta_head_size);
    }
    if (qm_has_feature(config, QM_HAS_LAYER_VARIETY)) {
        const qm_layer_config *sliding = &config->sliding_layer;
        qm_put_u32(entries, QM_KEY_KEY_SIZE QM_SLIDING, sliding->key_size);
        qm_put_u32(entries, QM_KEY_VALUE_SIZE QM_SLIDING, sliding->value_size);
        qm_put_u32(entries, QM_KEY_ROPE_SIZE QM_SLIDING, 2 * sliding->rope.pairs);
    }
}

qm_status qm_config_write(const qm_config *config, qm_gguf_writer *writer) {
    qm_entries entries = {.writer = writer, .prefix = config->architecture->name};
    qm_put_u32(&entries, "vocab_size", config->vocab_size);
    qm_put_u32(&entries, QM_KEY_LAYERS, qm_config_all_layers(config));
    for (const qm_plain_key *key = qm_plain_keys; key->name != NULL; key++) {
        if (qm_has_feature(config, key->feature)) {
            write_plain_key(&entries, key, config);
        }
    }
    write_layer_count(&entries, QM_KEY_FFN_WIDTH, config, offsetof(qm_layer_config, ffn_width));
    write_layer_count(&entries, QM_KEY_HEADS, config, offsetof(qm_layer_config, heads));
    write_layer_count(&entries, QM_KEY_KV_HEADS, config, offsetof(qm_layer_config, kv_heads));
    qm_put_u32(&entries, QM_KEY_KEY_SIZE, config->usual_layer.key_size);
    qm_put_u32(&entries, QM_KEY_VALUE_SIZE, config->usual_layer.value_size);
    write_window(&entries, config);
    write_rope(&entries, config);
    write_features(&entries, config);
    return entries.status;
}
