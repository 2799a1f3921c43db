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
    /* NULL, or a key of the architecture that qmill has never heard of. It may change the results
     * in other engines, so it is worth a warning. */
    const char *unknown_key;
} qm_model_info;

/* The file and the device must stay open until the model is released. */
QM_API qm_status qm_model_load(qm_device *device, const qm_gguf *file, qm_model **model);
QM_API void qm_model_release(qm_model *model);
QM_API const qm_model_info *qm_model_get_info(const qm_model *model);

/* Sequences of tokens, numbered from 0, and their KV cache. For one thread at a time. */
typedef struct qm_context qm_context;

typedef enum qm_cache_type { QM_CACHE_F16 = 0, QM_CACHE_F32 = 1, QM_CACHE_Q8_0 = 2 } qm_cache_type;

typedef struct qm_context_options {
    size_t size;
    uint32_t capacity;  /* tokens in each sequence; default 4096. Memory is taken as they come */
    uint32_t batch;     /* tokens in one pass; by default, as suits the device */
    uint32_t sequences; /* default 1 */
    qm_cache_type key_type;
    qm_cache_type value_type;
} qm_context_options;

/* As qm_model_load(), which plans for a default context. Weights are packed only if that leaves
 * room for this one when it is full; otherwise they are read in place. */
QM_API qm_status qm_model_load_for(qm_device *device, const qm_gguf *file,
                                   const qm_context_options *context, qm_model **model);

/* The model must outlive the context. */
QM_API qm_status qm_context_create(qm_model *model, const qm_context_options *options,
                                   qm_context **context);
QM_API void qm_context_release(qm_context *context);

/* Appends `count` tokens to sequence 0, and writes vocab_size logits for each of the last `outputs`
 * of them. After a failure, the sequence is as it was before the call. QM_ERR_LIMIT: they do not
 * fit. QM_ERR_MEMORY: the cache could not grow. */
QM_API qm_status qm_context_eval(qm_context *context, const int32_t *tokens, size_t count,
                                 size_t outputs, float *logits);

/* The arguments of qm_context_eval(), for any sequence. */
typedef struct qm_sequence_input {
    uint32_t sequence;
    const int32_t *tokens;
    size_t count;
    size_t outputs;
    float *logits;
} qm_sequence_input;

/* The same for several different sequences, whose tokens share passes. It succeeds or fails for all
 * of them. */
QM_API qm_status qm_context_eval_sequences(qm_context *context, const qm_sequence_input *inputs,
                                           size_t count);

/* Forgets all but the first `length` tokens of sequence 0, or of any sequence. If that goes back to
 * before a sliding window, or to where no recurrent state was kept, the next evaluation computes
 * some of the remaining tokens again. */
QM_API void qm_context_truncate(qm_context *context, size_t length);
QM_API qm_status qm_context_truncate_sequence(qm_context *context, uint32_t sequence,
                                              size_t length);

/* Makes sequence `to` a copy of `from`. The two share the cache of the tokens they have so far. */
QM_API qm_status qm_context_fork(qm_context *context, uint32_t from, uint32_t to);

typedef void (*qm_plan_fn)(const qm_plan *plan, void *user);

/* Reports each op of a pass over `tokens` tokens, with logits for the last. Runs nothing. */
QM_API qm_status qm_context_explain(qm_context *context, size_t tokens, qm_plan_fn report,
                                    void *user);

QM_END_DECLS

#endif
