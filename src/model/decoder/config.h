/* A decoder's shape and constants, from its file's metadata. */
#ifndef QM_MODEL_DECODER_CONFIG_H
#define QM_MODEL_DECODER_CONFIG_H

#include <qmill/op.h>

typedef struct qm_architecture {
    const char *name;
    qm_rope_style rope_style;
    bool qk_norms;
    bool may_have_experts;
} qm_architecture;

typedef struct qm_rope_config {
    uint32_t pairs;
    double base;
    double factor;    /* by which the context is stretched */
    double magnitude; /* multiplies queries and keys */
    bool yarn;
    uint32_t original_context;
    double beta_fast;
    double beta_slow;
} qm_rope_config;

typedef struct qm_config {
    const qm_architecture *architecture;
    uint32_t layers;
    uint32_t width;
    uint32_t ffn_width; /* of one expert, where there are experts */
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t head_size;
    uint32_t experts;
    uint32_t experts_used;
    uint32_t trained_context;
    uint32_t sliding_window; /* 0: none */
    float epsilon;
    qm_rope_config rope;
} qm_config;

qm_status qm_config_read(const qm_gguf *file, qm_config *config);

/* The angle by which pair `index` turns from one position to the next. `divisor` is the pair's
 * Llama 3 frequency factor, or 1. */
float qm_rope_frequency(const qm_rope_config *rope, uint32_t index, float divisor);

#endif
