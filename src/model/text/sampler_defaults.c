/* The sampling that a file recommends, in llama.cpp's keys. */
#include "base/common.h"
#include "model/metadata.h"

#include <qmill/text.h>

typedef struct advice {
    const qm_gguf *file;
    const char *unused_key;
} advice;

/* A value that makes no sense must not keep the model from running. */
static double read_number(advice *a, const char *key, double least, double most, double usual) {
    double value = usual;
    if (qm_metadata_float(a->file, key, QM_OPTIONAL, &value) != QM_OK ||
        !(value >= least && value <= most)) {
        a->unused_key = key;
        return usual;
    }
    return value;
}

static void read_float(advice *a, const char *key, double least, double most, float *field) {
    *field = (float)read_number(a, key, least, most, *field);
}

/* -1 is no limit, as is any other count that large. */
static void read_count(advice *a, const char *key, uint32_t *field) {
    const double value = read_number(a, key, -1, UINT32_MAX, *field);
    *field = value < 0 ? INT32_MAX : (uint32_t)value;
}

qm_status qm_sampler_defaults(const qm_gguf *file, qm_sampler_options *options,
                              const char **unused_key) {
    QM_TRY(qm_check_pointer(file, "file"));
    QM_TRY(qm_check_pointer(unused_key, "unused_key"));
    qm_sampler_options own = QM_SAMPLER_DEFAULTS;
    static const char order[] = "general.sampling.sequence";
    advice a = {file, qm_gguf_find_entry(file, order) ? order : NULL};
    read_float(&a, "general.sampling.temp", 0, 1000, &own.temperature);
    read_count(&a, "general.sampling.top_k", &own.top_k);
    read_float(&a, "general.sampling.top_p", 0, 1, &own.top_p);
    read_float(&a, "general.sampling.min_p", 0, 1, &own.min_p);
    read_float(&a, "general.sampling.penalty_repeat", 0.01, 1000, &own.repeat_penalty);
    read_count(&a, "general.sampling.penalty_last_n", &own.repeat_last_n);
    own.top_k = own.top_p == 0 ? 1 : own.top_k; /* in a file, that keeps the best token alone */

    /* qmill lacks these samplers, so they can only be off. */
    read_number(&a, "general.sampling.mirostat", 0, 0, 0);
    read_number(&a, "general.sampling.xtc_probability", 0, 0, 0);
    *unused_key = a.unused_key;
    return qm_write_sized(options, &own, sizeof own, "qm_sampler_options");
}
