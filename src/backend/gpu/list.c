#include "backend/gpu/list.h"

#include "base/platform.h"
#include "op/def.h"
#include "runtime/event.h"
#include "runtime/kept_error.h"

#include <stdio.h>
#include <stdlib.h>

static qm_status start(qm_gpu_list *list) {
    qm_gpu *gpu = list->gpu;
    QM_TRY(qm_gpu_channel_open(gpu, list->queue->position, &list->channel));
    QM_TRY(qm_gpu_event_take(gpu, true, &list->clock));
    QM_TRY(qm_gpu_finish(gpu, list->channel.queue, list->clock));
    list->clock_nanoseconds = qm_platform_nanoseconds();
    return QM_OK;
}

qm_status qm_gpu_list_create(qm_queue *queue, void **list) {
    qm_gpu_list *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->gpu = queue->device->state;
    made->queue = queue;
    const qm_status status = start(made);
    if (status != QM_OK) {
        qm_gpu_list_destroy(made);
        return status;
    }
    *list = made;
    return QM_OK;
}

static void forget_graph(qm_gpu *gpu, qm_gpu_graph *graph) {
    if (graph->handle != NULL) {
        gpu->driver->graph_destroy(gpu->context, graph->handle);
    }
    *graph = (qm_gpu_graph){0};
}

void qm_gpu_list_destroy(void *list) {
    qm_gpu_list *ours = list;
    qm_gpu *gpu = ours->gpu;
    for (size_t i = 0; i < QM_GPU_GRAPHS; i++) {
        forget_graph(gpu, &ours->graphs[i]);
    }
    if (ours->recording_queue != NULL) {
        gpu->driver->queue_destroy(gpu->context, ours->recording_queue);
    }
    qm_gpu_event_drop(gpu, ours->clock);
    qm_gpu_channel_close(gpu, &ours->channel);
    free(ours);
}

static qm_status mark(qm_gpu_list *list, const qm_gpu_event *after, const qm_gpu_event *done) {
    return list->gpu->driver->mark(list->gpu->context, list->channel.queue,
                                   after ? after->handle : NULL, done->handle);
}

static bool is_tested(const qm_step *step) {
    const qm_gpu_kernel *kernel = step->kernel->code;
    return atomic_load_explicit(&kernel->tested[qm_gpu_layout_of(step)], memory_order_acquire);
}

static bool is_all_tested(const qm_routine *routine) {
    for (size_t i = 0; i < routine->count; i++) {
        if (!is_tested(&routine->steps[i])) {
            return false;
        }
    }
    return true;
}

/* Launches a step with no epilogue, and tests its kernel first if that is new. It still shares the
 * input of the step before, unless either of them may get another kernel. */
static qm_status launch_apart(const qm_gpu_target *target, const qm_step *step,
                              qm_buffer *const *buffers, uint32_t number, void *done) {
    qm_step apart = *step;
    if (step->tiling.fusion != QM_FUSION_SHARED_INPUT || !is_tested(step) || !is_tested(step - 1)) {
        apart.tiling.fusion = QM_FUSION_NONE;
    }
    QM_TRY(is_tested(step) ? QM_OK : qm_gpu_self_test(target->gpu, &apart));
    qm_step_count_launch(&apart);
    return qm_gpu_launch_step(target, &apart, NULL, buffers, number, done);
}

static qm_status launch_fused(const qm_gpu_target *target, const qm_step *step, bool is_last,
                              qm_buffer *const *buffers, uint32_t number, void *done) {
    qm_step_count_launch(step);
    return qm_gpu_launch_step(target, step, is_last ? NULL : step + 1, buffers, number, done);
}

static qm_status tick(qm_gpu_list *list, qm_gpu_event **event) {
    QM_TRY(qm_gpu_event_take(list->gpu, true, event));
    return mark(list, NULL, *event);
}

/* `ticks`, if given, gets a timed event before the first step and after each. Steps are fused only
 * if they need not be timed apart, and none may have to be planned again. */
static qm_status launch_steps(qm_gpu_list *list, void *queue, const qm_command *command,
                              qm_gpu_event **ticks, void *done) {
    const qm_gpu_target target = {list->gpu, &list->channel, queue};
    const qm_routine routine = qm_command_routine(command);
    const bool fused = ticks == NULL && is_all_tested(&routine);
    qm_buffer *const *buffers = qm_gpu_buffers_of(command);
    for (size_t i = 0; i < routine.count; i++) {
        if (ticks != NULL) {
            QM_TRY(tick(list, ticks));
            ticks = &(*ticks)->next;
        }
        const qm_step *step = &routine.steps[i];
        const uint32_t number = (uint32_t)i + 1;
        const bool is_last = number == routine.count;
        void *signal = is_last ? done : NULL;
        const qm_status status = fused
                                     ? launch_fused(&target, step, is_last, buffers, number, signal)
                                     : launch_apart(&target, step, buffers, number, signal);
        if (status != QM_OK) {
            return qm_step_fail(step, status);
        }
    }
    return ticks ? tick(list, ticks) : QM_OK;
}

/* The program's entry, if it has run here before with the kernels that it was planned with. A
 * first run builds them and grows the workspace, neither of which can be recorded. */
