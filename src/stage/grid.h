/* Runs a compiled kernel's grid on a team. */
#ifndef QM_STAGE_GRID_H
#define QM_STAGE_GRID_H

#include "op/op.h"

qm_status qm_grid_run(qm_worker *worker, qm_task_fn kernel, const qm_grid *grid,
                      const qm_region *regions);

/* While this is set, the launches that heed it stop. A signal handler may set it. */
extern atomic_bool qm_grid_interrupted;

#endif
