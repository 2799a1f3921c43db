/* Dealing with the commands that the device has finished. */
#include "backend/gpu/list.h"
#include "runtime/event.h"
#include "runtime/kept_error.h"
#include "runtime/profile.h"

#include <stdlib.h>

/* Drivers give only the time between two events, some as a float. So the clock moves from each
 * timed event to the next. */
static qm_status read_clock(qm_gpu_list *list, qm_gpu_event *event, uint64_t *nanoseconds) {
    qm_gpu *gpu = list->gpu;
    uint64_t elapsed = 0;
    QM_TRY(gpu->driver->elapsed(gpu->context, list->clock->handle, event->handle, &elapsed));
    qm_gpu_event_hold(gpu, event);
    qm_gpu_event_drop(gpu, list->clock);
    list->clock = event;
    list->clock_nanoseconds += elapsed;
    *nanoseconds = list->clock_nanoseconds;
    return QM_OK;
}

static qm_status check_for_fault(qm_gpu_list *list, uint64_t number) {
    qm_gpu *gpu = list->gpu;
    qm_gpu_fault fault = {0};
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_status status =
        gpu->driver->read(gpu->context, gpu->side.queue, list->channel.faults,
                          qm_gpu_fault_slot(number) * sizeof fault, &fault, sizeof fault);
    qm_gpu_unlock_side(gpu);
    if (status != QM_OK || fault.step == 0) {
        return status;
    }
    const qm_sequence sequence = qm_command_sequence(qm_queue_command(list->queue, number));
    if (fault.step > sequence.count) {
        return QM_FAIL(QM_ERR_DEVICE, "the device reports a fault in an op that it was not given");
    }
    const qm_step *step = &sequence.steps[fault.step - 1];
    const qm_gpu_indices indices = qm_gpu_indices_of(&step->op);
    return qm_step_fail(step, qm_check_index(indices.name, (int32_t)fault.index, indices.count));
}

/* Attention's cost depends on its positions. NULL for other ops, or if they cannot be had. */
static int32_t *fetch_positions(const qm_command *command, const qm_op_desc *op) {
    const qm_operand *list = &op->in[3];
    const size_t bytes = op->kind == QM_OP_ATTENTION ? qm_operand_span(list) : 0;
    int32_t *positions = bytes > 0 ? malloc(bytes) : NULL;
    if (positions != NULL && qm_gpu_read(qm_gpu_buffers_of(command)[list->buffer], list->offset,
                                         positions, bytes) != QM_OK) {
        free(positions);
        return NULL;
    }
    return positions;
}

static qm_status report_profile(qm_gpu_list *list, const qm_command *command, qm_gpu_event *tick) {
    uint64_t begin = 0;
    QM_TRY(read_clock(list, tick, &begin));
    for (const qm_step *step = qm_command_sequence(command).steps; tick->next != NULL; step++) {
        uint64_t end = 0;
        tick = tick->next;
        QM_TRY(read_clock(list, tick, &end));
        int32_t *positions = fetch_positions(command, &step->op);
        const bool was_in_task = qm_in_task; /* a CPU's task may ask after a GPU's stream */
        qm_in_task = true;
        qm_profile_report_step(command, step, positions, begin, end);
        qm_in_task = was_in_task;
        free(positions);
        begin = end;
    }
    return QM_OK;
}

static qm_status conclude(qm_gpu_list *list, uint64_t number, uint64_t *nanoseconds) {
    const qm_command *command = qm_queue_command(list->queue, number);
    const qm_gpu_flight *flight = qm_gpu_flight_of(list, number);
    if (flight->status != QM_OK) {
        return qm_fail(flight->status, "%s", flight->text);
    }
    if (command->kind == QM_COMMAND_RECORD) {
        return read_clock(list, flight->done, nanoseconds);
    }
    QM_TRY(flight->can_fault ? check_for_fault(list, number) : QM_OK);
    return flight->ticks ? report_profile(list, command, flight->ticks) : QM_OK;
}

