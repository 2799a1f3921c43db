/* The requests that get a reply: starting the DSP, running programs and loading modules. */
#include "backend/hexagon/host/hexagon.h"
#include "runtime/module.h"
#include "runtime/profile.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { POLL_MILLISECONDS = 20, LEAST_PARCEL_BYTES = 64 << 10, MOST_MODULE_BYTES = 64 << 20 };

/* Slot 0 is for lone ops. The others keep the latest programs. */
enum { LONE_OP_SLOT = 0 };

static qm_dsp_control *control_of(const qm_hexagon *hexagon) {
    return (qm_dsp_control *)hexagon->control.memory;
}

/* Time is counted in polls, so that a host which was suspended does not blame the DSP. */
static qm_status await_reply(qm_hexagon *hexagon, const atomic_int *stop, qm_dsp_reply *reply) {
    qm_dsp_control *control = control_of(hexagon);
    uint32_t heartbeat = atomic_load(&control->heartbeat);
    for (uint64_t silence = 0; silence < hexagon->timeout_seconds * UINT64_C(1000);) {
        const qm_status status = qm_link_receive(hexagon->link, POLL_MILLISECONDS, reply);
        if (status != QM_ERR_LIMIT) {
            return status;
        }
        if (stop != NULL) {
            atomic_store(&control->stop, atomic_load(stop));
        }
        const uint32_t latest = atomic_load(&control->heartbeat);
        silence = latest == heartbeat ? silence + POLL_MILLISECONDS : 0;
        heartbeat = latest;
    }
    qm_link_abort(hexagon->link);
    return QM_FAIL(QM_ERR_DEVICE, "the DSP hung: it made no progress for %u s, and was stopped",
                   hexagon->timeout_seconds);
}

static qm_status call(qm_hexagon *hexagon, const qm_dsp_request *request, const atomic_int *stop,
                      qm_dsp_reply *reply) {
    atomic_store(&control_of(hexagon)->stop, 0);
    QM_TRY(qm_link_send(hexagon->link, request));
    QM_TRY(await_reply(hexagon, stop, reply));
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

qm_status qm_hexagon_start(qm_hexagon *hexagon, const qm_limits *limits, size_t vtcm_bytes) {
    QM_TRY(qm_shared_create(hexagon, sizeof(qm_dsp_control), &hexagon->control));
    control_of(hexagon)->workers = limits->threads;
    control_of(hexagon)->vtcm_bytes = (uint32_t)vtcm_bytes;
    qm_dsp_reply reply;
    return call(hexagon, &(qm_dsp_request){QM_DSP_START, hexagon->control.handle}, NULL, &reply);
}

static qm_status reserve_parcel(qm_hexagon *hexagon, size_t bytes) {
    if (hexagon->parcel.memory != NULL && bytes <= hexagon->parcel.bytes) {
        return QM_OK;
    }
    qm_shared_free(hexagon, &hexagon->parcel);
    return qm_shared_create(hexagon, qm_max(LEAST_PARCEL_BYTES, 2 * bytes), &hexagon->parcel);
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
           bindings->count * sizeof(uint32_t);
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
    uint32_t *handles = (uint32_t *)&program->steps[routine->count];
    for (size_t i = 0; i < bindings->count; i++) {
        handles[i] = ((const qm_shared *)bindings->buffers[i]->owner)->handle;
    }
    qm_link_flush(program, program_bytes(routine, bindings));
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
    qm_dsp_request request = {.buffer = hexagon->parcel.handle,
                              .timed = command->profiler.report != NULL};
    choose_slot(hexagon, command->program, &request);
    if (request.kind == QM_DSP_DEFINE) {
        write_program(&device->table, &routine, &bindings, (void *)hexagon->parcel.memory);
    }
    hexagon->defined[request.slot] = 0;
    qm_dsp_reply reply;
    QM_TRY(call(hexagon, &request, &command->stream->failure.status, &reply));
    hexagon->defined[request.slot] = command->program ? command->program->serial : 0;

    for (size_t i = 0; i < routine.count; i++) {
        qm_step_count_launch(&routine.steps[i]);
    }
    if (request.timed) {
        qm_link_invalidate(hexagon->parcel.memory, timing_bytes);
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
    qm_link_flush(parcel, QM_DSP_ENTRY_BYTES + bytes);
    const qm_dsp_request request = {QM_DSP_LOAD, hexagon->parcel.handle, (uint32_t)bytes};
    qm_dsp_reply reply;
    QM_TRY(call(hexagon, &request, NULL, &reply));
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
