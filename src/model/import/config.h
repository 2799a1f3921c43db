/* A checkpoint's config.json, and the GGUF metadata that says the same. */
#ifndef QM_MODEL_IMPORT_CONFIG_H
#define QM_MODEL_IMPORT_CONFIG_H

#include "model/import/json.h"

enum { QM_IMPORT_MAX_HEAD_SIZE = 1024 };

/* The parts that a model has or lacks. */
enum {
    QM_HAS_DENSE_FFN = 1 << 0,
    QM_HAS_EXPERTS = 1 << 1,
    QM_HAS_QKV_BIASES = 1 << 2,
    QM_HAS_OUTPUT_BIAS = 1 << 3,
    QM_HAS_FFN_BIASES = 1 << 4,
    QM_HAS_QK_NORMS = 1 << 5,
    QM_HAS_ADJACENT_ROPE = 1 << 6, /* in the GGUF; every checkpoint pairs the halves of a head */
};

typedef enum qm_rope_scaling {
    QM_SCALING_NONE,
    QM_SCALING_LINEAR,
    QM_SCALING_YARN,
    QM_SCALING_LLAMA3,
} qm_rope_scaling;

typedef struct qm_rope_config {
    double base;
    qm_rope_scaling scaling;
    double factor;
    uint32_t original_context;
    double magnitude;   /* YaRN: the scale of q and k, over the usual 1 + 0.1 ln(factor) */
    double low_factor;  /* Llama 3: pairs that turn fewer times in the original context slow down */
    double high_factor; /* Llama 3: pairs that turn more times are left alone */
} qm_rope_config;

typedef struct qm_import_config {
    const char *architecture; /* GGUF's name for it */
    uint32_t parts;
    uint32_t vocab_size;
    uint32_t layers;
    uint32_t width;
    uint32_t ffn_width; /* of one expert, where there are experts */
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t head_size;
    uint32_t experts;
    uint32_t experts_used;
    uint32_t context;
    uint32_t window; /* of sliding attention; 0 for none */
    double norm_epsilon;
    bool tied;
    qm_rope_config rope;
} qm_import_config;

/* Refuses, by name, whatever a GGUF of these architectures cannot express. */
qm_status qm_import_config_read(const json_t *json, qm_import_config *config);
qm_status qm_import_config_write(const qm_import_config *config, qm_gguf_writer *writer);

/* Llama 3's rope_freqs: what each of the head_size / 2 frequencies is divided by. */
void qm_import_rope_factors(const qm_import_config *config, float *factors);

#endif
