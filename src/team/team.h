/* A team: workers that run one task together, with a barrier, counters and a scratchpad. The team
 * owns no threads; pool.h gives it some, or a caller brings its own. */
#ifndef QM_TEAM_TEAM_H
#define QM_TEAM_TEAM_H

#include "team/signal.h"

#include <qmill/op.h>

enum { QM_MAX_WORKERS = 1024 };

/* The shared part, followed by each worker's private part. Sizes are whole cache lines. */
typedef struct qm_scratchpad {
    uint8_t *memory;
    size_t shared_bytes;
    size_t private_bytes;
} qm_scratchpad;

typedef struct qm_team {
    /* Set between tasks. */
    _Alignas(QM_CACHE_LINE) uint32_t size;
    qm_patience patience;
    qm_scratchpad scratch;
    bool timed; /* workers keep count of their waits */

    _Alignas(QM_CACHE_LINE) atomic_uint arrivals;
    const atomic_int *stop; /* optional: once it is not zero, barriers fail */

    /* Written by the last worker to reach a barrier. */
    _Alignas(QM_CACHE_LINE) qm_signal released;
    atomic_uint verdict;

    _Alignas(QM_CACHE_LINE) atomic_size_t tickets;
    _Alignas(QM_CACHE_LINE) atomic_uint counters[QM_TASK_COUNTERS];

    /* The first failure of the task. */
    _Alignas(QM_CACHE_LINE) atomic_int status;
    char error[QM_ERROR_BYTES];
} qm_team;

struct qm_worker {
    qm_team *team;
    uint32_t index;
    uint32_t count;
    uint8_t *shared_scratch;
    uint8_t *private_scratch;
    bool dismissed; /* all have left a task that failed */

    /* See phase.h. */
    size_t ticket;
    size_t first_ticket;
    size_t solo_tile;
    bool ticket_spent;
    bool solo;
    bool worked_alone;    /* since the last barrier, worker 0 has run solo phases */
    bool worked_together; /* since the last barrier, all have run a phase */

    uint64_t waited;     /* nanoseconds at barriers, if the team is timed */
    uint64_t work_began; /* when the first phase since this was zeroed could start */
    uint64_t waited_before_work;

    /* For user tasks. */
    const uint8_t *const *inputs;
    uint8_t *output;
    uint32_t copies;
};

/* `crowded`: there are more workers than CPUs, so a waiter must give way at once. */
qm_patience qm_usual_patience(bool crowded);

void qm_team_init(qm_team *team, qm_scratchpad scratch, qm_patience patience);

/* Readies the team for a task of `size` workers. Call it while none is running. */
void qm_team_prepare(qm_team *team, uint32_t size, const atomic_int *stop, bool timed);

/* Runs the task as worker `index`, and returns once every worker has left it. */
void qm_team_work(qm_team *team, uint32_t index, qm_task_fn task, const void *arguments);

/* Fails the running task with qm_last_error() as the reason, unless it has failed already. */
void qm_team_fail(qm_team *team, qm_status status);

/* How the task went. A failure's text becomes this thread's qm_last_error(). */
qm_status qm_team_result(const qm_team *team);

/* Ends a part of a task that workers may leave at different times, as if it were a whole task:
 * barriers that others still wait at fail. Returns `status`, or the failure of another worker.
 * After a failure the whole task is over: return at once, and touch nothing of it. */
qm_status qm_worker_leave(qm_worker *worker, qm_status status);

#endif
