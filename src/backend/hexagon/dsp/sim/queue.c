/* The platform's queue under QEMU: a socket, whose messages can carry a descriptor. */
#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/dsp/sim/linux.h"
#include "backend/hexagon/sim.h"

/* Linux's structs for a 32-bit machine. */
typedef struct part {
    void *data;
    size_t bytes;
} part;

typedef struct attachment {
    size_t bytes;
    int level;
    int type;
    int descriptor;
} attachment;

typedef struct message {
    void *name;
    size_t name_bytes;
    part *parts;
    size_t part_count;
    attachment *attachment;
    size_t attachment_bytes;
    int flags;
} message;

typedef struct poll_request {
    int descriptor;
    short wanted;
    short happened;
} poll_request;

bool qm_port_receive(qm_dsp_request *request, int *memory) {
    if (*memory >= 0) {
        LINUX(LINUX_CLOSE, *memory);
    }
    attachment file = {.descriptor = -1};
    message received = {
        .parts = &(part){request, sizeof *request},
        .part_count = 1,
        .attachment = &file,
        .attachment_bytes = sizeof file,
    };
    *request = (qm_dsp_request){0};
    intptr_t bytes = -LINUX_EINTR;
    while (bytes == -LINUX_EINTR) {
        bytes = LINUX(LINUX_RECVMSG, QM_SIM_SOCKET, (uintptr_t)&received);
    }
    *memory = received.attachment_bytes > 0 ? file.descriptor : -1;
    return bytes > 0;
}

void qm_port_send(const qm_dsp_reply *reply) {
    while (LINUX(LINUX_WRITE, QM_SIM_SOCKET, (uintptr_t)reply, sizeof *reply) == -LINUX_EINTR) {
    }
}

/* A poll for nothing still reports that the other end has closed. */
bool qm_port_rest(uint32_t milliseconds) {
    poll_request request = {.descriptor = QM_SIM_SOCKET};
    uint64_t timeout[2] = {milliseconds / 1000, milliseconds % 1000 * UINT64_C(1000000)};
    if (LINUX(LINUX_PPOLL64, (uintptr_t)&request, 1, (uintptr_t)timeout) > 0) {
        linux_exit(0);
    }
    return true;
}
