#include "runtime/profile.h"

static qm_span span_of(const qm_command *command, const qm_step *step, const qm_bound_op *op) {
    const qm_cost cost = qm_op_cost(op);
    return (qm_span){
        .op = (qm_op_kind)step->op.kind,
        .label = step->label,
        .kernel = step->kernel->name,
        .integer = step->kernel->activations.block_size != 0,
        .stream = command->stream->id,
        .queue = command->stream->queue->position,
        .bytes = cost.bytes,
        .multiply_adds = cost.multiply_adds,
    };
}

/* Whether worker 0 did all of it. */
static bool is_solo(const qm_routine *routine) {
    for (size_t i = 0; i < routine->count; i++) {
        if (!routine->steps[i].tiling.solo) {
            return false;
        }
    }
    return true;
}

void qm_profile_report(const qm_command *command, const qm_routine *routine, uint32_t workers) {
    qm_device *device = command->stream->queue->device;
    workers = is_solo(routine) ? 1 : workers;
    pthread_mutex_lock(&device->report_lock);
    for (size_t i = 0; i < routine->count; i++) {
        const qm_bound_op op = qm_op_bind(&routine->steps[i].op, routine->regions);
        qm_span span = span_of(command, &routine->steps[i], &op);
        span.workers = workers;
        for (span.worker = 0; span.worker < workers; span.worker++) {
            const qm_timing *timing = &routine->timings[span.worker * (routine->count + 1) + i];
            span.begin = timing[0].begin;
            span.end = timing[1].begin;
            span.waited = timing[1].waited - timing[0].waited;
            command->profiler.report(&span, command->profiler.user);
        }
    }
    pthread_mutex_unlock(&device->report_lock);
}

void qm_profile_report_step(const qm_command *command, const qm_step *step, const qm_bound_op *op,
                            uint64_t begin, uint64_t end) {
    qm_device *device = command->stream->queue->device;
    qm_span span = span_of(command, step, op);
    span.workers = 1;
    span.begin = begin;
    span.end = end;
    pthread_mutex_lock(&device->report_lock);
    command->profiler.report(&span, command->profiler.user);
    pthread_mutex_unlock(&device->report_lock);
}
