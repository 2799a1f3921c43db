/* What a kernel wrote, against the reference. `op` has contiguous operands, all of them as they
 * were before the op ran. */
#ifndef QM_OP_CHECK_JUDGE_H
#define QM_OP_CHECK_JUDGE_H

#include "op/reference.h"

/* Fails unless every element of `result`, which is what became of an operand, is NaN exactly where
 * the reference is, and elsewhere within `tolerance` times the sum of the magnitudes of its terms,
 * plus the least normal float. */
qm_status qm_judge_elements(const qm_bound_op *op, const qm_activation_format *activations,
                            size_t operand, const uint8_t *result, double tolerance);

/* Fails unless the NMSE of a matmul, against activations that were not rounded, is at most 2e-4. */
qm_status qm_judge_pooled_error(const qm_bound_op *op, const uint8_t *output);

#endif
