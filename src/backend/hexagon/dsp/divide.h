/* IEEE division of floats, which on Hexagon is a sequence of instructions. */
#ifndef QM_BACKEND_HEXAGON_DSP_DIVIDE_H
#define QM_BACKEND_HEXAGON_DSP_DIVIDE_H

#include <hexagon_protos.h>

/* The hardware gives a first reciprocal, and operands that are scaled clear of overflow and of
 * special values. Two Newton steps refine the reciprocal, and two corrections round the quotient
 * correctly; the last undoes the scaling. */
static inline float qm_dsp_divide(float a, float b) {
    float reciprocal = 0;
    int scaling = 0;
    __asm__("%0, p0 = sfrecipa(%2, %3)\n%1 = p0"
            : "=&r"(reciprocal), "=r"(scaling)
            : "r"(a), "r"(b)
            : "p0");
    const float numerator = Q6_R_sffixupn_RR(a, b);
    const float denominator = Q6_R_sffixupd_RR(a, b);
    float error = Q6_R_sfmpynac_RR_lib(1, denominator, reciprocal);
    reciprocal = Q6_R_sfmpyacc_RR_lib(reciprocal, error, reciprocal);
    error = Q6_R_sfmpynac_RR_lib(1, denominator, reciprocal);
    float quotient = Q6_R_sfmpyacc_RR_lib(__builtin_copysignf(0, numerator), numerator, reciprocal);
    reciprocal = Q6_R_sfmpyacc_RR_lib(reciprocal, error, reciprocal);
    float remainder = Q6_R_sfmpynac_RR_lib(numerator, quotient, denominator);
    quotient = Q6_R_sfmpyacc_RR_lib(quotient, remainder, reciprocal);
    remainder = Q6_R_sfmpynac_RR_lib(numerator, quotient, denominator);
    return Q6_R_sfmpyacc_RRp_scale(quotient, remainder, reciprocal, scaling);
}

#endif
