/* The groups of config.json's fields that several model types have. */
#include "model/import/settings.h"
#include "model/limits.h"

#include <stdio.h>
#include <string.h>

void qm_settings_read_biases(qm_settings *settings, qm_config *config) {
    if (qm_settings_flag(settings, "attention_bias")) {
        config->biases |= QM_BIAS_QKV | QM_BIAS_ATTENTION_OUTPUT;
    }
    if (qm_settings_flag(settings, "mlp_bias")) {
        config->biases |= QM_BIAS_FFN;
    }
}

void qm_settings_read_window(qm_settings *settings, uint32_t if_missing, qm_config *config) {
    const char *key = "sliding_window";
    uint32_t window = json_object_get(settings->json, key) ? 0 : if_missing;
    if (qm_json_given(settings->json, key) != NULL) {
        window = qm_settings_count(settings, settings->json, key, QM_NO_DEFAULT);
    }
    config->usual_layer.window = window;
}

bool qm_settings_layer_is(qm_settings *settings, const qm_config *config, uint32_t index,
                          const char *type, bool if_missing) {
    const json_t *entry = qm_settings_layer_entry(settings, "layer_types", config, index);
    if (entry == NULL) {
        return if_missing;
    }
    const char *given = json_is_string(entry) ? json_string_value(entry) : "";
    char others[80];
    snprintf(others, sizeof others, "layer_types other than full_attention and %s", type);
    qm_settings_refuse_if(settings,
                          strcmp(given, type) != 0 && strcmp(given, "full_attention") != 0, others);
    return strcmp(given, type) == 0;
}

void qm_settings_read_layer_type(qm_settings *settings, qm_config *config, uint32_t index,
                                 bool slides_if_missing) {
    const bool has_window = config->usual_layer.window != 0;
    const bool slides = qm_settings_layer_is(settings, config, index, "sliding_attention",
                                             slides_if_missing && has_window);
    qm_settings_require(settings, !slides || has_window, "sliding_window",
                        "set and in use, since layer_types has sliding_attention");
    if (!slides) {
        config->layers[index].window = 0;
    }
}

void qm_settings_read_qwen_window(qm_settings *settings, qm_config *config) {
    if (qm_settings_flag(settings, "use_sliding_window")) {
        qm_settings_read_window(settings, 4096, config);
    }
}

void qm_settings_read_qwen_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    const bool has_window = config->usual_layer.window != 0;
    const uint32_t full_layers =
        has_window ? qm_settings_whole(settings, "max_window_layers", 28, INT32_MAX) : UINT32_MAX;
    qm_settings_read_layer_type(settings, config, index, index >= full_layers);
}

/* Of a field's names, the first that is given, or else the last. */
static const char *name_in_use(const qm_settings *settings, const char *const *names) {
    while (names[1] != NULL && qm_json_given(settings->json, names[0]) == NULL) {
        names++;
    }
    return names[0];
}

void qm_settings_read_experts(qm_settings *settings, const char *width_key, qm_config *config) {
    const json_t *json = settings->json;
    const char *all = name_in_use(
        settings, (const char *[]){"num_experts", "n_routed_experts", "num_local_experts", NULL});
    const char *used =
        name_in_use(settings, (const char *[]){"top_k_experts", "num_experts_per_tok", NULL});
    config->experts = qm_settings_count(settings, json, all, QM_NO_DEFAULT);
    config->experts_used = qm_settings_count(settings, json, used, QM_NO_DEFAULT);
    config->expert_width = qm_settings_count(settings, json, width_key, QM_NO_DEFAULT);
    qm_settings_limit(settings, config->experts, all, QM_MAX_EXPERTS);
    qm_settings_limit(settings, config->expert_width, width_key, QM_MAX_WIDTH);
    qm_settings_require(settings, config->experts_used <= config->experts, used,
                        "at most the number of experts");
}

void qm_settings_read_gemma(qm_settings *settings, uint32_t usual_window, qm_config *config) {
    const json_t *json = settings->json;
    const char *cap = "final_logit_softcapping";
    qm_settings_read_window(settings, usual_window, config);
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "attention_bias"),
                          "attention_bias in a Gemma model");
    qm_settings_refuse_if(settings, qm_json_given(json, "attn_logit_softcapping") != NULL,
                          "attn_logit_softcapping");
    if (qm_json_given(json, cap) != NULL) {
        config->logit_cap = (float)qm_settings_real(settings, json, cap, QM_NO_DEFAULT);
        qm_settings_require(settings, config->logit_cap >= 1 && config->logit_cap <= 256, cap,
                            "from 1 to 256");
    }
}

/* A GGUF can say only that every Nth layer attends. With layer_types, the first such gives N. */
static uint32_t read_attention_interval(qm_settings *settings, const qm_config *config) {
    if (qm_json_given(settings->json, "layer_types") == NULL) {
        return qm_settings_size(settings, "full_attention_interval", 4, QM_MAX_LAYERS);
    }
    uint32_t linear = 0;
    while (linear < config->layer_count && settings->status == QM_OK &&
           qm_settings_layer_is(settings, config, linear, "linear_attention", false)) {
        linear++;
    }
    return linear + 1;
}

void qm_settings_read_delta_net(qm_settings *settings, qm_config *config) {
    config->taps = qm_settings_size(settings, "linear_conv_kernel_dim", 4, QM_MAX_TAPS);
    config->delta_key_heads = qm_settings_size(settings, "linear_num_key_heads", 16, QM_MAX_HEADS);
    config->delta_value_heads =
        qm_settings_size(settings, "linear_num_value_heads", 32, QM_MAX_HEADS);
    config->delta_head_size =
        qm_settings_size(settings, "linear_key_head_dim", 128, QM_MAX_HEAD_SIZE);
    config->attention_interval = read_attention_interval(settings, config);
    qm_settings_require(settings, config->taps >= 2, "linear_conv_kernel_dim", "at least 2");
    qm_settings_require(settings, config->delta_value_heads % config->delta_key_heads == 0,
                        "linear_num_value_heads", "a multiple of linear_num_key_heads");
    qm_settings_refuse_if(settings,
                          qm_settings_size(settings, "linear_value_head_dim", 128,
                                           QM_MAX_HEAD_SIZE) != config->delta_head_size,
                          "a linear_value_head_dim other than linear_key_head_dim");
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "attention_bias"),
                          "attention_bias in a Qwen3.5 model");
    qm_settings_refuse_if(settings,
                          json_array_size(qm_json_given(settings->json, "mlp_only_layers")) > 0,
                          "a model with mlp_only_layers");
}

void qm_settings_check_delta_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    const bool is_linear = (index + 1) % config->attention_interval != 0;
    qm_settings_refuse_if(
        settings,
        qm_settings_layer_is(settings, config, index, "linear_attention", is_linear) != is_linear,
        "layer_types in which full_attention does not come at even intervals");
}
