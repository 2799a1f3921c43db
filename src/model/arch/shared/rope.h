/* Rotary position embedding: a layer's settings, and the frequencies that follow from them. */
#ifndef QM_MODEL_ARCH_SHARED_ROPE_H
#define QM_MODEL_ARCH_SHARED_ROPE_H

#include <qmill/op.h>

typedef enum qm_rope_scaling {
    QM_SCALING_NONE,
    QM_SCALING_LINEAR,
    QM_SCALING_YARN,

    /* Only while importing: a GGUF has tensors of divisors instead. */
    QM_SCALING_LLAMA3,
    QM_SCALING_LONG,
    QM_SCALING_PROPORTIONAL,
} qm_rope_scaling;

typedef struct qm_rope_config {
    uint32_t pairs; /* of a head's elements that rotate; 0 in a layer without RoPE */
    qm_rope_style style;
    double base;
    bool takes_divisors; /* from the model's tensors, if it has any */

    qm_rope_scaling scaling;
    uint32_t original_context; /* the context that the model had before scaling */
    double factor;             /* by which the context is stretched */
    double attention_factor;   /* multiplies queries and keys, on top of YaRN's own factor */

    /* YaRN and Llama 3 count the turns that a pair makes over the original context. They leave a
     * fast pair alone, slow a slow pair down by `factor`, and blend the pairs between. */
    double fast_turns;
    double slow_turns;
    bool unrounded; /* YaRN's blend need not begin and end at whole pairs */

    uint32_t turning_pairs; /* with proportional scaling, the others stand still */
} qm_rope_config;

/* No scaling, a base of 10,000, and YaRN's usual turns. */
qm_rope_config qm_rope_default(qm_rope_style style, uint32_t pairs);

/* What queries and keys are multiplied by as they rotate. */
double qm_rope_magnitude(const qm_rope_config *rope);

/* YaRN's own part in that, for a `weight` of 1. */
double qm_rope_yarn_magnitude(const qm_rope_config *rope, double weight);

/* The angle by which a pair rotates from one position to the next. `divisor` is the pair's entry in
 * rope_freqs, or 1. */
float qm_rope_frequency(const qm_rope_config *rope, uint32_t pair, float divisor);

bool qm_rope_same_frequencies(const qm_rope_config *a, const qm_rope_config *b);

/* A pair's entry in rope_freqs, for Llama 3's scaling or the proportional one. */
float qm_rope_divisor(const qm_rope_config *rope, uint32_t pair);

#endif
