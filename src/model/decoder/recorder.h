/* What the parts of the decoder record their ops with. After a failure the recorder drops all
 * further ops, so they need no error checks. Activations are [width, tokens]. */
#ifndef QM_MODEL_DECODER_RECORDER_H
#define QM_MODEL_DECODER_RECORDER_H

#include "model/decoder/decoder.h"

typedef struct qm_recorder {
    const qm_model *model;
    const qm_workspace *workspace;
    qm_pass_shape shape;
    qm_program *program; /* NULL while only measuring the temporaries */
    qm_status status;

    /* The layer being recorded. */
    const qm_layer_config *config;
    const qm_layer *layer;
    const qm_layer_cache *cache;
    char prefix[16];

    size_t count; /* the last tokens of the batch, which are still being worked on */

    bool is_probed;     /* the inputs of its products go to the workspace's probe */
    qm_tensor captured; /* the latest of those, if only products have been recorded since */

    /* Temporaries are a stack in the activation buffer. */
    size_t top;
    size_t peak;
} qm_recorder;

void qm_record(qm_recorder *r, const char *name, qm_op op);

void qm_record_copy(qm_recorder *r, const char *name, qm_tensor to, qm_tensor from);

/* In probe.c: keeps a copy of a product's input in the workspace's probe. `chosen` may be NULL. */
void qm_capture_input(qm_recorder *r, const qm_tensor *weights, const qm_tensor *x,
                      const qm_tensor *chosen);

/* Allocates [width, tokens]. It lives until `top` is set back to an earlier value. */
qm_tensor qm_temporary(qm_recorder *r, qm_type type, size_t width);

/* Of consecutive lists in the pass's indices, the part for the tokens still worked on. */
qm_tensor qm_lists_at(const qm_recorder *r, size_t at, size_t lists);

static inline bool qm_has_part(const qm_recorder *r, uint32_t part) {
    return (r->config->parts & part) == part;
}

static inline const qm_weights *qm_weights_of(const qm_recorder *r, qm_tensor_role role) {
    return &r->layer->weights[role];
}

/* Views [width, tokens] as [width / parts, parts, tokens]. A part is a head, or a chosen expert. */
static inline qm_tensor qm_split(qm_tensor rows, size_t parts) {
    qm_tensor view = qm_tensor_view(rows.buffer, rows.offset, rows.type, rows.shape[0] / parts,
                                    parts, rows.shape[1]);
    view.stride[2] = rows.stride[1];
    return view;
}

static inline qm_tensor qm_columns(qm_tensor rows, size_t first, size_t count) {
    rows.offset += first * sizeof(float);
    rows.shape[0] = count;
    return rows;
}

/* The rows of the tokens that are still being worked on. */
static inline qm_tensor qm_remaining(const qm_recorder *r, qm_tensor rows) {
    rows.offset += (rows.shape[1] - r->count) * rows.stride[1];
    rows.shape[1] = r->count;
    return rows;
}

void qm_record_norm(qm_recorder *r, const char *name, qm_tensor out, qm_tensor x,
                    const qm_tensor *gain);

/* With one of the layer's gains: in place, and into a new temporary. */
void qm_normalize(qm_recorder *r, const char *name, qm_tensor x, qm_tensor_role gain);
qm_tensor qm_normalized(qm_recorder *r, const char *name, qm_tensor x, qm_tensor_role gain);

void qm_record_product(qm_recorder *r, const char *name, qm_tensor out, const qm_weights *matrix,
                       qm_tensor x);

/* One of the layer's matrices times x, in a new temporary, and without the bias. Record the matmuls
 * of one input one after the other, so that they can share its quantization. */
qm_tensor qm_project(qm_recorder *r, const char *name, qm_tensor_role role, qm_tensor x);

void qm_add_to(qm_recorder *r, const char *name, qm_tensor sum, qm_tensor term);
void qm_add_bias(qm_recorder *r, const char *name, qm_tensor sum, const qm_weights *weights);

/* out = activation(x) * y, where y may be NULL. */
void qm_record_gate(qm_recorder *r, const char *name, qm_activation activation, qm_tensor out,
                    qm_tensor x, const qm_tensor *y);

/* In place. A scale of 0 is off, as in a config. */
void qm_scale_by(qm_recorder *r, const char *name, qm_tensor x, float scale);

/* The mixers. All the tokens go into the cache, but only the last `kept` go on through the model.
 * They return what the layer adds to the residual of those, if there are any. */
qm_tensor qm_record_attention(qm_recorder *r, qm_tensor normed, size_t kept);
qm_tensor qm_record_delta_net(qm_recorder *r, qm_tensor normed, size_t kept);
qm_tensor qm_record_convolution(qm_recorder *r, qm_tensor normed, size_t kept);

qm_tensor qm_record_feed_forward(qm_recorder *r, qm_tensor residual);

#endif
