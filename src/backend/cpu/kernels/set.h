/* What the kernels' files share when compiled for one instruction set. */
#ifndef QM_KERNELS_SET_H
#define QM_KERNELS_SET_H

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/vector.h"

extern const qm_vector_code FOR_THIS_ISA(qm_vectors);
extern const qm_peak_code FOR_THIS_ISA(qm_peaks);

void FOR_THIS_ISA(qm_attend)(const qm_attention_call *call);
void FOR_THIS_ISA(qm_merge)(qm_partial *running, const qm_partial *next, size_t value_size);

#endif
