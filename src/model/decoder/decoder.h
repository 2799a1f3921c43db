/* A model's weights, a context's memory, and the program that joins them. A tensor that the model
 * lacks has no buffer. */
#ifndef QM_MODEL_DECODER_DECODER_H
#define QM_MODEL_DECODER_DECODER_H

#include "model/arch/shared/tensors.h"

#include <qmill/model.h>

/* A matrix and its bias, or the gain of a norm. */
typedef struct qm_weights {
    qm_tensor weight;
    qm_tensor bias;
} qm_weights;

typedef struct qm_layer {
    qm_weights weights[QM_LAYER_ROLES];
    qm_tensor frequencies; /* of RoPE's pairs */
} qm_layer;

struct qm_model {
    qm_device *device;
    qm_config config;
    qm_model_info info;

    qm_weights embeddings;
    qm_layer *layers;
    qm_weights output_norm;
    qm_weights output;

    qm_buffer **buffers; /* those of all the tensors above, each once */
    size_t buffer_count;
};

/* The memory that a pass works on. All the programs of a context share it. */
typedef struct qm_workspace {
    qm_tensor tokens;    /* I32 [batch] */
    qm_tensor positions; /* I32 [batch] */
    qm_buffer *activations;
    size_t temporaries; /* the offset from which the recorder allocates in `activations` */
    qm_buffer *cache;   /* for each layer its keys, then its values, each head by head */
    uint32_t capacity;  /* positions in the cache */
    qm_buffer *logits;
} qm_workspace;

/* The size that `activations` needs for passes of up to `tokens` tokens. The buffer need not exist
 * yet. */
size_t qm_decoder_activation_bytes(const qm_model *model, const qm_workspace *workspace,
                                   size_t tokens);

/* Records the pass of `tokens` tokens through the model, with logits for the last `outputs`. */
qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace, size_t tokens,
                            size_t outputs, qm_program **program);

#endif
