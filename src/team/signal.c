#include "team/signal.h"

static bool raised_while_spinning(qm_signal *signal, uint32_t seen) {
    enum { SPINS_BETWEEN_CLOCK_READS = 32 };
    for (int i = 0; i < SPINS_BETWEEN_CLOCK_READS; i++) {
        if (qm_signal_read(signal) != seen) {
            return true;
        }
        qm_platform_pause();
    }
    return false;
}

static bool raised_while_awake(qm_signal *signal, uint32_t seen, qm_patience patience) {
    if (patience.spin_until > 0 && raised_while_spinning(signal, seen)) {
        return true;
    }
    const uint64_t start = qm_platform_nanoseconds();
    while (qm_platform_nanoseconds() - start < patience.spin_until) {
        if (raised_while_spinning(signal, seen)) {
            return true;
        }
    }
    while (qm_platform_nanoseconds() - start < patience.yield_until) {
        if (qm_signal_read(signal) != seen) {
            return true;
        }
        qm_platform_yield();
    }
    return false;
}

void qm_signal_wait(qm_signal *signal, uint32_t seen, qm_patience patience) {
    if (patience.yield_until > 0 && raised_while_awake(signal, seen, patience)) {
        return;
    }
    /* Either the raiser sees a sleeper or the sleeper sees the new value: both are sequentially
     * consistent. */
    atomic_fetch_add(&signal->sleepers, 1);
    while (atomic_load(&signal->value) == seen) {
        qm_platform_wait(&signal->value, seen);
    }
    atomic_fetch_sub(&signal->sleepers, 1);
}
