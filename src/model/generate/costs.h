/* What passes of a few tokens cost on this device, learnt from those that it has run. */
#ifndef QM_MODEL_GENERATE_COSTS_H
#define QM_MODEL_GENERATE_COSTS_H

#include <stddef.h>

/* Start from a zeroed struct. */
typedef struct qm_pass_costs {
    size_t passes;
    double logs[2]; /* of the two unknowns in costs.c */
    double covariance[2][2];
} qm_pass_costs;

double qm_pass_seconds(const qm_pass_costs *costs, size_t tokens);
void qm_pass_costs_learn(qm_pass_costs *costs, size_t tokens, double seconds);

#endif
