#include "backend/gpu/list.h"

#include "base/platform.h"
#include "op/def.h"
#include "runtime/event.h"
#include "runtime/kept_error.h"

#include <stdio.h>
#include <stdlib.h>

static qm_status mark(qm_gpu_list *list, const qm_gpu_event *after, const qm_gpu_event *done) {
    return list->gpu->driver->mark(list->gpu->context, list->channel.queue,
                                   after ? after->handle : NULL, done->handle);
}

/* Opens the channel, and ties the device's clock to the host's. */
static qm_status start(qm_gpu_list *list) {
    qm_gpu *gpu = list->gpu;
    QM_TRY(qm_gpu_channel_open(gpu, list->queue->position, &list->channel));
    QM_TRY(qm_gpu_event_take(gpu, true, &list->clock));
    QM_TRY(mark(list, NULL, list->clock));
    QM_TRY(gpu->driver->wait(gpu->context, list->clock->handle));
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

static bool is_all_tested(const qm_routine *routine) {
    for (size_t i = 0; i < routine->count; i++) {
        if (!qm_gpu_is_tested(&routine->steps[i])) {
            return false;
        }
    }
    return true;
}

static bool has_fusion(const qm_routine *routine) {
    for (size_t i = 0; i < routine->count; i++) {
        if (routine->steps[i].tiling.fusion != QM_FUSION_NONE) {
            return true;
        }
    }
    return false;
}

static qm_gpu_run plain_run(qm_gpu_list *list, const qm_command *command) {
    return (qm_gpu_run){
        .target = {list->gpu, &list->channel, list->channel.queue},
        .routine = qm_command_routine(command),
        .buffers = qm_gpu_buffers_of(command),
    };
}

/* Steps are fused only if none may have to be planned again. */
static qm_gpu_run fast_run(qm_gpu_list *list, const qm_command *command) {
    qm_gpu *gpu = list->gpu;
    qm_gpu_run run = plain_run(list, command);
    run.target.starts_early = run.routine.count > 1 ? qm_gpu_can_take(gpu, QM_GPU_EARLY_LAUNCH)
                                                    : qm_gpu_is_on(gpu, QM_GPU_EARLY_LAUNCH);
    run.fused = is_all_tested(&run.routine) &&
                (!has_fusion(&run.routine) || qm_gpu_can_take(gpu, QM_GPU_FUSION));
    return run;
}

static qm_status tick(qm_gpu_list *list, qm_gpu_event **event) {
    QM_TRY(qm_gpu_event_take(list->gpu, true, event));
    return mark(list, NULL, *event);
}

/* `ticks` gets a timed event before the first step and after each. */
static qm_status launch_timed(qm_gpu_list *list, const qm_command *command, qm_gpu_event **ticks) {
    qm_gpu_run run = plain_run(list, command);
    QM_TRY(tick(list, ticks));
    while (run.launched < run.routine.count) {
        ticks = &(*ticks)->next;
        QM_TRY(qm_gpu_launch_next(&run, NULL));
        QM_TRY(tick(list, ticks));
    }
    return QM_OK;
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

static qm_status record_graph(qm_gpu_list *list, qm_gpu_run run, qm_gpu_graph *graph) {
    const qm_gpu_driver *driver = list->gpu->driver;
    void *context = list->gpu->context;
    if (list->recording_queue == NULL) {
        QM_TRY(driver->queue_create(context, list->queue->position, &list->recording_queue));
    }
    run.target.queue = list->recording_queue;
    return qm_gpu_record(&run, &graph->handle);
}

static qm_status replay(qm_gpu_list *list, const qm_gpu_run *run, qm_gpu_graph *graph) {
    if (graph->handle == NULL) {
        QM_TRY(record_graph(list, *run, graph)); /* recording has counted this run's launches */
    } else {
        for (size_t i = 0; i < run->routine.count; i++) {
            qm_step_count_launch(&run->routine.steps[i]);
        }
    }
    return list->gpu->driver->graph_launch(list->gpu->context, list->channel.queue, graph->handle);
}

/* `done`, if given, is signalled at the end. */
static qm_status launch_untimed(qm_gpu_list *list, uint64_t number, const qm_gpu_event *done) {
    const qm_command *command = qm_queue_command(list->queue, number);
    qm_gpu_run run = fast_run(list, command);
    const bool as_graph = run.routine.count > 1 && qm_gpu_can_take(list->gpu, QM_GPU_GRAPH);
    qm_gpu_graph *graph = as_graph ? find_graph(list, command->program, number) : NULL;
    if (graph != NULL && replay(list, &run, graph) != QM_OK) {
        qm_gpu_give_up(list->gpu, QM_GPU_GRAPH);
        graph = NULL;
    }
    if (graph == NULL && run.routine.count > 0) {
        return qm_gpu_launch_rest(&run, done ? done->handle : NULL);
    }
    return done ? mark(list, NULL, done) : QM_OK;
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
    const qm_gpu_event *done = flight->can_fault ? NULL : flight->done;
    if (command->profiler.report != NULL) {
        QM_TRY(launch_timed(list, command, &flight->ticks));
        QM_TRY(done ? mark(list, NULL, done) : QM_OK);
    } else {
        QM_TRY(launch_untimed(list, number, done));
    }
    if (!flight->can_fault) {
        return QM_OK;
    }
    const qm_gpu_target target = {list->gpu, &list->channel, list->channel.queue,
                                  qm_gpu_is_on(list->gpu, QM_GPU_EARLY_LAUNCH)};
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
