/* A team with persistent threads. The thread that calls qm_pool_run() is worker 0. */
#ifndef QM_TEAM_POOL_H
#define QM_TEAM_POOL_H

#include "team/team.h"

typedef struct qm_pool {
    qm_team team;
    _Alignas(QM_CACHE_LINE) atomic_bool closing;
} qm_pool;

/* Takes what qm_team_init() does. On failure, no thread is left running. */
qm_status qm_pool_start(qm_pool *pool, qm_worker *workers, uint32_t size, qm_scratchpad scratch,
                        qm_patience patience);
void qm_pool_stop(qm_pool *pool);

/* One caller at a time. Once it returns, no worker touches the work again. */
qm_status qm_pool_run(qm_pool *pool, qm_work *work);

#endif
