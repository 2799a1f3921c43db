/* Reading the scales of a panel's block, 32 rows at a time. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_SCALES_H
#define QM_BACKEND_HEXAGON_DSP_HVX_SCALES_H

#include "backend/hexagon/dsp/hvx/floats.h"
#include "backend/hexagon/dsp/hvx/lattice.h"

/* Two scales for each row, one in each half of a word: signed Q15 mantissas and powers of two. */
typedef struct scale_pair {
    vi16 mantissas;
    vi16 exponents;
} scale_pair;

/* Splits binary16 numbers into exponents, and mantissas of `bits` bits, from 11 to 15. */
INLINE scale_pair split_halves(vi16 halves, int bits) {
    const vi16 magnitudes = halves & 0x7FFF;
    const vi16 fields = Q6_Vuh_vsub_VuhVuh_sat(magnitudes >> 10, splat(0x00010001));
    const vi16 wholes = magnitudes - (fields << 10);
    const vi16 zeros = Q6_Vuh_vcl0_Vuh(wholes);
    const vi16 mantissas = Q6_Vuh_vlsr_VuhR(Q6_Vh_vasl_VhVh(wholes, zeros), 16 - bits);
    const vi16 signs = halves >> 15;
    const HVX_VectorPred finite = Q6_Q_vcmp_gt_VhVh(splat(0x7C007C00), magnitudes);
    return (scale_pair){
        .mantissas = (mantissas ^ signs) - signs,
        .exponents = Q6_V_vmux_QVV(finite, fields - zeros, splat(QM_HVX_NAN_EXPONENT * 0x10001)),
    };
}

/* What read_scales() leaves to be added to every exponent. See format/codebooks.h. */
INLINE int exponent_offset(const qm_format *format) {
    if (format->scale_kind == QM_SCALE_HALF) {
        return -8;
    }
    return format->scale_kind == QM_SCALE_EXPONENT ? -127 : -1;
}

/* Seven bits up, an E4M3 number is a binary16 of the same mantissa and exponent field. */
INLINE vi16 halves_of_e4m3(vi32 bytes, size_t pair) {
    const vi32 two = bytes >> (int)(16 * pair);
    const vi16 numbers = (vi16)Q6_Vh_vshuffe_VhVh(two >> 8, two) & 0xFF;
    return (vi16)Q6_V_vand_QnV(Q6_Q_vcmp_eq_VhVh(numbers, splat(0x007F007F)), numbers & 0x7F) << 7;
}

/* The one scale of a block that has only whole words. */
INLINE vi16 lone_scale(const qm_format *format, const uint8_t *block) {
    vi32 half = word_at(block, format->scale_at);
    if (format->lattice != NULL) {
        half = (vi32){0};
        UNROLLED
        for (int i = 0; i < 4; i++) {
            half |= series_number(format, format->lattice->scale, block, i) << 4 * i;
        }
    }
    return Q6_Vh_vshuffe_VhVh(half, half);
}

/* Pair number `pair` of a block's scales and offsets. If a block has only one, it is paired with
 * that of `second`. DMA puts a leading short field at the end of the vector before the words. */
INLINE scale_pair read_scales(const qm_format *format, const uint8_t *block, const uint8_t *second,
                              size_t pair, int bits) {
    const size_t short_bytes = format->block_bytes % 4;
    if (format->scale_kind == QM_SCALE_E4M3) {
        return split_halves(halves_of_e4m3(word_at(block, format->scale_at), pair), bits);
    }
    if (short_bytes == 0) {
        const bool has_two = qm_format_scale_count(format) == 2 || qm_format_has_offset(format);
        return split_halves(
            has_two ? (vi16)word_at(block, format->scale_at) : lone_scale(format, block), bits);
    }
    if (format->scale_at != 0) {
        const vi32 last = word_at(block, format->scale_at);
        return split_halves(Q6_V_lo_W(Q6_W_vshuff_VVR(last, last, -2)), bits);
    }
    const vi32 low = word_at(block, (ptrdiff_t)short_bytes - 4);
    const vi32 high = word_at(second, (ptrdiff_t)short_bytes - 4);
    const vi32 pairs = Q6_V_hi_W(Q6_W_vshuff_VVR(high, low, -(int)short_bytes));
    if (format->scale_kind == QM_SCALE_EXPONENT) {
        return (scale_pair){splat(0x10001U << (bits - 1)), Q6_V_hi_W(Q6_Wuh_vunpack_Vub(pairs))};
    }
    return split_halves(pairs, bits);
}

/* Multipliers 4i to 4i + 3 of a block of 256, as signed bytes. The groups' come first, and then any
 * mins. */
INLINE vi32 multiplier_quad(const qm_format *format, const uint8_t *block, size_t i) {
    const qm_field field = format->multipliers;
    if (format->lattice != NULL) {
        return lattice_multipliers(format, block, 4 * i);
    }
    if (field.low.width != 6) {
        const vi32 stored = field_quad(format, field, block, 4 * i);
        return field.bias == 0 ? stored
                               : (vi32)Q6_Vb_vsub_VbVb(stored, splat(field.bias * EACH_BYTE));
    }
    if (i % 2 == 0) { /* see qm_six_bit_read() */
        return word_at(block, field.low.at + 2 * i) & 63 * EACH_BYTE;
    }
    return (word_at(block, field.low.at + 8) >> (int)(i / 2 * 4) & 15 * EACH_BYTE) |
           (word_at(block, field.low.at + i / 2 * 4) >> 2 & 0x30 * EACH_BYTE);
}

/* Multipliers 4i and 4i + 2 become the halves of pairs[2i], and 4i + 1 and 4i + 3 those of
 * pairs[2i + 1]. */
INLINE void read_multipliers(const qm_format *format, const uint8_t *block, vi32 *pairs) {
    UNROLLED
    for (size_t i = 0; i < qm_format_multiplier_count(format) / 4; i++) {
        const HVX_VectorPair halves = Q6_Wh_vsxt_Vb(multiplier_quad(format, block, i));
        pairs[2 * i] = Q6_V_lo_W(halves);
        pairs[2 * i + 1] = Q6_V_hi_W(halves);
    }
}

#endif
