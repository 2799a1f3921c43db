/* The CPU's command list: a team, and a role of leader that takes it through the commands.
 *
 * A thread that waits for a command takes the role if it is free, and serves as worker 0. So a
 * synchronous call costs no hand-over, and the team has no more threads than cores. Commands that
 * nobody waits for are led by a background thread. */
#include "backend/cpu/cpu.h"
#include "base/pages.h"
#include "runtime/event.h"
#include "runtime/profile.h"
#include "team/pool.h"

#include <stdlib.h>
#include <string.h>

/* A thread without the role is one more than the cores, so it never spins. */
static const qm_patience bystander = {.spin_until = 0, .yield_until = 20000};

/* Fields are grouped into cache lines by who writes them. */
typedef struct cpu_list { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    qm_pool pool;
    qm_queue *queue;
    qm_thread *background;
    uint8_t *scratch;
    qm_timing *timings;
    size_t timing_capacity;

    _Alignas(QM_CACHE_LINE) atomic_uint_fast64_t appended;
    qm_signal work_waiting;
    atomic_bool closing;

    _Alignas(QM_CACHE_LINE) atomic_bool led;
    atomic_uint_fast64_t finished;
    atomic_uint_fast64_t wanted; /* the first command that anyone sleeps for */

    _Alignas(QM_CACHE_LINE) qm_signal progress;
} cpu_list;

static qm_status run_as_task(qm_worker *worker, const void *sequence) {
    qm_in_task = true;
    const qm_status status = qm_sequence_task(worker, sequence);
    qm_in_task = false;
    return status;
}

static qm_status reserve_timings(cpu_list *list, qm_sequence *sequence) {
    const size_t needed = (sequence->count + 1) * list->pool.size;
    if (needed > list->timing_capacity) {
        free(list->timings);
        list->timings = malloc(needed * sizeof *list->timings);
        list->timing_capacity = list->timings ? needed : 0;
    }
    sequence->timings = list->timings;
    return list->timings ? QM_OK : qm_out_of_memory();
}

static qm_status run_steps(cpu_list *list, const qm_command *command) {
    qm_sequence sequence = qm_command_sequence(command);
    const qm_dispatch dispatch = {
        .task = run_as_task,
        .arguments = &sequence,
        .alone = qm_sequence_is_solo(&sequence),
        .timed = command->profiler.report != NULL,
        .stop = &command->stream->failure.status,
    };
    QM_TRY(dispatch.timed ? reserve_timings(list, &sequence) : QM_OK);
    QM_TRY(qm_pool_run(&list->pool, &dispatch));
    if (dispatch.timed) {
        qm_in_task = true;
        qm_profile_report(command, &sequence, dispatch.alone ? 1 : list->pool.size);
        qm_in_task = false;
    }
    return QM_OK;
}

static void execute(cpu_list *list, const qm_command *command) {
    if (command->kind == QM_COMMAND_RECORD) {
        qm_command_finish_record(command, qm_platform_nanoseconds());
        return;
    }
    if (atomic_load(&command->stream->failure.status) != QM_OK) {
        return;
    }
    if (command->kind == QM_COMMAND_WAIT) {
        qm_cpu_list_wait(command->mark->queue->list, command->mark->number);
        qm_command_finish_wait(command);
        return;
    }
    const qm_status status = run_steps(list, command);
    if (status != QM_OK) {
        qm_stream_fail(command->stream, status, qm_last_error());
    }
}

/* Runs the commands up to `last`, or all there are, unless another thread is the leader. */
static void try_to_lead(cpu_list *list, uint64_t last) {
    if (atomic_exchange(&list->led, true)) {
        return;
    }
    uint64_t number = atomic_load(&list->finished);
    for (uint64_t known = number; number < last;) {
        known = number < known ? known : atomic_load(&list->appended);
        if (number == known) {
            break;
        }
        execute(list, qm_queue_command(list->queue, ++number));
        atomic_store(&list->finished, number);
        if (number >= atomic_load(&list->wanted)) {
            atomic_store(&list->wanted, UINT64_MAX);
            qm_signal_raise(&list->progress);
        }
    }
    /* Whoever found the role taken is counting on this. */
    atomic_store(&list->led, false);
    if (atomic_load(&list->appended) > number) {
        qm_signal_raise(&list->work_waiting);
    }
}

static void lead_in_background(void *argument) {
    cpu_list *list = argument;
    for (;;) {
        const uint32_t seen = qm_signal_read(&list->work_waiting);
        if (atomic_load(&list->closing)) {
            return;
        }
        if (atomic_load(&list->finished) < atomic_load(&list->appended)) {
            try_to_lead(list, UINT64_MAX);
        }
        qm_signal_wait(&list->work_waiting, seen, bystander);
    }
}

void qm_cpu_list_append(void *list, uint64_t number, bool awaited) {
    cpu_list *ours = list;
    atomic_store(&ours->appended, number);
    if (!awaited && !atomic_load(&ours->led)) {
        qm_signal_raise(&ours->work_waiting);
    }
}

uint64_t qm_cpu_list_finished(void *list) {
    return atomic_load(&((cpu_list *)list)->finished);
}

/* The commands may be other streams', whose failures must not replace the caller's error text. */
static void try_to_lead_as_caller(cpu_list *list, uint64_t last) {
    char callers_error[QM_ERROR_BYTES];
    const char *error = qm_last_error();
    memcpy(callers_error, error, strlen(error) + 1);
    try_to_lead(list, last);
    if (strcmp(qm_last_error(), callers_error) != 0) {
        qm_fail(QM_OK, "%s", callers_error);
    }
}

void qm_cpu_list_wait(void *list, uint64_t number) {
    cpu_list *ours = list;
    if (atomic_load(&ours->finished) < number) {
        try_to_lead_as_caller(ours, number);
    }
    while (atomic_load(&ours->finished) < number) {
        const uint32_t seen = qm_signal_read(&ours->progress);
        uint_fast64_t wanted = atomic_load(&ours->wanted);
        while (number < wanted && !atomic_compare_exchange_weak(&ours->wanted, &wanted, number)) {
        }
        if (atomic_load(&ours->finished) < number) {
            qm_signal_wait(&ours->progress, seen, bystander);
        }
    }
}

static void free_list(cpu_list *list) {
    qm_pages_free(list->scratch, qm_limits_scratch(&list->queue->device->limits));
    free(list->timings);
    free(list);
}

static qm_status start_threads(cpu_list *list) {
    const qm_device *device = list->queue->device;
    const qm_limits *limits = &device->limits;
    list->scratch = qm_pages_allocate(qm_limits_scratch(limits));
    if (list->scratch == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "out of memory for a scratchpad of %zu bytes",
                       qm_limits_scratch(limits));
    }
    const qm_scratchpad scratch = {list->scratch, limits->shared_bytes, limits->private_bytes};
    const bool crowded = device->info.threads > ((const qm_cpu *)device->state)->cpus;
    QM_TRY(qm_pool_start(&list->pool, limits->threads, scratch, crowded));
    const qm_status status = qm_platform_spawn(lead_in_background, list, &list->background);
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
    *made = (cpu_list){.queue = queue, .wanted = UINT64_MAX};
    const qm_status status = start_threads(made);
    if (status != QM_OK) {
        free_list(made);
        return status;
    }
    *list = made;
    return QM_OK;
}

void qm_cpu_list_destroy(void *list) {
    cpu_list *ours = list;
    atomic_store(&ours->closing, true);
    qm_signal_raise(&ours->work_waiting);
    qm_platform_join(ours->background);
    qm_pool_stop(&ours->pool);
    free_list(ours);
}
