/* libqmill-model: writing a quantized GGUF from another GGUF or a Hugging Face folder. */
#ifndef QMILL_QUANTIZE_H
#define QMILL_QUANTIZE_H

#include <qmill/device.h>

QM_BEGIN_DECLS

/* Gives `type` to the weight matrices in whose GGUF name the regular expression is found. */
typedef struct qm_type_override {
    const char *pattern;
    qm_type type;
} qm_type_override;

/* Where the work stands. Valid during the callback only. */
typedef struct qm_quantize_progress {
    double fraction;              /* of the whole model */
    const qm_gguf_tensor *tensor; /* as it is being written; it has no data */
    qm_type wanted_type;          /* differs from the tensor's if its rows did not fit the blocks */
    bool tensor_done;             /* true once for each tensor */
    double error;                 /* once done: RMS of the error, over RMS of the source's values */
} qm_quantize_progress;

/* Called often, on the caller's thread. To stop the work, return qm_fail(...). */
typedef qm_status (*qm_quantize_fn)(const qm_quantize_progress *progress, void *user);

typedef struct qm_quantize_options {
    size_t size;
    bool pure; /* give every matrix the mix's main type */
    /* The first match wins, over the mix and over `pure`. Each must match some matrix. */
    const qm_type_override *overrides;
    size_t override_count;
    qm_quantize_fn progress;
    void *progress_user;
    qm_log_fn log; /* told, on the caller's thread, of what in the source is left out */
    void *log_user;
} qm_quantize_options;

/* The names of the mixes, such as "q8_0" and "q4_k_m", then NULL. A mix gives each tensor a type.
 */
QM_API const char *qm_mix_name(size_t index);

/* Converts on the device's workers, a few rows at a time. The bytes written do not depend on the
 * number of threads. `mix` may be in either case, and `options` may be NULL. After a failure,
 * `output` is as it was before. It cannot be one of the source's files. */
QM_API qm_status qm_quantize(qm_device *device, const char *source, const char *output,
                             const char *mix, const qm_quantize_options *options);

QM_END_DECLS

#endif
