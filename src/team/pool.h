/* A team with persistent threads. The thread that calls qm_pool_run() is worker 0. */
#ifndef QM_TEAM_POOL_H
#define QM_TEAM_POOL_H

#include "team/team.h"

typedef struct qm_pool {
    qm_team team;
    qm_team team_of_one; /* apart, since a worker may still be leaving the other's last barrier */

    /* Written by worker 0 before it raises `started`. A null task ends the threads. */
    _Alignas(QM_CACHE_LINE) qm_signal started;
    qm_task_fn task;
    const void *arguments;

    _Alignas(QM_CACHE_LINE) atomic_uint indices;
    uint32_t size;
    qm_thread *threads[QM_MAX_WORKERS];
} qm_pool;

/* On failure, no thread is left running. */
qm_status qm_pool_start(qm_pool *pool, uint32_t size, qm_scratchpad scratch, qm_patience patience);
void qm_pool_stop(qm_pool *pool);

typedef struct qm_dispatch {
    qm_task_fn task;
    const void *arguments;
    bool alone; /* run as a team of one, and wake nobody */
    bool timed;
    const atomic_int *stop;
} qm_dispatch;

/* One caller at a time. */
qm_status qm_pool_run(qm_pool *pool, const qm_dispatch *dispatch);

#endif
