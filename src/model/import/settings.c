#include "model/import/settings.h"

#include "model/limits.h"

#include <float.h>
#include <string.h>

void qm_settings_require(qm_settings *settings, bool holds, const char *key, const char *wanted) {
    if (!holds && settings->status == QM_OK) {
        settings->status = qm_fail(QM_ERR_DATA, "config.json: '%s' must be %s", key, wanted);
    }
}

void qm_settings_limit(qm_settings *settings, uint32_t count, const char *key, uint32_t most) {
    if (count > most && settings->status == QM_OK) {
        settings->status =
            qm_fail(QM_ERR_DATA, "config.json: '%s' is %u; the limit is %u", key, count, most);
    }
}

void qm_settings_refuse_if(qm_settings *settings, bool present, const char *what) {
    if (present && settings->status == QM_OK) {
        settings->status = qm_fail(QM_ERR_UNSUPPORTED, "config.json: qmill cannot import %s", what);
    }
}

uint32_t qm_settings_count(qm_settings *settings, const json_t *object, const char *key,
                           uint32_t otherwise) {
    const json_t *value = qm_json_given(object, key);
    if (value == NULL && otherwise != QM_NO_DEFAULT) {
        return otherwise;
    }
    uint64_t count = 0;
    const bool valid = qm_json_whole(value, INT32_MAX, &count) && count > 0;
    qm_settings_require(settings, valid, key, "given as a positive whole number");
    return valid ? (uint32_t)count : 1;
}

double qm_settings_real(qm_settings *settings, const json_t *object, const char *key,
                        double otherwise) {
    const json_t *value = qm_json_given(object, key);
    const double real = value ? json_number_value(value) : otherwise;
    const bool valid = real > 0 && real <= FLT_MAX;
    qm_settings_require(settings, valid, key, "given as a positive number");
    return valid ? real : 1;
}

bool qm_settings_flag(qm_settings *settings, const char *key) {
    const json_t *value = qm_json_given(settings->json, key);
    qm_settings_require(settings, value == NULL || json_is_boolean(value), key, "true or false");
    return json_is_true(value);
}

const json_t *qm_settings_layer_entry(qm_settings *settings, const char *key,
                                      const qm_config *config, uint32_t index) {
    const json_t *list = qm_json_given(settings->json, key);
    qm_settings_require(settings, list == NULL || json_array_size(list) == config->layer_count, key,
                        "a list with an entry for each layer");
    return json_array_get(list, index);
}

void qm_settings_read_window(qm_settings *settings, uint32_t if_missing, qm_config *config) {
    const char *key = "sliding_window";
    uint32_t window = json_object_get(settings->json, key) ? 0 : if_missing;
    if (qm_json_given(settings->json, key) != NULL) {
        window = qm_settings_count(settings, settings->json, key, QM_NO_DEFAULT);
    }
    config->usual_layer.window = window;
}

void qm_settings_read_layer_type(qm_settings *settings, qm_config *config, uint32_t index,
                                 bool slides_if_missing) {
    const json_t *entry = qm_settings_layer_entry(settings, "layer_types", config, index);
    bool slides = slides_if_missing;
    if (entry != NULL) {
        const char *type = json_is_string(entry) ? json_string_value(entry) : "";
        slides = strcmp(type, "sliding_attention") == 0;
        qm_settings_refuse_if(settings, !slides && strcmp(type, "full_attention") != 0,
                              "layer_types other than full_attention and sliding_attention");
        qm_settings_require(settings, !slides || config->usual_layer.window != 0, "sliding_window",
                            "set and in use, since layer_types has sliding_attention");
    }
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
    const char *key = "max_window_layers";
    const json_t *value = qm_json_given(settings->json, key);
    uint64_t full_layers = 28;
    if (value != NULL && config->usual_layer.window != 0) {
        qm_settings_require(settings, qm_json_whole(value, INT32_MAX, &full_layers), key,
                            "a whole number");
    }
    qm_settings_read_layer_type(settings, config, index, index >= full_layers);
}

void qm_settings_read_experts(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    const char *key = qm_json_given(json, "num_experts") ? "num_experts" : "num_local_experts";
    config->usual_layer.ffn = QM_FFN_EXPERTS;
    config->experts = qm_settings_count(settings, json, key, QM_NO_DEFAULT);
    config->experts_used = qm_settings_count(settings, json, "num_experts_per_tok", QM_NO_DEFAULT);
    qm_settings_limit(settings, config->experts, key, QM_MAX_EXPERTS);
    qm_settings_require(settings, config->experts_used <= config->experts, "num_experts_per_tok",
                        "at most the number of experts");
}
