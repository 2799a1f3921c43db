/* The DSP takes only a few mappings, so buffers are parts of large arenas. */
#include "backend/hexagon/host/hexagon.h"

#include <string.h>

/* A device commits an arena's memory at once, so arenas start small. Each new one is as large as
 * all the others together, within these bounds. */
enum { MIB = 1 << 20, LEAST_GROWTH = 16 * MIB, MOST_GROWTH = 512 * MIB };

static size_t padded(size_t bytes) {
    return qm_round_up(qm_max(1, bytes), QM_HVX_BYTES);
}

/* Takes the first gap that is large enough. */
static bool place(qm_hexagon *hexagon, uint32_t index, size_t bytes, qm_shared *shared) {
    qm_host_arena *arena = &hexagon->arenas[index];
    size_t offset = 0;
    qm_shared **after = &arena->parts;
    for (; *after != NULL && (*after)->span.offset - offset < padded(bytes);
         after = &(*after)->next) {
        offset = (*after)->span.offset + padded((*after)->span.bytes);
    }
    if (arena->memory == NULL || arena->bytes - offset < padded(bytes)) {
        return false;
    }
    *shared =
        (qm_shared){arena->memory + offset, {index, (uint32_t)offset, (uint32_t)bytes}, *after};
    *after = shared;
    const size_t stale = qm_min(bytes, arena->fresh_from - offset);
    memset(shared->memory, 0, stale);
    hexagon->link.driver.flush(shared->memory, stale);
    arena->fresh_from = qm_max(arena->fresh_from, offset + padded(bytes));
    return true;
}

static qm_status add_arena(qm_hexagon *hexagon, size_t bytes, uint32_t *index) {
    size_t taken = 0;
    *index = QM_DSP_ARENAS;
    for (uint32_t i = 0; i < QM_DSP_ARENAS; i++) {
        taken += hexagon->arenas[i].bytes;
        *index = hexagon->arenas[i].memory == NULL ? i : *index;
    }
    const size_t left = QM_DSP_MEMORY_BYTES - taken;
    if (bytes > qm_min(left, QM_DSP_ARENA_BYTES)) {
        return QM_FAIL(QM_ERR_MEMORY,
                       "%zu MiB do not fit in the DSP's 32-bit address space: %zu of %zu MiB are "
                       "left, and one buffer can have %zu",
                       qm_div_up(bytes, MIB), left / MIB, QM_DSP_MEMORY_BYTES / MIB,
                       QM_DSP_ARENA_BYTES / MIB);
    }
    if (*index == QM_DSP_ARENAS) {
        return QM_FAIL(QM_ERR_MEMORY, "all %d of the DSP's mappings are full", QM_DSP_ARENAS);
    }
    const size_t growth = qm_min(left, qm_clamp(taken, LEAST_GROWTH, MOST_GROWTH));
    qm_host_arena arena = {.bytes = qm_max(growth, qm_round_up(bytes, MIB))};
    QM_TRY(qm_link_share(&hexagon->link, arena.bytes, &arena.memory, &arena.descriptor));
    hexagon->arenas[*index] = arena;
    return QM_OK;
}

static qm_status create_locked(qm_hexagon *hexagon, size_t bytes, qm_shared *shared) {
    for (uint32_t i = 0; i < QM_DSP_ARENAS && bytes <= QM_DSP_ARENA_BYTES; i++) {
        if (place(hexagon, i, bytes, shared)) {
            return QM_OK;
        }
    }
    uint32_t index = 0;
    QM_TRY(add_arena(hexagon, bytes, &index));
    return place(hexagon, index, bytes, shared) ? QM_OK : qm_out_of_memory();
}

qm_status qm_shared_create(qm_hexagon *hexagon, size_t bytes, qm_shared *shared) {
    *shared = (qm_shared){0};
    QM_TRY(qm_link_check(&hexagon->link));
    pthread_mutex_lock(&hexagon->memory_lock);
    const qm_status status = create_locked(hexagon, bytes, shared);
    pthread_mutex_unlock(&hexagon->memory_lock);
    return status;
}

void qm_shared_free(qm_hexagon *hexagon, qm_shared *shared) {
    if (shared->memory == NULL) {
        return;
    }
    pthread_mutex_lock(&hexagon->memory_lock);
    qm_shared **own = &hexagon->arenas[shared->span.arena].parts;
    while (*own != shared) {
        own = &(*own)->next;
    }
    *own = shared->next;
    pthread_mutex_unlock(&hexagon->memory_lock);
    *shared = (qm_shared){0};
}

qm_status qm_arenas_map(qm_hexagon *hexagon) {
    for (uint32_t i = 0; i < QM_DSP_ARENAS; i++) {
        qm_host_arena *arena = &hexagon->arenas[i];
        pthread_mutex_lock(&hexagon->memory_lock);
        const qm_dsp_request request = {
            QM_DSP_MAP, {i, 0, (uint32_t)arena->bytes}, .descriptor = arena->descriptor};
        const bool is_new = arena->parts != NULL && !arena->is_mapped;
        pthread_mutex_unlock(&hexagon->memory_lock);
        if (is_new) {
            QM_TRY(qm_hexagon_call(hexagon, request, NULL, &(qm_dsp_reply){0}));
            arena->is_mapped = true;
        }
    }
    return QM_OK;
}

/* Only a dead DSP fails to unmap. That is ignored, and the caller's error text is kept. */
void qm_arenas_trim(qm_hexagon *hexagon) {
    for (uint32_t i = 0; i < QM_DSP_ARENAS; i++) {
        pthread_mutex_lock(&hexagon->memory_lock);
        const qm_host_arena arena = hexagon->arenas[i];
        if (arena.parts == NULL) {
            hexagon->arenas[i] = (qm_host_arena){0};
        }
        pthread_mutex_unlock(&hexagon->memory_lock);
        if (arena.parts != NULL || arena.memory == NULL) {
            continue;
        }
        char error[QM_ERROR_BYTES];
        memcpy(error, qm_last_error(), sizeof error);
        const qm_dsp_request request = {QM_DSP_UNMAP, {i}};
        if (arena.is_mapped &&
            qm_hexagon_call(hexagon, request, NULL, &(qm_dsp_reply){0}) != QM_OK) {
            qm_fail(QM_OK, "%s", error);
        }
        qm_link_unshare(&hexagon->link, arena.memory, arena.bytes, arena.descriptor);
    }
}
