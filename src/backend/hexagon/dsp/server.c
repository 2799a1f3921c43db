/* The DSP's loop over the host's requests. */
#include "backend/hexagon/dsp/dsp.h"

enum { HEARTBEAT_MILLISECONDS = 100 };

qm_status qm_dsp_find_buffer(const qm_dsp *dsp, uint32_t handle, uint64_t bytes,
                             qm_region *region) {
    if (handle >= QM_DSP_BUFFERS || dsp->buffers[handle].address == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "the DSP was not given buffer %u, or had no room for it",
                       handle);
    }
    if (bytes > dsp->buffers[handle].bytes) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a message does not fit in its buffer");
    }
    *region = dsp->buffers[handle];
    return QM_OK;
}

static void unmap(qm_dsp *dsp, uint32_t handle) {
    qm_region *buffer = &dsp->buffers[handle];
    if (buffer->address != NULL) {
        qm_dsp_forget_users(dsp, buffer);
        qm_port_unmap(buffer->address, buffer->bytes);
        *buffer = (qm_region){0};
    }
}

/* A failure shows when the buffer is used. */
static void change_mapping(qm_dsp *dsp, const qm_dsp_request *request, int memory) {
    if (request->buffer >= QM_DSP_BUFFERS ||
        (dsp->control != NULL && request->buffer == dsp->control_handle)) {
        return;
    }
    unmap(dsp, request->buffer);
    if (request->kind == QM_DSP_MAP && request->bytes <= QM_DSP_MEMORY_BYTES) {
        dsp->buffers[request->buffer] =
            (qm_region){.address = qm_port_map(memory, request->bytes), .bytes = request->bytes};
    }
}

/* Changes whenever a worker claims a tile, starts a copy or passes a barrier. */
static uint32_t progress_of(qm_dsp *dsp) {
    qm_team *team = &dsp->pool.team;
    uint32_t progress = qm_signal_read(&team->news) + qm_signal_read(&team->released);
    for (qm_worker *worker = team->workers; worker < team->workers + team->size; worker++) {
        const uint64_t unclaimed = atomic_load(&worker->unclaimed);
        progress += (uint32_t)unclaimed - (uint32_t)(unclaimed >> 32);
        progress += ((const volatile qm_worker *)worker)->copies;
    }
    for (size_t i = 0; i < QM_TASK_COUNTERS; i++) {
        progress += atomic_load(&team->counters[i]);
    }
    return progress;
}

static void beat(void *argument) {
    qm_dsp *dsp = argument;
    while (qm_port_rest(HEARTBEAT_MILLISECONDS)) {
        atomic_store(&dsp->control->heartbeat, progress_of(dsp));
    }
}

static qm_status start(qm_dsp *dsp, uint32_t handle) {
    qm_region buffer;
    QM_TRY(qm_dsp_find_buffer(dsp, handle, sizeof(qm_dsp_control), &buffer));
    qm_dsp_control *control = (qm_dsp_control *)buffer.address;
    qm_limits *limits = &dsp->limits;
    QM_TRY(qm_dsp_limits(control->workers, control->vtcm_bytes, limits));
    const qm_scratchpad vtcm = {qm_port_acquire_vtcm(qm_limits_scratch(limits)),
                                limits->shared_bytes, limits->private_bytes};
    if (vtcm.memory == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "the DSP cannot have %zu bytes of VTCM",
                       qm_limits_scratch(limits));
    }
    qm_dsp_table_fill(&dsp->table, &qm_vectors_portable);
    for (size_t i = 0; i < QM_HVX_FORMATS; i++) {
        qm_hvx_add_functions(&dsp->table.matmuls[i]);
    }
    /* A waiting worker sleeps at once: spinning would take issue slots from the others. */
    const qm_status status =
        qm_pool_start(&dsp->pool, dsp->workers, limits->threads, vtcm, (qm_patience){0});
    if (status != QM_OK) {
        qm_port_release_vtcm();
        return status;
    }
    dsp->control = control;
    dsp->control_handle = handle;
    return qm_platform_spawn(beat, dsp, &dsp->heart);
}

