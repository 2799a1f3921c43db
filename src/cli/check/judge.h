/* An output against the float64 reference. */
#ifndef QM_CLI_CHECK_JUDGE_H
#define QM_CLI_CHECK_JUDGE_H

#include "op/reference.h"

/* `op` has contiguous operands, and op->out is the output as it was before the op ran. */

/* Fails unless every element is within 1e-4 of the sum of the magnitudes of its terms, plus the
 * least normal float, and is NaN exactly where the reference is. */
qm_status check_each_output(const qm_bound_op *op, const qm_activation_format *activations,
                            const uint8_t *output);

/* Fails unless the NMSE of a matmul, against activations that were not rounded, is at most 2e-4. */
qm_status check_pooled_error(const qm_bound_op *op, const uint8_t *output);

#endif
