/* The stand-in's sessions and calls. Each session is an emulator of its own. */
#include "backend/hexagon/host/skels.h"
#include "backend/hexagon/sim/sim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

extern const unsigned char qm_dsp_skel[];
extern const size_t qm_dsp_skel_bytes;

#define BUILT_IN_SKEL "libqmill_v73_skel.so"

enum { SESSIONS = 256, DOMAINS = 8, USUAL_VTCM_BYTES = 8 << 20, CONNECTION_RESET = 104 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool reserved[SESSIONS] = {true};
static qm_sim_session sessions[SESSIONS];

/* Session i has the domain QM_RPC_CDSP + DOMAINS * i, and that is also its skel's handle. */
static qm_sim_session *session_of(uint64_t domain) {
    return &sessions[domain / DOMAINS % SESSIONS];
}

static qm_status configure(int domain, const char *arch, size_t vtcm_bytes) {
    const char *rival = getenv("QMILL_SIM_RIVAL");
    qm_sim_session *session = session_of((uint64_t)domain);
    *session = (qm_sim_session){domain,
                                {0x73, (uint32_t)qm_max(vtcm_bytes, USUAL_VTCM_BYTES),
                                 .has_rival = rival != NULL && strcmp(rival, "1") == 0},
                                .skel = -1,
                                .sockets = {-1, -1, -1}};
    if (arch == NULL) {
        return QM_OK;
    }
    char *end = NULL;
    session->machine.architecture = arch[0] == 'v' ? (uint32_t)strtoul(arch + 1, &end, 16) : 0;
    if (end == NULL || *end != '\0' || strlen(arch) != strlen("v73")) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the emulator's arch is v73, v75 or v79, not '%s'", arch);
    }
    return QM_OK;
}

static const char *explain(int domain) {
    return session_of((uint64_t)domain)->fault;
}

static int reserve_session(qm_rpc_new_session *fresh) {
    pthread_mutex_lock(&lock);
    bool *vacant = memchr(reserved, false, sizeof reserved);
    if (vacant != NULL) {
        *vacant = true;
        fresh->session = (uint32_t)(vacant - reserved);
        fresh->domain = QM_RPC_CDSP + DOMAINS * fresh->session;
    }
    pthread_mutex_unlock(&lock);
    return vacant ? 0 : QM_RPC_BAD_STATE;
}

static void end_session(qm_sim_session *session) {
    qm_sim_stop(session);
    pthread_mutex_lock(&lock);
    reserved[session - sessions] = session == sessions; /* the first is never handed out */
    pthread_mutex_unlock(&lock);
}

static int session_control(uint32_t request, void *data, uint32_t bytes) {
    if (request == QM_RPC_NEW_SESSION && bytes == sizeof(qm_rpc_new_session)) {
        return reserve_session(data);
    }
    const int domain = *(const int *)data; /* every other request starts with it */
    qm_sim_session *session = session_of((uint64_t)domain);
    if (request == QM_RPC_UNSIGNED && bytes == sizeof(qm_rpc_unsigned)) {
        session->is_unsigned = ((const qm_rpc_unsigned *)data)->enable != 0;
    } else if (request == QM_RPC_KILL && bytes == sizeof(int)) {
        qm_sim_kill(session);
    } else if (request == QM_RPC_END_SESSION && bytes == sizeof(int)) {
        end_session(session);
    } else {
        return QM_RPC_BAD_ARGUMENT;
    }
    return 0;
}

static int control(uint32_t request, void *data, uint32_t bytes) {
    qm_rpc_capability *asked = data;
    if (request != QM_RPC_CAPABILITY || bytes != sizeof *asked ||
        asked->attribute != QM_RPC_ARCHITECTURE) {
        return QM_RPC_BAD_ARGUMENT;
    }
    asked->value = 0x8C00 | session_of(asked->domain)->machine.architecture;
    return 0;
}

/* As on a device, the search path comes first. */
static int find_skel(const char *file) {
    const int found = qm_open_skel(file);
    return found < 0 && strcmp(file, BUILT_IN_SKEL) == 0
               ? qm_sim_memory_file(qm_dsp_skel, qm_dsp_skel_bytes)
               : found;
}

