/* Requests to the DSP, and the running of programs. */
#include "backend/hexagon/host/hexagon.h"
#include "runtime/profile.h"

#include <string.h>

enum { LEAST_PARCEL_BYTES = 64 << 10 };

/* Slot 0 is for lone ops. The others keep the latest programs. */
enum { LONE_OP_SLOT = 0 };

qm_status qm_hexagon_call(qm_hexagon *hexagon, qm_dsp_request request, const atomic_int *stop,
                          qm_dsp_reply *reply) {
    QM_TRY(qm_link_call(&hexagon->link, request, stop, reply));
    for (size_t i = 0; i < QM_DSP_COUNTERS; i++) {
        atomic_store_explicit(&hexagon->counters[i], reply->counters[i], memory_order_relaxed);
    }
    if (reply->status == QM_OK) {
        return QM_OK;
    }
    const bool known = reply->status > QM_OK && reply->status <= QM_ERR_DEVICE;
    return qm_fail(known ? (qm_status)reply->status : QM_ERR_DEVICE, "%.*s",
                   (int)sizeof reply->error, reply->error);
}

qm_status qm_hexagon_reserve_parcel(qm_hexagon *hexagon, size_t bytes) {
    if (hexagon->parcel.memory == NULL || bytes > hexagon->parcel.span.bytes) {
        qm_shared_free(hexagon, &hexagon->parcel);
        QM_TRY(qm_shared_create(hexagon, qm_max(LEAST_PARCEL_BYTES, 2 * bytes), &hexagon->parcel));
    }
    qm_arenas_trim(hexagon);
    return qm_arenas_map(hexagon);
}

static qm_bindings bindings_of(const qm_command *command) {
    if (command->program != NULL) {
        return command->program->bindings;
    }
    return (qm_bindings){.buffers = (qm_buffer **)command->op->buffers,
                         .count = command->op->buffer_count};
}

static size_t program_bytes(const qm_routine *routine, const qm_bindings *bindings) {
    return sizeof(qm_dsp_program) + routine->count * sizeof(qm_dsp_step) +
           bindings->count * sizeof(qm_dsp_span);
}

static void write_program(const qm_table *table, const qm_routine *routine,
                          const qm_bindings *bindings, qm_dsp_program *program) {
    program->step_count = (uint32_t)routine->count;
    program->buffer_count = (uint32_t)bindings->count;
    for (size_t i = 0; i < routine->count; i++) {
        const qm_step *step = &routine->steps[i];
        qm_dsp_step *sent = &program->steps[i];
        sent->op = step->op;
        sent->kernel = (uint32_t)(step->kernel - table->entries);
        sent->module = step->module;
        memcpy(sent->label, step->label, sizeof sent->label);
    }
    qm_dsp_span *spans = (qm_dsp_span *)&program->steps[routine->count];
    for (size_t i = 0; i < bindings->count; i++) {
        spans[i] = ((const qm_shared *)bindings->buffers[i]->owner)->span;
    }
}

/* Sets the request's slot, and its kind by whether the DSP has the program there already. */
static void choose_slot(qm_hexagon *hexagon, const qm_program *program, qm_dsp_request *request) {
    request->kind = QM_DSP_DEFINE;
    request->slot = LONE_OP_SLOT;
    if (program == NULL) {
        return;
    }
    for (request->slot = 1; request->slot < QM_DSP_PROGRAMS; request->slot++) {
        if (hexagon->defined[request->slot] == program->serial) {
            request->kind = QM_DSP_RUN;
            return;
        }
    }
    hexagon->last_slot = hexagon->last_slot % (QM_DSP_PROGRAMS - 1) + 1;
    request->slot = hexagon->last_slot;
}

static qm_status run_locked(qm_device *device, const qm_command *command) {
    qm_hexagon *hexagon = device->state;
    qm_routine routine = qm_command_routine(command);
    const qm_bindings bindings = bindings_of(command);
    const size_t timing_bytes = qm_timing_count(&routine, device->info.threads) * sizeof(qm_timing);
    const size_t message_bytes = program_bytes(&routine, &bindings);
    QM_TRY(qm_hexagon_reserve_parcel(hexagon, qm_max(timing_bytes, message_bytes)));
    qm_dsp_request request = {.span = hexagon->parcel.span,
                              .timed = command->profiler.report != NULL};
    choose_slot(hexagon, command->program, &request);
    if (request.kind == QM_DSP_DEFINE) {
        write_program(&device->table, &routine, &bindings, (void *)hexagon->parcel.memory);
        hexagon->link.driver.flush(hexagon->parcel.memory, message_bytes);
    }
    hexagon->defined[request.slot] = 0;
    qm_dsp_reply reply;
    QM_TRY(qm_hexagon_call(hexagon, request, &command->stream->failure.status, &reply));
    hexagon->defined[request.slot] = command->program ? command->program->serial : 0;

    for (size_t i = 0; i < routine.count; i++) {
        qm_step_count_launch(&routine.steps[i]);
    }
    if (request.timed) {
        hexagon->link.driver.invalidate(hexagon->parcel.memory, timing_bytes);
        routine.timings = (qm_timing *)hexagon->parcel.memory;
        qm_in_task = true;
        qm_profile_report(command, &routine, device->info.threads);
        qm_in_task = false;
    }
    return QM_OK;
}

qm_status qm_hexagon_run(void *list, const qm_command *command) {
    (void)list;
    qm_device *device = command->stream->queue->device;
    qm_hexagon *hexagon = device->state;
    pthread_mutex_lock(&hexagon->call_lock);
    const qm_status status = run_locked(device, command);
    pthread_mutex_unlock(&hexagon->call_lock);
    return status;
}
