/* The fields that every model type has. A type's description reads the others. */
#include "model/import/config.h"

#include "base/common.h"
#include "model/limits.h"

#include <string.h>

enum { MAX_HEAD_SIZE = 1024 };

static const char *const scaling_names[] = {
    [QM_SCALING_NONE] = "default",
    [QM_SCALING_LINEAR] = "linear",
    [QM_SCALING_YARN] = "yarn",
    [QM_SCALING_LLAMA3] = "llama3",
};

static qm_status check_kind(const json_t *json) {
    const json_t *quantization = qm_json_given(json, "quantization_config");
    if (quantization != NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "config.json: the checkpoint is already quantized (quant_method '%s'): "
                       "start from the original weights",
                       qm_json_text(quantization, "quant_method"));
    }
    if (qm_json_given(json, "hidden_act") != NULL && !qm_json_says(json, "hidden_act", "silu") &&
        !qm_json_says(json, "hidden_act", "swish")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "config.json: qmill cannot import hidden_act '%s', only silu",
                       qm_json_text(json, "hidden_act"));
    }
    return QM_OK;
}

static uint32_t read_size(qm_settings *s, const char *key, uint32_t most) {
    const uint32_t size = qm_settings_count(s, s->json, key, QM_NO_DEFAULT);
    qm_settings_limit(s, size, key, most);
    return size;
}

static void read_model(qm_settings *s, const qm_model_type *type, qm_config *config) {
    config->vocab_size = read_size(s, "vocab_size", QM_MAX_TOKENS);
    config->layer_count = read_size(s, "num_hidden_layers", QM_MAX_LAYERS);
    config->width = read_size(s, "hidden_size", QM_MAX_WIDTH);
    config->trained_context =
        qm_settings_count(s, s->json, "max_position_embeddings", type->context);
    config->norm_epsilon = (float)qm_settings_real(s, s->json, "rms_norm_eps", type->norm_epsilon);
    config->tied = qm_settings_flag(s, "tie_word_embeddings");
    config->biases = type->biases;
}

static void read_usual_layer(qm_settings *s, const qm_model_type *type, qm_config *config) {
    qm_layer_config *layer = &config->usual_layer;
    layer->norms = config->architecture->norms;
    layer->ffn = QM_FFN_DENSE;
    layer->ffn_width = read_size(s, "intermediate_size", QM_MAX_WIDTH);
    layer->heads = qm_settings_count(s, s->json, "num_attention_heads", QM_NO_DEFAULT);
    layer->kv_heads = qm_settings_count(s, s->json, "num_key_value_heads", layer->heads);
    const uint32_t usual_size = type->head_size ? type->head_size : config->width / layer->heads;
    layer->key_size = qm_settings_count(s, s->json, "head_dim", usual_size);
    layer->value_size = layer->key_size;
    layer->rope = qm_rope_default(config->architecture->rope_style, layer->key_size / 2);
    qm_settings_require(s, layer->heads % layer->kv_heads == 0, "num_attention_heads",
                        "a multiple of num_key_value_heads");
    qm_settings_require(s, layer->key_size % 2 == 0 && layer->key_size <= MAX_HEAD_SIZE, "head_dim",
                        "even and at most 1024");
}

/* GGUF has keys for beta_fast and beta_slow, but llama.cpp ignores them for these architectures. */
static void read_yarn(qm_settings *s, const json_t *json, qm_rope_config *rope) {
    qm_settings_require(s, rope->factor >= 1, "factor", "at least 1");
    qm_settings_refuse_if(s, qm_settings_real(s, json, "beta_fast", 32) != 32,
                          "YaRN with a beta_fast other than 32");
    qm_settings_refuse_if(s, qm_settings_real(s, json, "beta_slow", 1) != 1,
                          "YaRN with a beta_slow other than 1");
    qm_settings_refuse_if(s, json_is_false(json_object_get(json, "truncate")),
                          "YaRN without truncate");
    qm_settings_refuse_if(s, json_number_value(json_object_get(json, "mscale_all_dim")) != 0,
                          "YaRN with mscale_all_dim");
    /* config.json's attention_factor replaces YaRN's own, while a GGUF's multiplies it. */
    const double own = qm_rope_magnitude(rope);
    rope->attention_factor = qm_settings_real(s, json, "attention_factor", own) / own;
}

