/* A model's sizes and constants, layer by layer. Loading reads them from a GGUF's metadata. The
 * import reads them from config.json, and writes that metadata. */
#ifndef QM_MODEL_ARCH_SHARED_CONFIG_H
#define QM_MODEL_ARCH_SHARED_CONFIG_H

#include "model/arch/shared/rope.h"

typedef struct qm_architecture qm_architecture;

/* What a layer is made of. The parts say which tensors it has, and which ops it records. */
enum {
    /* Its mixer is one of these. */
    QM_PART_ATTENTION = 1 << 0,
    QM_PART_DELTA_NET = 1 << 1,
    QM_PART_CONVOLUTION = 1 << 2,

    /* Of attention. */
    QM_PART_FUSED_QKV = 1 << 3,      /* one matrix gives the queries, the keys and the values */
    QM_PART_QK_NORM = 1 << 4,        /* of each query head and key head, before RoPE */
    QM_PART_VALUE_NORM = 1 << 5,     /* of each value head, without a gain */
    QM_PART_KEYS_AS_VALUES = 1 << 6, /* as they are before their norm and RoPE */
    QM_PART_SHARED_KV = 1 << 7,      /* it attends to an earlier layer's keys and values */
    QM_PART_SINKS = 1 << 8,
    QM_PART_ATTENTION_GATE = 1 << 9, /* each head of queries is followed by a gate for its result */

    /* Its feed-forward network is one of the first two, or both side by side. */
    QM_PART_DENSE = 1 << 10,
    QM_PART_EXPERTS = 1 << 11,
    QM_PART_FUSED_GATE_UP = 1 << 12,  /* of the dense network */
    QM_PART_FUSED_EXPERTS = 1 << 13,  /* the same, of each expert */
    QM_PART_SIGMOID_ROUTER = 1 << 14, /* with a bias that sways only the choice */
    QM_PART_SHARED_EXPERT = 1 << 15,
    QM_PART_SHARED_GATE = 1 << 16, /* which weighs the shared expert */

    QM_PART_NORMS_AFTER = 1 << 17, /* of the results of the mixer and of the feed-forward network */
    QM_PART_LAYER_INPUT = 1 << 18, /* an embedding of the token that is the layer's own */
    QM_PART_OUTPUT_SCALE = 1 << 19, /* of the residual, at the end of the layer */
    QM_PART_PREDICTION = 1 << 20,   /* it is a prediction (MTP) head, which only drafts */
};

/* The groups of matrices that may have biases. */
enum {
    QM_BIAS_QKV = 1 << 0,
    QM_BIAS_ATTENTION_OUTPUT = 1 << 1,
    QM_BIAS_FFN = 1 << 2,
    QM_BIAS_EXPERTS = 1 << 3, /* and their router */
    QM_BIAS_LOGITS = 1 << 4,
};

typedef struct qm_layer_config {
    uint32_t parts; /* QM_PART_... */
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t key_size;   /* of one head of keys or of queries */
    uint32_t value_size; /* of one head of values */
    uint32_t window;     /* the latest positions that a query sees, its own included; 0 for all */
    qm_rope_config rope;
    uint32_t kv_layer;  /* with QM_PART_SHARED_KV, the layer whose cache it reads */
    uint32_t ffn_width; /* of the dense network */
} qm_layer_config;

/* The real numbers are off at 0, as in a GGUF. */
typedef struct qm_config {
    const qm_architecture *architecture;
    uint32_t vocab_size;
    uint32_t width;
    uint32_t trained_context;
    float norm_epsilon;
    bool tied; /* the embeddings are also the output matrix */

    float embedding_scale;
    float attention_scale; /* instead of 1 / sqrt(key_size) */
    float temperature;     /* queries grow by this times log(1 + position / original context) */
    float residual_scale;  /* of what a layer adds */
    float logit_divisor;
    float logit_cap;

    uint32_t experts;
    uint32_t experts_used; /* by each token */
    uint32_t expert_width;
    uint32_t shared_experts;
    uint32_t shared_width; /* of all of them together */
    float expert_scale;
    uint32_t dense_layers; /* the first ones, which have no experts */

    uint32_t taps;               /* of a recurrent layer's convolution */
    uint32_t attention_interval; /* every Nth layer attends, and the rest are delta nets */
    uint32_t delta_key_heads;
    uint32_t delta_value_heads;
    uint32_t delta_head_size;

    uint32_t layer_input_size;
    uint32_t shared_kv_layers; /* the last ones */

    /* Only for the import. A GGUF has no key for biases: there, one is used if it is present. */
    uint32_t biases;  /* the QM_BIAS_... that a checkpoint must have */
    float query_gain; /* is multiplied into the queries' norms */

    qm_layer_config usual_layer;   /* what each layer starts from */
    qm_layer_config sliding_layer; /* with QM_HAS_SLIDING_ROPE, the RoPE and head sizes of those */
    uint32_t layer_count;
    uint32_t prediction_layers;
    qm_layer_config *layers; /* the prediction heads come after the others */
} qm_config;

static inline uint32_t qm_config_all_layers(const qm_config *config) {
    return config->layer_count + config->prediction_layers;
}

static inline bool qm_layer_has_own_cache(const qm_layer_config *layer) {
    return (layer->parts & (QM_PART_ATTENTION | QM_PART_SHARED_KV)) == QM_PART_ATTENTION;
}

/* The channels of a delta net's convolution: its queries, keys and values. */
static inline size_t qm_delta_channels(const qm_config *config) {
    return (2 * (size_t)config->delta_key_heads + config->delta_value_heads) *
           config->delta_head_size;
}

/* Makes `layers` as copies of the usual layer. The caller then sets what its source says of each:
 * heads, windows and widths. */
qm_status qm_config_make_layers(qm_config *config);

/* Takes the window away from every Nth layer. */
void qm_config_set_window_period(qm_config *config, uint32_t period);

/* Gives each layer the parts that follow from all that, and from the architecture. */
qm_status qm_config_finish_layers(qm_config *config);

/* Frees the layers, if there are any. */
void qm_config_release(qm_config *config);

#endif
