#include "model/import/rope.h"

#include "base/common.h"
#include "model/arch/arch.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    qm_rope_scaling scaling;
    uint32_t feature;
} scalings[] = {
    {"default", QM_SCALING_NONE},
    {"linear", QM_SCALING_LINEAR},
    {"llama3", QM_SCALING_LLAMA3, QM_HAS_ROPE_DIVISORS},
    {"proportional", QM_SCALING_PROPORTIONAL, QM_HAS_ROPE_DIVISORS},
    {"longrope", QM_SCALING_LONG, QM_HAS_LONG_ROPE},
    {"su", QM_SCALING_LONG, QM_HAS_LONG_ROPE}, /* older names in Phi-3 */
    {"yarn", QM_SCALING_LONG, QM_HAS_LONG_ROPE},
    {"yarn", QM_SCALING_YARN},
};

static qm_rope_scaling read_scaling(qm_settings *s, const json_t *json, const qm_config *config) {
    const char *key = qm_json_given(json, "rope_type") ? "rope_type" : "type";
    const char *name = qm_json_given(json, key) ? qm_json_text(json, key) : "default";
    for (size_t i = 0; i < QM_COUNT(scalings); i++) {
        if (strcmp(name, scalings[i].name) == 0 && qm_has_feature(config, scalings[i].feature)) {
            return scalings[i].scaling;
        }
    }
    char what[96];
    snprintf(what, sizeof what, "RoPE of type '%.40s' for this model_type", name);
    qm_settings_refuse_if(s, true, what);
    return QM_SCALING_NONE;
}

/* GGUF has keys for beta_fast and beta_slow, but llama.cpp ignores them for most architectures. */
static void read_yarn(qm_settings *s, const json_t *json, const qm_config *config,
                      qm_rope_config *rope) {
    qm_settings_require(s, rope->factor >= 1, "factor", "at least 1");
    qm_settings_refuse_if(s, qm_settings_real(s, json, "beta_fast", 32) != 32,
                          "YaRN with a beta_fast other than 32");
    qm_settings_refuse_if(s, qm_settings_real(s, json, "beta_slow", 1) != 1,
                          "YaRN with a beta_slow other than 1");
    const json_t *truncate = json_object_get(json, "truncate");
    rope->unrounded = truncate != NULL && !json_is_true(truncate);
    qm_settings_refuse_if(s, rope->unrounded != qm_has_feature(config, QM_HAS_UNROUNDED_YARN),
                          rope->unrounded ? "YaRN without truncate"
                                          : "YaRN with truncate for this model_type");
    const double weight = json_number_value(json_object_get(json, "mscale"));
    const double all_weight = json_number_value(json_object_get(json, "mscale_all_dim"));
    const double own = qm_rope_yarn_magnitude(rope, 1);
    double magnitude = own;
    if (weight > 0 && all_weight > 0) {
        magnitude = qm_rope_yarn_magnitude(rope, weight) / qm_rope_yarn_magnitude(rope, all_weight);
    }
    /* config.json's attention_factor replaces YaRN's own, while a GGUF's multiplies it. */
    rope->attention_factor = qm_settings_real(s, json, "attention_factor", magnitude) / own;
}

static void read_long_rope(qm_settings *s, const json_t *json, const qm_config *config,
                           qm_rope_config *rope) {
    const double original = rope->original_context;
    const double factor = qm_settings_real(s, json, "factor", config->trained_context / original);
    const double usual = sqrt(1 + log(fmax(factor, 1)) / log(fmax(original, 2)));
    rope->attention_factor = qm_settings_real(s, json, "attention_factor", usual);
}

static void read_scaled(qm_settings *s, const json_t *json, const qm_config *config,
                        qm_rope_config *rope) {
    switch (rope->scaling) {
    case QM_SCALING_NONE:
        return;
    case QM_SCALING_LONG:
        read_long_rope(s, json, config, rope);
        return;
    case QM_SCALING_PROPORTIONAL:
        rope->factor = qm_settings_real(s, json, "factor", 1);
        return;
    default:
        rope->factor = qm_settings_real(s, json, "factor", QM_NO_DEFAULT);
    }
    if (rope->scaling == QM_SCALING_YARN) {
        read_yarn(s, json, config, rope);
    } else if (rope->scaling == QM_SCALING_LLAMA3) {
        rope->slow_turns = qm_settings_real(s, json, "low_freq_factor", QM_NO_DEFAULT);
        rope->fast_turns = qm_settings_real(s, json, "high_freq_factor", QM_NO_DEFAULT);
    }
}

