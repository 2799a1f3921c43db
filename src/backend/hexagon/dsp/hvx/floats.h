/* Floating point on integer HVX. A vi32 that is called `floats` holds IEEE bits. A result that
 * would be infinite is NaN. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_FLOATS_H
#define QM_BACKEND_HEXAGON_DSP_HVX_FLOATS_H

#include "backend/hexagon/dsp/hvx/vector.h"
#include "format/half.h"

enum { QM_HVX_GUARD_BITS = 6, QM_HVX_BIAS = 126 + 23 + QM_HVX_GUARD_BITS };

/* The exponent of a NaN or an infinity, and one so low that a number with it counts as zero. */
enum { QM_HVX_NAN_EXPONENT = 4000, QM_HVX_NIL_EXPONENT = -1000 };

/* Rounds fixed * 2^(exponent - QM_HVX_BIAS), for an exponent that is not negative. A `field` is a
 * normal float's exponent field minus 1: adding the mantissa with its implicit bit restores the 1.
 */
INLINE vi32 round_to_floats(vi32 fixed, vi32 exponent) {
    const vi32 magnitude = Q6_Vw_vabs_Vw(fixed);
    const vi32 room = exponent + 2;
    const vi32 shift = lesser(leading_zeros(magnitude), room);
    const vi32 field = Q6_V_vand_QnV(Q6_Q_vcmp_eq_VwVw(fixed, splat(0)), room - shift);
    const vi32 twice = unsigned_shift(Q6_Vw_vasl_VwVw(magnitude, shift), 7);
    const vi32 bits = Q6_Vw_vaslacc_VwVwR(Q6_Vw_vavg_VwVw(twice, splat(1)), field, 23);
    return choose(is_above(greater(field, exponent >> 2), splat(253)), splat(INT32_MAX),
                  bits | (fixed & ~INT32_MAX));
}

/* Shifts a number down from its own exponent to one that is no less. */
INLINE vi32 aligned_to(vi32 common, vi32 fixed, vi32 exponent) {
    return shift_down(fixed, lesser(common - exponent, splat(31)));
}

/* Adds fixed * 2^(exponent - QM_HVX_BIAS), for |fixed| <= 2^30. */
INLINE vi32 add_to_floats(vi32 floats, vi32 fixed, vi32 exponent) {
    const vi32 bits = floats & INT32_MAX;
    const vi32 field = Q6_Vuh_vsub_VuhVuh_sat(bits >> 23, splat(1));
    const vi32 old = with_signs((bits - (field << 23)) << QM_HVX_GUARD_BITS, floats >> 31);
    const vi32 common = greater(field, exponent);
    return round_to_floats(aligned_to(common, old, field) + aligned_to(common, fixed, exponent),
                           common);
}

/* A fraction in Q31, times a power of two. Operations do not normalise it, and each may cost a bit
 * or two of the seven that it has over a float. */
typedef struct wide {
    vi32 mantissa;
    vi32 exponent;
} wide;

INLINE wide wide_of(vi32 floats) {
    const vi32 bits = floats & INT32_MAX;
    const vi32 field = Q6_Vuh_vsub_VuhVuh_sat(bits >> 23, splat(1));
    return (wide){
        with_signs((bits - (field << 23)) << 7, floats >> 31),
        choose(is_above(field, splat(253)), splat(QM_HVX_NAN_EXPONENT), field - 125),
    };
}

INLINE wide wide_constant(float value) {
    const uint32_t bits = qm_float_bits(value) & INT32_MAX;
    const int32_t field = (int32_t)qm_max(bits >> 23, 1) - 1;
    const int32_t magnitude = ((int32_t)bits - (field << 23)) << 7;
    return (wide){splat(value < 0 ? -magnitude : magnitude),
                  splat(field > 253 ? QM_HVX_NAN_EXPONENT : field - 125)};
}

INLINE vi32 floats_of(wide x) {
    const vi32 exponent = x.exponent + (QM_HVX_BIAS - 31);
    const vi32 common = greater(exponent, splat(0));
    return round_to_floats(aligned_to(common, x.mantissa, exponent), common);
}

INLINE vi32 accumulate(vi32 floats, wide x) {
    return add_to_floats(floats, x.mantissa >> 1, x.exponent + (QM_HVX_BIAS - 30));
}

INLINE wide times(wide a, wide b) {
    return (wide){times_q31(a.mantissa, b.mantissa), a.exponent + b.exponent};
}

INLINE wide plus(wide a, wide b) {
    const vi32 common = greater(a.exponent, b.exponent);
    return (wide){Q6_Vw_vavg_VwVw(aligned_to(common, a.mantissa, a.exponent),
                                  aligned_to(common, b.mantissa, b.exponent)),
                  common + 1};
}

INLINE wide negated(wide x) {
    return (wide){-x.mantissa, x.exponent};
}

INLINE wide choose_wide(HVX_VectorPred condition, wide if_set, wide if_clear) {
    return (wide){choose(condition, if_set.mantissa, if_clear.mantissa),
                  choose(condition, if_set.exponent, if_clear.exponent)};
}

