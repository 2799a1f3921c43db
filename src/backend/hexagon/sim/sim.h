/* The host's side of a stand-in for FastRPC and QuRT, over QEMU. It runs the port's own code, and
 * is strict where silicon is. dsp/ has the other side. */
#ifndef QM_BACKEND_HEXAGON_SIM_SIM_H
#define QM_BACKEND_HEXAGON_SIM_SIM_H

#include "backend/hexagon/host/driver.h"
#include "backend/hexagon/sim/wire.h"

typedef struct qm_sim_session {
    int domain;
    qm_sim_machine machine;
    int skel;        /* a descriptor */
    uint64_t handle; /* the skel's own */
    int sockets[QM_SIM_SOCKETS];
    atomic_int process; /* 0 once it has been ended */
    bool is_unsigned;
    atomic_bool is_busy; /* the first FastRPC thread is in a call */
    char fault[QM_SIM_TEXT_BYTES];
} qm_sim_session;

/* emulator.c. A failure to start leaves a `fault`. A call returns false once the DSP has died. */
bool qm_sim_start(qm_sim_session *session);
bool qm_sim_call_dsp(qm_sim_session *session, qm_sim_call *call);
void qm_sim_kill(qm_sim_session *session);
void qm_sim_stop(qm_sim_session *session);

/* A descriptor, or -1. */
int qm_sim_memory_file(const void *contents, size_t bytes);

/* memory.c fills in the driver's functions for memory and caches. */
void qm_sim_add_memory(qm_driver *driver);

/* The file that the DSP maps for a registered buffer, or -1. */
int qm_sim_dsp_view(int domain, int descriptor, size_t bytes);
void qm_sim_clean_dsp_cache(int domain);

#endif
