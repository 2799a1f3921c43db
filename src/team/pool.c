#include "team/pool.h"

static void serve(void *argument) {
    qm_pool *pool = argument;
    const uint32_t index = atomic_fetch_add(&pool->indices, 1);
    const qm_patience patience = pool->team.patience;
    for (uint32_t tasks_done = 0;; tasks_done++) {
        qm_signal_wait(&pool->started, tasks_done, patience);
        if (pool->task == NULL) {
            return;
        }
        qm_team_work(&pool->team, index, pool->task, pool->arguments);
    }
}

qm_status qm_pool_start(qm_pool *pool, uint32_t size, qm_scratchpad scratch, qm_patience patience) {
    *pool = (qm_pool){.indices = 1, .size = 1};
    qm_team_init(&pool->team, scratch, patience);
    qm_team_init(&pool->team_of_one, scratch, patience);
    for (; pool->size < size; pool->size++) {
        const qm_status status = qm_platform_spawn(serve, pool, &pool->threads[pool->size]);
        if (status != QM_OK) {
            qm_pool_stop(pool);
            return status;
        }
    }
    return QM_OK;
}

void qm_pool_stop(qm_pool *pool) {
    pool->task = NULL;
    qm_signal_raise(&pool->started);
    for (uint32_t i = 1; i < pool->size; i++) {
        qm_platform_join(pool->threads[i]);
    }
}

qm_status qm_pool_run(qm_pool *pool, const qm_dispatch *dispatch) {
    qm_team *team = dispatch->alone ? &pool->team_of_one : &pool->team;
    qm_team_prepare(team, dispatch->alone ? 1 : pool->size, dispatch->stop, dispatch->timed);
    if (team->size > 1) {
        pool->task = dispatch->task;
        pool->arguments = dispatch->arguments;
        qm_signal_raise(&pool->started);
    }
    qm_team_work(team, 0, dispatch->task, dispatch->arguments);
    return qm_team_result(team);
}
