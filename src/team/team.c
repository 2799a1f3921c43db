#include "team/phase.h"

/* Most waits end within microseconds. A much longer one means that a worker has lost its CPU, and
 * a waiter that sleeps lets it have this one. Yielding would not do: beside a busy process, it
 * gives away a whole time slice. */
qm_patience qm_usual_patience(bool crowded) {
    return crowded ? (qm_patience){.yield_until = 1000000}
                   : (qm_patience){.spin_until = 200000, .yield_until = 200000};
}

void qm_team_init(qm_team *team, qm_worker *workers, uint32_t size, qm_scratchpad scratch,
                  qm_patience patience) {
    *team = (qm_team){size, patience, scratch, workers, .door = QM_DOOR_SHUT};
    for (uint32_t i = 0; i < size; i++) {
        workers[i] = (qm_worker){
            .team = team,
            .index = i,
            .shared_scratch = scratch.memory,
            .private_scratch = scratch.memory + scratch.shared_bytes + i * scratch.private_bytes,
        };
    }
}

void qm_team_fail(qm_team *team, qm_status status) {
    int none = QM_OK;
    if (atomic_compare_exchange_strong(&team->status, &none, (int)status)) {
        __builtin_memcpy(team->error, qm_last_error(), sizeof team->error);
    }
}

qm_status qm_team_check(qm_team *team) {
    const atomic_int *stop = team->work->stop;
    if (stop != NULL && atomic_load_explicit(stop, memory_order_relaxed)) {
        qm_team_fail(team, qm_fail(QM_ERR_CANCELLED, "the work was cancelled"));
    }
    return (qm_status)atomic_load(&team->status);
}

qm_status qm_team_result(const qm_team *team) {
    const qm_status status = (qm_status)atomic_load(&team->status);
    return status == QM_OK ? QM_OK : qm_fail(status, "%s", team->error);
}
