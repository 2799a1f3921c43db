/* A counter that threads wait on: a short timed spin, and then sleep. */
#ifndef QM_TEAM_SIGNAL_H
#define QM_TEAM_SIGNAL_H

#include "base/common.h"
#include "base/platform.h"

typedef struct qm_signal {
    atomic_uint value;
    atomic_uint sleepers;
} qm_signal;

/* Nanoseconds from the start of a wait. */
typedef struct qm_patience {
    uint32_t spin_until;
    uint32_t yield_until;
} qm_patience;

static inline uint32_t qm_signal_read(qm_signal *signal) {
    return atomic_load_explicit(&signal->value, memory_order_acquire);
}

/* Wakes the waiters, who then see all that this thread wrote before. */
static inline void qm_signal_raise(qm_signal *signal) {
    atomic_fetch_add(&signal->value, 1);
    if (atomic_load(&signal->sleepers) != 0) {
        qm_platform_wake(&signal->value);
    }
}

/* Returns once the signal has been raised since it read `seen`. */
void qm_signal_wait(qm_signal *signal, uint32_t seen, qm_patience patience);

#endif
