/* Phases: a run of tiles that workers claim one by one, after a barrier if one is needed.
 *
 *     QM_TRY(qm_phase_begin(worker, solo));
 *     for (size_t tile = 0; qm_phase_claim(worker, tiles, &tile);) { ... }
 *
 * Every worker must begin the same phases, with the same count of tiles. All phases of a task draw
 * on one rising counter, so nothing is reset between them: the ticket with which a worker learns
 * that a phase is over is its first tile of a later one. */
#ifndef QM_TEAM_PHASE_H
#define QM_TEAM_PHASE_H

#include "team/team.h"

/* Begins a phase that needs nothing from those since the last barrier, and overwrites nothing that
 * they use. Worker 0 runs a solo phase alone. */
static inline void qm_phase_begin_beside(qm_worker *worker, bool solo) {
    worker->solo = solo;
    worker->solo_tile = 0;
    worker->worked_alone |= solo;
    worker->worked_together |= !solo;
    if (worker->team->timed && worker->work_began == 0) {
        worker->work_began = qm_platform_nanoseconds();
        worker->waited_before_work = worker->waited;
    }
}

/* Begins a phase after all earlier ones. One solo phase follows another with no barrier. */
static inline qm_status qm_phase_begin(qm_worker *worker, bool solo) {
    if (worker->worked_together || (worker->worked_alone && !solo)) {
        QM_TRY(qm_worker_barrier(worker));
    }
    qm_phase_begin_beside(worker, solo);
    return QM_OK;
}

/* A worker that sits out a solo phase is not in step with worker 0, and must read nothing. */
static inline bool qm_phase_sits_out(const qm_worker *worker) {
    return worker->solo && worker->index != 0;
}

/* Between phases: the tile that this worker will get first in the next one that is not solo. */
static inline size_t qm_phase_held_tile(const qm_worker *worker) {
    return worker->ticket - worker->first_ticket;
}

static inline bool qm_phase_claim(qm_worker *worker, size_t tiles, size_t *tile) {
    if (worker->solo) {
        *tile = worker->solo_tile++;
        return worker->index == 0 && *tile < tiles;
    }
    if (worker->ticket_spent) {
        worker->ticket = atomic_fetch_add_explicit(&worker->team->tickets, 1, memory_order_relaxed);
    }
    *tile = worker->ticket - worker->first_ticket;
    worker->ticket_spent = *tile < tiles;
    if (!worker->ticket_spent) {
        worker->first_ticket += tiles;
    }
    return worker->ticket_spent;
}

#endif
