/* The barrier never hangs, because a worker that leaves a task keeps arriving at it, marked as a
 * leaver, until all are leavers. The last to arrive gives one verdict for everyone. */
#include "team/team.h"

enum { STAYER = 1, LEAVER = 1 + (1 << 16), ARRIVAL_MASK = 0xFFFF };

enum verdict { CARRY_ON, BROKEN, ALL_LEFT };

/* Most barriers open within microseconds. A longer wait means that a worker has lost its CPU, or
 * that the caller is sampling a token, which is not worth a wake-up of 50 us. */
qm_patience qm_usual_patience(bool crowded) {
    return (qm_patience){.spin_until = crowded ? 0 : 20000, .yield_until = 1000000};
}

void qm_team_init(qm_team *team, qm_scratchpad scratch, qm_patience patience) {
    *team = (qm_team){.patience = patience, .scratch = scratch};
}

void qm_team_prepare(qm_team *team, uint32_t size, const atomic_int *stop, bool timed) {
    /* Writing only what changed leaves these lines in the workers' caches. */
    if (team->size != size || team->timed != timed) {
        team->size = size;
        team->timed = timed;
    }
    team->stop = stop;
    if (atomic_load_explicit(&team->tickets, memory_order_relaxed) != size) {
        atomic_store_explicit(&team->tickets, size, memory_order_relaxed);
    }
    if (atomic_load_explicit(&team->status, memory_order_relaxed) != QM_OK) {
        atomic_store_explicit(&team->status, QM_OK, memory_order_relaxed);
    }
}

void qm_team_fail(qm_team *team, qm_status status) {
    int none = QM_OK;
    if (atomic_compare_exchange_strong(&team->status, &none, (int)status)) {
        __builtin_memcpy(team->error, qm_last_error(), sizeof team->error);
    }
}

static void clear_counters(qm_team *team) {
    for (size_t i = 0; i < QM_TASK_COUNTERS; i++) {
        if (atomic_load_explicit(&team->counters[i], memory_order_relaxed) != 0) {
            atomic_store_explicit(&team->counters[i], 0, memory_order_relaxed);
        }
    }
}

static enum verdict judge(qm_team *team, uint32_t leavers, uint32_t count) {
    if (team->stop != NULL && atomic_load_explicit(team->stop, memory_order_relaxed)) {
        qm_team_fail(team, qm_fail(QM_ERR_CANCELLED, "the work was cancelled"));
    }
    if (leavers == count) {
        clear_counters(team);
        return atomic_load(&team->status) == QM_OK ? ALL_LEFT : ALL_LEFT | BROKEN;
    }
    if (leavers > 0) {
        qm_team_fail(team, qm_fail(QM_ERR_ARGUMENT, "a worker left the task while others were "
                                                    "waiting at a barrier"));
    }
    return atomic_load(&team->status) == QM_OK ? CARRY_ON : BROKEN;
}

static uint32_t arrive(qm_worker *worker, uint32_t role) {
    qm_team *team = worker->team;
    const qm_patience patience = team->patience;
    const uint64_t start = team->timed ? qm_platform_nanoseconds() : 0;
    const uint32_t seen = qm_signal_read(&team->released);
    const uint32_t arrivals =
        atomic_fetch_add_explicit(&team->arrivals, role, memory_order_acq_rel) + role;
    uint32_t verdict = 0;
    if ((arrivals & ARRIVAL_MASK) == worker->count) {
        atomic_store_explicit(&team->arrivals, 0, memory_order_relaxed);
        verdict = judge(team, arrivals >> 16, worker->count);
        atomic_store_explicit(&team->verdict, verdict, memory_order_relaxed);
        qm_signal_raise(&team->released);
    } else {
        qm_signal_wait(&team->released, seen, patience);
        verdict = atomic_load_explicit(&team->verdict, memory_order_relaxed);
    }
    if (start != 0) {
        worker->waited += qm_platform_nanoseconds() - start;
    }
    worker->worked_alone = worker->worked_together = false;
    return verdict;
}

static qm_status status_after(const qm_team *team, uint32_t verdict) {
    if (!(verdict & BROKEN)) {
        return QM_OK;
    }
    /* After a failed task's last barrier, worker 0 may already have reset the status. */
    const qm_status status = (qm_status)atomic_load(&team->status);
    return status != QM_OK ? status : QM_ERR_CANCELLED;
}

qm_status qm_worker_barrier(qm_worker *worker) {
    return status_after(worker->team, arrive(worker, STAYER));
}

qm_status qm_worker_leave(qm_worker *worker, qm_status status) {
    if (status != QM_OK) {
        qm_team_fail(worker->team, status);
    }
    uint32_t verdict = CARRY_ON;
    while (!(verdict & ALL_LEFT)) {
        verdict = arrive(worker, LEAVER);
    }
    worker->dismissed = verdict & BROKEN;
    return status_after(worker->team, verdict);
}

void qm_team_work(qm_team *team, uint32_t index, qm_task_fn task, const void *arguments) {
    const qm_scratchpad *scratch = &team->scratch;
    qm_worker worker = {
        .team = team,
        .index = index,
        .count = team->size,
        .shared_scratch = scratch->memory,
        .private_scratch = scratch->memory + scratch->shared_bytes + index * scratch->private_bytes,
        .ticket = index,
    };
    const uint64_t mode = qm_platform_enter_float_mode();
    const qm_status status = task(&worker, arguments);
    if (!worker.dismissed) {
        qm_worker_leave(&worker, status);
    }
    qm_platform_restore_float_mode(mode);
}

qm_status qm_team_result(const qm_team *team) {
    const qm_status status = (qm_status)atomic_load(&team->status);
    return status == QM_OK ? QM_OK : qm_fail(status, "%s", team->error);
}
