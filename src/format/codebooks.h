/* The tables that codes index. Constants in a header, so that kernels can fold them. Freestanding.
 */
#ifndef QM_FORMAT_CODEBOOKS_H
#define QM_FORMAT_CODEBOOKS_H

#include "format/half.h"

/* IQ4_NL and IQ4_XS. */
static const int8_t qm_iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

/* Twice the E2M1 values, which makes them integers. */
static const int8_t qm_mxfp4_values[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* 2^(exponent - 128), the scale that goes with qm_mxfp4_values. The two least are subnormal. */
static inline float qm_mxfp4_scale(uint8_t exponent) {
    return qm_float_from_bits(exponent < 2 ? 0x00200000U << exponent : (exponent - 1U) << 23);
}

/* TurboQuant's levels for a unit normal. The first table is not symmetric. */
static const float qm_tq3_values[8] = {-1.996684F, -1.291398F, -0.740341F, -0.247508F,
                                       0.230106F,  0.725222F,  1.277503F,  1.988943F};

static const float qm_tq4_values[16] = {
    -2.732590F, -2.069017F, -1.618046F, -1.256231F, -0.942340F, -0.656759F, -0.388048F, -0.128395F,
    0.128395F,  0.388048F,  0.656759F,  0.942340F,  1.256231F,  1.618046F,  2.069017F,  2.732590F,
};

/* The signs that TurboQuant's rotation applies before its Hadamard transform. */
static const float qm_turbo_signs[32] = {
    +1, -1, +1, -1, +1, +1, -1, +1, -1, -1, +1, -1, +1, +1, -1, +1,
    -1, -1, +1, -1, +1, -1, -1, +1, -1, +1, +1, -1, +1, -1, -1, +1,
};

/* 1 / sqrt(32), which makes the transform orthogonal. */
#define QM_TURBO_NORM 0x1.6A09E6p-3F

#endif
