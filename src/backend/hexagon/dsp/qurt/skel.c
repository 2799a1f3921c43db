/* The skel's entry. FastRPC's threads have stacks of 16 KiB, so they only pass requests to the
 * server's thread, and wait for its replies. */
#include "backend/hexagon/dsp/libc/runtime.h"
#include "backend/hexagon/dsp/qurt/qurt.h"
#include "backend/hexagon/fastrpc.h"

enum { REQUEST = 1, YIELD_VTCM = 2, CLOSE = 4, REPLY = 1 };

static struct {
    atomic_flag is_open;
    atomic_flag in_call;
    qm_thread *server; /* NULL until the first call */
    qurt_signal to_server;
    qurt_signal to_caller;
    qm_dsp_request request;
    qm_dsp_reply reply;
} skel;

bool qm_port_receive(qm_dsp_request *request) {
    for (;;) {
        const unsigned news =
            qurt_signal_wait(&skel.to_server, REQUEST | YIELD_VTCM | CLOSE, false);
        qurt_signal_clear(&skel.to_server, news);
        if (news & (YIELD_VTCM | CLOSE)) {
            qm_vtcm_release();
        }
        if (news & (REQUEST | CLOSE)) {
            *request = skel.request;
            return !(news & CLOSE);
        }
    }
}

void qm_port_send(const qm_dsp_reply *reply) {
    skel.reply = *reply;
    qurt_signal_set(&skel.to_caller, REPLY);
}

void qm_skel_ask_for_vtcm(void) {
    qurt_signal_set(&skel.to_server, YIELD_VTCM);
}

static void serve(void *unused) {
    (void)unused;
    qm_dsp_serve();
    qm_modules_unload();
}

/* Over the list of imports, this makes a chain of conditionals: the first missing name wins. */
#define NAME_IF_MISSING(result, name, parameters) (name) == NULL ? #name:

static const char *missing_import(void) {
    const bool can_map = (HAP_mmap && HAP_munmap) || (HAP_mmap2 && HAP_munmap2);
    return QM_QURT_IMPORTS(NAME_IF_MISSING) can_map ? NULL : "HAP_mmap";
}

/* FastRPC's threads leave HVX's units to the workers, and memcpy() would take one. */
static void copy_without_hvx(volatile void *to, const void *from, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(uint32_t); i++) {
        ((volatile uint32_t *)to)[i] = ((const uint32_t *)from)[i];
    }
}

static void forget_server(void) {
    qurt_signal_destroy(&skel.to_server);
    qurt_signal_destroy(&skel.to_caller);
    qm_threads_close();
    skel.server = NULL;
}

/* Leaves a failure's cause in the reply. */
static bool start_server(void) {
    static const qm_dsp_reply failure = {QM_ERR_DEVICE,
                                         .error = "the DSP has no room for a thread"};
    copy_without_hvx(&skel.reply, &failure, sizeof failure);
    if (missing_import() != NULL) {
        snprintf(skel.reply.error, sizeof skel.reply.error,
                 "the DSP's firmware lacks '%s': update the firmware, or use another device",
                 missing_import());
        return false;
    }
    qurt_signal_init(&skel.to_server);
    qurt_signal_init(&skel.to_caller);
    if (!qm_threads_open() || !qm_thread_start(serve, NULL, &skel.server)) {
        forget_server();
    }
    return skel.server != NULL;
}

static int call(const qm_rpc_argument *in, const qm_rpc_argument *out) {
    if (in->buffer.bytes != sizeof skel.request || out->buffer.bytes != sizeof skel.reply) {
        return QM_RPC_FROM_DSP + QM_RPC_BAD_ARGUMENT;
    }
    if (atomic_flag_test_and_set(&skel.in_call)) {
        return QM_RPC_FROM_DSP + QM_RPC_BAD_STATE;
    }
    if (skel.server != NULL || start_server()) {
        memcpy(&skel.request, in->buffer.data, sizeof skel.request);
        qurt_signal_set(&skel.to_server, REQUEST);
        qurt_signal_wait(&skel.to_caller, REPLY, false);
        qurt_signal_clear(&skel.to_caller, REPLY);
    }
    copy_without_hvx(out->buffer.data, &skel.reply, sizeof skel.reply);
    atomic_flag_clear(&skel.in_call);
    return 0;
}

static int poll(const qm_rpc_argument *in, const qm_rpc_argument *out) {
    uint32_t word = 0;
    if (in->buffer.bytes != sizeof word || out->buffer.bytes != sizeof word) {
        return QM_RPC_FROM_DSP + QM_RPC_BAD_ARGUMENT;
    }
    memcpy(&word, in->buffer.data, sizeof word);
    word = qm_dsp_poll(word != 0);
    memcpy(out->buffer.data, &word, sizeof word);
    return 0;
}

static int close_skel(void) {
    if (skel.server != NULL) {
        qurt_signal_set(&skel.to_server, CLOSE);
        qm_platform_join(skel.server);
        forget_server();
    }
    atomic_flag_clear(&skel.is_open);
    return 0;
}

__attribute__((visibility("default"))) int
qmill_skel_handle_invoke(uint64_t handle, uint32_t scalars, qm_rpc_argument *arguments);

int qmill_skel_handle_invoke(uint64_t handle, uint32_t scalars, qm_rpc_argument *arguments) {
    (void)handle; /* a process has one */
    if (qm_rpc_method(scalars) == QM_RPC_OPEN) {
        arguments[2].handle = (uintptr_t)&skel; /* it follows the URI's length and text */
        return atomic_flag_test_and_set(&skel.is_open) ? QM_RPC_FROM_DSP + QM_RPC_BAD_STATE : 0;
    }
    if (qm_rpc_method(scalars) == QM_RPC_CLOSE) {
        return close_skel();
    }
    if (scalars == qm_rpc_scalars(QM_DSP_CALL, 1, 1)) {
        return call(&arguments[0], &arguments[1]);
    }
    return scalars == qm_rpc_scalars(QM_DSP_POLL, 1, 1) ? poll(&arguments[0], &arguments[1])
                                                        : QM_RPC_FROM_DSP + QM_RPC_BAD_ARGUMENT;
}