static qm_gpu_graph *find_graph(qm_gpu_list *list, const qm_program *program, uint64_t number) {
    qm_gpu_graph *oldest = list->graphs;
    for (qm_gpu_graph *graph = list->graphs; graph < list->graphs + QM_GPU_GRAPHS; graph++) {
        if (graph->serial == program->serial) {
            graph->last_use = number;
            return graph;
        }
        oldest = graph->last_use < oldest->last_use ? graph : oldest;
    }
    if (!is_all_tested(&(qm_routine){program->steps, program->step_count})) {
        return NULL;
    }
    forget_graph(list->gpu, oldest);
    *oldest = (qm_gpu_graph){.serial = program->serial, .last_use = number};
    return NULL;
}

static qm_status record_graph(qm_gpu_list *list, const qm_command *command, qm_gpu_graph *graph) {
    const qm_gpu_driver *driver = list->gpu->driver;
    void *context = list->gpu->context;
    if (list->recording_queue == NULL) {
        QM_TRY(driver->queue_create(context, list->queue->position, &list->recording_queue));
    }
    QM_TRY(driver->graph_begin(context, list->recording_queue));
    const qm_status status = launch_steps(list, list->recording_queue, command, NULL, NULL);
    const qm_status ending = driver->graph_end(context, list->recording_queue, &graph->handle);
    if (status != QM_OK) {
        forget_graph(list->gpu, graph);
        return status;
    }
    return ending;
}

static qm_status replay(qm_gpu_list *list, const qm_command *command, qm_gpu_graph *graph) {
    if (graph->handle == NULL) {
        QM_TRY(record_graph(list, command, graph)); /* recording has counted this run's launches */
    } else {
        for (size_t i = 0; i < command->program->step_count; i++) {
            qm_step_count_launch(&command->program->steps[i]);
        }
    }
    return list->gpu->driver->graph_launch(list->gpu->context, list->channel.queue, graph->handle);
}

static bool takes_indices(const qm_op_desc *op) {
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        if (op->in[i].present && qm_op_def_of(op)->in[i].is_index) {
            return true;
        }
    }
    return false;
}

static qm_status submit_work(qm_gpu_list *list, uint64_t number, qm_gpu_flight *flight) {
    const qm_command *command = qm_queue_command(list->queue, number);
    const qm_routine routine = qm_command_routine(command);
    for (size_t i = 0; i < routine.count && !flight->can_fault; i++) {
        flight->can_fault = takes_indices(&routine.steps[i].op);
    }
    const bool profiled = command->profiler.report != NULL;
    void *queue = list->channel.queue;
    qm_gpu_graph *graph = list->gpu->properties.has_graphs && routine.count > 1 && !profiled
                              ? find_graph(list, command->program, number)
                              : NULL;
    if (graph == NULL && !profiled && !flight->can_fault && routine.count > 0) {
        return launch_steps(list, queue, command, NULL, flight->done->handle);
    }
    QM_TRY(graph ? replay(list, command, graph)
                 : launch_steps(list, queue, command, profiled ? &flight->ticks : NULL, NULL));
    if (!flight->can_fault) {
        return mark(list, NULL, flight->done);
    }
    const qm_gpu_target target = {list->gpu, &list->channel, queue};
    return qm_gpu_file_fault(&target, qm_gpu_fault_slot(number), flight->done->handle);
}

static qm_status submit(qm_gpu_list *list, uint64_t number, qm_gpu_flight *flight) {
    const qm_command *command = qm_queue_command(list->queue, number);
    QM_TRY(qm_gpu_event_take(list->gpu, command->kind == QM_COMMAND_RECORD, &flight->done));
    if (command->kind == QM_COMMAND_OP || command->kind == QM_COMMAND_PROGRAM) {
        return submit_work(list, number, flight);
    }
    if (command->kind == QM_COMMAND_WAIT && command->mark->queue != list->queue) {
        flight->awaited = qm_gpu_event_after(command->mark->queue->list, command->mark->number);
    }
    return mark(list, flight->awaited, flight->done);
}

/* Some of the command's launches may be running, so it still needs an end. A fault of theirs must
 * not be left for the next command. */
static void abandon(qm_gpu_list *list, uint64_t number, qm_gpu_flight *flight) {
    snprintf(flight->text, sizeof flight->text, "%s", qm_last_error());
    if (flight->can_fault) {
        const qm_gpu_target target = {list->gpu, &list->channel, list->channel.queue};
        qm_gpu_file_fault(&target, qm_gpu_fault_slot(number), NULL);
    }
    if (flight->done != NULL && mark(list, NULL, flight->done) != QM_OK) {
        qm_gpu_event_drop(list->gpu, flight->done);
        flight->done = NULL;
    }
}

void qm_gpu_list_append(void *list, uint64_t number, bool awaited) {
    (void)awaited;
    qm_gpu_list *ours = list;
    qm_gpu_flight *flight = qm_gpu_flight_of(ours, number);
    flight->done = flight->awaited = flight->ticks = NULL;
    flight->can_fault = false;
    qm_kept_error callers_error;
    qm_error_keep(&callers_error);
    flight->status = submit(ours, number, flight);
    if (flight->status != QM_OK) {
        abandon(ours, number, flight);
    }
    qm_error_restore(&callers_error);
    atomic_store(&ours->appended, number);
}
