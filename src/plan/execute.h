/* Planned ops as work for a team. */
#ifndef QM_PLAN_EXECUTE_H
#define QM_PLAN_EXECUTE_H

#include "plan/planner.h"

typedef struct qm_timing {
    uint64_t begin;
    uint64_t waited; /* by this worker in the whole routine, up to `begin` */
} qm_timing;

typedef struct qm_routine {
    const qm_step *steps;
    size_t count;
    const qm_region *regions;
    qm_timing *timings; /* optional: qm_timing_count() of them */
} qm_routine;

/* Each worker has one for each step, and one for the end. */
static inline size_t qm_timing_count(const qm_routine *routine, size_t workers) {
    return (routine->count + 1) * workers;
}

/* One run of a routine. */
typedef struct qm_execution {
    qm_work work;
    qm_routine routine;
    size_t first_step; /* of the group */
    qm_group group;
} qm_execution;

void qm_execution_init(qm_execution *execution, const qm_routine *routine, const atomic_int *stop);

/* The two functions of an execution's `work`, for a back end that wraps them. */
qm_status qm_execution_next(qm_work *work, qm_worker *worker, qm_phase *phase);
qm_status qm_execution_run(qm_work *work, qm_worker *worker);

/* Counts a launch of the step's kernel. An execution does this itself. */
void qm_step_count_launch(const qm_step *step);

/* Puts an op's name, and its label if it has one, before qm_last_error(). */
qm_status qm_step_fail(const qm_step *step, qm_status status);

#endif
