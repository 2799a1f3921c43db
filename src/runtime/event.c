#include "runtime/event.h"

#include <stdlib.h>
#include <string.h>

struct qm_event {
    qm_device *device;
    qm_mark *latest; /* under the device's lock */
    qm_event *next_free;
};

void qm_mark_hold(qm_mark *mark) {
    atomic_fetch_add_explicit(&mark->references, 1, memory_order_relaxed);
}

void qm_mark_drop(qm_mark *mark) {
    if (mark != NULL && atomic_fetch_sub(&mark->references, 1) == 1) {
        qm_device *device = mark->device;
        pthread_mutex_lock(&device->lock);
        mark->next_free = device->free_marks;
        device->free_marks = mark;
        pthread_mutex_unlock(&device->lock);
    }
}

void qm_event_pools_free(qm_device *device) {
    while (device->free_events != NULL) {
        qm_event *event = device->free_events;
        device->free_events = event->next_free;
        free(event);
    }
    while (device->free_marks != NULL) {
        qm_mark *mark = device->free_marks;
        device->free_marks = mark->next_free;
        free(mark);
    }
}

static qm_mark *take_free_mark(qm_device *device) {
    pthread_mutex_lock(&device->lock);
    qm_mark *mark = device->free_marks;
    if (mark != NULL) {
        device->free_marks = mark->next_free;
    }
    pthread_mutex_unlock(&device->lock);
    return mark;
}

/* If the pool is empty, retiring the finished commands may refill it. The heap comes last. */
static qm_status new_mark(qm_device *device, qm_mark **mark) {
    *mark = take_free_mark(device);
    for (uint32_t i = 0; *mark == NULL && i < device->info.queues; i++) {
        qm_queue *queue = &device->queues[i];
        qm_queue_has_finished(queue, atomic_load(&queue->submitted));
        *mark = take_free_mark(device);
    }
    *mark = *mark ? *mark : malloc(sizeof **mark);
    if (*mark == NULL) {
        return qm_out_of_memory();
    }
    (*mark)->device = device;
    atomic_store(&(*mark)->references, 1);
    return QM_OK;
}

void qm_command_finish_record(const qm_command *command, uint64_t nanoseconds) {
    qm_mark *mark = command->mark;
    const qm_status status = qm_stream_status(command->stream);
    if (status != QM_OK) {
        memcpy(mark->failure.text, qm_last_error(), sizeof mark->failure.text);
    }
    atomic_store(&mark->failure.status, (int)status);
    mark->nanoseconds = nanoseconds;
}

void qm_command_finish_wait(const qm_command *command) {
    qm_failure *failure = &command->mark->failure;
    const qm_status status = (qm_status)atomic_load(&failure->status);
    if (status != QM_OK) {
        qm_stream_fail(command->stream, status, failure->text);
    }
}

static qm_event *take_free_event(qm_device *device) {
    pthread_mutex_lock(&device->lock);
    qm_event *event = device->free_events;
    if (event != NULL) {
        device->free_events = event->next_free;
    }
    pthread_mutex_unlock(&device->lock);
    return event;
}

qm_status qm_event_create(qm_device *device, qm_event **event) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(event, "event"));
    qm_event *made = take_free_event(device);
    made = made ? made : malloc(sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    *made = (qm_event){.device = device};
    qm_device_hold(device);
    *event = made;
    return QM_OK;
}

void qm_event_release(qm_event *event) {
    if (event == NULL || qm_device_is_inherited(event->device)) {
        return;
    }
    qm_device *device = event->device;
    qm_mark_drop(event->latest);
    pthread_mutex_lock(&device->lock);
    event->next_free = device->free_events;
    device->free_events = event;
    pthread_mutex_unlock(&device->lock);
    qm_device_drop(device);
}

static qm_status check_pair(const qm_event *event, const qm_stream *stream) {
    QM_TRY(qm_stream_check(stream));
    QM_TRY(qm_check_pointer(event, "event"));
    if (event->device != stream->queue->device) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the event and the stream belong to different devices");
    }
    return QM_OK;
}

qm_status qm_event_record(qm_event *event, qm_stream *stream) {
    QM_TRY(check_pair(event, stream));
    qm_mark *mark = NULL;
    QM_TRY(new_mark(event->device, &mark));
    const qm_command command = {.kind = QM_COMMAND_RECORD, .stream = stream, .mark = mark};
    const qm_status status = qm_queue_submit(&command, false);
    if (status == QM_OK) {
        pthread_mutex_lock(&event->device->lock);
        qm_mark *earlier = event->latest;
        event->latest = mark;
        mark = earlier;
        pthread_mutex_unlock(&event->device->lock);
    }
    qm_mark_drop(mark);
    return status;
}

/* The event's latest record with a reference for the caller, or NULL. */
static qm_mark *hold_latest(qm_event *event) {
    pthread_mutex_lock(&event->device->lock);
    qm_mark *mark = event->latest;
    if (mark != NULL) {
        qm_mark_hold(mark);
    }
    pthread_mutex_unlock(&event->device->lock);
    return mark;
}

/* A wait names a record that was submitted before it, so waits cannot form a cycle. */
qm_status qm_stream_wait(qm_stream *stream, qm_event *event) {
    QM_TRY(check_pair(event, stream));
    const qm_command command = {
        .kind = QM_COMMAND_WAIT, .stream = stream, .mark = hold_latest(event)};
    if (command.mark == NULL) {
        return qm_stream_status(stream);
    }
    const qm_status status = qm_queue_submit(&command, false);
    qm_mark_drop(command.mark);
    return status;
}

qm_status qm_event_query(qm_event *event, bool *complete) {
    QM_TRY(qm_device_check(event ? event->device : NULL));
    QM_TRY(qm_check_pointer(complete, "complete"));
    qm_mark *mark = hold_latest(event);
    *complete = mark == NULL || qm_queue_has_finished(mark->queue, mark->number);
    const qm_status status = mark != NULL && *complete ? qm_failure_status(&mark->failure) : QM_OK;
    qm_mark_drop(mark);
    return status;
}

/* Leaves `nanoseconds` alone for an event that was never recorded. */
static qm_status wait_for_time(qm_event *event, uint64_t *nanoseconds) {
    QM_TRY(qm_device_check(event ? event->device : NULL));
    QM_TRY(qm_check_may_wait());
    qm_mark *mark = hold_latest(event);
    if (mark == NULL) {
        return QM_OK;
    }
    qm_queue_wait(mark->queue, mark->number);
    *nanoseconds = mark->nanoseconds;
    const qm_status status = qm_failure_status(&mark->failure);
    qm_mark_drop(mark);
    return status;
}

qm_status qm_event_synchronize(qm_event *event) {
    uint64_t unused = 0;
    return wait_for_time(event, &unused);
}

qm_status qm_event_elapsed(qm_event *start, qm_event *end, double *seconds) {
    uint64_t from = UINT64_MAX;
    uint64_t to = UINT64_MAX;
    QM_TRY(qm_check_pointer(seconds, "seconds"));
    QM_TRY(wait_for_time(start, &from));
    QM_TRY(wait_for_time(end, &to));
    if (from == UINT64_MAX || to == UINT64_MAX) {
        return QM_FAIL(QM_ERR_ARGUMENT, "an event that was never recorded has no time");
    }
    *seconds = (double)(int64_t)(to - from) * 1e-9;
    return QM_OK;
}
