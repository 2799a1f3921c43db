/* FastRPC on the host: libcdsprpc.so on a device, or the stand-in of sim/. */
#ifndef QM_BACKEND_HEXAGON_HOST_DRIVER_H
#define QM_BACKEND_HEXAGON_HOST_DRIVER_H

#include "backend/hexagon/fastrpc.h"
#include "base/common.h"

#include <stdatomic.h>

/* The compute DSP's domain. Each further session on it has another. */
enum { QM_RPC_CDSP = 3 };

/* Requests of `session_control`, and their arguments. */
enum { QM_RPC_UNSIGNED = 2, QM_RPC_KILL = 6, QM_RPC_END_SESSION = 7, QM_RPC_NEW_SESSION = 13 };

typedef struct qm_rpc_unsigned {
    int domain;
    int enable;
} qm_rpc_unsigned;

typedef struct qm_rpc_new_session {
    const char *domain_name;
    uint32_t domain_name_bytes;
    const char *name;
    uint32_t name_bytes;
    uint32_t domain; /* these two are results */
    uint32_t session;
} qm_rpc_new_session;

/* The same for `control`. The low byte of the architecture is 0x73 for v73. */
enum { QM_RPC_CAPABILITY = 2, QM_RPC_ARCHITECTURE = 6 };

typedef struct qm_rpc_capability {
    uint32_t domain;
    uint32_t attribute;
    uint32_t value;
} qm_rpc_capability;

enum { QM_RPC_SYSTEM_HEAP = 25, QM_RPC_CACHED = 1, QM_RPC_MAP_DELAYED = 3 };

typedef struct qm_driver {
    /* The library's functions, in the order of driver.c's list. */
    int (*session_control)(uint32_t request, void *data, uint32_t bytes);
    int (*control)(uint32_t request, void *data, uint32_t bytes);
    int (*open)(const char *uri, uint64_t *handle);
    int (*invoke)(uint64_t handle, uint32_t scalars, qm_rpc_argument *arguments);
    int (*close)(uint64_t handle);
    void *(*allocate)(int heap, uint32_t flags, size_t bytes);
    void (*free)(void *memory);
    int (*descriptor_of)(void *memory);
    int (*map)(int domain, int descriptor, void *memory, int offset, size_t bytes, int flags);
    int (*unmap)(int domain, int descriptor, void *memory, size_t bytes);

    /* The host's cache: after it has written shared memory, and before it reads the DSP's work. */
    void (*flush)(const void *memory, size_t bytes);
    void (*invalidate)(const void *memory, size_t bytes);

    /* Makes a skel's file ready to be found. Fails, with the remedy, if there is none. */
    qm_status (*offer_skel)(const char *file);

    /* Only in the stand-in: what it is to emulate, and the rule that a dead DSP broke, or "". */
    qm_status (*configure)(int domain, const char *arch, size_t vtcm_bytes);
    const char *(*explain)(int domain);

    atomic_flag *first_session_is_taken;
} qm_driver;

qm_status qm_driver_of_device(qm_driver *driver);
qm_status qm_driver_of_emulator(qm_driver *driver);

#endif
