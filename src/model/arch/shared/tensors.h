/* The tensors that a model may have: their names in a GGUF and in a Hugging Face checkpoint, their
 * shapes, and how the import turns one form into the other. */
#ifndef QM_MODEL_ARCH_SHARED_TENSORS_H
#define QM_MODEL_ARCH_SHARED_TENSORS_H

#include "model/arch/shared/config.h"

/* What a tensor is for. The import writes a layer's tensors in this order. */
typedef enum qm_tensor_role {
    QM_TENSOR_MIXER_NORM,
    QM_TENSOR_QKV,
    QM_TENSOR_QUERY,
    QM_TENSOR_QUERY_NORM,
    QM_TENSOR_KEY,
    QM_TENSOR_KEY_NORM,
    QM_TENSOR_VALUE,
    QM_TENSOR_SINKS,
    QM_TENSOR_ATTENTION_OUTPUT,

    QM_TENSOR_DELTA_QKV,
    QM_TENSOR_DELTA_GATE,
    QM_TENSOR_DELTA_STEP,
    QM_TENSOR_DELTA_RATE,
    QM_TENSOR_DELTA_STEP_BIAS,
    QM_TENSOR_DELTA_DECAY,
    QM_TENSOR_DELTA_TAPS,
    QM_TENSOR_DELTA_NORM,
    QM_TENSOR_DELTA_OUTPUT,

    QM_TENSOR_CONVOLUTION_INPUT,
    QM_TENSOR_CONVOLUTION_TAPS,
    QM_TENSOR_CONVOLUTION_OUTPUT,
    QM_TENSOR_AFTER_MIXER_NORM,

    QM_TENSOR_FFN_NORM,
    QM_TENSOR_GATE,
    QM_TENSOR_UP,
    QM_TENSOR_GATE_UP,
    QM_TENSOR_DOWN,

    QM_TENSOR_ROUTER,
    QM_TENSOR_CHOICE_BIAS,
    QM_TENSOR_EXPERT_GATES,
    QM_TENSOR_EXPERT_UPS,
    QM_TENSOR_EXPERT_GATE_UPS,
    QM_TENSOR_EXPERT_DOWNS,
    QM_TENSOR_SHARED_GATE,
    QM_TENSOR_SHARED_UP,
    QM_TENSOR_SHARED_DOWN,
    QM_TENSOR_SHARED_WEIGHT,

    /* Where a dense network and experts run side by side. */
    QM_TENSOR_AFTER_DENSE_NORM,
    QM_TENSOR_ROUTER_NORM,
    QM_TENSOR_EXPERTS_NORM,
    QM_TENSOR_EXPERT_SCALES,
    QM_TENSOR_AFTER_EXPERTS_NORM,
    QM_TENSOR_AFTER_FFN_NORM,

    QM_TENSOR_INPUT_GATE,
    QM_TENSOR_INPUT_OUTPUT,
    QM_TENSOR_AFTER_INPUT_NORM,
    QM_TENSOR_OUTPUT_SCALE,

    /* A prediction head joins a token's embedding to the model's state before that token. */
    QM_TENSOR_HEAD_TOKEN_NORM,
    QM_TENSOR_HEAD_STATE_NORM,
    QM_TENSOR_HEAD_JOIN,
    QM_TENSOR_HEAD_EMBEDDINGS,
    QM_TENSOR_HEAD_OUTPUT_NORM,
    QM_TENSOR_HEAD_OUTPUT,
    QM_LAYER_ROLES,

    /* A model has these once. Functions that take a layer's index ignore it for them. */
    QM_TENSOR_EMBEDDINGS = QM_LAYER_ROLES,
    QM_TENSOR_LAYER_EMBEDDINGS,
    QM_TENSOR_LAYER_PROJECTION,
    QM_TENSOR_LAYER_PROJECTION_NORM,
    QM_TENSOR_OUTPUT_NORM,
    QM_TENSOR_OUTPUT,
    QM_TENSOR_ROPE_DIVISORS,
    QM_TENSOR_LONG_DIVISORS,
    QM_TENSOR_SHORT_DIVISORS,
    QM_ROLES,
} qm_tensor_role;

