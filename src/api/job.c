#include "backend/cpu/cpu.h"
#include "runtime/program.h"

#include <qmill/job.h>

struct qm_job {
    qm_team team;
    qm_step step;
    qm_region regions[QM_OP_OPERANDS];
    qm_execution execution;
    atomic_bool begun;
    atomic_bool *joined; /* one for each worker; they lie after the workers */
    qm_worker workers[];
};

static size_t job_bytes(uint32_t threads) {
    const size_t per_thread = sizeof(qm_worker) + sizeof(atomic_bool);
    return qm_round_up(sizeof(qm_job) + threads * per_thread, QM_CACHE_LINE);
}

/* The job itself, and room to align it. */
static size_t overhead(uint32_t threads) {
    return job_bytes(threads) + QM_CACHE_LINE;
}

static qm_limits limits_for(const qm_device *device, uint32_t threads, size_t budget) {
    qm_limits limits = device->limits;
    limits.threads = threads;
    qm_limits_set_scratch(&limits, budget);
    return limits;
}

qm_status qm_job_scratch(qm_device *device, uint32_t threads, size_t *least, size_t *ample) {
    QM_TRY(qm_cpu_check(device));
    if (threads == 0 || threads > QM_MAX_WORKERS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a job takes 1 to %d threads, not %u", QM_MAX_WORKERS,
                       threads);
    }
    if (least != NULL) {
        *least = overhead(threads) + qm_least_scratch(threads);
    }
    if (ample != NULL) {
        const qm_limits limits = limits_for(device, threads, 0);
        *ample = overhead(threads) + qm_limits_scratch(&limits);
    }
    return QM_OK;
}

qm_status qm_op_prepare(qm_device *device, const qm_op *op, uint32_t threads, void *scratch,
                        size_t scratch_bytes, qm_job **job) {
    size_t least = 0;
    QM_TRY(qm_job_scratch(device, threads, &least, NULL));
    QM_TRY(qm_check_pointer(scratch, "scratch"));
    QM_TRY(qm_check_pointer(job, "job"));
    if (scratch_bytes < least) {
        return QM_FAIL(QM_ERR_LIMIT,
                       "%zu bytes of scratch are too few: the least for this team is %zu",
                       scratch_bytes, least);
    }
    uint8_t *aligned = (uint8_t *)scratch + -(uintptr_t)scratch % QM_CACHE_LINE;
    qm_job *made = (qm_job *)aligned;
    const qm_limits limits = limits_for(device, threads, scratch_bytes - overhead(threads));
    qm_buffer *buffers[QM_OP_OPERANDS];
    qm_bindings bindings = {.buffers = buffers, .regions = made->regions};
    QM_TRY(qm_step_make(device, &limits, op, &bindings, &made->step));

    const qm_scratchpad pad = {aligned + job_bytes(threads), limits.shared_bytes,
                               limits.private_bytes};
    qm_team_init(&made->team, made->workers, threads, pad,
                 qm_usual_patience(threads > ((const qm_cpu *)device->state)->topology.cpus));
    qm_execution_init(&made->execution, &(qm_routine){&made->step, 1, made->regions}, NULL);
    atomic_init(&made->begun, false);
    made->joined = (atomic_bool *)&made->workers[threads];
    for (uint32_t i = 0; i < threads; i++) {
        atomic_init(&made->joined[i], false);
    }
    *job = made;
    return QM_OK;
}

qm_status qm_job_work(qm_job *job, uint32_t thread) {
    QM_TRY(qm_check_pointer(job, "job"));
    if (thread >= job->team.size || atomic_exchange(&job->joined[thread], true)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "index %u is taken, or is not below the job's %u threads",
                       thread, job->team.size);
    }
    qm_worker *worker = &job->workers[thread];
    if (!atomic_exchange(&job->begun, true)) {
        qm_team_begin(worker, &job->execution.work);
    }
    qm_team_serve(worker, &job->team.done);
    if (thread == 0) { /* if it ended the work, it has not told the others */
        qm_signal_raise(&job->team.news);
    }
    return qm_team_result(&job->team);
}
