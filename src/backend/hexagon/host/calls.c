/* Running programs and loading modules. */
#include "backend/hexagon/host/hexagon.h"
#include "runtime/module.h"
#include "runtime/profile.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { LEAST_PARCEL_BYTES = 64 << 10, MOST_MODULE_BYTES = 64 << 20 };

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

/* Afterwards the DSP can reach it, and all the buffers. */
static qm_status reserve_parcel(qm_hexagon *hexagon, size_t bytes) {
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
    const size_t timing_bytes = (routine.count + 1) * device->info.threads * sizeof(qm_timing);
    QM_TRY(reserve_parcel(hexagon, qm_max(timing_bytes, program_bytes(&routine, &bindings))));
    qm_dsp_request request = {.span = hexagon->parcel.span,
                              .timed = command->profiler.report != NULL};
    choose_slot(hexagon, command->program, &request);
    if (request.kind == QM_DSP_DEFINE) {
        write_program(&device->table, &routine, &bindings, (void *)hexagon->parcel.memory);
        hexagon->link.driver.flush(hexagon->parcel.memory, program_bytes(&routine, &bindings));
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

static qm_status load_locked(qm_module *module, FILE *file, const char *entry) {
    qm_hexagon *hexagon = module->device->state;
    struct stat about;
    if (fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size > MOST_MODULE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "it is not a file of at most %d MiB", MOST_MODULE_BYTES >> 20);
    }
    const size_t bytes = (size_t)about.st_size;
    QM_TRY(reserve_parcel(hexagon, QM_DSP_ENTRY_BYTES + bytes));
    char *parcel = (char *)hexagon->parcel.memory;
    if (snprintf(parcel, QM_DSP_ENTRY_BYTES, "%s", entry) >= QM_DSP_ENTRY_BYTES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a name has at most %d bytes", QM_DSP_ENTRY_BYTES - 1);
    }
    if (fread(parcel + QM_DSP_ENTRY_BYTES, 1, bytes, file) != bytes) {
        return QM_FAIL(QM_ERR_IO, "it could not be read to its end");
    }
    hexagon->link.driver.flush(parcel, QM_DSP_ENTRY_BYTES + bytes);
    qm_dsp_request request = {QM_DSP_LOAD, hexagon->parcel.span};
    request.span.bytes = (uint32_t)(QM_DSP_ENTRY_BYTES + bytes);
    qm_dsp_reply reply;
    QM_TRY(qm_hexagon_call(hexagon, request, NULL, &reply));
    module->handle = reply.module;
    return QM_OK;
}

qm_status qm_hexagon_load_module(qm_module *module, const char *path, const char *entry) {
    qm_hexagon *hexagon = module->device->state;
    QM_TRY(qm_check_may_wait());
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    pthread_mutex_lock(&hexagon->call_lock);
    const qm_status status = load_locked(module, file, entry);
    pthread_mutex_unlock(&hexagon->call_lock);
    fclose(file);
    return status;
}