/* A side of a tensor, named for what sets its size. */
typedef enum qm_extent {
    QM_EXTENT_NONE,
    QM_EXTENT_ONE,
    QM_EXTENT_WIDTH,
    QM_EXTENT_TWO_WIDTHS,
    QM_EXTENT_THREE_WIDTHS,
    QM_EXTENT_VOCAB,
    QM_EXTENT_HEADS,
    QM_EXTENT_QUERIES, /* with their gates, if they have any */
    QM_EXTENT_KEYS,
    QM_EXTENT_VALUES,
    QM_EXTENT_QKV,
    QM_EXTENT_ATTENDED, /* heads * value_size */
    QM_EXTENT_KEY_SIZE,
    QM_EXTENT_ROPE_PAIRS,
    QM_EXTENT_TAPS,
    QM_EXTENT_DELTA_CHANNELS,
    QM_EXTENT_DELTA_VALUES,
    QM_EXTENT_DELTA_HEADS, /* of values */
    QM_EXTENT_DELTA_SIZE,
    QM_EXTENT_FFN,
    QM_EXTENT_TWO_FFNS,
    QM_EXTENT_EXPERTS,
    QM_EXTENT_EXPERT,
    QM_EXTENT_TWO_EXPERTS,
    QM_EXTENT_SHARED,
    QM_EXTENT_LAYER_INPUT,
    QM_EXTENT_LAYER_INPUTS,
} qm_extent;

/* What the import does to a checkpoint's tensor. Besides, it reorders a delta net's value heads
 * along any side that has them. */
typedef enum qm_transform {
    QM_TRANSFORM_NONE,
    /* A checkpoint's RoPE pairs element i of a head with element i + size / 2. Where the GGUF's
     * pairs are adjacent, the rows of each head are reordered to match. */
    QM_TRANSFORM_PAIR_ROWS,
    QM_TRANSFORM_NORM,         /* 1 is added, if the checkpoint's norms are centered */
    QM_TRANSFORM_NEGATIVE_EXP, /* the checkpoint has log(-x) */
} qm_transform;

/* Names lack the layer's prefix. A bias is named with "bias" in place of "weight". */
typedef struct qm_tensor_def {
    const char *gguf_name;
    const char *checkpoint_name; /* a * stands for an expert's number */
    qm_extent shape[3];          /* the row length first */
    uint32_t needs;              /* only layers with all these QM_PART_... have the tensor... */
    uint32_t unless;             /* ...and with none of these */
    bool optional;               /* even they may lack it */
    uint32_t bias;               /* the QM_BIAS_... group that it is in, if it can have a bias */
    qm_transform transform;
} qm_tensor_def;

/* A description may replace the names here with its own. */
extern const qm_tensor_def qm_tensor_defs[QM_ROLES];

typedef struct qm_tensor_name {
    char text[128];
} qm_tensor_name;

typedef struct qm_tensor_shape {
    uint32_t dims;
    uint64_t sizes[3]; /* the row length first; 1 past `dims` */
} qm_tensor_shape;

/* For a role that a model has once, it is the first layer that counts. */
bool qm_layer_has(const qm_layer_config *layer, qm_tensor_role role);

/* Whether a file may hold the tensor though the layer has no use for it, as for keys it shares. */
bool qm_layer_may_spare(const qm_layer_config *layer, qm_tensor_role role);

/* The whole name, such as "blk.3.attn_q.weight". */
qm_tensor_name qm_gguf_name(const qm_config *config, qm_tensor_role role, uint32_t layer);

/* The name with a suffix such as "bias" in place of "weight". */
qm_tensor_name qm_companion_name(qm_tensor_name weight, const char *suffix);

qm_tensor_shape qm_weight_shape(const qm_config *config, qm_tensor_role role, uint32_t layer);

/* Each expert has a row of its own. */
qm_tensor_shape qm_bias_shape(const qm_config *config, qm_tensor_role role, uint32_t layer);

#endif
