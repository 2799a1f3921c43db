/* IEEE binary16 and bfloat16, in integer arithmetic: the results do not depend on the caller's
 * floating-point mode. Freestanding. */
#ifndef QM_FORMAT_HALF_H
#define QM_FORMAT_HALF_H

#include <stdint.h>

static inline uint32_t qm_float_bits(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float qm_float_from_bits(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float qm_half_to_float(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    const uint32_t magnitude = half & 0x7FFF;
    const uint32_t exponent_gap = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
    const uint32_t normal = (magnitude << 13) + (exponent_gap << 23);
    const uint32_t subnormal = qm_float_bits((float)(int32_t)magnitude * 0x1p-24F);
    /* A mask, since a branch around the product would keep loops from being vectorised. */
    const uint32_t is_subnormal = magnitude < 0x0400 ? ~0U : 0;
    return qm_float_from_bits(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

/* value / 2^shift, to nearest and to even on a tie. */
static inline uint32_t qm_shift_rounding(uint32_t value, uint32_t shift) {
    return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1)) >> shift;
}

static inline uint16_t qm_float_to_half(float value) {
    const uint32_t bits = qm_float_bits(value);
    const uint32_t sign = (bits >> 16) & 0x8000;
    const uint32_t magnitude = bits & 0x7FFFFFFF;
    const uint32_t exponent = magnitude >> 23;
    uint32_t half = 0;
    if (magnitude > 0x7F800000) {
        half = 0x7E00;
    } else if (exponent >= 127 + 16) {
        half = 0x7C00;
    } else if (exponent >= 127 - 14) {
        half = qm_shift_rounding(magnitude - ((127U - 15) << 23), 13);
    } else if (exponent >= 127 - 25) {
        half = qm_shift_rounding((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent);
    }
    return (uint16_t)(sign | half);
}

static inline float qm_bfloat_to_float(uint16_t bfloat) {
    return qm_float_from_bits((uint32_t)bfloat << 16);
}

static inline uint16_t qm_float_to_bfloat(float value) {
    const uint32_t bits = qm_float_bits(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000) {
        return (uint16_t)((bits >> 16) | 0x40);
    }
    return (uint16_t)qm_shift_rounding(bits, 16);
}

#endif
