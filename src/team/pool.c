#include "team/pool.h"

#include "team/phase.h"

static void serve(void *argument) {
    qm_worker *worker = argument;
    qm_team_serve(worker, &((qm_pool *)worker->team)->closing);
}

static void end_threads(qm_pool *pool, uint32_t started) {
    atomic_store(&pool->closing, true);
    qm_signal_raise(&pool->team.news);
    for (uint32_t i = 1; i < started; i++) {
        qm_platform_join(pool->team.workers[i].thread);
    }
}

qm_status qm_pool_start(qm_pool *pool, qm_worker *workers, uint32_t size, qm_scratchpad scratch,
                        qm_patience patience) {
    atomic_init(&pool->closing, false);
    qm_team_init(&pool->team, workers, size, scratch, patience);
    for (uint32_t i = 1; i < size; i++) {
        const qm_status status = qm_platform_spawn(serve, &workers[i], &workers[i].thread);
        if (status != QM_OK) {
            end_threads(pool, i);
            return status;
        }
    }
    return QM_OK;
}

void qm_pool_stop(qm_pool *pool) {
    end_threads(pool, pool->team.size);
}

qm_status qm_pool_run(qm_pool *pool, qm_work *work) {
    qm_team *team = &pool->team;
    qm_team_begin(&team->workers[0], work);
    qm_team_serve(&team->workers[0], &team->done);
    return qm_team_result(team);
}
