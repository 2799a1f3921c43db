/* The CPU's command list: a team, whose worker 0 is whichever thread leads the list. */
#include "backend/cpu/cpu.h"
#include "base/pages.h"
#include "runtime/profile.h"
#include "runtime/serial_list.h"
#include "team/pool.h"

#include <stdlib.h>

typedef struct cpu_list {
    qm_serial_list serial;
    qm_pool pool;
    bool bound;
    qm_cpu_set leader_cpus;
    uint8_t *scratch;
    size_t scratch_bytes;
    qm_timing *timings;
    size_t timing_capacity;
    qm_worker workers[];
} cpu_list;

static qm_status run_as_task(qm_work *work, qm_worker *worker) {
    qm_in_task = true;
    const qm_status status = qm_execution_run(work, worker);
    qm_in_task = false;
    return status;
}

static qm_status reserve_timings(cpu_list *list, qm_routine *routine) {
    const size_t needed = qm_timing_count(routine, list->pool.team.size);
    if (needed > list->timing_capacity) {
        free(list->timings);
        list->timings = malloc(needed * sizeof *list->timings);
        list->timing_capacity = list->timings ? needed : 0;
    }
    routine->timings = list->timings;
    return list->timings ? QM_OK : qm_out_of_memory();
}

/* The leader is often the program's own thread. So it is bound only if it is running on other CPUs
 * than worker 0's, and only until the work is done. */
static qm_status run_on_team_cpus(cpu_list *list, qm_work *work) {
    qm_cpu_set own;
    const bool moved = list->bound && !qm_system_runs_on(&list->leader_cpus) &&
                       qm_system_affinity(&own) && qm_system_bind(&list->leader_cpus);
    const qm_status status = qm_pool_run(&list->pool, work);
    if (moved) {
        qm_system_bind(&own);
    }
    return status;
}

static qm_status run_steps(void *ours, const qm_command *command) {
    cpu_list *list = ours;
    qm_routine routine = qm_command_routine(command);
    const bool timed = command->profiler.report != NULL;
    QM_TRY(timed ? reserve_timings(list, &routine) : QM_OK);
    qm_execution execution;
    qm_execution_init(&execution, &routine, &command->stream->failure.status);
    execution.work.run = run_as_task;
    QM_TRY(run_on_team_cpus(list, &execution.work));
    if (timed) {
        qm_in_task = true;
        qm_profile_report(command, &routine, list->pool.team.size);
        qm_in_task = false;
    }
    return QM_OK;
}

static void free_list(cpu_list *list) {
    qm_pages_free(list->scratch, list->scratch_bytes);
    free(list->timings);
    free(list);
}

/* A task in which each of the pool's threads binds itself. */
typedef struct binding {
    qm_work work;
    const qm_queue *queue;
    bool begun;
} binding;

/* Returns whether the worker needs to be bound to them. */
static bool find_cpus(const qm_queue *queue, uint32_t worker, qm_cpu_set *cpus) {
    const qm_device *device = queue->device;
    const qm_cpu *cpu = device->state;
    const uint32_t thread = (uint32_t)(queue - device->queues) * device->limits.threads + worker;
    return qm_place_thread(&cpu->topology, thread, device->info.threads, cpus) || cpu->masked;
}

static qm_status begin_binding(qm_work *work, qm_worker *worker, qm_phase *phase) {
    (void)worker;
    binding *b = (binding *)work;
    phase->kind = b->begun ? QM_PHASE_NONE : QM_PHASE_TASK;
    b->begun = true;
    return QM_OK;
}

/* A thread that the system will not bind still works. */
static qm_status bind_worker(qm_work *work, qm_worker *worker) {
    qm_cpu_set cpus;
    if (worker->index > 0 && find_cpus(((binding *)work)->queue, worker->index, &cpus)) {
        qm_system_bind(&cpus);
    }
    return QM_OK;
}

static qm_status bind_team(cpu_list *list, const qm_queue *queue) {
    binding b = {{begin_binding, bind_worker}, queue};
    list->bound = find_cpus(queue, 0, &list->leader_cpus);
    return list->bound ? qm_pool_run(&list->pool, &b.work) : QM_OK;
}

static qm_status start_threads(cpu_list *list, qm_queue *queue) {
    const qm_device *device = queue->device;
    const qm_limits *limits = &device->limits;
    list->scratch = qm_pages_allocate(list->scratch_bytes);
    if (list->scratch == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "out of memory for a scratchpad of %zu bytes",
                       list->scratch_bytes);
    }
    const qm_scratchpad scratch = {list->scratch, limits->shared_bytes, limits->private_bytes};
    const bool crowded = device->info.threads > ((const qm_cpu *)device->state)->topology.cpus;
    QM_TRY(qm_pool_start(&list->pool, list->workers, limits->threads, scratch,
                         qm_usual_patience(crowded)));
    qm_status status = bind_team(list, queue);
    if (status == QM_OK) {
        status = qm_serial_list_start(&list->serial, queue, run_steps);
    }
    if (status != QM_OK) {
        qm_pool_stop(&list->pool);
    }
    return status;
}

qm_status qm_cpu_list_create(qm_queue *queue, void **list) {
    const size_t workers = queue->device->limits.threads;
    cpu_list *made = aligned_alloc(_Alignof(cpu_list), sizeof *made + workers * sizeof(qm_worker));
    if (made == NULL) {
        return qm_out_of_memory();
    }
    *made = (cpu_list){.scratch_bytes = qm_limits_scratch(&queue->device->limits)};
    const qm_status status = start_threads(made, queue);
    if (status != QM_OK) {
        free_list(made);
        return status;
    }
    *list = made;
    return QM_OK;
}

void qm_cpu_list_destroy(void *list) {
    cpu_list *ours = list;
    qm_serial_list_stop(&ours->serial);
    qm_pool_stop(&ours->pool);
    free_list(ours);
}
