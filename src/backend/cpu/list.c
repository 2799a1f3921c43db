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
    uint8_t *scratch;
    size_t scratch_bytes;
    qm_timing *timings;
    size_t timing_capacity;
} cpu_list;

static qm_status run_as_task(qm_worker *worker, const void *routine) {
    qm_in_task = true;
    const qm_status status = qm_routine_task(worker, routine);
    qm_in_task = false;
    return status;
}

static qm_status reserve_timings(cpu_list *list, qm_routine *routine) {
    const size_t needed = (routine->count + 1) * list->pool.size;
    if (needed > list->timing_capacity) {
        free(list->timings);
        list->timings = malloc(needed * sizeof *list->timings);
        list->timing_capacity = list->timings ? needed : 0;
    }
    routine->timings = list->timings;
    return list->timings ? QM_OK : qm_out_of_memory();
}

static qm_status run_steps(void *ours, const qm_command *command) {
    cpu_list *list = ours;
    qm_routine routine = qm_command_routine(command);
    const qm_dispatch dispatch = {
        .task = run_as_task,
        .arguments = &routine,
        .alone = qm_routine_is_solo(&routine),
        .timed = command->profiler.report != NULL,
        .stop = &command->stream->failure.status,
    };
    QM_TRY(dispatch.timed ? reserve_timings(list, &routine) : QM_OK);
    QM_TRY(qm_pool_run(&list->pool, &dispatch));
    if (dispatch.timed) {
        qm_in_task = true;
        qm_profile_report(command, &routine, dispatch.alone ? 1 : list->pool.size);
        qm_in_task = false;
    }
    return QM_OK;
}

static void free_list(cpu_list *list) {
    qm_pages_free(list->scratch, list->scratch_bytes);
    free(list->timings);
    free(list);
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
    const bool crowded = device->info.threads > ((const qm_cpu *)device->state)->cpus;
    QM_TRY(qm_pool_start(&list->pool, limits->threads, scratch, qm_usual_patience(crowded)));
    const qm_status status = qm_serial_list_start(&list->serial, queue, run_steps);
    if (status != QM_OK) {
        qm_pool_stop(&list->pool);
    }
    return status;
}

qm_status qm_cpu_list_create(qm_queue *queue, void **list) {
    cpu_list *made = aligned_alloc(_Alignof(cpu_list), sizeof *made);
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
