#include "model/decoder/states.h"

#include "base/common.h"

#include <stdlib.h>

enum { EMPTY_SLOT = 0 };

qm_status qm_states_start(qm_states *states, size_t sequences) {
    if (states->pool.tensor_count == 0) {
        return QM_OK;
    }
    states->histories = calloc(sequences, sizeof *states->histories);
    QM_TRY(states->histories ? QM_OK : qm_out_of_memory());
    states->pool.most_pages = 1 + sequences * QM_MOST_SNAPSHOTS;
    QM_TRY(qm_pool_make_room(&states->pool, 2));
    qm_pool_hold(&states->pool, EMPTY_SLOT);
    return QM_OK;
}

void qm_states_release(qm_states *states) {
    qm_pool_release(&states->pool);
    free(states->histories);
}

static bool wants_snapshot(qm_cache_span span, size_t length) {
    return length == span.end || length == span.landmark ||
           (length >= span.sure_length && length < span.sure_length + QM_GUESS_SNAPSHOTS);
}

static size_t landmark_after(const qm_history *history, qm_cache_span span) {
    const bool is_new =
        span.landmark > 0 && span.landmark >= span.first && span.landmark <= span.end;
    return is_new ? span.landmark : history->landmark;
}

/* Whether the state that a span starts from is of no further use, and can be updated in place. */
static bool can_overwrite(const qm_states *states, qm_cache_span span) {
    const qm_history *history = &states->histories[span.sequence];
    return states->recent == 0 && history->count > 0 &&
           landmark_after(history, span) != span.first &&
           states->pool.holders[history->snapshots[history->count - 1].slot] == 1;
}

size_t qm_states_slots_wanted(const qm_states *states, const qm_cache_span *spans, size_t count) {
    size_t wanted = 0;
    for (size_t i = 0; states->histories != NULL && i < count; i++) {
        for (size_t length = spans[i].first + 1; length <= spans[i].end; length++) {
            wanted += wants_snapshot(spans[i], length);
        }
        wanted -= can_overwrite(states, spans[i]);
    }
    return wanted;
}

/* Lets go of the snapshots before the latest, except for the landmark and the recent ones. */
static void forget_old(qm_states *states, qm_history *history) {
    size_t kept = 0;
    for (size_t i = 0; i < history->count; i++) {
        const qm_snapshot snapshot = history->snapshots[i];
        if (snapshot.length == history->landmark ||
            i + qm_max(1, states->recent) >= history->count) {
            history->snapshots[kept++] = snapshot;
        } else {
            qm_pool_let_go(&states->pool, snapshot.slot);
        }
    }
    history->count = kept;
}

static void add_snapshots(qm_states *states, qm_cache_span span) {
    qm_history *history = &states->histories[span.sequence];
    bool overwrites = can_overwrite(states, span);
    history->landmark = landmark_after(history, span);
    forget_old(states, history);
    history->first_slot = history->count ? history->snapshots[history->count - 1].slot : EMPTY_SLOT;
    history->count -= overwrites;
    for (size_t length = span.first + 1; length <= span.end; length++) {
        if (wants_snapshot(span, length)) {
            const int32_t slot = overwrites ? history->first_slot : qm_pool_take(&states->pool);
            history->snapshots[history->count++] = (qm_snapshot){length, slot};
            overwrites = false;
        }
    }
}

/* Each sequence holds the slot that it starts from throughout the pass, so no other writes it. */
void qm_states_claim(qm_states *states, const qm_cache_span *spans, size_t count) {
    for (size_t i = 0; states->histories != NULL && i < count; i++) {
        add_snapshots(states, spans[i]);
    }
}

/* The tokens up to a snapshot work in its slot. */
int32_t qm_states_slot(const qm_states *states, qm_cache_span span, size_t length) {
    if (states->histories == NULL) {
        return EMPTY_SLOT;
    }
    const qm_history *history = &states->histories[span.sequence];
    const qm_snapshot *snapshot = history->snapshots;
    while (snapshot->length < length) {
        snapshot++;
    }
    return length == span.first ? history->first_slot : snapshot->slot;
}

size_t qm_states_kept_length(const qm_states *states, uint32_t sequence, size_t length) {
    if (states->histories == NULL) {
        return length;
    }
    const qm_history *history = &states->histories[sequence];
    size_t kept = 0;
    for (size_t i = 0; i < history->count && history->snapshots[i].length <= length; i++) {
        kept = history->snapshots[i].length;
    }
    return kept;
}

void qm_states_truncate(qm_states *states, uint32_t sequence, size_t length) {
    if (states->histories == NULL) {
        return;
    }
    qm_history *history = &states->histories[sequence];
    while (history->count > 0 && history->snapshots[history->count - 1].length > length) {
        qm_pool_let_go(&states->pool, history->snapshots[--history->count].slot);
    }
    history->landmark = history->landmark <= length ? history->landmark : 0;
    forget_old(states, history);
}

void qm_states_fork(qm_states *states, uint32_t from, uint32_t to) {
    if (states->histories == NULL) {
        return;
    }
    const qm_history *history = &states->histories[from];
    states->histories[to] = *history;
    for (size_t i = 0; i < history->count; i++) {
        qm_pool_hold(&states->pool, history->snapshots[i].slot);
    }
}
