#include "model/import/settings.h"

#include "model/limits.h"

#include <float.h>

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

void qm_settings_read_window(qm_settings *settings, uint32_t if_missing, qm_config *config) {
    const char *key = "sliding_window";
    uint32_t window = json_object_get(settings->json, key) ? 0 : if_missing;
    if (qm_json_given(settings->json, key) != NULL) {
        window = qm_settings_count(settings, settings->json, key, QM_NO_DEFAULT);
    }
    config->usual_layer.window = window < config->trained_context ? window : 0;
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
