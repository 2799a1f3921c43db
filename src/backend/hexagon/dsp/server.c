/* The DSP's loop over the host's requests. */
#include "backend/hexagon/dsp/dsp.h"

static qm_dsp the_dsp;

qm_status qm_dsp_find_buffer(const qm_dsp *dsp, qm_dsp_span span, uint64_t bytes,
                             qm_region *region) {
    if (span.arena >= QM_DSP_ARENAS || dsp->arenas[span.arena].address == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "the DSP was not given arena %u", span.arena);
    }
    const qm_region *arena = &dsp->arenas[span.arena];
    if (span.offset % QM_HVX_BYTES != 0 || (uint64_t)span.offset + span.bytes > arena->bytes) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a buffer is not aligned, or does not fit in its arena");
    }
    if (bytes > span.bytes) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a message does not fit in its buffer");
    }
    *region = (qm_region){.address = arena->address + span.offset, .bytes = span.bytes};
    return QM_OK;
}

static void unmap(qm_dsp *dsp, qm_region *arena) {
    if (arena->address != NULL) {
        qm_dsp_forget_users(dsp, arena);
        qm_port_unmap(arena->address, arena->bytes);
        *arena = (qm_region){0};
    }
}

static qm_status change_mapping(qm_dsp *dsp, const qm_dsp_request *request) {
    const qm_dsp_span span = request->span;
    if (span.arena >= QM_DSP_ARENAS || span.bytes > QM_DSP_ARENA_BYTES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "there is no arena %u of that size", span.arena);
    }
    qm_region *arena = &dsp->arenas[span.arena];
    unmap(dsp, arena);
    if (request->kind == QM_DSP_UNMAP) {
        return QM_OK;
    }
    *arena =
        (qm_region){.address = qm_port_map(request->descriptor, span.bytes), .bytes = span.bytes};
    return arena->address ? QM_OK
                          : QM_FAIL(QM_ERR_MEMORY, "the DSP has no addresses left for %u MiB more",
                                    span.bytes >> 20);
}