static void retire_flight(qm_gpu_list *list, uint64_t number) {
    qm_gpu *gpu = list->gpu;
    const qm_gpu_flight *flight = qm_gpu_flight_of(list, number);
    qm_gpu_event *done = flight->done;
    qm_gpu_event_drop(gpu, flight->awaited);
    for (qm_gpu_event *tick = flight->ticks; tick != NULL;) {
        qm_gpu_event *next = tick->next;
        qm_gpu_event_drop(gpu, tick);
        tick = next;
    }
    pthread_mutex_lock(&gpu->event_lock);
    atomic_store(&list->settled, number);
    pthread_mutex_unlock(&gpu->event_lock);
    qm_gpu_event_drop(gpu, done);
}

/* Under the settle lock. The commands up to `last` have finished, or else `loss` says why they
 * never will. */
static void settle(qm_gpu_list *list, uint64_t last, const char *loss) {
    for (uint64_t number = atomic_load(&list->settled) + 1; number <= last; number++) {
        const qm_command *command = qm_queue_command(list->queue, number);
        uint64_t nanoseconds = 0;
        const qm_status status =
            loss ? qm_fail(QM_ERR_DEVICE, "%s", loss) : conclude(list, number, &nanoseconds);
        if (status != QM_OK) {
            qm_stream_fail(command->stream, status, qm_last_error());
        }
        if (command->kind == QM_COMMAND_RECORD) {
            qm_command_finish_record(command, nanoseconds);
        } else if (command->kind == QM_COMMAND_WAIT && status == QM_OK) {
            settle(command->mark->queue->list, command->mark->number, NULL);
            qm_command_finish_wait(command);
        }
        retire_flight(list, number);
    }
}

/* `status` is what the driver said of the event after `last`. */
static void settle_after(qm_gpu_list *list, uint64_t last, qm_status status) {
    qm_kept_error loss;
    if (status != QM_OK) {
        qm_fail(status, "%s failed or was lost: %s", list->gpu->properties.description,
                qm_last_error());
        qm_error_keep(&loss);
    }
    settle(list, last, status != QM_OK ? loss.text : NULL);
}

void qm_gpu_list_wait(void *list, uint64_t number) {
    qm_gpu_list *ours = list;
    qm_gpu *gpu = ours->gpu;
    qm_kept_error callers_error;
    qm_error_keep(&callers_error);
    qm_gpu_event *event = qm_gpu_event_after(ours, number);
    const qm_status status = event ? gpu->driver->wait(gpu->context, event->handle) : QM_OK;
    qm_gpu_event_drop(gpu, event);
    pthread_mutex_lock(&gpu->settle_lock);
    settle_after(ours, number, status);
    pthread_mutex_unlock(&gpu->settle_lock);
    qm_error_restore(&callers_error);
}

/* Under the settle lock. It asks for the newest command first, and then halves the range. */
static void settle_finished(qm_gpu_list *list) {
    qm_gpu *gpu = list->gpu;
    uint64_t last = atomic_load(&list->appended);
    for (uint64_t guess = last; atomic_load(&list->settled) < last;) {
        qm_gpu_event *event = qm_gpu_event_after(list, guess);
        bool finished = true;
        const qm_status status =
            event ? gpu->driver->query(gpu->context, event->handle, &finished) : QM_OK;
        qm_gpu_event_drop(gpu, event);
        if (finished || status != QM_OK) {
            settle_after(list, guess, status);
        } else {
            last = guess - 1;
        }
        guess = (atomic_load(&list->settled) + last + 1) / 2;
    }
}

/* Failing a stream takes its queue's lock, which a submitter that is looking for room holds while
 * it asks. So if either lock is taken, this tells only what is already known. */
uint64_t qm_gpu_list_finished(void *list) {
    qm_gpu_list *ours = list;
    if (pthread_mutex_trylock(&ours->queue->lock) != 0) {
        return atomic_load(&ours->settled);
    }
    pthread_mutex_unlock(&ours->queue->lock);
    if (pthread_mutex_trylock(&ours->gpu->settle_lock) == 0) {
        qm_kept_error callers_error;
        qm_error_keep(&callers_error);
        settle_finished(ours);
        qm_error_restore(&callers_error);
        pthread_mutex_unlock(&ours->gpu->settle_lock);
    }
    return atomic_load(&ours->settled);
}
