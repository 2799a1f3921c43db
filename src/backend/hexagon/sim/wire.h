/* What the two sides of the stand-in say to each other. */
#ifndef QM_BACKEND_HEXAGON_SIM_WIRE_H
#define QM_BACKEND_HEXAGON_SIM_WIRE_H

#include "backend/hexagon/fastrpc.h"

/* The DSP's descriptors: a socket for each of two FastRPC threads, and then the driver's. */
enum { QM_SIM_FIRST_SOCKET = 3, QM_SIM_DRIVER_SOCKET = 2, QM_SIM_SOCKETS = 3 };

enum { QM_SIM_BUFFERS = 2, QM_SIM_BUFFER_BYTES = 1024, QM_SIM_TEXT_BYTES = 200 };

/* A call, and with the outputs and the result filled in, its answer. */
typedef struct qm_sim_call {
    uint64_t handle;
    uint32_t scalars;
    int32_t result;
    uint32_t bytes[QM_SIM_BUFFERS];
    uint8_t buffers[QM_SIM_BUFFERS][QM_SIM_BUFFER_BYTES];
} qm_sim_call;

enum { QM_SIM_ASK_FOR_SKEL, QM_SIM_ASK_FOR_MEMORY, QM_SIM_CLEAN_CACHE, QM_SIM_REPORT_FAULT };

typedef struct qm_sim_question {
    uint32_t kind;
    int32_t descriptor;
    uint32_t bytes;
    char text[QM_SIM_TEXT_BYTES];
} qm_sim_question;

/* The answer to every question. A file comes with it if one was asked for, and exists. */
typedef struct qm_sim_machine {
    uint32_t architecture;
    uint32_t vtcm_bytes;
    uint32_t skel_bytes;
    uint32_t has_rival; /* another program asks for VTCM whenever the skel has got it */
} qm_sim_machine;

#endif
