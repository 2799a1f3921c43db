/* A phase is a run of tiles that depend only on earlier phases. A worker's part in one is:
 *
 *     for (size_t tile = 0; qm_phase_claim(worker, &tile);) { ... }
 *
 * Each worker has a share of consecutive tiles, so that it meets the same weights in every pass.
 * It takes those of other shares once its own is done. A phase waits only for the workers that have
 * entered it. The last to leave runs the solo phases that follow, and opens the next for all. */
#ifndef QM_TEAM_PHASE_H
#define QM_TEAM_PHASE_H

#include "team/team.h"

enum { QM_DOOR_SHUT = 1 };

/* Where a worker's share of `count` things starts. The next worker's starts where it ends. */
static inline size_t qm_share_start(size_t count, uint32_t worker, uint32_t workers) {
    return count / workers * worker + count % workers * worker / workers;
}

/* Starts the work, while the team has none. It may be done on return, if it was all solo. */
void qm_team_begin(qm_worker *worker, qm_work *work);

/* Takes part in phases until the flag is set. Worker 0 raises no `news` when it ends the work. */
void qm_team_serve(qm_worker *worker, const atomic_bool *until);

bool qm_phase_claim(qm_worker *worker, size_t *tile);

/* In timed work, charges one of the phase's ops with the time since the worker last charged or
 * skipped any. What is left at the end of the worker's part goes to the first op. */
static inline void qm_phase_charge_time(qm_worker *worker, size_t op) {
    if (worker->team->work->timed) {
        const uint64_t now = qm_platform_nanoseconds();
        worker->spent[op] += now - worker->counted_until;
        worker->counted_until = now;
    }
}

/* The same, but charges no op. */
static inline void qm_phase_skip_time(qm_worker *worker) {
    if (worker->team->work->timed) {
        worker->counted_until = qm_platform_nanoseconds();
    }
}

#endif