static qm_status find_scaling(const json_t *json, qm_rope_scaling *scaling) {
    const char *key = qm_json_given(json, "rope_type") ? "rope_type" : "type";
    const char *name = qm_json_given(json, key) ? qm_json_text(json, key) : "default";
    for (size_t i = 0; i < QM_COUNT(scaling_names); i++) {
        if (strcmp(name, scaling_names[i]) == 0) {
            *scaling = (qm_rope_scaling)i;
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "config.json: qmill cannot import RoPE of type '%s', only default, linear, "
                   "yarn and llama3",
                   name);
}

/* transformers 4 writes rope_theta and rope_scaling. Version 5 has both in rope_parameters. */
static qm_status read_rope(qm_settings *s, const qm_model_type *type, qm_config *config) {
    const char *key = qm_json_given(s->json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *json = qm_json_given(s->json, key);
    qm_rope_config *rope = &config->usual_layer.rope;
    QM_TRY(find_scaling(json, &rope->scaling));
    qm_settings_require(s, json == NULL || json_is_object(json), key, "an object");
    qm_settings_refuse_if(s, qm_json_given(json, "full_attention") != NULL,
                          "RoPE that differs by layer");
    const double fraction = qm_settings_real(s, s->json, "partial_rotary_factor", 1);
    qm_settings_refuse_if(s, qm_settings_real(s, json, "partial_rotary_factor", fraction) != 1,
                          "a partial_rotary_factor other than 1");
    qm_settings_refuse_if(s, qm_settings_flag(s, "rope_interleaved"), "rope_interleaved");

    const double old_base = qm_settings_real(s, s->json, "rope_theta", type->rope_base);
    const double base =
        qm_settings_real(s, json_object_get(s->json, "rope_parameters"), "rope_theta", old_base);
    rope->base = qm_settings_real(s, json, "rope_theta", base);
    if (rope->scaling == QM_SCALING_NONE) {
        return s->status;
    }
    const char *original = "original_max_position_embeddings";
    const uint32_t nested = qm_settings_count(s, json, original, config->trained_context);
    rope->original_context = qm_settings_count(s, s->json, original, nested);
    rope->factor = qm_settings_real(s, json, "factor", QM_NO_DEFAULT);
    if (rope->scaling == QM_SCALING_YARN) {
        read_yarn(s, json, rope);
    }
    if (rope->scaling == QM_SCALING_LLAMA3) {
        qm_settings_refuse_if(s, !config->architecture->may_have_rope_divisors,
                              "llama3 RoPE for this model_type");
        rope->slow_turns = qm_settings_real(s, json, "low_freq_factor", QM_NO_DEFAULT);
        rope->fast_turns = qm_settings_real(s, json, "high_freq_factor", QM_NO_DEFAULT);
    }
    return s->status;
}

static qm_status read_config(qm_settings *s, const qm_model_type *type, qm_config *config) {
    read_model(s, type, config);
    read_usual_layer(s, type, config);
    QM_TRY(read_rope(s, type, config));
    if (type->read != NULL) {
        type->read(s, config);
    }
    QM_TRY(s->status);
    QM_TRY(qm_config_make_layers(config));
    for (uint32_t i = 0; i < config->layer_count && type->read_layer != NULL; i++) {
        type->read_layer(s, config, i);
    }
    return s->status;
}

qm_status qm_import_config(const json_t *json, const qm_model_type **type, qm_config *config) {
    if (qm_json_says(json, "model_type", "")) {
        return QM_FAIL(QM_ERR_DATA, "config.json has no model_type");
    }
    QM_TRY(qm_find_model_type(qm_json_text(json, "model_type"), &config->architecture, type));
    QM_TRY(check_kind(json));
    return read_config(&(qm_settings){.json = json}, *type, config);
}
