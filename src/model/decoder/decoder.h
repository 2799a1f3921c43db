/* A model's weights, a context's memory, and the program that joins them. A tensor that the model
 * lacks has no buffer. */
#ifndef QM_MODEL_DECODER_DECODER_H
#define QM_MODEL_DECODER_DECODER_H

#include "model/arch/shared/tensors.h"
#include "model/decoder/cache.h"
#include "model/decoder/probe.h"

/* A matrix and its bias, or the gain of a norm. */
typedef struct qm_weights {
    qm_tensor weight;
    qm_tensor bias;
    qm_tensor scale; /* of the matrix's products, or of each expert's */
} qm_weights;

/* With LongRoPE, a context that is longer than the original one has frequencies of its own. */
enum { QM_SHORT_CONTEXT, QM_LONG_CONTEXT, QM_CONTEXT_KINDS };

typedef struct qm_layer {
    qm_weights weights[QM_LAYER_ROLES];
    qm_tensor frequencies[QM_CONTEXT_KINDS]; /* of RoPE's pairs */
    qm_tensor plain_gain;                    /* for a norm of heads that has no weights */
} qm_layer;

struct qm_model {
    qm_device *device;
    qm_config config;
    qm_model_info info;

    qm_weights embeddings;
    qm_weights layer_embeddings;
    qm_weights layer_projection;
    qm_weights layer_projection_norm;
    qm_layer *layers;
    qm_weights output_norm;
    qm_weights output;

    /* The first prediction head as a model of one layer, which borrows its weights; or NULL. */
    qm_model *head;

    qm_buffer **buffers; /* those of all the tensors above, each once */
    size_t buffer_count;
};

/* As qm_model_load(), but no weights are copied. */
qm_status qm_model_load_in_place(qm_device *device, const qm_gguf *file, qm_model **model);

/* Checks a file as loading does, and loads no weights. The model is good only for its info. */
qm_status qm_model_outline(qm_device *device, const qm_gguf *file, qm_model **model);

/* budget.c: whether a model that has been checked can be packed, beside a full context. */
qm_status qm_model_can_pack(qm_model *model, const qm_context_options *options, bool *can);

static inline bool qm_is_prediction_head(const qm_model *model) {
    return model->config.layers[0].parts & QM_PART_PREDICTION;
}

/* The memory that a pass works on. All the programs of a context share it. */
typedef struct qm_workspace {
    const qm_cache *cache;
    bool is_long; /* the context is longer than the model's original one */
    qm_buffer *indices;
    qm_buffer *activations; /* the recorder allocates its temporaries here */
    qm_buffer *logits;

    /* Optional: a row for each token, with its hidden state after the last norm. A prediction head
     * takes the states before its tokens from here, and gives its own for those that get logits. */
    qm_buffer *hidden;
    qm_probe *probe; /* optional; it needs `hidden` */
} qm_workspace;

/* All that a pass's program depends on. The rest is in its indices. */
typedef struct qm_pass_shape {
    size_t tokens;
    size_t outputs; /* the last tokens, which get logits */
    size_t sequences;
    size_t pages; /* in each sequence's row of a page table */
} qm_pass_shape;

/* The indices reach the device in one write. They are lists with a number for each token, all I32
 * but the queries' scales. First come these, of which the two slots are a recurrent op's input. */
enum { QM_LIST_IDS, QM_LIST_SLOT_BEFORE, QM_LIST_SLOT_AFTER, QM_LIST_QUERY_SCALES, QM_TOKEN_LISTS };

/* Then each pool of the cache has these, and its page table. The first three lists are attention's
 * `positions`. */
enum { QM_LIST_POSITIONS, QM_LIST_FIRST_VISIBLE, QM_LIST_SEQUENCES, QM_LIST_SLOTS, QM_POOL_LISTS };

static inline size_t qm_pool_indices_at(qm_pass_shape shape, size_t pool) {
    return QM_TOKEN_LISTS * shape.tokens +
           pool * (QM_POOL_LISTS * shape.tokens + shape.sequences * shape.pages);
}

static inline size_t qm_page_table_at(qm_pass_shape shape, size_t pool) {
    return qm_pool_indices_at(shape, pool) + QM_POOL_LISTS * shape.tokens;
}

/* The size that `activations` needs for passes of up to `tokens` tokens. */
size_t qm_decoder_activation_bytes(const qm_model *model, const qm_cache *cache, size_t tokens);

qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace,
                            qm_pass_shape shape, qm_program **program);

#endif
