/* Four floats at a time, in the vector extension of GCC and Clang. The encoders give each lane a
 * group of its own, so their sums never cross lanes and the code reads like that for one group. */
#ifndef QM_FORMAT_LANES_H
#define QM_FORMAT_LANES_H

#include <stddef.h>
#include <stdint.h>

enum { QM_LANES = 4 };

typedef float qm_lanes __attribute__((vector_size(QM_LANES * sizeof(float))));

/* Also the result of a comparison: all ones where it holds. */
typedef int32_t qm_int_lanes __attribute__((vector_size(QM_LANES * sizeof(int32_t))));

static inline qm_lanes qm_lanes_of(float value) {
    return (qm_lanes){value, value, value, value};
}

static inline qm_lanes qm_lanes_select(qm_int_lanes condition, qm_lanes yes, qm_lanes no) {
    return (qm_lanes)((condition & (qm_int_lanes)yes) | (~condition & (qm_int_lanes)no));
}

/* Both give `b` if either is a NaN. Compilers make one instruction of each loop. */
static inline qm_lanes qm_lanes_min(qm_lanes a, qm_lanes b) {
    qm_lanes least;
    for (size_t lane = 0; lane < QM_LANES; lane++) {
        least[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
    }
    return least;
}

static inline qm_lanes qm_lanes_max(qm_lanes a, qm_lanes b) {
    qm_lanes most;
    for (size_t lane = 0; lane < QM_LANES; lane++) {
        most[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    }
    return most;
}

/* A NaN becomes `least`. */
static inline qm_lanes qm_lanes_clamp(qm_lanes values, float least, float most) {
    return qm_lanes_min(qm_lanes_max(values, qm_lanes_of(least)), qm_lanes_of(most));
}

static inline qm_lanes qm_lanes_abs(qm_lanes values) {
    return (qm_lanes)((qm_int_lanes)values & INT32_MAX);
}

/* Gives 0 for a division by 0. */
static inline qm_lanes qm_lanes_divide(qm_lanes dividend, qm_lanes divisor) {
    const qm_int_lanes usable = divisor != 0;
    const qm_lanes quotient = dividend / qm_lanes_select(usable, divisor, qm_lanes_of(1));
    return qm_lanes_select(usable, quotient, qm_lanes_of(0));
}

/* Adding this to a number below 2^22 leaves no bits for a fraction. */
#define QM_ROUNDER 0x1.8p23F

static inline qm_lanes qm_lanes_round(qm_lanes values) {
    return values + QM_ROUNDER - QM_ROUNDER;
}

#define QM_HALF_MAX 65504.0F
#define QM_HALF_MIN 0x1p-24F

/* Rounds to the nearest finite binary16, by adding and subtracting a number that is so large that
 * the sum keeps only a binary16's bits. */
static inline qm_lanes qm_lanes_round_to_half(qm_lanes values) {
    values = qm_lanes_clamp(values, -QM_HALF_MAX, QM_HALF_MAX);
    const qm_lanes power = (qm_lanes)((qm_int_lanes)values & 0x7F800000);
    const qm_lanes large = qm_lanes_max(power, qm_lanes_of(0x1p-14F)) * 0x1.8p13F;
    return values + large - large;
}

#endif