static void finish(qm_dsp *dsp) {
    if (dsp->heart != NULL) {
        qm_platform_join(dsp->heart);
    }
    if (dsp->control != NULL) {
        qm_pool_stop(&dsp->pool);
        qm_port_release_vtcm();
    }
    for (uint32_t handle = 0; handle < QM_DSP_BUFFERS; handle++) {
        unmap(dsp, handle);
    }
    for (size_t i = 0; i < QM_DSP_PROGRAMS; i++) {
        qm_port_free(dsp->slots[i].memory, dsp->slots[i].capacity);
    }
    __builtin_memset(dsp, 0, sizeof *dsp);
}

static qm_status load(qm_dsp *dsp, const qm_dsp_request *request, uint32_t *module) {
    qm_region buffer;
    QM_TRY(qm_dsp_find_buffer(dsp, request->buffer, QM_DSP_ENTRY_BYTES + (uint64_t)request->bytes,
                              &buffer));
    if (dsp->module_count == QM_DSP_MODULES) {
        return QM_FAIL(QM_ERR_LIMIT, "the DSP takes at most %d modules", QM_DSP_MODULES);
    }
    qm_port_invalidate(buffer.address, QM_DSP_ENTRY_BYTES + request->bytes);
    char entry[QM_DSP_ENTRY_BYTES] = "";
    __builtin_memcpy(entry, buffer.address, sizeof entry - 1);
    QM_TRY(qm_port_load(buffer.address + sizeof entry, request->bytes, entry,
                        &dsp->modules[dsp->module_count]));
    *module = ++dsp->module_count;
    return QM_OK;
}

static qm_status answer(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_reply *reply) {
    if ((request->kind == QM_DSP_START) != (dsp->control == NULL)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP must be started first, and once");
    }
    if (request->slot >= QM_DSP_PROGRAMS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP has no slot %u", request->slot);
    }
    qm_dsp_slot *slot = &dsp->slots[request->slot];
    switch (request->kind) {
    case QM_DSP_START:
        return start(dsp, request->buffer);
    case QM_DSP_DEFINE:
        QM_TRY(qm_dsp_define(dsp, request, slot));
        return qm_dsp_run(dsp, request, slot);
    case QM_DSP_RUN:
        return qm_dsp_run(dsp, request, slot);
    case QM_DSP_LOAD:
        return load(dsp, request, &reply->module);
    default:
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP knows no request %u", request->kind);
    }
}

/* This thread is worker 0, whose packets are all that it does for a request. */
static void count(qm_dsp *dsp, uint64_t packets_before, uint64_t *counters) {
    dsp->counters[QM_DSP_WORKER_PACKETS] += qm_port_packets() - packets_before;
    __builtin_memcpy(counters, dsp->counters, sizeof dsp->counters);
    for (size_t i = 0; i < QM_DSP_MOST_WORKERS; i++) {
        counters[QM_DSP_PACKETS] += counters[QM_DSP_WORKER_PACKETS + i];
    }
    qm_port_count(counters);
}

void qm_dsp_serve(void) {
    static qm_dsp dsp;
    qm_dsp_request request;
    for (int memory = -1; qm_port_receive(&request, &memory);) {
        if (request.kind == QM_DSP_MAP || request.kind == QM_DSP_UNMAP) {
            change_mapping(&dsp, &request, memory);
            continue;
        }
        const uint64_t packets = qm_port_packets();
        qm_dsp_reply reply = {0};
        reply.status = (int32_t)answer(&dsp, &request, &reply);
        if (reply.status != QM_OK) {
            __builtin_memcpy(reply.error, qm_last_error(), sizeof reply.error);
        }
        count(&dsp, packets, reply.counters);
        qm_port_send(&reply);
    }
    finish(&dsp);
}
