/* HVX as 32 lanes of 32 bits. C's operators do the ordinary work. Only integer instructions are
 * used: QEMU has no others, and they are the same from v66 on. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_VECTOR_H
#define QM_BACKEND_HEXAGON_DSP_HVX_VECTOR_H

#include "backend/hexagon/table.h"

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

/* Formats and tile shapes reach the loops as constant arguments, and inlining specialises them. */
#define INLINE static inline __attribute__((always_inline, unused))
#define UNROLLED _Pragma("clang loop unroll(full)")

typedef int32_t vi32 __attribute__((vector_size(QM_HVX_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(QM_HVX_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(QM_HVX_BYTES)));

INLINE vi32 splat(uint32_t word) {
    return Q6_V_vsplat_R(word);
}

INLINE vi32 greater(vi32 a, vi32 b) {
    return Q6_Vw_vmax_VwVw(a, b);
}

INLINE vi32 lesser(vi32 a, vi32 b) {
    return Q6_Vw_vmin_VwVw(a, b);
}

INLINE vi32 unsigned_shift(vi32 words, int bits) {
    return (vi32)((vu32)words >> bits);
}

INLINE vi32 leading_zeros(vi32 words) {
    return Q6_Vuw_vcl0_Vuw(words);
}

/* Shifts each word right by the low six bits of its lane in `bits`, which must be below 32. */
INLINE vi32 shift_down(vi32 words, vi32 bits) {
    return Q6_Vw_vasr_VwVw(words, bits);
}

/* Each word times the Q15 number in the high half of the other, rounded. */
INLINE vi32 times_q15(vi32 words, vi32 factors) {
    return Q6_Vw_vmpyo_VwVh_s1_rnd_sat(words, factors);
}

INLINE vi32 times_q31(vi32 words, vi32 factors) {
    return Q6_Vw_vmpyoacc_VwVwVh_s1_rnd_sat_shift(Q6_Vw_vmpye_VwVuh(words, factors), words,
                                                  factors);
}

/* Adds the products of each lane's four unsigned codes and the same four signed activations. */
INLINE vi32 dot(vi32 sums, vi32 codes, uint32_t x) {
    return Q6_Vw_vrmpyacc_VwVubRb(sums, codes, x);
}

/* As qm_shift_rounding(), by 1 to 31 bits. */
INLINE vi32 shift_rounding(vi32 words, vi32 bits) {
    const vi32 half = Q6_Vw_vasl_VwVw(splat(1), bits - 1);
    return shift_down(words + half - 1 + (shift_down(words, bits) & 1), bits);
}

INLINE vi32 choose(HVX_VectorPred condition, vi32 if_set, vi32 if_clear) {
    return Q6_V_vmux_QVV(condition, if_set, if_clear);
}

INLINE HVX_VectorPred is_above(vi32 a, vi32 b) {
    return Q6_Q_vcmp_gt_VwVw(a, b);
}

/* `signs` has all the bits of a lane set, or none. */
INLINE vi32 with_signs(vi32 magnitudes, vi32 signs) {
    return (magnitudes ^ signs) - signs;
}

typedef vi32 (*combiner)(vi32 a, vi32 b);

INLINE vi32 sum_of(vi32 a, vi32 b) {
    return a + b;
}

/* Combines lanes 2i and 2i + 1, for each i of `low` and then of `high`. */
INLINE vi32 combine_pairs(combiner combine, vi32 low, vi32 high) {
    const HVX_VectorPair sorted = Q6_W_vdeal_VVR(high, low, -4);
    return combine(Q6_V_lo_W(sorted), Q6_V_hi_W(sorted));
}

/* Each of eight vectors shrinks to four lanes of the result. */
INLINE vi32 combine_eight(combiner combine, const vi32 v[8]) {
    const vi32 low = combine_pairs(combine, combine_pairs(combine, v[0], v[1]),
                                   combine_pairs(combine, v[2], v[3]));
    const vi32 high = combine_pairs(combine, combine_pairs(combine, v[4], v[5]),
                                    combine_pairs(combine, v[6], v[7]));
    return combine_pairs(combine, low, high);
}

/* Every lane gets the result. */
INLINE vi32 combine_lanes(combiner combine, vi32 words) {
    UNROLLED
    for (int bytes = QM_HVX_BYTES / 2; bytes >= 4; bytes /= 2) {
        words = combine(words, Q6_V_vror_VR(words, bytes));
    }
    return words;
}

INLINE vi32 lane_indices(void) {
    return (vi32){0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                  16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
}

/* Loads 1 to QM_HVX_BYTES bytes, with zeros after them. It reads only the aligned vectors that hold
 * them, and so no other page. */
INLINE vi32 load_bytes(const void *from, size_t bytes) {
    const uint8_t *first = from;
    const uint8_t *last = first + bytes - 1;
    const vi32 both =
        Q6_V_valign_VVR(*(const vi32 *)(last - (uintptr_t)last % QM_HVX_BYTES),
                        *(const vi32 *)(first - (uintptr_t)first % QM_HVX_BYTES), (uintptr_t)first);
    return Q6_V_vand_QV(Q6_Q_vsetq2_R(bytes), both);
}

INLINE void store_bytes(void *to, vi32 words, size_t bytes) {
    if (bytes == QM_HVX_BYTES) {
        *(HVX_UVector *)to = words;
    } else {
        const vi32 copy = words;
        __builtin_memcpy(to, &copy, bytes);
    }
}

#endif
