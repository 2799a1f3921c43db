/* A small seeded generator (SplitMix64) that gives the same numbers everywhere. */
#ifndef QM_BASE_RANDOM_H
#define QM_BASE_RANDOM_H

#include <stdint.h>

/* Makes every bit depend on every other, so it also serves as a hash. */
static inline uint64_t qm_random_mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}

static inline uint64_t qm_random_next(uint64_t *state) {
    *state += 0x9E3779B97F4A7C15U;
    return qm_random_mix(*state);
}

/* Uniform in [0, 1). */
static inline double qm_random_unit(uint64_t *state) {
    return (double)(qm_random_next(state) >> 11) * 0x1p-53;
}

/* Uniform in [-1, 1]. */
static inline float qm_random_signed(uint64_t *state) {
    return (float)(2 * qm_random_unit(state) - 1);
}

/* Uniform in [0, bound). */
static inline uint32_t qm_random_below(uint64_t *state, uint32_t bound) {
    return (uint32_t)(((qm_random_next(state) >> 32) * bound) >> 32);
}

#endif
