#include "model/import/settings.h"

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

/* A default stands for a field that is missing, and for a null one that has no other meaning. */
static double default_of(const qm_settings *settings, const json_t *object, const char *key,
                         double otherwise) {
    const bool applies = object == settings->json &&
                         (json_object_get(object, key) == NULL || otherwise == QM_NO_DEFAULT);
    for (size_t i = 0; applies && i < QM_MOST_DEFAULTS && settings->defaults[i].key != NULL; i++) {
        if (strcmp(settings->defaults[i].key, key) == 0) {
            return settings->defaults[i].value;
        }
    }
    return otherwise;
}

uint32_t qm_settings_count(qm_settings *settings, const json_t *object, const char *key,
                           uint32_t otherwise) {
    const json_t *value = qm_json_given(object, key);
    otherwise = (uint32_t)default_of(settings, object, key, otherwise);
    if (value == NULL && otherwise != QM_NO_DEFAULT) {
        return otherwise;
    }
    uint64_t count = 0;
    const bool valid = qm_json_whole(value, INT32_MAX, &count) && count > 0;
    qm_settings_require(settings, valid, key, "given as a positive whole number");
    return valid ? (uint32_t)count : 1;
}

uint32_t qm_settings_size(qm_settings *settings, const char *key, uint32_t otherwise,
                          uint32_t most) {
    const uint32_t count = qm_settings_count(settings, settings->json, key, otherwise);
    qm_settings_limit(settings, count, key, most);
    return count;
}

double qm_settings_real(qm_settings *settings, const json_t *object, const char *key,
                        double otherwise) {
    const json_t *value = qm_json_given(object, key);
    const double real =
        value ? json_number_value(value) : default_of(settings, object, key, otherwise);
    const bool valid = real > 0 && real <= FLT_MAX;
    qm_settings_require(settings, valid, key, "given as a positive number");
    return valid ? real : 1;
}

uint32_t qm_settings_whole(qm_settings *settings, const char *key, uint32_t otherwise,
                           uint32_t most) {
    const json_t *value = qm_json_given(settings->json, key);
    uint64_t count = json_object_get(settings->json, key) ? 0 : otherwise;
    const bool valid = value == NULL || qm_json_whole(value, INT32_MAX, &count);
    qm_settings_require(settings, valid, key, "a whole number");
    qm_settings_limit(settings, (uint32_t)count, key, most);
    return valid ? (uint32_t)count : 0;
}

bool qm_settings_flag(qm_settings *settings, const char *key) {
    const json_t *value = qm_json_given(settings->json, key);
    qm_settings_require(settings, value == NULL || json_is_boolean(value), key, "true or false");
    if (json_object_get(settings->json, key) == NULL) {
        return default_of(settings, settings->json, key, false) != 0;
    }
    return json_is_true(value);
}

const json_t *qm_settings_layer_entry(qm_settings *settings, const char *key,
                                      const qm_config *config, uint32_t index) {
    const json_t *list = qm_json_given(settings->json, key);
    qm_settings_require(settings, list == NULL || json_array_size(list) == config->layer_count, key,
                        "a list with an entry for each layer");
    return json_array_get(list, index);
}

const json_t *qm_settings_rope(const qm_settings *settings) {
    const json_t *scaling = qm_json_given(settings->json, "rope_scaling");
    return scaling ? scaling : qm_json_given(settings->json, "rope_parameters");
}
