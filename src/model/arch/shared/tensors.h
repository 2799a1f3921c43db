/* The tensors that a model may have: their names in a GGUF and in a Hugging Face checkpoint, their
 * shapes, and how the import turns one form into the other. */
#ifndef QM_MODEL_ARCH_SHARED_TENSORS_H
#define QM_MODEL_ARCH_SHARED_TENSORS_H

#include "model/arch/shared/config.h"

/* What a tensor is for. The import writes a layer's tensors in this order. */
typedef enum qm_tensor_role {
    QM_TENSOR_ATTENTION_NORM,
    QM_TENSOR_QUERY,
    QM_TENSOR_QUERY_NORM,
    QM_TENSOR_KEY,
    QM_TENSOR_KEY_NORM,
    QM_TENSOR_VALUE,
    QM_TENSOR_ATTENTION_OUTPUT,
    QM_TENSOR_FFN_NORM,
    QM_TENSOR_GATE,
    QM_TENSOR_UP,
    QM_TENSOR_DOWN,
    QM_TENSOR_ROUTER,
    QM_TENSOR_EXPERT_GATES,
    QM_TENSOR_EXPERT_UPS,
    QM_TENSOR_EXPERT_DOWNS,
    QM_LAYER_ROLES,

    /* A model has these once. Functions that take a layer's index ignore it for them. */
    QM_TENSOR_EMBEDDINGS = QM_LAYER_ROLES,
    QM_TENSOR_ROPE_DIVISORS,
    QM_TENSOR_OUTPUT_NORM,
    QM_TENSOR_OUTPUT,
    QM_ROLES,
} qm_tensor_role;

/* A side of a tensor, named for what sets its size. */
typedef enum qm_extent {
    QM_EXTENT_NONE,
    QM_EXTENT_WIDTH,
    QM_EXTENT_VOCAB,
    QM_EXTENT_QUERIES,  /* heads * key_size */
    QM_EXTENT_KEYS,     /* kv_heads * key_size */
    QM_EXTENT_VALUES,   /* kv_heads * value_size */
    QM_EXTENT_ATTENDED, /* heads * value_size */
    QM_EXTENT_KEY_SIZE,
    QM_EXTENT_ROPE_PAIRS,
    QM_EXTENT_FFN,
    QM_EXTENT_EXPERTS,
} qm_extent;

/* What the import does to a checkpoint's tensor. */
typedef enum qm_transform {
    QM_TRANSFORM_NONE,
    /* A checkpoint's RoPE pairs element i of a head with element i + size / 2. Where the GGUF's
     * pairs are adjacent, the rows of each head are reordered to match. */
    QM_TRANSFORM_PAIR_ROWS,
    /* A checkpoint has a matrix for each expert. The GGUF has them stacked. */
    QM_TRANSFORM_STACK_EXPERTS,
} qm_transform;

/* Names lack the layer's prefix, and the ending ".weight" or ".bias". */
typedef struct qm_tensor_def {
    const char *gguf_name;
    const char *checkpoint_name; /* a * stands for an expert's number */
    qm_extent shape[3];          /* the row length first */
    qm_transform transform;
    uint32_t bias;   /* the QM_BIAS_... group that it is in, if it can have a bias */
    uint32_t norm;   /* if set, only layers with this QM_NORM_... have the tensor */
    qm_ffn_kind ffn; /* if set, only layers with this feed-forward network have it */
} qm_tensor_def;

/* A description may replace the names here with its own. */
extern const qm_tensor_def qm_tensor_defs[QM_ROLES];

typedef struct qm_tensor_name {
    char text[96];
} qm_tensor_name;

typedef struct qm_tensor_shape {
    uint32_t dims;
    uint64_t sizes[3]; /* the row length first; 1 past `dims` */
} qm_tensor_shape;

bool qm_layer_has(const qm_layer_config *layer, qm_tensor_role role);

/* The whole name, such as "blk.3.attn_q.bias" for the suffix "bias". */
qm_tensor_name qm_gguf_name(const qm_config *config, qm_tensor_role role, uint32_t layer,
                            const char *suffix);

qm_tensor_shape qm_weight_shape(const qm_config *config, qm_tensor_role role, uint32_t layer);
qm_tensor_shape qm_bias_shape(const qm_config *config, qm_tensor_role role, uint32_t layer);

#endif
