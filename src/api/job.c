#include "backend/cpu/cpu.h"
#include "runtime/program.h"

#include <qmill/job.h>

#include <stdlib.h>
#include <string.h>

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

static qm_status find_limits(qm_device *device, uint32_t threads, size_t scratch_bytes,
                             qm_limits *limits) {
    size_t least = 0;
    QM_TRY(qm_job_scratch(device, threads, &least, NULL));
    if (scratch_bytes < least) {
        return QM_FAIL(QM_ERR_LIMIT,
                       "%zu bytes of scratch are too few: the least for this team is %zu",
                       scratch_bytes, least);
    }
    *limits = limits_for(device, threads, scratch_bytes - overhead(threads));
    return QM_OK;
}

static uint8_t *align(void *scratch) {
    return (uint8_t *)scratch + -(uintptr_t)scratch % QM_CACHE_LINE;
}

static void init_job(qm_job *job, const qm_device *device, const qm_limits *limits,
                     uint8_t *scratch, qm_routine routine) {
    const uint32_t threads = limits->threads;
    const qm_scratchpad pad = {scratch, limits->shared_bytes, limits->private_bytes};
    qm_team_init(&job->team, job->workers, threads, pad,
                 qm_usual_patience(threads > ((const qm_cpu *)device->state)->topology.cpus));
    qm_execution_init(&job->execution, &routine, NULL);
    atomic_init(&job->begun, false);
    job->joined = (atomic_bool *)&job->workers[threads];
    for (uint32_t i = 0; i < threads; i++) {
        atomic_init(&job->joined[i], false);
    }
}

qm_status qm_op_prepare(qm_device *device, const qm_op *op, uint32_t threads, void *scratch,
                        size_t scratch_bytes, qm_job **job) {
    qm_limits limits;
    QM_TRY(find_limits(device, threads, scratch_bytes, &limits));
    QM_TRY(qm_check_pointer(scratch, "scratch"));
    QM_TRY(qm_check_pointer(job, "job"));
    qm_job *made = (qm_job *)align(scratch);
    qm_buffer *buffers[QM_OP_OPERANDS];
    qm_bindings bindings = {.buffers = buffers, .regions = made->regions};
    QM_TRY(qm_step_make(device, &limits, op, &bindings, &made->step));
    init_job(made, device, &limits, align(scratch) + job_bytes(threads),
             (qm_routine){&made->step, 1, made->regions});
    *job = made;
    return QM_OK;
}

qm_status qm_job_program_create(qm_device *device, uint32_t threads, size_t scratch_bytes,
                                qm_program **program) {
    qm_limits limits;
    QM_TRY(find_limits(device, threads, scratch_bytes, &limits));
    uint8_t *room = aligned_alloc(QM_CACHE_LINE,
                                  job_bytes(threads) + qm_round_up(sizeof limits, QM_CACHE_LINE));
    const qm_status status = room ? qm_program_create(device, program) : qm_out_of_memory();
    if (status != QM_OK) {
        free(room);
        return status;
    }
    (*program)->job = (qm_job *)room;
    (*program)->limits = memcpy(room + job_bytes(threads), &limits, sizeof limits);
    return QM_OK;
}

qm_status qm_program_prepare(qm_program *program, void *scratch, qm_job **job) {
    QM_TRY(qm_device_check(program ? program->device : NULL));
    QM_TRY(qm_check_pointer(scratch, "scratch"));
    QM_TRY(qm_check_pointer(job, "job"));
    if (program->job == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the program is not from qm_job_program_create()");
    }
    atomic_store(&program->submitted, true);
    init_job(program->job, program->device, program->limits, align(scratch),
             (qm_routine){program->steps, program->step_count, program->bindings.regions});
    *job = program->job;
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
