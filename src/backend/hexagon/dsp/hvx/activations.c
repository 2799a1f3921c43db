/* HVX finds each block's greatest magnitude. The rounding is scalar code, so that it follows
 * IEEE. */
#include "backend/hexagon/dsp/hvx/activations.h"

#include "backend/hexagon/dsp/divide.h"
#include "backend/hexagon/dsp/hvx/vector.h"
#include "format/rotation.h"

#include <hexagon_protos.h>

enum { VECTORS = QM_HVX_CHUNK / QM_HVX_LANES, ZERO_EXPONENT = -400 };

/* The greater of lanes 2i and 2i + 1, for each i of `low` and then of `high`. */
INLINE vi32 greater_of_pairs(vi32 low, vi32 high) {
    const HVX_VectorPair sorted = Q6_W_vdeal_VVR(high, low, -4);
    return greater(Q6_V_lo_W(sorted), Q6_V_hi_W(sorted));
}

/* Lane i gets the greatest magnitude of vector i, as its bits. A NaN is the greatest of all. */
static vi32 greatest_magnitudes(const float *x, size_t count) {
    vi32 v[VECTORS];
    UNROLLED
    for (size_t i = 0; i < VECTORS; i++) {
        v[i] = (vi32)((const HVX_UVector *)x)[qm_min(i, count - 1)] & INT32_MAX;
    }
    const vi32 low = greater_of_pairs(greater_of_pairs(v[0], v[1]), greater_of_pairs(v[2], v[3]));
    const vi32 high = greater_of_pairs(greater_of_pairs(v[4], v[5]), greater_of_pairs(v[6], v[7]));
    const vi32 quarters = greater_of_pairs(low, high);
    const vi32 halves = greater_of_pairs(quarters, quarters);
    return greater_of_pairs(halves, halves);
}

/* The compiler will not move a load ahead of a store, so all loads come before any store. */
INLINE void round_16(const float *x, float inverse, int8_t *codes) {
    int32_t rounded[16];
    UNROLLED
    for (size_t i = 0; i < 16; i++) {
        rounded[i] = Q6_R_convert_sf2w_R(x[i] * inverse);
    }
    UNROLLED
    for (size_t i = 0; i < 16; i++) {
        codes[i] = (int8_t)rounded[i];
    }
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

INLINE void quantize_chunk(qm_activation_format format, size_t block_vectors, const float *x,
                           size_t vectors, qm_hvx_chunk *chunk) {
    const union {
        vi32 vector;
        uint32_t lanes[QM_HVX_LANES];
    } magnitudes = {greatest_magnitudes(x, vectors)};
    const volatile uint32_t *lanes = magnitudes.lanes; /* cheaper from memory than by vextract */
    uint32_t top = 0;
    UNROLLED
    for (size_t v = 0; v < VECTORS; v++) {
        top = qm_max(top, lanes[v]);
    }
    chunk->exponent = chunk_exponent(top);
    const uint32_t top_field = scale_bits(top) >> 23;

    for (size_t first = 0; first < vectors; first += block_vectors) {
        const uint32_t greatest = block_vectors == 1 ? lanes[first] : top;
        const uint32_t bits = scale_bits(greatest);
        const uint32_t shift = qm_min(top_field - (bits >> 23), 31);
        const uint32_t scale = (bits << 7 & 0x3FFF0000) | 0x40000000 | shift;
        const float quotient = qm_dsp_divide(127, qm_float_from_bits(greatest));
        const float inverse = greatest < qm_float_bits(QM_LEAST_ACTIVATION) ? 0 : quotient;
        for (size_t v = first; v < first + block_vectors; v++) {
            round_16(x + 32 * v, inverse, chunk->codes + 32 * v);
            round_16(x + 32 * v + 16, inverse, chunk->codes + 32 * v + 16);
            describe_vector(&format, scale, v, chunk);
        }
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
            quantize_chunk(*format, VECTORS, values, VECTORS, chunks);
        } else {
            quantize_chunk(*format, 1, values, elements / QM_HVX_LANES, chunks);
        }
    }
}
