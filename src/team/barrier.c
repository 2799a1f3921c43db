/* The barrier of user tasks. It never hangs, because a worker that leaves a task keeps arriving at
 * it, marked as a leaver, until all are leavers. The last to arrive gives one verdict for all. */
#include "team/phase.h"

/* The low half of `arrivals` counts the workers that have arrived, and the high half the leavers
 * among them. */
enum { LEAVERS_SHIFT = 16, ARRIVAL_MASK = (1 << LEAVERS_SHIFT) - 1 };
enum { STAYER = 1, LEAVER = 1 + (1 << LEAVERS_SHIFT) };

enum verdict { CARRY_ON, BROKEN, ALL_LEFT };

static void clear_counters(qm_team *team) {
    for (size_t i = 0; i < QM_TASK_COUNTERS; i++) {
        if (atomic_load_explicit(&team->counters[i], memory_order_relaxed) != 0) {
            atomic_store_explicit(&team->counters[i], 0, memory_order_relaxed);
        }
    }
}

static enum verdict judge(qm_team *team, uint32_t leavers, uint32_t count) {
    if (leavers == count) {
        clear_counters(team);
        return ALL_LEFT;
    }
    if (qm_team_check(team) == QM_OK && leavers > 0) {
        qm_team_fail(team, qm_fail(QM_ERR_ARGUMENT, "a worker left the task while others were "
                                                    "waiting at a barrier"));
    }
    return atomic_load(&team->status) == QM_OK ? CARRY_ON : BROKEN;
}

static enum verdict arrive(qm_worker *worker, uint32_t role) {
    qm_team *team = worker->team;
    const uint32_t seen = qm_signal_read(&team->released);
    const uint32_t arrivals =
        atomic_fetch_add_explicit(&team->arrivals, role, memory_order_acq_rel) + role;
    if ((arrivals & ARRIVAL_MASK) != worker->count) {
        qm_signal_wait(&team->released, seen, team->patience);
        return atomic_load_explicit(&team->verdict, memory_order_relaxed);
    }
    atomic_store_explicit(&team->arrivals, 0, memory_order_relaxed);
    const enum verdict verdict = judge(team, arrivals >> LEAVERS_SHIFT, worker->count);
    atomic_store_explicit(&team->verdict, verdict, memory_order_relaxed);
    qm_signal_raise(&team->released);
    return verdict;
}

qm_status qm_worker_barrier(qm_worker *worker) {
    qm_phase_charge_time(worker, 0);
    const enum verdict verdict = arrive(worker, STAYER);
    qm_phase_skip_time(worker);
    return verdict == BROKEN ? (qm_status)atomic_load(&worker->team->status) : QM_OK;
}

void qm_worker_leave_task(qm_worker *worker) {
    while (arrive(worker, LEAVER) != ALL_LEFT) {
    }
}
