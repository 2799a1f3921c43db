/* What the kernels' files share when compiled for one instruction set. */
#ifndef QM_KERNELS_SET_H
#define QM_KERNELS_SET_H

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/vector.h"

extern const qm_vector_code FOR_THIS_ISA(qm_vectors);
extern const qm_peak_code FOR_THIS_ISA(qm_peaks);

void FOR_THIS_ISA(qm_attend)(const qm_attention_call *call);
void FOR_THIS_ISA(qm_merge)(qm_partial *running, const qm_partial *next, size_t value_size);
void FOR_THIS_ISA(qm_gate)(const qm_gate_call *call);
void FOR_THIS_ISA(qm_convolve)(const qm_convolution_call *call);
void FOR_THIS_ISA(qm_delta_rule)(const qm_delta_call *call);

/* cap * tanh(x / cap), from e^-2|x|, which cannot overflow. */
INLINE vf32 cap_softly(vf32 x, float cap) {
    const vu32 sign = splat_word(0x80000000);
    const vf32 decay = power_of_two((vf32)((vu32)x | sign) * (2 * QM_LOG2_E / cap));
    return (vf32)((vu32)((1.0F - decay) / (1.0F + decay) * cap) ^ ((vu32)x & sign));
}

#endif
