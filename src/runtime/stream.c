#include "runtime/launch.h"
#include "runtime/queue.h"

#include <stdlib.h>

/* Streams take the queues in turn, so that a few of them run side by side. */
static void init_stream(qm_stream *stream, qm_device *device, uint64_t id) {
    const uint64_t turn = id != 0 ? id - 1 : atomic_fetch_add(&device->next_queue, 1);
    stream->queue = &device->queues[turn % device->info.queues];
    stream->id = id;
    stream->users = 1;
    atomic_init(&stream->failure.status, QM_OK);
    atomic_init(&stream->last_command, 0);
}

qm_status qm_stream_create(qm_device *device, qm_stream **stream) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(stream, "stream"));
    qm_stream *made = aligned_alloc(_Alignof(qm_stream), sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    init_stream(made, device, atomic_fetch_add(&device->streams_made, 1) + 1);
    qm_device_hold(device);
    *stream = made;
    return QM_OK;
}

void qm_stream_release(qm_stream *stream) {
    if (stream == NULL || qm_device_is_inherited(stream->queue->device)) {
        return;
    }
    qm_queue *queue = stream->queue;
    pthread_mutex_lock(&queue->lock);
    if (--stream->users == 0) {
        free(stream);
    }
    pthread_mutex_unlock(&queue->lock);
    qm_device_drop(queue->device);
}

qm_status qm_stream_check(const qm_stream *stream) {
    return qm_device_check(stream ? stream->queue->device : NULL);
}

static qm_status submit_work(qm_command *command, bool awaited) {
    qm_device *device = command->stream->queue->device;
    if (atomic_load_explicit(&device->profiling, memory_order_relaxed)) {
        pthread_mutex_lock(&device->lock);
        command->profiler = device->profiler;
        pthread_mutex_unlock(&device->lock);
    }
    return qm_queue_submit(command, awaited);
}

static qm_status submit_op(qm_stream *stream, const qm_op *op, bool awaited) {
    qm_device *device = stream->queue->device;
    qm_lone_op lone;
    qm_bindings bindings = {.buffers = lone.buffers, .regions = lone.regions};
    QM_TRY(qm_step_make(device, &device->limits, op, &bindings, &lone.step));
    lone.buffer_count = bindings.count;
    return submit_work(&(qm_command){.kind = QM_COMMAND_OP, .stream = stream, .op = &lone},
                       awaited);
}

static qm_status submit_program(qm_stream *stream, qm_program *program, bool awaited) {
    if (program->device != stream->queue->device) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the program belongs to another device");
    }
    if (program->job != NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the program is for jobs: use qm_program_prepare()");
    }
    if (!atomic_load_explicit(&program->submitted, memory_order_relaxed)) {
        atomic_store(&program->submitted, true);
    }
    qm_command command = {.kind = QM_COMMAND_PROGRAM, .stream = stream, .program = program};
    return submit_work(&command, awaited);
}

qm_status qm_stream_submit(qm_stream *stream, const qm_op *op) {
    QM_TRY(qm_stream_check(stream));
    return submit_op(stream, op, false);
}

qm_status qm_stream_submit_program(qm_stream *stream, qm_program *program) {
    QM_TRY(qm_stream_check(stream));
    QM_TRY(qm_check_pointer(program, "program"));
    return submit_program(stream, program, false);
}

static uint64_t last_command(qm_stream *stream) {
    return atomic_load_explicit(&stream->last_command, memory_order_acquire);
}

qm_status qm_stream_query(qm_stream *stream, bool *idle) {
    QM_TRY(qm_stream_check(stream));
    QM_TRY(qm_check_pointer(idle, "idle"));
    *idle = qm_queue_has_finished(stream->queue, last_command(stream));
    return qm_stream_status(stream);
}

qm_status qm_stream_synchronize(qm_stream *stream) {
    QM_TRY(qm_stream_check(stream));
    QM_TRY(qm_check_may_wait());
    qm_queue_wait(stream->queue, last_command(stream));
    return qm_stream_status(stream);
}

void qm_stream_cancel(qm_stream *stream) {
    if (stream != NULL && !qm_device_is_inherited(stream->queue->device)) {
        qm_stream_fail(stream, QM_ERR_CANCELLED, "the stream was cancelled");
    }
}

qm_status qm_stream_clear(qm_stream *stream) {
    QM_TRY(qm_stream_check(stream));
    QM_TRY(qm_check_may_wait());
    qm_queue *queue = stream->queue;
    /* Another thread may add a record meanwhile, which must still see the failure. */
    for (bool cleared = false; !cleared && atomic_load(&stream->failure.status) != QM_OK;) {
        const uint64_t last = last_command(stream);
        qm_queue_wait(queue, last);
        pthread_mutex_lock(&queue->lock);
        cleared = last == last_command(stream);
        if (cleared) {
            atomic_store(&stream->failure.status, QM_OK);
        }
        pthread_mutex_unlock(&queue->lock);
    }
    return QM_OK;
}

/* Runs an op or a program on a stream of its own. Waiting retires the command, so nothing points to
 * the stream when it goes. */
static qm_status run_now(qm_device *device, const qm_op *op, qm_program *program) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_may_wait());
    qm_stream stream;
    init_stream(&stream, device, 0);
    QM_TRY(program ? submit_program(&stream, program, true) : submit_op(&stream, op, true));
    return qm_stream_synchronize(&stream);
}

qm_status qm_op_run(qm_device *device, const qm_op *op) {
    return run_now(device, op, NULL);
}

qm_status qm_program_run(qm_program *program) {
    QM_TRY(qm_check_pointer(program, "program"));
    return run_now(program->device, NULL, program);
}

static qm_status submit_grid(qm_stream *stream, const qm_grid_launch *launch, bool awaited) {
    qm_lone_op lone;
    qm_bindings bindings = {.buffers = lone.buffers, .regions = lone.regions};
    QM_TRY(qm_step_make_grid(stream->queue, launch, &bindings, &lone.step));
    lone.buffer_count = bindings.count;
    return submit_work(&(qm_command){.kind = QM_COMMAND_OP, .stream = stream, .op = &lone},
                       awaited);
}

qm_status qm_stream_submit_grid(qm_stream *stream, const qm_grid_launch *launch) {
    if (stream != NULL) {
        QM_TRY(qm_stream_check(stream));
        return submit_grid(stream, launch, false);
    }
    QM_TRY(qm_device_check(launch->module->device));
    QM_TRY(qm_check_may_wait());
    qm_stream own;
    init_stream(&own, launch->module->device, 0);
    QM_TRY(submit_grid(&own, launch, true));
    return qm_stream_synchronize(&own);
}
