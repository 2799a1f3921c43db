/* The choice of a kernel for an op, and the reasons for it. */
#ifndef QM_PLAN_PLANNER_H
#define QM_PLAN_PLANNER_H

#include "plan/table.h"

#include <qmill/plan.h>

enum { QM_LABEL_BYTES = 40 };

/* A planned op. */
typedef struct qm_step {
    qm_op_desc op;
    qm_kernel *kernel;
    qm_tiling tiling;
    const char *fallback; /* why a better entry did not take it, or NULL */
    qm_task_fn task;
    uint32_t module; /* stands for the task on a device that is not the host */
    char label[QM_LABEL_BYTES];
} qm_step;

/* Why the entry cannot launch the op, or NULL and the tiling with which it can. */
const char *qm_guard(const qm_kernel *entry, const qm_op_desc *op, const qm_limits *limits,
                     qm_tiling *tiling);

/* Sets the kernel and tiling of a step whose op is valid. `plan`, if given, gets the rejections. */
qm_status qm_plan_step(const qm_table *table, const qm_limits *limits, qm_step *step,
                       qm_plan *plan);

void qm_plan_describe(const qm_table *table, const qm_limits *limits, const qm_step *step,
                      qm_plan *plan);

#endif
