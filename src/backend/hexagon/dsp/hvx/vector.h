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

enum { QM_HVX_GUARD_BITS = 6, QM_HVX_BIAS = 126 + 23 + QM_HVX_GUARD_BITS };

/* A scale that is not finite gets this exponent. */
enum { QM_HVX_NAN_EXPONENT = 4000 };

/* Adds fixed * 2^(exponent - QM_HVX_BIAS) to floats, for |fixed| <= 2^30. What overflows becomes
 * NaN, and so does everything with an exponent near QM_HVX_NAN_EXPONENT. */
INLINE vi32 add_to_floats(vi32 floats, vi32 fixed, vi32 exponent) {
    const vi32 one = splat(1);
    const vi32 most_shift = splat(31);

    /* A `field` here is a normal float's exponent field minus 1: adding the mantissa with its
     * implicit bit restores the 1. */
    const vi32 old_bits = floats & INT32_MAX;
    const vi32 old_field = Q6_Vuh_vsub_VuhVuh_sat(old_bits >> 23, one);
    const vi32 old_magnitude = (old_bits - (old_field << 23)) << QM_HVX_GUARD_BITS;
    const vi32 old_sign = floats >> 31;

    const vi32 common = greater(old_field, exponent);
    const vi32 sum =
        shift_down((old_magnitude ^ old_sign) - old_sign, lesser(common - old_field, most_shift)) +
        shift_down(fixed, lesser(common - exponent, most_shift));

    const vi32 magnitude = Q6_Vw_vabs_Vw(sum);
    const vi32 room = common + 2;
    const vi32 shift = lesser(leading_zeros(magnitude), room);
    const vi32 field = Q6_V_vand_QnV(Q6_Q_vcmp_eq_VwVw(sum, splat(0)), room - shift);
    const vi32 twice = unsigned_shift(Q6_Vw_vasl_VwVw(magnitude, shift), 7);
    const vi32 bits = Q6_Vw_vaslacc_VwVwR(Q6_Vw_vavg_VwVw(twice, one), field, 23);
    const HVX_VectorPred too_high = Q6_Q_vcmp_gt_VwVw(greater(field, common >> 2), splat(253));
    return Q6_V_vmux_QVV(too_high, splat(INT32_MAX), bits | (sum & ~INT32_MAX));
}

#endif
