/* What error feedback (format/feedback.h) needs to know of a matrix's inputs.
 *
 * With the inputs' mean products H = C C^T in the order of positions, a row's errors e cost
 * |C^T e|^2. C is lower triangular, so each term depends only on its own position and on later
 * ones, which are rounded first. */
#ifndef QM_API_FEEDBACK_PLAN_H
#define QM_API_FEEDBACK_PLAN_H

#include "api/dense.h"
#include "format/feedback.h"

typedef struct qm_feedback_plan {
    uint32_t *columns; /* of each position; the most important blocks come last */
    float *importance; /* of each position */
    qm_dense factor;   /* C^T, in its upper triangle */
    qm_dense solvers;  /* for each span, the inverse of its block on that diagonal */
    qm_dense feedback; /* for each span, as in qm_feedback_span */
} qm_feedback_plan;

/* Release the plan after a failure too. */
qm_status qm_feedback_plan_make(qm_feedback_plan *plan, qm_device *device, const qm_format *format,
                                const float *products, size_t columns);
void qm_feedback_plan_release(qm_feedback_plan *plan);

#endif
