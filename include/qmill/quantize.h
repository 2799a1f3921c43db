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

/* A text that is cut into chunks, each of which the model reads from its start. */
typedef struct qm_calibration_text {
    size_t size;
    const char *text;
    size_t length;
    uint32_t chunk_size;  /* in tokens; 0 for 512 */
    uint32_t most_chunks; /* 0 for all, or in qm_quantize() for 65,536 tokens */
} qm_calibration_text;

typedef struct qm_quantize_options {
    size_t size;
    bool pure; /* give every matrix the mix's main type */
    /* The first match wins, over the mix and over `pure`. Each must match some matrix. */
    const qm_type_override *overrides;
    size_t override_count;
    qm_quantize_fn progress;
    void *progress_user;
    qm_log_fn log; /* told, on the caller's thread, of what is left out or not calibrated */
    void *log_user;

    /* At most one of these, which need a CPU device. */
    const char *importance_path; /* an importance matrix, in either of llama.cpp's formats */
    const qm_calibration_text *calibration; /* better: rounding errors are also fed forward */
} qm_quantize_options;

/* A mix gives each tensor a type. These are their names, such as "q4_k_m", then NULL. */
QM_API const char *qm_mix_name(size_t index);

/* Converts on the device's workers, a few rows at a time. The bytes written do not depend on the
 * number of threads. `mix` may be in either case, and `options` may be NULL. After a failure,
 * `output` is as it was before. It cannot be one of the source's files. */
QM_API qm_status qm_quantize(qm_device *device, const char *source, const char *output,
                             const char *mix, const qm_quantize_options *options);

typedef struct qm_importance_options {
    size_t size;
    qm_status (*progress)(double fraction, void *user); /* as a qm_quantize_fn */
    qm_log_fn log;
    void *user; /* for both */
} qm_importance_options;

/* Writes the importance matrix of a GGUF model, as llama.cpp does. `options` may be NULL. After a
 * failure, `output` is as it was before. */
QM_API qm_status qm_importance_write(qm_device *device, const char *model, const char *output,
                                     const qm_calibration_text *text,
                                     const qm_importance_options *options);

QM_END_DECLS

#endif
