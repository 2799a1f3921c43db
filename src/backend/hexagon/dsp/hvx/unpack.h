/* Reading the codes of a panel's block, 32 rows at a time, from the descriptions in
 * format/layouts.h. */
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

/* The bits from this one of a block on, at the bottom of each word. */
INLINE vi32 bits_at(const qm_format *format, const uint8_t *block, size_t bit) {
    const size_t words_at = qm_block_words_at(format->scale_at, format->block_bytes);
    bit -= 8 * words_at;
    return unsigned_shift(word_at(block, words_at + bit / 32 * 4), (int)(bit % 32));
}

/* A plane's numbers `first` to `first` + 3, at the bottom of a byte each, with other bits above. */
INLINE vi32 rough_quad(qm_plane plane, const uint8_t *block, size_t first) {
    const size_t layers = 8 / plane.width;
    const vi32 words =
        word_at(block, plane.at + first / (plane.run * layers) * plane.run + first % plane.run);
    const int from = (int)(first / plane.run % layers * plane.width);
    return from == 0 ? words : (vi32)Q6_Vub_vlsr_VubR(words, from);
}

/* The same without the other bits, from bit `shift` up. */
INLINE vi32 plane_quad(const qm_format *format, qm_plane plane, const uint8_t *block, size_t first,
                       int shift) {
    if (plane.run == 1) {
        return spread(bits_at(format, block, 8 * plane.at + first * plane.width), plane.width)
               << shift;
    }
    const size_t layers = 8 / plane.width;
    const int from = (int)(first / plane.run % layers * plane.width);
    if (shift == 0 && from + plane.width == 8) {
        return rough_quad(plane, block, first);
    }
    const vi32 words = rough_quad(plane, block, first - first / plane.run % layers * plane.run);
    const vi32 moved = from >= shift ? words >> (from - shift) : words << (shift - from);
    return moved & (int32_t)((((1U << plane.width) - 1) * EACH_BYTE) << shift);
}

/* Adds a fifth bit, of which one word has all the block's. Each byte tests its own in a copy. */
INLINE vi32 add_fifth_bits(vi32 codes, vi32 bits, size_t first) {
    const vi32 pairs =
        first / 8 % 2 ? Q6_Vb_vshuffo_VbVb(bits, bits) : Q6_Vb_vshuffe_VbVb(bits, bits);
    const vi32 copies =
        first / 16 ? Q6_Vh_vshuffo_VhVh(pairs, pairs) : Q6_Vh_vshuffe_VhVh(pairs, pairs);
    const vi32 own = splat(0x08040201U << first % 8);
    return Q6_Vb_condacc_QVbVb(Q6_Q_vcmp_eq_VbVb(copies & own, own), codes, splat(16 * EACH_BYTE));
}

/* A field as it is stored, with its bias. */
INLINE vi32 field_quad(const qm_format *format, qm_field field, const uint8_t *block,
                       size_t first) {
    const vi32 low = plane_quad(format, field.low, block, first, 0);
    if (field.high.width == 1 && field.high.run == 1) {
        return add_fifth_bits(low, word_at(block, field.high.at), first);
    }
    return field.high.width == 0
               ? low
               : low | plane_quad(format, field.high, block, first, field.low.width);
}

/* Looks the low `width` bits of each byte up in a codebook, and adds 128. The instruction takes
 * five bits, and its table from the even bytes of a vector. */
INLINE vi32 look_up_levels(const qm_codebook *codebook, int width, vi32 codes) {
    vi16 table = {0};
    UNROLLED
    for (int i = 0; i < 32; i++) {
        table[i] = (int16_t)(codebook->bytes[i % (1 << width)] + 128);
    }
    return Q6_Vb_vlut32_VbVbR_nomatch(codes, table, 0);
}

/* Of eight codes that lie back to back, the even or the odd ones. See rotate_and_reorder(). */
INLINE vi32 alternate_codes(const qm_format *format, const uint8_t *block, size_t first) {
    const qm_plane plane = format->codes.low;
    const size_t bit = 8 * plane.at + first / 8 * 8 * plane.width;
    vi32 twos = bits_at(format, block, bit);
    if (bit % 32 + 8 * plane.width > 32) {
        twos |= bits_at(format, block, qm_round_up(bit, 32)) << (int)(32 - bit % 32);
    }
    if (plane.width == 3) {
        twos = Q6_Vh_vshuffe_VhVh(twos >> 12, twos);
        twos = Q6_Vb_vshuffe_VbVb(twos >> 6, twos);
    }
    return first % 8 == 0 ? twos : twos >> plane.width;
}

/* Each byte is a fraction of 256, whose next digit in base three comes from multiplying it. */
INLINE vi32 trit_quad(const uint8_t *block, size_t first) {
    const qm_trit_place place = qm_trit_place_of(first);
    vi32 fractions = word_at(block, place.byte);
    for (size_t i = 0; i < place.digit; i++) {
        fractions = Q6_Vb_vadd_VbVb(fractions, Q6_Vb_vadd_VbVb(fractions, fractions));
    }
    const vi32 one = splat(EACH_BYTE);
    const vi32 trits = Q6_V_vand_QV(Q6_Q_vcmp_gt_VubVub(fractions, splat(85 * EACH_BYTE)), one);
    return Q6_Vb_condacc_QVbVb(Q6_Q_vcmp_gt_VubVub(fractions, splat(170U * EACH_BYTE)), trits, one);
}

/* The levels of elements `first` to `first` + 3, made unsigned by qm_hvx_code_bias().
 * Formats with a lattice have lattice.h instead. */
INLINE vi32 code_quad(const qm_format *format, const uint8_t *block, size_t first) {
    const qm_plane low = format->codes.low;
    if (format->base_three) {
        return trit_quad(block, first);
    }
    if (format->codebook != NULL) {
        return look_up_levels(format->codebook, low.width,
                              format->rotated ? alternate_codes(format, block, first)
                                              : rough_quad(low, block, first));
    }
    return field_quad(format, format->codes, block, first) ^ (low.width == 8 ? SIGN_BITS : 0);
}

#endif
