/* The states of a context's recurrent layers. A state cannot be taken back, so a sequence keeps
 * snapshots at the lengths that it is likely to return to. From any other, it computes the tokens
 * since the latest snapshot again.
 *
 * A snapshot is a page of the pool, and a slot of the recurrent ops. They read one slot and write
 * another, so that taking a snapshot, or leaving a shared one, copies nothing. */
#ifndef QM_MODEL_DECODER_STATES_H
#define QM_MODEL_DECODER_STATES_H

#include "model/decoder/pool.h"

/* The positions of a sequence that one pass adds. */
typedef struct qm_cache_span {
    uint32_t sequence;
    size_t first;
    size_t end;

    /* Lengths that it may go back to. They get snapshots if they lie in the span. */
    size_t sure_length; /* without any of the guesses at its end */
    size_t landmark;    /* a little before the end of a prompt, or 0 */
} qm_cache_span;

enum {
    QM_GUESS_SNAPSHOTS = 4, /* most drafts fail by then, or not at all */
    QM_MOST_RECENT_SNAPSHOTS = 16,
    QM_MOST_SNAPSHOTS = QM_MOST_RECENT_SNAPSHOTS + QM_GUESS_SNAPSHOTS + 3,
};

typedef struct qm_snapshot {
    size_t length;
    int32_t slot;
} qm_snapshot;

typedef struct qm_history {
    qm_snapshot snapshots[QM_MOST_SNAPSHOTS]; /* the shortest first */
    size_t count;
    size_t landmark;    /* the length of one that outlasts later passes */
    int32_t first_slot; /* that the latest pass started from */
} qm_history;

typedef struct qm_states {
    qm_page_pool pool;     /* slot 0 is the state before any token, and is never written */
    qm_history *histories; /* one for each sequence; NULL if no layer is recurrent */
    size_t recent;         /* how many snapshots from earlier passes a sequence keeps besides */
} qm_states;

/* Once the pool has its tensors. */
qm_status qm_states_start(qm_states *states, size_t sequences);
void qm_states_release(qm_states *states);

size_t qm_states_slots_wanted(const qm_states *states, const qm_cache_span *spans, size_t count);

/* Gives the spans of a pass their slots, for which there is room. */
void qm_states_claim(qm_states *states, const qm_cache_span *spans, size_t count);

/* The slot that has the state at a length within a claimed span, or at its start. */
int32_t qm_states_slot(const qm_states *states, qm_cache_span span, size_t length);

/* The greatest length, up to this one, that a sequence can go on from. */
size_t qm_states_kept_length(const qm_states *states, uint32_t sequence, size_t length);
void qm_states_truncate(qm_states *states, uint32_t sequence, size_t length);

/* `to` must be empty. */
void qm_states_fork(qm_states *states, uint32_t from, uint32_t to);

#endif
