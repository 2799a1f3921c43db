/* Reading a panel's block, 32 rows at a time, from the descriptions in format/layouts.h. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_UNPACK_H
#define QM_BACKEND_HEXAGON_DSP_HVX_UNPACK_H

#include "backend/hexagon/dsp/hvx/vector.h"
#include "format/layouts.h"

enum { EACH_BYTE = 0x01010101, SIGN_BITS = (int32_t)0x80808080 };

/* The word that each row has at offset `at` of the block. */
INLINE vi32 word_at(const uint8_t *block, ptrdiff_t at) {
    return *(const vi32 *)(block + at * QM_HVX_LANES);
}

/* Four numbers of `width` bits, from the bottom of each word, go to a byte each. */
INLINE vi32 spread(vi32 words, int width) {
    const int32_t two = (1 << 2 * width) - 1;
    const int32_t one = ((1 << width) - 1) * 0x00010001;
    const vi32 pairs = (words & two) | (words << (16 - 2 * width) & two << 16);
    return (pairs & one) | (pairs << (8 - width) & one << 8);
}

/* A plane's numbers `first` to `first` + 3, in a byte each, from bit `shift` up. */
INLINE vi32 plane_quad(qm_plane plane, const uint8_t *block, size_t first, int shift) {
    const size_t layers = 8 / plane.width;
    if (plane.run == 1) {
        const size_t bit = first * plane.width;
        return spread(word_at(block, plane.at + bit / 32 * 4) >> (int)(bit % 32), plane.width)
               << shift;
    }
    const vi32 words =
        word_at(block, plane.at + first / (plane.run * layers) * plane.run + first % plane.run);
    const int from = (int)(first / plane.run % layers * plane.width);
    if (shift == 0 && from + plane.width == 8) {
        return from == 0 ? words : (vi32)Q6_Vub_vlsr_VubR(words, from);
    }
    const vi32 moved = from >= shift ? words >> (from - shift) : words << (shift - from);
    return moved & (int32_t)((((1U << plane.width) - 1) * EACH_BYTE) << shift);
}

/* A codebook plus 128, as vlut32 wants it: in the even bytes of a vector. */
INLINE vi32 table_of(const int8_t levels[16]) {
    vi16 table = {0};
    UNROLLED
    for (int i = 0; i < 16; i++) {
        table[i] = (int16_t)(levels[i] + 128);
    }
    return (vi32)table;
}

/* The levels of elements `first` to `first` + 3, made unsigned by the bias that table.c
 * declares. */
INLINE vi32 code_quad(const qm_format *format, const uint8_t *block, size_t first) {
    const qm_field field = format->codes;
    vi32 codes;
    if (field.low.width == 3) { /* a bit stream whose codes straddle words */
        const size_t at = field.low.at + first * 3 / 32 * 4;
        const int bit = (int)(first * 3 % 32);
        codes = unsigned_shift(word_at(block, at), bit);
        codes = spread(bit > 20 ? codes | word_at(block, at + 4) << (32 - bit) : codes, 3);
    } else {
        codes = plane_quad(field.low, block, first, 0);
    }
    if (field.high.width != 0) {
        codes |= plane_quad(field.high, block, first, field.low.width);
    }
    if (format->codebook != NULL) {
        return Q6_Vb_vlut32_VbVbI(codes, table_of(format->codebook->bytes), 0);
    }
    return field.low.width == 8 ? codes ^ SIGN_BITS : codes;
}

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

/* What read_scales() leaves to be added to every exponent. */
INLINE int exponent_offset(const qm_format *format) {
    return format->scale_kind == QM_SCALE_EXPONENT ? -127 : -8; /* see qm_exponent_scale() */
}

/* A block's two scales if it has two, and otherwise one each of `block` and `second`. DMA puts a
 * leading short field at the end of the vector that precedes the block's words. */
INLINE scale_pair read_scales(const qm_format *format, const uint8_t *block, const uint8_t *second,
                              int bits) {
    const size_t short_bytes = format->block_bytes % 4;
    if (short_bytes == 0) {
        return split_halves(word_at(block, format->scale_at), bits);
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

/* The sixteen multipliers of a block of 256: one for each group, then any mins (see
 * qm_six_bit_read()). Multipliers 4i and 4i + 2 become the halves of pairs[2i], and 4i + 1 and 4i +
 * 3 those of pairs[2i + 1]. */
INLINE void read_multipliers(const qm_format *format, const uint8_t *block, vi32 pairs[8]) {
    const size_t at = format->multipliers.low.at;
    vi32 bytes[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        if (format->multipliers.low.width == 8) {
            bytes[i] = word_at(block, at + 4 * i);
        } else if (i % 2 == 0) {
            bytes[i] = word_at(block, at + 2 * i) & 63 * EACH_BYTE;
        } else {
            bytes[i] = (word_at(block, at + 8) >> (int)(i / 2 * 4) & 15 * EACH_BYTE) |
                       (word_at(block, at + i / 2 * 4) >> 2 & 0x30 * EACH_BYTE);
        }
    }
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        const HVX_VectorPair halves = Q6_Wh_vsxt_Vb(bytes[i]);
        pairs[2 * i] = Q6_V_lo_W(halves);
        pairs[2 * i + 1] = Q6_V_hi_W(halves);
    }
}

#endif
