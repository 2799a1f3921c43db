/* FastRPC's threads, and the entry point. */
#include "backend/hexagon/dsp/libc/runtime.h"
#include "backend/hexagon/sim/dsp/shell.h"

enum { RPC_STACK_BYTES = 16 << 10, RPC_PRIORITY = 192, RPC_THREADS = 2, RLIMIT_CORE = 4 };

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

qm_sim_machine qm_shell_machine;
static int (*skel_invoke)(uint64_t handle, uint32_t scalars, qm_rpc_argument *arguments);

/* Returns the descriptor that came along, or -1. The DSP ends once the host has gone. */
static int receive(int socket, void *data, size_t bytes) {
    attachment file = {.descriptor = -1};
    message received = {.parts = &(part){data, bytes},
                        .part_count = 1,
                        .attachment = &file,
                        .attachment_bytes = sizeof file};
    intptr_t got = -LINUX_EINTR;
    while (got == -LINUX_EINTR) {
        got = LINUX(LINUX_RECVMSG, QM_SIM_FIRST_SOCKET + socket, (uintptr_t)&received);
    }
    if (got <= 0) {
        linux_exit(0);
    }
    return received.attachment_bytes > 0 ? file.descriptor : -1;
}

static void send(int socket, const void *data, size_t bytes) {
    while (LINUX(LINUX_WRITE, QM_SIM_FIRST_SOCKET + socket, (uintptr_t)data, bytes) ==
           -LINUX_EINTR) {
    }
}

int qm_shell_ask(qm_sim_question question) {
    send(QM_SIM_DRIVER_SOCKET, &question, sizeof question);
    return receive(QM_SIM_DRIVER_SOCKET, &qm_shell_machine, sizeof qm_shell_machine);
}

static void report(const char *mistake) {
    qm_sim_question question = {QM_SIM_REPORT_FAULT};
    snprintf(question.text, sizeof question.text, "%s", mistake);
    qm_shell_ask(question);
}

_Noreturn void qm_shell_fault(const char *mistake) {
    report(mistake);
    linux_exit(1);
}

static bool load_skel(void) {
    const int file = qm_shell_ask((qm_sim_question){QM_SIM_ASK_FOR_SKEL});
    const uint8_t *object = qm_shell_map_file(file, qm_shell_machine.skel_bytes, false);
    void *skel = object ? qm_shell_load_skel(object, qm_shell_machine.skel_bytes) : NULL;
    qm_hardware *hardware = skel ? dlsym(skel, "qmill_hardware") : NULL;
    void *entry = hardware ? dlsym(skel, "qmill_skel_handle_invoke") : NULL;
    if (entry == NULL) {
        report(object ? dlerror() : "the file is empty");
        return false;
    }
    *hardware = (qm_hardware){qm_shell_dma_link,        qm_shell_dma_poll,     qm_shell_nanoseconds,
                              qm_shell_packets,         qm_shell_vtcm_touched, qm_shell_hmx_clear,
                              qm_shell_hmx_load_scales, qm_shell_hmx_multiply, qm_shell_hmx_store};
    memcpy(&skel_invoke, &entry, sizeof entry);
    return true;
}

/* A handle, in or out, follows the buffers. */
static int invoke(qm_sim_call *call) {
    if (skel_invoke == NULL && !load_skel()) {
        return QM_RPC_FROM_DSP + QM_RPC_CANNOT_LOAD;
    }
    const uint32_t count = qm_rpc_buffers(call->scalars);
    qm_rpc_argument arguments[QM_SIM_BUFFERS + 1];
    for (uint32_t i = 0; i < count; i++) {
        arguments[i] = (qm_rpc_argument){{call->buffers[i], call->bytes[i]}};
    }
    arguments[count].handle = call->handle;
    const int result = skel_invoke(call->handle, call->scalars, arguments);
    call->handle = arguments[count].handle;
    return result;
}

static qm_sim_call calls[RPC_THREADS];

static _Noreturn void take_calls(void *argument) {
    qm_sim_call *call = argument;
    for (const int socket = call - calls;;) {
        receive(socket, call, sizeof *call);
        call->result = invoke(call);
        send(socket, call, sizeof *call);
    }
}

_Noreturn void qm_shell_start(void);

/* A crash is reported by the host, and must leave no core file. Each stack lies just above a guard
 * page. */
_Noreturn void qm_shell_start(void) {
    static const uint64_t no_core[2] = {0, 0};
    LINUX(LINUX_PRLIMIT64, 0, RLIMIT_CORE, (uintptr_t)no_core);
    unsigned id = 0;
    for (size_t i = 0; i < RPC_THREADS; i++) {
        qurt_thread_attr attributes = {.priority = RPC_PRIORITY,
                                       .stack_bytes = RPC_STACK_BYTES,
                                       .stack = qm_shell_pages(RPC_STACK_BYTES, LINUX_READ_WRITE)};
        if (qurt_thread_create(&id, &attributes, take_calls, &calls[i]) != 0) {
            linux_exit(1);
        }
    }
    qurt_thread_join(id, &(int){0});
    linux_exit(0);
}
