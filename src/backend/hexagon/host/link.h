/* A session with the DSP over FastRPC: a process there with the skel in it, memory that both sides
 * can reach, and calls. */
#ifndef QM_BACKEND_HEXAGON_HOST_LINK_H
#define QM_BACKEND_HEXAGON_HOST_LINK_H

#include "backend/hexagon/host/driver.h"
#include "backend/hexagon/protocol.h"
#include "base/platform.h"

#include <pthread.h>

typedef struct qm_link {
    qm_driver driver; /* set these two first */
    uint32_t timeout_seconds;

    int domain;
    bool has_domain;
    unsigned architecture; /* 0x73 for v73 */
    uint64_t handle;       /* 0 until the skel is open */
    atomic_int death;      /* FastRPC's error, once the process has gone */

    /* A call blocks, so another thread cancels it and watches its progress. */
    qm_thread *watcher; /* NULL until it has started */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t calls; /* odd during one */
    const atomic_int *stop;
    bool is_idle; /* the watcher waits for a call */
    bool has_hung;
    bool is_closing;
} qm_link;

/* Close it after a failure too. Only the emulator takes `arch` and `vtcm_bytes`. */
qm_status qm_link_open(qm_link *link, const char *arch, size_t vtcm_bytes);
void qm_link_close(qm_link *link);

/* Fails if the DSP has died. */
qm_status qm_link_check(const qm_link *link);

/* Makes memory of zeros that a MAP request can name by its descriptor. */
qm_status qm_link_share(qm_link *link, size_t bytes, uint8_t **memory, int *descriptor);
void qm_link_unshare(qm_link *link, uint8_t *memory, size_t bytes, int descriptor);

/* One call at a time. A program is cancelled once the optional `stop` is set. */
qm_status qm_link_call(qm_link *link, qm_dsp_request request, const atomic_int *stop,
                       qm_dsp_reply *reply);

#endif