static void read_layer(qm_settings *s, const json_t *json, double base, const qm_config *config,
                       qm_layer_config *layer) {
    const char *part_key = "partial_rotary_factor";
    const char *context_key = "original_max_position_embeddings";
    qm_rope_config *rope = &layer->rope;
    *rope = qm_rope_default(config->architecture->rope_style, layer->key_size / 2);
    rope->scaling = read_scaling(s, json, config);
    rope->base = qm_settings_real(s, json, "rope_theta", base);
    const uint32_t nested = qm_settings_count(s, json, context_key, config->trained_context);
    rope->original_context = qm_settings_count(s, s->json, context_key, nested);

    const double part =
        qm_settings_real(s, json, part_key, qm_settings_real(s, s->json, part_key, 1));
    qm_settings_require(s, part <= 1, part_key, "at most 1");
    rope->turning_pairs = (uint32_t)(fmin(part, 1) * layer->key_size) / 2;
    if (rope->scaling != QM_SCALING_PROPORTIONAL) {
        qm_settings_refuse_if(s, part != 1 && !qm_has_feature(config, QM_HAS_PARTIAL_ROPE),
                              "a partial_rotary_factor other than 1");
        rope->pairs = rope->turning_pairs;
    }
    read_scaled(s, json, config, rope);
}

void qm_import_rope(qm_settings *s, qm_config *config) {
    const json_t *json = qm_settings_rope(s);
    const json_t *parameters = qm_json_given(s->json, "rope_parameters");
    const json_t *full = qm_json_given(json, "full_attention");
    qm_settings_require(s, json == NULL || json_is_object(json),
                        json == parameters ? "rope_parameters" : "rope_scaling", "an object");
    qm_settings_refuse_if(s, full != NULL && !qm_has_feature(config, QM_HAS_SLIDING_ROPE),
                          "RoPE that differs by layer");
    qm_settings_refuse_if(s, qm_settings_flag(s, "rope_interleaved"), "rope_interleaved");

    double base = qm_settings_real(s, s->json, "rope_theta", QM_NO_DEFAULT);
    base = qm_settings_real(s, parameters, "rope_theta", base);
    base = qm_settings_real(s, qm_json_given(parameters, "full_attention"), "rope_theta", base);
    read_layer(s, full ? full : json, base, config, &config->usual_layer);
    if (qm_has_feature(config, QM_HAS_SLIDING_ROPE)) {
        read_layer(s, qm_json_given(parameters, "sliding_attention"),
                   qm_settings_real(s, s->json, "rope_local_base_freq", 1e4), config,
                   &config->sliding_layer);
        qm_settings_refuse_if(s, config->sliding_layer.rope.scaling != QM_SCALING_NONE,
                              "scaled RoPE for sliding_attention");
    }
}

static void read_factors(qm_settings *s, const char *key, uint32_t pairs, float *divisors) {
    const json_t *list = qm_json_given(qm_settings_rope(s), key);
    bool valid = json_array_size(list) == pairs;
    for (uint32_t pair = 0; pair < pairs; pair++) {
        const double factor = json_number_value(json_array_get(list, pair));
        valid &= factor > 0 && factor < 1e30;
        divisors[pair] = valid ? (float)factor : 1;
    }
    qm_settings_require(s, valid, key, "a list with a positive number for each pair");
}

/* llama.cpp needs the tensor for Gemma 4, even if it is all ones. */
bool qm_import_rope_divisors(qm_settings *s, const qm_config *config, uint32_t role,
                             float *divisors) {
    const qm_rope_config *rope = &config->usual_layer.rope;
    if (role != QM_TENSOR_ROPE_DIVISORS) {
        if (rope->scaling == QM_SCALING_LONG) {
            read_factors(s, role == QM_TENSOR_LONG_DIVISORS ? "long_factor" : "short_factor",
                         rope->pairs, divisors);
        }
        return rope->scaling == QM_SCALING_LONG;
    }
    const bool divides =
        rope->scaling == QM_SCALING_LLAMA3 || rope->scaling == QM_SCALING_PROPORTIONAL;
    for (uint32_t pair = 0; pair < rope->pairs; pair++) {
        divisors[pair] = divides ? qm_rope_divisor(rope, pair) : 1;
    }
    return divides || qm_has_feature(config, QM_HAS_LAYER_VARIETY);
}
