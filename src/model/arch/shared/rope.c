#include "model/arch/shared/rope.h"

#include <math.h>

/* How a GGUF says that a pair does not turn. */
#define STILL_DIVISOR 1e30F

qm_rope_config qm_rope_default(qm_rope_style style, uint32_t pairs) {
    return (qm_rope_config){
        .pairs = pairs,
        .style = style,
        .base = 10000,
        .takes_divisors = true,
        .factor = 1,
        .attention_factor = 1,
        .fast_turns = 32,
        .slow_turns = 1,
    };
}

double qm_rope_yarn_magnitude(const qm_rope_config *rope, double weight) {
    return 1 + 0.1 * weight * log(fmax(rope->factor, 1));
}

double qm_rope_magnitude(const qm_rope_config *rope) {
    const bool yarn = rope->scaling == QM_SCALING_YARN;
    return rope->attention_factor * (yarn ? qm_rope_yarn_magnitude(rope, 1) : 1);
}

static double unscaled_frequency(const qm_rope_config *rope, uint32_t pair) {
    return pow(rope->base, -(double)pair / rope->pairs);
}

/* The index, not rounded, of the pair that makes this many turns over the original context. */
static double pair_with_turns(const qm_rope_config *rope, double turns) {
    return rope->pairs * log(rope->original_context / (turns * 2 * M_PI)) / log(rope->base);
}

float qm_rope_frequency(const qm_rope_config *rope, uint32_t pair, float divisor) {
    const double frequency = divisor < STILL_DIVISOR ? unscaled_frequency(rope, pair) / divisor : 0;
    double stretched = 1;
    if (rope->scaling == QM_SCALING_YARN) {
        const double fast = pair_with_turns(rope, rope->fast_turns);
        const double slow = pair_with_turns(rope, rope->slow_turns);
        const double low = fmax(0, rope->unrounded ? fast : floor(fast));
        const double high = fmin(2.0 * rope->pairs - 1, rope->unrounded ? slow : ceil(slow));
        stretched = fmin(1, fmax(0, (pair - low) / fmax(0.001, high - low)));
    }
    return (float)(frequency * (1 - stretched + stretched / rope->factor));
}

bool qm_rope_same_frequencies(const qm_rope_config *a, const qm_rope_config *b) {
    return a->pairs == b->pairs && a->base == b->base && a->scaling == b->scaling &&
           a->original_context == b->original_context && a->factor == b->factor &&
           a->fast_turns == b->fast_turns && a->slow_turns == b->slow_turns &&
           a->takes_divisors == b->takes_divisors;
}

float qm_rope_divisor(const qm_rope_config *rope, uint32_t pair) {
    if (rope->scaling == QM_SCALING_PROPORTIONAL) {
        return pair < rope->turning_pairs ? (float)rope->factor : STILL_DIVISOR;
    }
    const double turns = rope->original_context * unscaled_frequency(rope, pair) / (2 * M_PI);
    double kept = turns > rope->slow_turns ? 1 : 0;
    if (turns > rope->slow_turns && turns < rope->fast_turns) {
        kept = (turns - rope->slow_turns) / (rope->fast_turns - rope->slow_turns);
    }
    return (float)(1 / (kept + (1 - kept) / rope->factor));
}
