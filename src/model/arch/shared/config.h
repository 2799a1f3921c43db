/* A model's sizes and constants, layer by layer. Loading reads them from a GGUF's metadata. The
 * import reads them from config.json, and writes that metadata. */
#ifndef QM_MODEL_ARCH_SHARED_CONFIG_H
#define QM_MODEL_ARCH_SHARED_CONFIG_H

#include "model/arch/shared/rope.h"

typedef struct qm_architecture qm_architecture;

/* The RMS norms that a layer may have. */
enum {
    QM_NORM_BEFORE = 1 << 0, /* of the input of attention, and of the feed-forward network */
    QM_NORM_QK = 1 << 1,     /* of each query head and key head, before RoPE */
};

/* The groups of matrices that may have biases. */
enum {
    QM_BIAS_QKV = 1 << 0,
    QM_BIAS_ATTENTION_OUTPUT = 1 << 1,
    QM_BIAS_FFN = 1 << 2,
    QM_BIAS_LOGITS = 1 << 3,
};

typedef enum qm_ffn_kind {
    QM_FFN_DENSE = 1, /* SwiGLU */
    QM_FFN_EXPERTS,   /* a router sends each token to a few of many SwiGLU networks */
} qm_ffn_kind;

typedef struct qm_layer_config {
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t key_size;   /* of one head of keys or of queries */
    uint32_t value_size; /* of one head of values */
    uint32_t window;     /* the latest positions that a query sees, its own included; 0 for all */
    qm_rope_config rope;
    uint32_t norms; /* QM_NORM_... */
    qm_ffn_kind ffn;
    uint32_t ffn_width; /* of one expert, where there are experts */
} qm_layer_config;

typedef struct qm_config {
    const qm_architecture *architecture;
    uint32_t vocab_size;
    uint32_t width;
    uint32_t trained_context;
    uint32_t experts;
    uint32_t experts_used; /* by each token */
    float norm_epsilon;
    bool tied; /* the embeddings are also the output matrix */

    /* The QM_BIAS_... that a checkpoint must have. A GGUF has no such key: there, a bias is used
     * if it is present. */
    uint32_t biases;

    qm_layer_config usual_layer; /* what each layer starts from */
    uint32_t layer_count;
    qm_layer_config *layers;
} qm_config;

/* Makes `layers`: copies of the usual layer, each adjusted by the architecture. */
qm_status qm_config_make_layers(qm_config *config);

/* Frees the layers, if there are any. */
void qm_config_release(qm_config *config);

#endif
