/* The sampling that a file recommends, in llama.cpp's keys. */
#include "base/common.h"
#include "model/metadata.h"

#include <qmill/text.h>

static qm_status read_number(const qm_gguf *file, const char *key, double least, double most,
                             double *value) {
    QM_TRY(qm_metadata_float(file, key, QM_OPTIONAL, value));
    if (!(*value >= least && *value <= most)) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is %g; it must be from %g to %g", key, *value,
                       least, most);
    }
    return QM_OK;
}

static qm_status read_float(const qm_gguf *file, const char *key, double least, double most,
                            float *field) {
    double value = *field;
    QM_TRY(read_number(file, key, least, most, &value));
    *field = (float)value;
    return QM_OK;
}

/* -1 is no limit, as is any other count that large. */
static qm_status read_count(const qm_gguf *file, const char *key, uint32_t *field) {
    double value = *field;
    QM_TRY(read_number(file, key, -1, UINT32_MAX, &value));
    *field = value < 0 ? INT32_MAX : (uint32_t)value;
    return QM_OK;
}

static qm_status find_unused(const qm_gguf *file, const char **unused_key) {
    static const char *const switches[] = {"general.sampling.mirostat",
                                           "general.sampling.xtc_probability"};
    static const char order[] = "general.sampling.sequence";
    *unused_key = qm_gguf_find_entry(file, order) ? order : NULL;
    for (size_t i = 0; i < QM_COUNT(switches); i++) {
        double value = 0;
        QM_TRY(qm_metadata_float(file, switches[i], QM_OPTIONAL, &value));
        *unused_key = value != 0 ? switches[i] : *unused_key;
    }
    return QM_OK;
}

qm_status qm_sampler_defaults(const qm_gguf *file, qm_sampler_options *options,
                              const char **unused_key) {
    QM_TRY(qm_check_pointer(file, "file"));
    QM_TRY(qm_check_pointer(unused_key, "unused_key"));
    qm_sampler_options own = QM_SAMPLER_DEFAULTS;
    QM_TRY(read_float(file, "general.sampling.temp", 0, 1000, &own.temperature));
    QM_TRY(read_count(file, "general.sampling.top_k", &own.top_k));
    QM_TRY(read_float(file, "general.sampling.top_p", 0, 1, &own.top_p));
    QM_TRY(read_float(file, "general.sampling.min_p", 0, 1, &own.min_p));
    QM_TRY(read_float(file, "general.sampling.penalty_repeat", 0.01, 1000, &own.repeat_penalty));
    QM_TRY(read_count(file, "general.sampling.penalty_last_n", &own.repeat_last_n));
    own.top_k = own.top_p == 0 ? 1 : own.top_k; /* in a file, that keeps the best token alone */
    QM_TRY(find_unused(file, unused_key));
    return qm_write_sized(options, &own, sizeof own, "qm_sampler_options");
}
