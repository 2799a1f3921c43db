#include "plan/execute.h"

#include "stage/grid.h"

bool qm_routine_is_solo(const qm_routine *routine) {
    for (size_t i = 0; i < routine->count; i++) {
        if (!routine->steps[i].tiling.solo) {
            return false;
        }
    }
    return true;
}

qm_status qm_step_fail(const qm_step *step, qm_status status) {
    const char *name = qm_op_name((qm_op_kind)step->op.kind);
    if (step->label[0] != '\0') {
        return qm_fail(status, "%s '%s': %s", name ? name : "op", step->label, qm_last_error());
    }
    return qm_fail(status, "%s: %s", name ? name : "op", qm_last_error());
}

void qm_step_count_launch(const qm_step *step) {
    atomic_fetch_add_explicit(&step->kernel->launches, 1, memory_order_relaxed);
    if (step->fallback != NULL) {
        atomic_fetch_add_explicit(&step->kernel->fallbacks, 1, memory_order_relaxed);
    }
}

static qm_status run_user_task(qm_worker *worker, const qm_step *step, const qm_bound_op *op,
                               const qm_region *regions) {
    QM_TRY(qm_phase_begin(worker, false));
    if (step->op.is_grid) {
        return qm_grid_run(worker, step->task, &step->op.grid, regions);
    }
    worker->inputs = op->in;
    worker->output = op->out;
    return step->task(worker, step->op.arguments);
}

static qm_status run_step(qm_worker *worker, const qm_step *step, const qm_region *regions) {
    const qm_launch launch = {qm_op_bind(&step->op, regions), step->kernel->code, &step->tiling};
    if (step->op.kind == QM_OP_TASK) {
        return run_user_task(worker, step, &launch.op, regions);
    }
    if (qm_operand_elements(&step->op.out) == 0) {
        return QM_OK;
    }
    return step->kernel->schedule->run(worker, &launch);
}

/* The wait at an op's first barrier is for the op before, and is counted there. */
static void note_time(qm_worker *worker, qm_timing *timing) {
    if (worker->work_began == 0) {
        *timing = (qm_timing){qm_platform_nanoseconds(), worker->waited};
    } else {
        *timing = (qm_timing){worker->work_began, worker->waited_before_work};
    }
    worker->work_began = 0;
}

qm_status qm_routine_task(qm_worker *worker, const void *argument) {
    const qm_routine *routine = argument;
    const size_t count = routine->count;
    qm_timing *timings = routine->timings ? &routine->timings[worker->index * (count + 1)] : NULL;
    for (size_t i = 0; i < count; i++) {
        const qm_step *step = &routine->steps[i];
        qm_status status = run_step(worker, step, routine->regions);
        if (status != QM_OK) {
            qm_step_fail(step, status);
        }
        if (worker->index == 0) {
            qm_step_count_launch(step);
        }
        if (timings != NULL) {
            note_time(worker, &timings[i]);
        }
        /* The team's own last barrier does this for the last step, unless it is to be timed. */
        if (i + 1 < count ? step->op.kind == QM_OP_TASK : timings != NULL) {
            status = qm_worker_leave(worker, status);
        }
        QM_TRY(status);
    }
    if (timings != NULL) {
        note_time(worker, &timings[count]);
    }
    return QM_OK;
}
