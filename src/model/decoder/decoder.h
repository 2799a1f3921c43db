/* A model's weights, a context's memory, and the program that joins them. A tensor that the model
 * lacks has no buffer. */
#ifndef QM_MODEL_DECODER_DECODER_H
#define QM_MODEL_DECODER_DECODER_H

#include "model/decoder/config.h"

#include <qmill/model.h>

typedef struct qm_linear {
    qm_tensor weights;
    qm_tensor bias;
} qm_linear;

typedef struct qm_layer {
    qm_tensor attention_norm;
    qm_linear query;
    qm_linear key;
    qm_linear value;
    qm_tensor query_norm;
    qm_tensor key_norm;
    qm_linear attention_output;

    qm_tensor ffn_norm;
    qm_linear router;
    qm_linear gate; /* with experts, these three have a matrix for each */
    qm_linear up;
    qm_linear down;
} qm_layer;

struct qm_model {
    qm_device *device;
    qm_config config;
    qm_model_info info;

    qm_tensor embeddings;
    qm_tensor frequencies;
    qm_layer *layers;
    qm_tensor output_norm;
    qm_linear output;

    qm_buffer **buffers; /* all of the above, each once */
    size_t buffer_count;
};

/* Each has a row for every token of a batch. */
typedef enum qm_activation {
    QM_ACT_TOKENS,
    QM_ACT_POSITIONS,
    QM_ACT_RESIDUAL,
    QM_ACT_NORMED,
    QM_ACT_QUERIES,
    QM_ACT_KEYS,
    QM_ACT_VALUES,
    QM_ACT_ATTENDED,
    QM_ACT_GATE,
    QM_ACT_UP,
    QM_ACT_UPDATE, /* what a block adds to the residual */
    QM_ACT_ROUTER,
    QM_ACT_CHOSEN,
    QM_ACT_EXPERT_OUTPUTS,
    QM_ACT_COUNT,
} qm_activation;

/* What one dispatch works on. */
typedef struct qm_workspace {
    qm_tensor activations[QM_ACT_COUNT];
    qm_buffer *cache;  /* for each layer its keys, then its values, each head by head */
    uint32_t capacity; /* positions in the cache */
    qm_buffer *logits;
} qm_workspace;

/* Records the pass of `tokens` tokens through the model, with logits for the last `outputs`. */
qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace, size_t tokens,
                            size_t outputs, qm_program **program);

#endif
