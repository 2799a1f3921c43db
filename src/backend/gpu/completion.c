/* Dealing with the commands that the device has finished. */
#include "backend/gpu/list.h"
#include "op/def.h"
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
    const qm_routine routine = qm_command_routine(qm_queue_command(list->queue, number));
    if (fault.step > routine.count || fault.kind >= QM_INDEX_KINDS) {
        return QM_FAIL(QM_ERR_DEVICE, "the device reports a fault in an op that it was not given");
    }
    return qm_step_fail(&routine.steps[fault.step - 1],
                        qm_index_error(fault.kind, (int32_t)fault.index, fault.count));
}

/* A copy in host memory, to be freed; NULL if it cannot be had. */
static uint8_t *fetch(const qm_command *command, const qm_operand *operand) {
    const size_t bytes = qm_operand_span(operand);
    uint8_t *copy = bytes > 0 ? malloc(bytes) : NULL;
    if (copy != NULL && qm_gpu_read(qm_gpu_buffers_of(command)[operand->buffer], operand->offset,
                                    copy, bytes) != QM_OK) {
        free(copy);
        return NULL;
    }
    return copy;
}

/* An op's cost may depend on its indices, so those are fetched. */
static void report_step(const qm_command *command, const qm_step *step, uint64_t begin,
                        uint64_t end) {
    qm_bound_op op = {.desc = &step->op};
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        if (step->op.in[i].present && qm_op_def_of(&step->op)->in[i].is_index) {
            op.operands[i] = fetch(command, &step->op.in[i]);
        }
    }
    const bool was_in_task = qm_in_task; /* a CPU's task may ask after a GPU's stream */
    qm_in_task = true;
    qm_profile_report_step(command, step, &op, begin, end);
    qm_in_task = was_in_task;
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        free(op.operands[i]);
    }
}

static qm_status report_profile(qm_gpu_list *list, const qm_command *command, qm_gpu_event *tick) {
    uint64_t begin = 0;
    QM_TRY(read_clock(list, tick, &begin));
    for (const qm_step *step = qm_command_routine(command).steps; tick->next != NULL; step++) {
        uint64_t end = 0;
        tick = tick->next;
        QM_TRY(read_clock(list, tick, &end));
        report_step(command, step, begin, end);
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
    atomic_store(&list->completed, number);
    pthread_mutex_unlock(&gpu->event_lock);
    qm_gpu_event_drop(gpu, done);
}

/* Under the completion lock. The commands up to `last` have finished, or else `loss` says why they
 * never will. */
static void complete(qm_gpu_list *list, uint64_t last, const char *loss) {
    for (uint64_t number = atomic_load(&list->completed) + 1; number <= last; number++) {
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
            complete(command->mark->queue->list, command->mark->number, NULL);
            qm_command_finish_wait(command);
        }
        retire_flight(list, number);
    }
}

/* `status` is what the driver said of the event after `last`. */
static void complete_after(qm_gpu_list *list, uint64_t last, qm_status status) {
    qm_kept_error loss;
    if (status != QM_OK) {
        qm_fail(status, "%s failed or was lost: %s", list->gpu->properties.description,
                qm_last_error());
        qm_error_keep(&loss);
    }
    complete(list, last, status != QM_OK ? loss.text : NULL);
}

void qm_gpu_list_wait(void *list, uint64_t number) {
    qm_gpu_list *ours = list;
    qm_gpu *gpu = ours->gpu;
    qm_kept_error callers_error;
    qm_error_keep(&callers_error);
    qm_gpu_event *event = qm_gpu_event_after(ours, number);
    const qm_status status = event ? gpu->driver->wait(gpu->context, event->handle) : QM_OK;
    qm_gpu_event_drop(gpu, event);
    pthread_mutex_lock(&gpu->completion_lock);
    complete_after(ours, number, status);
    pthread_mutex_unlock(&gpu->completion_lock);
    qm_error_restore(&callers_error);
}

/* Under the completion lock. It asks for the newest command first, and then halves the range. */
static void complete_finished(qm_gpu_list *list) {
    qm_gpu *gpu = list->gpu;
    uint64_t last = atomic_load(&list->appended);
    for (uint64_t guess = last; atomic_load(&list->completed) < last;) {
        qm_gpu_event *event = qm_gpu_event_after(list, guess);
        bool finished = true;
        const qm_status status =
            event ? gpu->driver->query(gpu->context, event->handle, &finished) : QM_OK;
        qm_gpu_event_drop(gpu, event);
        if (finished || status != QM_OK) {
            complete_after(list, guess, status);
        } else {
            last = guess - 1;
        }
        guess = (atomic_load(&list->completed) + last + 1) / 2;
    }
}

/* Failing a stream takes its queue's lock, which a submitter that is looking for room holds while
 * it asks. So if either lock is taken, this tells only what is already known. */
uint64_t qm_gpu_list_finished(void *list) {
    qm_gpu_list *ours = list;
    if (pthread_mutex_trylock(&ours->queue->lock) != 0) {
        return atomic_load(&ours->completed);
    }
    pthread_mutex_unlock(&ours->queue->lock);
    if (pthread_mutex_trylock(&ours->gpu->completion_lock) == 0) {
        qm_kept_error callers_error;
        qm_error_keep(&callers_error);
        complete_finished(ours);
        qm_error_restore(&callers_error);
        pthread_mutex_unlock(&ours->gpu->completion_lock);
    }
    return atomic_load(&ours->completed);
}
