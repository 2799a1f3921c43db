/* From a planned op to the launches that do it. */
#ifndef QM_BACKEND_GPU_LAUNCHES_H
#define QM_BACKEND_GPU_LAUNCHES_H

#include "backend/gpu/gpu.h"
#include "plan/execute.h"

/* Where launches go. */
typedef struct qm_gpu_target {
    qm_gpu *gpu;
    qm_gpu_channel *channel;
    void *queue; /* the channel's, or one that is recording a graph */
    bool starts_early;
} qm_gpu_target;

/* `next`, if given, is the step after it, with which it is fused. `number` names the step in a
 * fault, from 1. `done`, if given, is signalled at the step's end. */
qm_status qm_gpu_launch_step(const qm_gpu_target *target, const qm_step *step, const qm_step *next,
                             qm_buffer *const *buffers, uint32_t number, void *done);

/* Moves the channel's fault, if there was one, to its record `slot`. */
qm_status qm_gpu_file_fault(const qm_gpu_target *target, uint32_t slot, void *done);

/* steps.c: a routine on its way to the driver. */
typedef struct qm_gpu_run {
    qm_gpu_target target;
    qm_routine routine;
    qm_buffer *const *buffers;
    bool fused;    /* steps are launched with their fusions, until the driver refuses one */
    bool is_trial; /* of a shortcut: its launches are not counted */
    size_t launched;
} qm_gpu_run;

qm_status qm_gpu_launch_next(qm_gpu_run *run, void *done);
qm_status qm_gpu_launch_rest(qm_gpu_run *run, void *done);

/* Makes a graph of the steps, without running them. */
qm_status qm_gpu_record(qm_gpu_run *run, void **graph);

#endif
