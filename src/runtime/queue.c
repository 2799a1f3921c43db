#include "runtime/queue.h"

#include "runtime/event.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Thread_local bool qm_in_task;

qm_status qm_check_may_wait(void) {
    return qm_in_task ? QM_FAIL(QM_ERR_ARGUMENT, "a task cannot wait for a device") : QM_OK;
}

qm_status qm_failure_status(const qm_failure *failure) {
    const qm_status status = (qm_status)atomic_load(&failure->status);
    return status == QM_OK ? QM_OK : qm_fail(status, "%s", failure->text);
}

void qm_queue_init(qm_queue *queue, qm_device *device, uint32_t position) {
    *queue = (qm_queue){.device = device, .position = position};
    pthread_mutex_init(&queue->lock, NULL);
}

void qm_queue_destroy(qm_queue *queue) {
    if (queue->list != NULL) {
        queue->device->backend->list_destroy(queue->list);
    }
    free(queue->commands);
    free(queue->ops);
    pthread_mutex_destroy(&queue->lock);
}

static qm_status create_list(qm_queue *queue) {
    if (queue->commands == NULL) {
        queue->commands = aligned_alloc(_Alignof(qm_command), QM_QUEUE_DEPTH * sizeof(qm_command));
    }
    if (queue->ops == NULL) {
        queue->ops = malloc(QM_QUEUE_DEPTH * sizeof(qm_lone_op));
    }
    if (queue->commands == NULL || queue->ops == NULL) {
        return qm_out_of_memory();
    }
    return queue->device->backend->list_create(queue, &queue->list);
}

/* Copies only the buffers in use, since most ops have far fewer than there is room for. */
static const qm_lone_op *copy_op(qm_lone_op *to, const qm_lone_op *from) {
    to->step = from->step;
    to->buffer_count = from->buffer_count;
    for (size_t i = 0; i < from->buffer_count; i++) {
        to->buffers[i] = from->buffers[i];
        to->regions[i] = from->regions[i];
    }
    return to;
}

static void hold_references(const qm_command *command) {
    command->stream->users++;
    if (command->program != NULL) {
        atomic_fetch_add_explicit(&command->program->references, 1, memory_order_relaxed);
    }
    if (command->mark != NULL) {
        qm_mark_hold(command->mark);
    }
    for (size_t i = 0; command->op != NULL && i < command->op->buffer_count; i++) {
        qm_buffer_hold(command->op->buffers[i]);
    }
}

static void drop_references(const qm_command *command) {
    if (--command->stream->users == 0) {
        free(command->stream);
    }
    if (command->program != NULL) {
        qm_program_drop(command->program);
    }
    if (command->mark != NULL) {
        qm_mark_drop(command->mark);
    }
    for (size_t i = 0; command->op != NULL && i < command->op->buffer_count; i++) {
        qm_buffer_drop(command->op->buffers[i]);
    }
}

/* Under the lock. */
static void retire(qm_queue *queue, uint64_t finished) {
    uint64_t retired = atomic_load_explicit(&queue->retired, memory_order_relaxed);
    while (retired < finished) {
        drop_references(qm_queue_command(queue, ++retired));
    }
    atomic_store_explicit(&queue->retired, retired, memory_order_release);
}

static void lock_and_retire(qm_queue *queue, uint64_t finished) {
    pthread_mutex_lock(&queue->lock);
    retire(queue, finished);
    pthread_mutex_unlock(&queue->lock);
}

static bool is_full(qm_queue *queue) {
    return atomic_load_explicit(&queue->submitted, memory_order_relaxed) -
               atomic_load_explicit(&queue->retired, memory_order_relaxed) ==
           QM_QUEUE_DEPTH;
}

/* Under the lock, which it lets go of while it waits. It waits for most of the ring, so that a fast
 * submitter seldom takes a CPU from the workers. */
static qm_status make_room(qm_queue *queue) {
    if (queue->list == NULL) {
        return create_list(queue);
    }
    while (is_full(queue)) {
        const uint64_t wanted = atomic_load(&queue->retired) + QM_QUEUE_DEPTH * 3 / 4;
        const uint64_t finished = queue->device->backend->list_finished(queue->list);
        if (qm_in_task || finished >= wanted) {
            retire(queue, finished);
            return is_full(queue)
                       ? QM_FAIL(QM_ERR_LIMIT, "the queue is full, and a task cannot wait")
                       : QM_OK;
        }
        pthread_mutex_unlock(&queue->lock);
        qm_queue_wait(queue, wanted);
        pthread_mutex_lock(&queue->lock);
    }
    return QM_OK;
}

/* Under the lock. */
static qm_status append(qm_queue *queue, const qm_command *given, bool awaited) {
    QM_TRY(make_room(queue));
    if (given->kind != QM_COMMAND_RECORD) {
        QM_TRY(qm_failure_status(&given->stream->failure));
    }
    const uint64_t number = atomic_load_explicit(&queue->submitted, memory_order_relaxed) + 1;
    qm_command *command = &queue->commands[number % QM_QUEUE_DEPTH];
    *command = *given;
    if (given->op != NULL) {
        command->op = copy_op(&queue->ops[number % QM_QUEUE_DEPTH], given->op);
    }
    if (given->kind == QM_COMMAND_RECORD) {
        given->mark->queue = queue;
        given->mark->number = number;
    }
    hold_references(command);
    queue->device->backend->list_append(queue->list, number, awaited);
    atomic_store_explicit(&queue->submitted, number, memory_order_release);
    atomic_store_explicit(&given->stream->last_command, number, memory_order_release);
    return QM_OK;
}

qm_status qm_queue_submit(const qm_command *command, bool awaited) {
    qm_queue *queue = command->stream->queue;
    pthread_mutex_lock(&queue->lock);
    const qm_status status = append(queue, command, awaited);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

static bool is_retired(qm_queue *queue, uint64_t number) {
    return atomic_load_explicit(&queue->retired, memory_order_acquire) >= number;
}

bool qm_queue_has_finished(qm_queue *queue, uint64_t number) {
    if (is_retired(queue, number)) {
        return true;
    }
    const uint64_t finished = queue->device->backend->list_finished(queue->list);
    lock_and_retire(queue, finished);
    return finished >= number;
}

void qm_queue_wait(qm_queue *queue, uint64_t number) {
    if (!is_retired(queue, number)) {
        queue->device->backend->list_wait(queue->list, number);
        lock_and_retire(queue, number);
    }
}

void qm_queue_drain(qm_queue *queue) {
    qm_queue_wait(queue, atomic_load_explicit(&queue->submitted, memory_order_acquire));
}

qm_routine qm_command_routine(const qm_command *command) {
    const qm_program *program = command->program;
    if (program != NULL) {
        return (qm_routine){program->steps, program->step_count, program->bindings.regions, NULL};
    }
    return (qm_routine){&command->op->step, 1, command->op->regions, NULL};
}

void qm_stream_fail(qm_stream *stream, qm_status status, const char *text) {
    pthread_mutex_lock(&stream->queue->lock);
    if (atomic_load(&stream->failure.status) == QM_OK) {
        snprintf(stream->failure.text, sizeof stream->failure.text, "%s", text);
        atomic_store(&stream->failure.status, (int)status);
    }
    pthread_mutex_unlock(&stream->queue->lock);
}

qm_status qm_stream_status(qm_stream *stream) {
    if (atomic_load(&stream->failure.status) == QM_OK) {
        return QM_OK;
    }
    pthread_mutex_lock(&stream->queue->lock);
    const qm_status status = qm_failure_status(&stream->failure);
    pthread_mutex_unlock(&stream->queue->lock);
    return status;
}
