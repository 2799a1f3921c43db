/* Running planned ops on a team, all in one task. */
#ifndef QM_PLAN_EXECUTE_H
#define QM_PLAN_EXECUTE_H

#include "plan/planner.h"

typedef struct qm_timing {
    uint64_t begin;
    uint64_t waited; /* by this worker in the whole task, up to `begin` */
} qm_timing;

typedef struct qm_routine {
    const qm_step *steps;
    size_t count;
    const qm_region *regions;
    qm_timing *timings; /* optional: count + 1 for each worker, of which the last is its end */
} qm_routine;

/* Whether worker 0 would do all of it. */
bool qm_routine_is_solo(const qm_routine *routine);

/* A task whose argument is a qm_routine. */
qm_status qm_routine_task(qm_worker *worker, const void *argument);

/* Counts a launch of the step's kernel. The task above does this itself. */
void qm_step_count_launch(const qm_step *step);

/* Puts an op's name, and its label if it has one, before qm_last_error(). */
qm_status qm_step_fail(const qm_step *step, qm_status status);

#endif
