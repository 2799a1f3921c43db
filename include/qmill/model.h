/* libqmill-model: loading a language model, and running it. */
#ifndef QMILL_MODEL_H
#define QMILL_MODEL_H

#include <qmill/plan.h>

QM_BEGIN_DECLS

/* Weights on a device. Read-only: any number of contexts, on any threads, can share them. */
typedef struct qm_model qm_model;

typedef struct qm_model_info {
    const char *architecture;
    uint32_t vocab_size;
    uint32_t layers;
    uint32_t width;
    uint32_t trained_context; /* 0 if the file does not say */
    uint64_t parameters;
    uint64_t weight_bytes;
} qm_model_info;

/* The file and the device must stay open until the model is released. */
QM_API qm_status qm_model_load(qm_device *device, const qm_gguf *file, qm_model **model);
QM_API void qm_model_release(qm_model *model);
QM_API const qm_model_info *qm_model_get_info(const qm_model *model);

/* One sequence of tokens and its F16 KV cache, for one thread at a time. */
typedef struct qm_context qm_context;

typedef struct qm_context_options {
    size_t size;
    uint32_t capacity; /* tokens; default 4096 */
    uint32_t batch;    /* tokens in one dispatch; changes speed and memory, never results */
} qm_context_options;

/* The model must outlive the context. */
QM_API qm_status qm_context_create(qm_model *model, const qm_context_options *options,
                                   qm_context **context);
QM_API void qm_context_release(qm_context *context);

/* Appends `count` tokens, and writes vocab_size logits for each of the last `outputs` of them.
 * After a failure, the sequence is as it was before the call. QM_ERR_LIMIT: they do not fit. */
QM_API qm_status qm_context_eval(qm_context *context, const int32_t *tokens, size_t count,
                                 size_t outputs, float *logits);

/* Forgets all but the first `length` tokens. */
QM_API void qm_context_truncate(qm_context *context, size_t length);

typedef void (*qm_plan_fn)(const qm_plan *plan, void *user);

/* Reports each op of a pass over `tokens` tokens, with logits for the last. Runs nothing. */
QM_API qm_status qm_context_explain(qm_context *context, size_t tokens, qm_plan_fn report,
                                    void *user);

QM_END_DECLS

#endif
