/* Rotary position embedding: a layer's settings, and the frequencies that follow from them. */
#ifndef QM_MODEL_ARCH_SHARED_ROPE_H
#define QM_MODEL_ARCH_SHARED_ROPE_H

#include <qmill/op.h>

typedef enum qm_rope_scaling {
    QM_SCALING_NONE,
    QM_SCALING_LINEAR,
    QM_SCALING_YARN,
    QM_SCALING_LLAMA3, /* only while importing: a GGUF has the tensor rope_freqs instead */
} qm_rope_scaling;

typedef struct qm_rope_config {
    uint32_t pairs; /* of a head's elements that rotate; 0 in a layer without RoPE */
    qm_rope_style style;
    double base;

    qm_rope_scaling scaling;
    uint32_t original_context; /* the context that the model had before scaling */
    double factor;             /* by which the context is stretched */
    double attention_factor;   /* multiplies queries and keys, on top of YaRN's own factor */

    /* YaRN and Llama 3 count the turns that a pair makes over the original context. They leave a
     * fast pair alone, slow a slow pair down by `factor`, and blend the pairs between. */
    double fast_turns;
    double slow_turns;
} qm_rope_config;

/* No scaling, a base of 10,000, and YaRN's usual turns. */
qm_rope_config qm_rope_default(qm_rope_style style, uint32_t pairs);

/* What queries and keys are multiplied by as they rotate. */
double qm_rope_magnitude(const qm_rope_config *rope);

/* The angle by which a pair rotates from one position to the next. `divisor` is the pair's entry in
 * rope_freqs, or 1. */
float qm_rope_frequency(const qm_rope_config *rope, uint32_t pair, float divisor);

bool qm_rope_same_frequencies(const qm_rope_config *a, const qm_rope_config *b);

/* A pair's entry in rope_freqs, for Llama 3's scaling. */
float qm_rope_llama3_divisor(const qm_rope_config *rope, uint32_t pair);

#endif
