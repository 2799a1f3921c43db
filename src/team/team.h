/* A team: workers that go through some work together, phase by phase, with a scratchpad. The team
 * owns no threads; pool.h gives it some, or a caller brings its own. phase.h explains phases. */
#ifndef QM_TEAM_TEAM_H
#define QM_TEAM_TEAM_H

#include "team/signal.h"

#include <qmill/op.h>

enum { QM_MAX_WORKERS = 1024, QM_MOST_OPS_IN_PHASE = 6 };

/* The shared part, followed by each worker's private part. Sizes are whole cache lines. */
typedef struct qm_scratchpad {
    uint8_t *memory;
    size_t shared_bytes;
    size_t private_bytes;
} qm_scratchpad;

/* Memory that a later phase will read: `tiles` pieces, one after the other. */
typedef struct qm_upcoming {
    uintptr_t address;
    size_t tile_bytes;
    size_t tiles;
    size_t most_bytes; /* that one worker may prefetch */
} qm_upcoming;

typedef enum qm_phase_kind {
    QM_PHASE_NONE,  /* the work is over */
    QM_PHASE_TILES, /* whichever workers come share its tiles out */
    QM_PHASE_TASK,  /* every worker runs it once, and may use the barrier and the counters */
} qm_phase_kind;

typedef struct qm_phase {
    qm_phase_kind kind;
    bool solo; /* the worker that ended the phase before runs it, as a team of one */
    size_t tiles;
    qm_upcoming upcoming; /* workers prefetch it while they wait for this phase to end */
} qm_phase;

typedef struct qm_work qm_work;

struct qm_work {
    /* Describes the next phase. One worker calls it, after all of the phase before. */
    qm_status (*next)(qm_work *work, qm_worker *worker, qm_phase *phase);
    /* Does a worker's part of that phase. */
    qm_status (*run)(qm_work *work, qm_worker *worker);
    const atomic_int *stop; /* optional: once it is not zero, the work fails at its next barrier */
    bool timed;
};

typedef struct qm_team qm_team;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): other workers write the first line */
struct qm_worker {
    /* The tiles of its share that nobody has claimed: from the low half up to the high half. */
    _Alignas(QM_CACHE_LINE) _Atomic uint64_t unclaimed;

    _Alignas(QM_CACHE_LINE) qm_team *team;
    qm_thread *thread; /* in a pool */
    uint32_t index;
    uint32_t count;  /* of the workers that may be in its phase */
    uint32_t passed; /* shares that it has found empty in this phase */
    uint8_t *shared_scratch;
    uint8_t *private_scratch;

    /* In timed work, the nanoseconds that it has spent on each op of the phase. */
    uint64_t spent[QM_MOST_OPS_IN_PHASE];
    uint64_t counted_until;

    /* For user tasks. */
    const uint8_t *const *inputs;
    uint8_t *output;
    uint32_t copies; /* started in this phase: the latest ticket. DMA products use it too. */
};

struct qm_team {
    _Alignas(QM_CACHE_LINE) uint32_t size;
    qm_patience patience;
    qm_scratchpad scratch;
    qm_worker *workers;

    /* Written between phases. `news` is raised when one opens, and when the work is done. */
    _Alignas(QM_CACHE_LINE) qm_signal news;
    atomic_bool done;
    _Alignas(QM_CACHE_LINE) qm_work *work;
    qm_phase phase;

    /* See phase.c. */
    _Alignas(QM_CACHE_LINE) atomic_uint door;
    atomic_int inside;

    /* See barrier.c. */
    _Alignas(QM_CACHE_LINE) atomic_uint arrivals;
    _Alignas(QM_CACHE_LINE) qm_signal released;
    atomic_uint verdict;
    _Alignas(QM_CACHE_LINE) atomic_uint counters[QM_TASK_COUNTERS];

    /* The first failure of the work. */
    _Alignas(QM_CACHE_LINE) atomic_int status;
    char error[QM_ERROR_BYTES];
};

/* `crowded`: there are more workers than CPUs, so a waiter must give way at once. */
qm_patience qm_usual_patience(bool crowded);

/* `workers` is room for `size` of them. */
void qm_team_init(qm_team *team, qm_worker *workers, uint32_t size, qm_scratchpad scratch,
                  qm_patience patience);

/* Fails the running work with qm_last_error() as the reason, unless it has failed already. */
void qm_team_fail(qm_team *team, qm_status status);

/* Fails the running work if it has been stopped, and returns its status. */
qm_status qm_team_check(qm_team *team);

/* How the work went. A failure's text becomes this thread's qm_last_error(). */
qm_status qm_team_result(const qm_team *team);

/* Ends a worker's part in a task, and waits for the others to end theirs. Barriers that they still
 * come to fail. */
void qm_worker_leave_task(qm_worker *worker);

#endif
