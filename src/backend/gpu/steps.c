/* Launches a routine's steps, and finds another way for one that the driver refuses. */
#include "backend/gpu/launches.h"
#include "runtime/kept_error.h"

#include <stdio.h>

/* These ops have more than one entry, and never work in place, so they can be started again. */
static bool can_start_again(const qm_step *step) {
    return qm_op_is_matmul(step->op.kind) || step->op.kind == QM_OP_ATTENTION;
}

static qm_status launch_latest(const qm_gpu_run *run, const qm_step *step, const qm_step *next,
                               void *done) {
    QM_TRY(
        qm_gpu_launch_step(&run->target, step, next, run->buffers, (uint32_t)run->launched, done));
    if (!run->is_trial) {
        qm_step_count_launch(step);
    }
    return QM_OK;
}

static qm_status take_next_entry(qm_gpu *gpu, qm_step *step) {
    QM_TRY(qm_gpu_plan_later_entry(gpu, step));
    return qm_gpu_self_test(gpu, step);
}

static void warn_of_refusal(const qm_gpu *gpu, qm_kernel *refused, const qm_kernel *taken) {
    if (!atomic_exchange(&((qm_gpu_kernel *)refused->code)->was_refused, true)) {
        qm_gpu_warn(gpu, "%s gives way to %s, as the driver refuses it", refused->name,
                    taken->name);
    }
}

/* A refusal may be due to the size of this op, so the entry stays in use for others. If no entry
 * launches, the first refusal is the error. */
static qm_status launch_by_later_entry(const qm_gpu_run *run, qm_step *step, void *done,
                                       qm_status refusal) {
    qm_kernel *refused = step->kernel;
    qm_kept_error reason;
    qm_error_keep(&reason);
    bool launched = false;
    while (!launched && take_next_entry(run->target.gpu, step) == QM_OK) {
        launched = launch_latest(run, step, NULL, done) == QM_OK;
    }
    qm_error_restore(&reason);
    if (!launched) {
        return refusal;
    }
    warn_of_refusal(run->target.gpu, refused, step->kernel);
    return QM_OK;
}

/* Launches a step on its own, and tests its kernel first if that is new. */
static qm_status launch_apart(const qm_gpu_run *run, qm_step *step, void *done) {
    step->tiling.fusion = QM_FUSION_NONE;
    QM_TRY(qm_gpu_self_test(run->target.gpu, step));
    const qm_status status = launch_latest(run, step, NULL, done);
    return status != QM_OK && can_start_again(step) ? launch_by_later_entry(run, step, done, status)
                                                    : status;
}

qm_status qm_gpu_launch_next(qm_gpu_run *run, void *done) {
    const qm_step *step = &run->routine.steps[run->launched++];
    const qm_step *next = run->launched < run->routine.count ? step + 1 : NULL;
    qm_status status = QM_OK;
    if (run->fused) {
        status = launch_latest(run, step, next, done);
        /* Any step but the last, which has `done`, may have wanted the workspace only to quantize
         * for the next one. Launched apart, it needs none. */
        const bool has_no_workspace = status == QM_ERR_MEMORY && done == NULL;
        run->fused = status == QM_OK || !(can_start_again(step) || has_no_workspace);
    }
    if (!run->fused) {
        qm_step apart = *step;
        status = launch_apart(run, &apart, done);
    }
    return status == QM_OK ? QM_OK : qm_step_fail(step, status);
}

qm_status qm_gpu_launch_rest(qm_gpu_run *run, void *done) {
    while (run->launched < run->routine.count) {
        QM_TRY(qm_gpu_launch_next(run, run->launched + 1 == run->routine.count ? done : NULL));
    }
    return QM_OK;
}

qm_status qm_gpu_record(qm_gpu_run *run, void **graph) {
    const qm_gpu *gpu = run->target.gpu;
    QM_TRY(gpu->driver->graph_begin(gpu->context, run->target.queue));
    const qm_status status = qm_gpu_launch_rest(run, NULL);
    const qm_status ending = gpu->driver->graph_end(gpu->context, run->target.queue, graph);
    if (status != QM_OK && ending == QM_OK) {
        gpu->driver->graph_destroy(gpu->context, *graph);
        *graph = NULL;
    }
    return status == QM_OK ? ending : status;
}