/* Progress is a worker claiming a tile, starting a copy or passing a barrier. */
uint32_t qm_dsp_poll(bool cancels) {
    qm_dsp *dsp = &the_dsp;
    uint32_t progress = atomic_load(&dsp->replies);
    if (!atomic_load(&dsp->started)) {
        return progress;
    }
    atomic_store(&dsp->stop, cancels);
    qm_team *team = &dsp->pool.team;
    progress += qm_signal_read(&team->news) + qm_signal_read(&team->released);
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

qm_status qm_dsp_hold_scratch(const qm_dsp *dsp, uint8_t **scratch) {
    const bool uses_hmx = dsp->hmx_bytes > 0;
    uint8_t *vtcm = qm_port_hold_vtcm(dsp->hmx_bytes + qm_limits_scratch(&dsp->limits), uses_hmx);
    if (vtcm == NULL) {
        return QM_FAIL(QM_ERR_MEMORY,
                       "another program keeps the DSP's VTCM: end it, or ask for less scratch");
    }
    qm_hmx_use_rooms(uses_hmx ? vtcm : NULL);
    *scratch = vtcm + dsp->hmx_bytes;
    return QM_OK;
}

static qm_status choose_team(qm_dsp *dsp, qm_dsp_team wanted, qm_dsp_team *team) {
    qm_dsp_team whole;
    QM_TRY(qm_port_start(&whole));
    *team = wanted;
    if (wanted.workers == 0) {
        team->workers = (uint32_t)qm_min(whole.workers, QM_DSP_MOST_WORKERS);
    }
    dsp->hmx_bytes = wanted.uses_hmx ? (size_t)team->workers * QM_HMX_ROOM_BYTES : 0;
    const uint32_t left = whole.vtcm_bytes - (uint32_t)qm_min(whole.vtcm_bytes, dsp->hmx_bytes);
    if (wanted.vtcm_bytes == 0 || wanted.vtcm_bytes > left) {
        team->vtcm_bytes = left;
    }
    return qm_dsp_limits(team->workers, team->vtcm_bytes, &dsp->limits);
}

static qm_status start_hmx(const qm_dsp *dsp) {
    QM_TRY(qm_port_start_hmx());
    QM_TRY(qm_dsp_hold_scratch(dsp, &(uint8_t *){NULL}));
    return qm_hmx_test_itself();
}

static void fill_table(qm_dsp *dsp) {
    qm_hvx_find_vectors(&dsp->vectors);
    qm_dsp_table_fill(&dsp->table, &dsp->vectors, dsp->hmx_bytes > 0);
    for (size_t i = 0; i < QM_HVX_FORMATS; i++) {
        qm_hvx_add_functions(&dsp->table.matmuls[i]);
    }
    for (size_t i = 0; i < QM_HMX_FORMATS; i++) {
        qm_hmx_add_functions(&dsp->table.hmx_matmuls[i]);
    }
}

/* The team's own scratchpad is in cached memory. programs.c moves some ops to VTCM. */
static qm_status start(qm_dsp *dsp, qm_dsp_team wanted, qm_dsp_team *team) {
    QM_TRY(choose_team(dsp, wanted, team));
    QM_TRY(wanted.uses_hmx ? start_hmx(dsp) : QM_OK);
    fill_table(dsp);
    const qm_limits *limits = &dsp->limits;
    const qm_scratchpad scratch = {qm_port_allocate(qm_limits_scratch(limits)),
                                   limits->shared_bytes, limits->private_bytes};
    QM_TRY(scratch.memory ? QM_OK : qm_out_of_memory());
    /* A waiting worker sleeps at once: spinning would take issue slots from the others. */
    const qm_status status =
        qm_pool_start(&dsp->pool, dsp->workers, limits->threads, scratch, (qm_patience){0});
    if (status != QM_OK) {
        qm_port_free(scratch.memory);
    }
    atomic_store(&dsp->started, status == QM_OK);
    return status;
}

static void finish(qm_dsp *dsp) {
    if (atomic_load(&dsp->started)) {
        qm_pool_stop(&dsp->pool);
        qm_port_free(dsp->pool.team.scratch.memory);
    }
    for (size_t i = 0; i < QM_DSP_ARENAS; i++) {
        unmap(dsp, &dsp->arenas[i]);
    }
    for (size_t i = 0; i < QM_DSP_PROGRAMS; i++) {
        qm_port_free(dsp->slots[i].memory);
    }
    __builtin_memset(dsp, 0, sizeof *dsp);
}

static qm_status load(qm_dsp *dsp, qm_dsp_span span, uint32_t *module) {
    qm_region buffer;
    QM_TRY(qm_dsp_find_buffer(dsp, span, QM_DSP_ENTRY_BYTES, &buffer));
    if (dsp->module_count == QM_DSP_MODULES) {
        return QM_FAIL(QM_ERR_LIMIT, "the DSP takes at most %d modules", QM_DSP_MODULES);
    }
    char entry[QM_DSP_ENTRY_BYTES] = "";
    __builtin_memcpy(entry, buffer.address, sizeof entry - 1);
    QM_TRY(qm_port_load(buffer.address + sizeof entry, buffer.bytes - sizeof entry, entry,
                        &dsp->modules[dsp->module_count]));
    *module = ++dsp->module_count;
    return QM_OK;
}

static qm_status answer(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_reply *reply) {
    if ((request->kind == QM_DSP_START) == atomic_load(&dsp->started)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP must be started first, and once");
    }
    if (request->slot >= QM_DSP_PROGRAMS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP has no slot %u", request->slot);
    }
    qm_dsp_slot *slot = &dsp->slots[request->slot];
    switch (request->kind) {
    case QM_DSP_MAP:
    case QM_DSP_UNMAP:
        return change_mapping(dsp, request);
    case QM_DSP_START:
        return start(dsp, request->team, &reply->team);
    case QM_DSP_DEFINE:
        QM_TRY(qm_dsp_define(dsp, request, slot));
        return qm_dsp_run(dsp, request, slot);
    case QM_DSP_RUN:
        return qm_dsp_run(dsp, request, slot);
    case QM_DSP_LOAD:
        return load(dsp, request->span, &reply->module);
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

static void clean_cache(qm_dsp *dsp) {
    qm_port_clean_cache();
    dsp->counters[QM_DSP_CACHE_BYTES] += QM_DSP_L2_BYTES;
}

void qm_dsp_serve(void) {
    qm_dsp *dsp = &the_dsp;
    for (qm_dsp_request request; qm_port_receive(&request); atomic_fetch_add(&dsp->replies, 1)) {
        const uint64_t packets = qm_port_packets();
        qm_dsp_reply reply = {.version = QM_VERSION, .entries = QM_DSP_ENTRIES};
        atomic_store(&dsp->stop, 0);
        clean_cache(dsp); /* to see what the host wrote */
        reply.status = (int32_t)answer(dsp, &request, &reply);
        clean_cache(dsp); /* to show the host what was written here */
        if (reply.status != QM_OK) {
            __builtin_memcpy(reply.error, qm_last_error(), sizeof reply.error);
        }
        count(dsp, packets, reply.counters);
        qm_port_send(&reply);
    }
    finish(dsp);
}
