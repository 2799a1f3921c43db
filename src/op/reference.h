/* Every op once more, as plainly as possible and in double precision. */
#ifndef QM_OP_REFERENCE_H
#define QM_OP_REFERENCE_H

#include "op/activations.h"
#include "op/op.h"

/* An element of the output, and the sum of the magnitudes of the terms that made it, which is what
 * a float kernel's rounding error grows with. */
typedef struct qm_exact {
    double value;
    double magnitude;
} qm_exact;

/* Computes row `row` of the output of a valid op with valid indices and plain weights. It reads
 * op->out only for the rows that SET_ROWS keeps. A matmul rounds its activations as `activations`
 * says. */
void qm_reference_row(const qm_bound_op *op, const qm_activation_format *activations, size_t row,
                      qm_exact *out);

/* Element `index` of a row of F32, F16 or I32. */
double qm_reference_element(qm_type type, const uint8_t *row, size_t index);

#endif
