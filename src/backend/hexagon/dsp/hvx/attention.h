/* The `attend` and `merge` of a qm_vector_code. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_ATTENTION_H
#define QM_BACKEND_HEXAGON_DSP_HVX_ATTENTION_H

#include "stage/vector_code.h"

void qm_hvx_attend(const qm_attention_call *call);
void qm_hvx_merge(qm_partial *running, const qm_partial *next, size_t value_size);

#endif
