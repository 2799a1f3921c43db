/* A libcdsprpc.so that goes as far as the step in REFUSED_STEP, on the DSP in DSP_ARCHITECTURE. */
#include "backend/hexagon/host/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

QM_API int remote_session_control(uint32_t request, void *data, uint32_t bytes);
QM_API int remote_handle_control(uint32_t request, void *data, uint32_t bytes);
QM_API int remote_handle64_open(const char *uri, uint64_t *handle);

/* No test gets as far as these. */
QM_API char remote_handle64_invoke, remote_handle64_close, rpcmem_alloc2, rpcmem_free, rpcmem_to_fd,
    fastrpc_mmap, fastrpc_munmap;

enum { NO_DEVICE_NODE = 0x3B };

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

static int refuse_if(const char *step) {
    return strcmp(setting("REFUSED_STEP"), step) == 0 ? NO_DEVICE_NODE : 0;
}

int remote_session_control(uint32_t request, void *data, uint32_t bytes) {
    (void)data;
    (void)bytes;
    return request == QM_RPC_UNSIGNED ? refuse_if("unsigned") : 0;
}

int remote_handle_control(uint32_t request, void *data, uint32_t bytes) {
    (void)request;
    (void)bytes;
    ((qm_rpc_capability *)data)->value = (uint32_t)strtoul(setting("DSP_ARCHITECTURE"), NULL, 16);
    return refuse_if("query");
}

int remote_handle64_open(const char *uri, uint64_t *handle) {
    *handle = 0;
    printf("%s\n%s\n", uri, setting("DSP_LIBRARY_PATH"));
    return refuse_if("open") ? NO_DEVICE_NODE : QM_RPC_FROM_DSP + QM_RPC_CANNOT_LOAD;
}
