/* A monotonic clock. Header-only, for libqmill-model and the commands. */
#ifndef QM_BASE_CLOCK_H
#define QM_BASE_CLOCK_H

#include <time.h>

static inline double qm_seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