INLINE wide normalised_magnitude(wide x) {
    const vi32 magnitude = Q6_Vw_vabs_Vw_sat(x.mantissa);
    const vi32 shift = leading_zeros(magnitude) - 1;
    return (wide){
        Q6_Vw_vasl_VwVw(magnitude, shift),
        choose(is_above(magnitude, splat(0)), x.exponent - shift, splat(QM_HVX_NIL_EXPONENT))};
}

/* 1 / |x|, by Newton's method in Q29, from the line that is nearest to it. */
INLINE wide reciprocal(wide x) {
    const wide divisor = normalised_magnitude(x);
    vi32 estimate = (48LL << 29) / 17 - times_q31(divisor.mantissa, splat((32LL << 29) / 17));
    UNROLLED
    for (int step = 0; step < 3; step++) {
        estimate += times_q31(estimate, ((1 << 29) - times_q31(divisor.mantissa, estimate)) << 2);
    }
    return (wide){estimate, 2 - divisor.exponent};
}

/* 2^-|x|, by Taylor's series in Q30. It is nil from |x| = 128 on, and for what is not finite. */
INLINE wide decay_of(wide x) {
    static const int32_t coefficients[] = {165394,    1431680,   10327387, 59597083,
                                           257941248, 744261118, 1 << 30};
    const wide magnitude = normalised_magnitude(x);
    const vi32 q24 = aligned_to(splat(7), magnitude.mantissa, magnitude.exponent);
    const vi32 whole = ((q24 >> 23) + 1) >> 1;
    const vi32 fraction = -((vi32)((vu32)q24 << 8) >> 1);
    vi32 power = splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < QM_COUNT(coefficients); i++) {
        power = times_q31(power, fraction) + coefficients[i];
    }
    return (wide){power, choose(is_above(magnitude.exponent, splat(7)), splat(QM_HVX_NIL_EXPONENT),
                                1 - whole)};
}

/* cap * tanh(x / cap), for a finite x. */
INLINE wide cap_softly(wide x, float cap) {
    const wide one = wide_constant(1);
    const wide decay = decay_of(times(x, wide_constant(2 * QM_LOG2_E / cap)));
    const wide tanh = times(plus(one, negated(decay)), reciprocal(plus(one, decay)));
    return times((wide){with_signs(tanh.mantissa, x.mantissa >> 31), tanh.exponent},
                 wide_constant(cap));
}

/* As qm_float_to_half(), in the low half of each word. */
INLINE vi32 halves_of(vi32 floats) {
    const vi32 bits = floats & INT32_MAX;
    const vi32 field = bits >> 23;
    const vi32 rebiased = bits - ((lesser(field, splat(127 - 14)) - 1) << 23);
    const vi32 shift = lesser(greater(126 - field, splat(13)), splat(31));
    const vi32 half = lesser(shift_rounding(rebiased, shift), splat(0x7C00));
    return choose(is_above(bits, splat(0x7F800000)), splat(0x7E00), half) | (floats >> 16 & 0x8000);
}

/* Halves of floats * 2^-exponent. */
INLINE vi32 scaled_halves_of(vi32 floats, vi32 exponent) {
    const wide x = wide_of(floats);
    return halves_of(floats_of((wide){x.mantissa, x.exponent - exponent}));
}

/* The low half of each word, and the high one. */
INLINE void widen_halves(vi32 words, wide pair[2]) {
    const vi16 magnitudes = (vi16)words & 0x7FFF;
    const vi16 fields = Q6_Vuh_vsub_VuhVuh_sat(magnitudes >> 10, Q6_Vh_vsplat_R(1));
    const vi16 signs = (vi16)words >> 15;
    const vi32 mantissas = (vi32)((((magnitudes - (fields << 10)) ^ signs) - signs) << 4);
    const HVX_VectorPair exponents =
        Q6_Ww_vsxt_Vh(Q6_V_vmux_QVV(Q6_Q_vcmp_gt_VhVh(fields, Q6_Vh_vsplat_R(29)),
                                    Q6_Vh_vsplat_R(QM_HVX_NAN_EXPONENT), fields - 13));
    pair[0] = (wide){mantissas << 16, Q6_V_lo_W(exponents)};
    pair[1] = (wide){mantissas & ~0xFFFF, Q6_V_hi_W(exponents)};
}

INLINE vi32 keeping_nans(vi32 inputs, vi32 outputs) {
    return choose(is_above(inputs & INT32_MAX, splat(0x7F800000)), splat(INT32_MAX), outputs);
}

/* These two take the rest of a row, up to a vector of it. */
INLINE vi32 load_floats(const float *from, size_t left) {
    return load_bytes(from, qm_min(left, QM_HVX_LANES) * sizeof *from);
}

INLINE void store_floats(float *to, vi32 floats, size_t left) {
    store_bytes(to, floats, qm_min(left, QM_HVX_LANES) * sizeof *to);
}

INLINE float first_float(vi32 floats) {
    return qm_float_from_bits((uint32_t)floats[0]);
}

INLINE float sum_of_floats(vi32 floats) {
    const wide terms = wide_of(floats);
    const vi32 common = combine_lanes(greater, terms.exponent) + 5;
    const vi32 sum = combine_lanes(sum_of, aligned_to(common, terms.mantissa, terms.exponent));
    return first_float(floats_of((wide){sum, common}));
}

#endif
