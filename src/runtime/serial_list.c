#include "runtime/serial_list.h"

#include "runtime/event.h"
#include "runtime/kept_error.h"

/* A thread that is not the leader never spins, since the team may need every core. */
static const qm_patience bystander = {.spin_until = 0, .yield_until = 20000};

static void execute(qm_serial_list *list, const qm_command *command) {
    if (command->kind == QM_COMMAND_RECORD) {
        qm_command_finish_record(command, qm_platform_nanoseconds());
        return;
    }
    if (atomic_load(&command->stream->failure.status) != QM_OK) {
        return;
    }
    if (command->kind == QM_COMMAND_WAIT) {
        qm_serial_list_wait(command->mark->queue->list, command->mark->number);
        qm_command_finish_wait(command);
        return;
    }
    const qm_status status = list->run(list, command);
    if (status != QM_OK) {
        qm_stream_fail(command->stream, status, qm_last_error());
    }
}

/* Runs the commands up to `last`, or all there are, unless another thread is the leader. */
static void try_to_lead(qm_serial_list *list, uint64_t last) {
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
    /* A thread that appended or waited while the role was taken has woken nobody, so hand what is
     * left to the background thread. */
    atomic_store(&list->led, false);
    if (atomic_load(&list->appended) > number) {
        qm_signal_raise(&list->work_waiting);
    }
}

static void lead_in_background(void *argument) {
    qm_serial_list *list = argument;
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

void qm_serial_list_append(void *list, uint64_t number, bool awaited) {
    qm_serial_list *ours = list;
    atomic_store(&ours->appended, number);
    if (!awaited && !atomic_load(&ours->led)) {
        qm_signal_raise(&ours->work_waiting);
    }
}

uint64_t qm_serial_list_finished(void *list) {
    return atomic_load(&((qm_serial_list *)list)->finished);
}

void qm_serial_list_wait(void *list, uint64_t number) {
    qm_serial_list *ours = list;
    if (atomic_load(&ours->finished) < number) {
        qm_kept_error callers_error;
        qm_error_keep(&callers_error);
        try_to_lead(ours, number);
        qm_error_restore(&callers_error);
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

qm_status qm_serial_list_start(qm_serial_list *list, qm_queue *queue, qm_run_command_fn run) {
    *list = (qm_serial_list){.queue = queue, .run = run, .wanted = UINT64_MAX};
    return qm_platform_spawn(lead_in_background, list, &list->background);
}

void qm_serial_list_stop(qm_serial_list *list) {
    atomic_store(&list->closing, true);
    qm_signal_raise(&list->work_waiting);
    qm_platform_join(list->background);
}
