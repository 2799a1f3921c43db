/* Rounding activations to bytes, with the very results that IEEE arithmetic gives. */
#include "backend/hexagon/dsp/hvx/activations.h"

#include "backend/hexagon/dsp/divide.h"
#include "backend/hexagon/dsp/hvx/floats.h"
#include "format/rotation.h"

#include <hexagon_protos.h>

enum { VECTORS = QM_HVX_CHUNK / QM_HVX_LANES, ZERO_EXPONENT = -400 };

/* Lane i gets the greatest magnitude of vector i, as its bits. A NaN is the greatest of all. */
INLINE vi32 greatest_magnitudes(const vi32 x[VECTORS]) {
    vi32 magnitudes[VECTORS];
    UNROLLED
    for (size_t i = 0; i < VECTORS; i++) {
        magnitudes[i] = x[i] & INT32_MAX;
    }
    const vi32 quarters = combine_eight(greater, magnitudes);
    const vi32 halves = combine_pairs(greater, quarters, quarters);
    return combine_pairs(greater, halves, halves);
}

/* Rounds x * inverse to a float, and that to an integer. The product's top 31 bits have the lowest
 * set if any below them is, so that a tie is told from what is near one. */
INLINE vi32 round_products(vi32 x, wide inverse) {
    const wide magnitude = wide_of(x & INT32_MAX);
    const wide product = times(magnitude, inverse);
    const vi32 rest =
        (magnitude.mantissa >> 7) * (inverse.mantissa >> 7) - (product.mantissa << 17);
    const vi32 top = (product.mantissa + (rest >> 31)) | lesser(Q6_Vw_vabs_Vw(rest), splat(1));
    const vi32 dropped = greater(8 - leading_zeros(top), splat(1));
    const vi32 fraction_bits = lesser(31 - product.exponent - dropped, splat(31));
    return with_signs(shift_rounding(shift_rounding(top, dropped), fraction_bits), x >> 31);
}

INLINE vi32 low_bytes(const vi32 words[4]) {
    return Q6_Vb_vpacke_VhVh(Q6_Vh_vpacke_VwVw(words[3], words[2]),
                             Q6_Vh_vpacke_VwVw(words[1], words[0]));
}

static inline int32_t sum_of_16(const volatile uint64_t *octets) {
    const int64_t ones = 0x0101010101010101;
    const int64_t pair = Q6_P_vrmpybsuacc_PP(Q6_P_vrmpybsu_PP(octets[0], ones), octets[1], ones);
    return (int32_t)pair + (int32_t)(pair >> 32);
}

/* The scale of a block, greatest / 127, as a float's bits that are rounded to a mantissa of 15.
 * The exponent's field is 7 too high, so it cannot underflow. */
INLINE uint32_t scale_bits(uint32_t greatest) {
    return qm_float_bits(qm_float_from_bits(greatest) * (64.0F / 127)) + (1 << 23) + (1 << 8);
}

static int32_t chunk_exponent(uint32_t greatest) {
    if (greatest >= 0x7F800000) {
        return QM_HVX_NAN_EXPONENT;
    }
    return greatest < qm_float_bits(QM_LEAST_ACTIVATION)
               ? ZERO_EXPONENT
               : (int32_t)(scale_bits(greatest) >> 23) - 133;
}

INLINE void describe_group(const qm_activation_format *format, uint32_t scale, size_t group,
                           int32_t sum, qm_hvx_chunk *chunk) {
    const int32_t factor = format->has_mins ? 1 : -(int32_t)format->code_bias;
    chunk->groups[group] = (qm_hvx_group){factor * sum, scale};
    if (format->has_mins) {
        chunk->sums[(group & ~3U) | (group & 1) << 1 | (group & 2) >> 1] = (int16_t)sum;
    }
}

INLINE void describe_vector(const qm_activation_format *format, uint32_t scale, size_t v,
                            qm_hvx_chunk *chunk) {
    const volatile uint64_t *octets = &chunk->octets[4 * v]; /* cheaper than inserting bytes */
    const int32_t sums[2] = {sum_of_16(octets), sum_of_16(octets + 2)};
    if (format->group_size == 16) {
        describe_group(format, scale, 2 * v, sums[0], chunk);
        describe_group(format, scale, 2 * v + 1, sums[1], chunk);
    } else {
        describe_group(format, scale, v, sums[0] + sums[1], chunk);
    }
}

INLINE wide inverse_of(uint32_t greatest) {
    const float quotient = qm_dsp_divide(127, qm_float_from_bits(greatest));
    return wide_constant(greatest < qm_float_bits(QM_LEAST_ACTIVATION) ? 0 : quotient);
}

INLINE uint32_t relative_scale(uint32_t greatest, uint32_t top) {
    const uint32_t bits = scale_bits(greatest);
    const uint32_t shift = qm_min((scale_bits(top) >> 23) - (bits >> 23), 31);
    return (bits << 7 & 0x3FFF0000) | 0x40000000 | shift;
}

/* A short chunk repeats its last vector. */
INLINE void quantize_chunk(qm_activation_format format, bool is_one_block, const float *x,
                           size_t vectors, qm_hvx_chunk *chunk) {
    vi32 values[VECTORS];
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        values[v] = ((const HVX_UVector *)x)[qm_min(v, vectors - 1)];
    }
    const union {
        vi32 vector;
        uint32_t lanes[QM_HVX_LANES];
    } magnitudes = {greatest_magnitudes(values)};
    const volatile uint32_t *lanes = magnitudes.lanes; /* cheaper from memory than by vextract */
    uint32_t top = 0;
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        top = qm_max(top, lanes[v]);
    }
    chunk->exponent = chunk_exponent(top);
    const wide common = inverse_of(top);
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        values[v] = round_products(values[v], is_one_block ? common : inverse_of(lanes[v]));
    }
    ((HVX_UVector *)chunk->codes)[0] = low_bytes(values);
    ((HVX_UVector *)chunk->codes)[1] = low_bytes(values + 4);
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        describe_vector(&format, relative_scale(is_one_block ? top : lanes[v], top), v, chunk);
    }
}

/* The rotated formats unpack each eight codes as elements 0, 2, 4, 6 and then 1, 3, 5, 7. */
INLINE void rotate_and_reorder(float values[QM_ROTATION_SIZE]) {
    qm_rotate(values);
    UNROLLED
    for (float *eight = values; eight < values + QM_ROTATION_SIZE; eight += 8) {
        const float middle[] = {eight[2], eight[4], eight[6], eight[1], eight[3], eight[5]};
        UNROLLED
        for (size_t i = 0; i < QM_COUNT(middle); i++) {
            eight[1 + i] = middle[i];
        }
    }
}

void qm_hvx_quantize(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations) {
    qm_hvx_chunk *chunks = (qm_hvx_chunk *)activations;
    for (size_t done = 0; done < count; done += QM_HVX_CHUNK, chunks++) {
        const size_t elements = qm_min(QM_HVX_CHUNK, count - done);
        const float *values = x + done;
        float rotated[QM_HVX_CHUNK];
        if (format->rotated) {
            values = __builtin_memcpy(rotated, values, elements * sizeof *x);
            for (size_t i = 0; i < elements; i += QM_ROTATION_SIZE) {
                rotate_and_reorder(rotated + i);
            }
        }
        if (format->block_size == QM_HVX_CHUNK) {
            quantize_chunk(*format, true, values, VECTORS, chunks);
        } else {
            quantize_chunk(*format, false, values, elements / QM_HVX_LANES, chunks);
        }
    }
}
