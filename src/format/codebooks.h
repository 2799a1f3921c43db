/* The tables that codes index. They are in a header so that kernels can fold them. Freestanding. */
#ifndef QM_FORMAT_CODEBOOKS_H
#define QM_FORMAT_CODEBOOKS_H

#include "format/half.h"

#include <stddef.h>

enum { QM_CODEBOOK_SIZE = 16 };

/* Integer kernels take level i as bytes[i] * unit. If the levels are not integers, that is only an
 * approximation, round(level / unit), and `floats` has the true ones. */
typedef struct qm_codebook {
    _Alignas(QM_CODEBOOK_SIZE) int8_t bytes[QM_CODEBOOK_SIZE];
    float unit;
    const float *floats;
} qm_codebook;

static inline float qm_codebook_level(const qm_codebook *codebook, size_t code) {
    return codebook->floats != NULL ? codebook->floats[code] : (float)codebook->bytes[code];
}

/* IQ4_NL and IQ4_XS. */
static const qm_codebook qm_iq4_codebook = {
    .bytes = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
    .unit = 1,
};

/* Twice the E2M1 values, which makes them integers. */
static const qm_codebook qm_e2m1_codebook = {
    .bytes = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
    .unit = 1,
};

/* 2^(exponent - 128): half of an E8M0 scale, since the levels above are doubled. The two least are
 * subnormal. */
static inline float qm_exponent_scale(uint8_t exponent) {
    return qm_float_from_bits(exponent < 2 ? 0x00200000U << exponent : (exponent - 1U) << 23);
}

/* Half of an unsigned E4M3 scale, likewise. The format's NaN counts as zero. */
static inline float qm_e4m3_scale(uint8_t byte) {
    const uint32_t bits = byte == 0x7F ? 0 : byte & 0x7FU;
    return bits < 8 ? (float)bits * 0x1p-10F
                    : qm_float_from_bits((bits << 20) + ((127U - 8) << 23));
}

/* The levels of the formats with a lattice. A flip negates one, except in IQ1, where it moves -1, 0
 * and 1 down by an eighth instead of up. */
static const qm_codebook qm_iq1_codebook = {.bytes = {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7},
                                            .unit = 1};
static const qm_codebook qm_iq2_codebook = {.bytes = {8, 25, 43, 0, 0, 0, 0, 0, -8, -25, -43},
                                            .unit = 1};

static const qm_codebook qm_iq3_xxs_codebook = {
    .bytes = {4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62},
    .unit = 1,
};

static const qm_codebook qm_iq3_s_codebook = {
    .bytes = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15},
    .unit = 1,
};

/* TurboQuant's levels for a unit normal distribution. Those of three bits are not symmetric. */
static const float qm_tq3_levels[8] = {-1.996684F, -1.291398F, -0.740341F, -0.247508F,
                                       0.230106F,  0.725222F,  1.277503F,  1.988943F};

static const qm_codebook qm_tq3_codebook = {
    .bytes = {-127, -82, -47, -16, 15, 46, 81, 127},
    .unit = 1.996684F / 127,
    .floats = qm_tq3_levels,
};

static const float qm_tq4_levels[16] = {
    -2.732590F, -2.069017F, -1.618046F, -1.256231F, -0.942340F, -0.656759F, -0.388048F, -0.128395F,
    0.128395F,  0.388048F,  0.656759F,  0.942340F,  1.256231F,  1.618046F,  2.069017F,  2.732590F,
};

static const qm_codebook qm_tq4_codebook = {
    .bytes = {-127, -96, -75, -58, -44, -31, -18, -6, 6, 18, 31, 44, 58, 75, 96, 127},
    .unit = 2.732590F / 127,
    .floats = qm_tq4_levels,
};

#endif