static qm_status offer_skel(const char *file) {
    return qm_skel_is_on_path(file) || strcmp(file, BUILT_IN_SKEL) == 0
               ? QM_OK
               : QM_FAIL(QM_ERR_DEVICE, "cannot find %s: DSP_LIBRARY_PATH names its folder", file);
}

static int call_dsp(qm_sim_session *session, qm_sim_call *call) {
    return qm_sim_call_dsp(session, call) ? call->result : CONNECTION_RESET;
}

static void put_input(qm_sim_call *call, size_t index, const void *data, uint32_t bytes) {
    call->bytes[index] = bytes;
    memcpy(call->buffers[index], data, bytes);
}

static int open_handle(const char *uri, uint64_t *handle) {
    const char *number = strstr(uri, "&_session=");
    const uint64_t index = number ? strtoull(number + strlen("&_session="), NULL, 10) : 0;
    qm_sim_session *session = session_of(index * DOMAINS);
    char file[64] = "";
    struct stat about = {0};
    if (!session->is_unsigned || sscanf(uri, "file:///%63[^?]", file) != 1) {
        return QM_RPC_BAD_ARGUMENT;
    }
    session->skel = find_skel(file);
    if (session->skel < 0 || fstat(session->skel, &about) != 0) {
        return QM_RPC_FROM_DSP + QM_RPC_CANNOT_LOAD;
    }
    session->machine.skel_bytes = (uint32_t)about.st_size;
    qm_sim_call call = {.scalars = qm_rpc_scalars(QM_RPC_OPEN, 2, 0) | 1 /* handle out */};
    const uint32_t length = (uint32_t)qm_min(strlen(uri) + 1, QM_SIM_BUFFER_BYTES);
    put_input(&call, 0, &length, sizeof length);
    put_input(&call, 1, uri, length);
    const int error = qm_sim_start(session) ? call_dsp(session, &call) : CONNECTION_RESET;
    session->handle = call.handle;
    *handle = (uint64_t)session->domain;
    return error;
}

/* Buffers are copied, the inputs in and the outputs back. */
static int invoke(uint64_t handle, uint32_t scalars, qm_rpc_argument *arguments) {
    const uint32_t inputs = qm_rpc_inputs(scalars);
    const uint32_t count = qm_rpc_buffers(scalars);
    qm_sim_call call = {session_of(handle)->handle, scalars};
    for (uint32_t i = 0; i < count; i++) {
        if (i >= QM_SIM_BUFFERS || arguments[i].buffer.bytes > QM_SIM_BUFFER_BYTES) {
            return QM_RPC_BAD_ARGUMENT;
        }
        call.bytes[i] = (uint32_t)arguments[i].buffer.bytes;
        memcpy(call.buffers[i], arguments[i].buffer.data, i < inputs ? call.bytes[i] : 0);
    }
    const int error = call_dsp(session_of(handle), &call);
    for (uint32_t i = inputs; error == 0 && i < count; i++) {
        memcpy(arguments[i].buffer.data, call.buffers[i], arguments[i].buffer.bytes);
    }
    return error;
}

static int close_handle(uint64_t handle) {
    qm_sim_session *session = session_of(handle);
    qm_sim_call call = {session->handle, qm_rpc_scalars(QM_RPC_CLOSE, 0, 0) | 0x10 /* handle in */};
    return call_dsp(session, &call);
}

qm_status qm_driver_of_emulator(qm_driver *driver) {
    if (qm_dsp_skel_bytes == 0) {
        return QM_FAIL(QM_ERR_DEVICE, "this build has no DSP image, which needs clang and lld 19 "
                                      "or later: 'make hexagon' installs them and builds it");
    }
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    *driver = (qm_driver){
        .session_control = session_control,
        .control = control,
        .open = open_handle,
        .invoke = invoke,
        .close = close_handle,
        .offer_skel = offer_skel,
        .configure = configure,
        .explain = explain,
        .first_session_is_taken = &taken,
    };
    qm_sim_add_memory(driver);
    return QM_OK;
}
