/* What both sides need of FastRPC's calling convention. The declarations here and in host/driver.h
 * were compared with qualcomm/fastrpc at 29851fde11d4. */
#ifndef QM_BACKEND_HEXAGON_FASTRPC_H
#define QM_BACKEND_HEXAGON_FASTRPC_H

#include <stddef.h>
#include <stdint.h>

typedef union qm_rpc_argument {
    struct {
        void *data;
        size_t bytes;
    } buffer;
    uint64_t handle;
} qm_rpc_argument;

enum { QM_RPC_OPEN, QM_RPC_CLOSE };

/* The DSP's own errors have QM_RPC_FROM_DSP added. */
enum { QM_RPC_CANNOT_LOAD = 0x6, QM_RPC_BAD_STATE = 0xD, QM_RPC_BAD_ARGUMENT = 0xE };
#define QM_RPC_FROM_DSP ((int)0x80000400)

/* The word that describes a call with buffers alone. */
static inline uint32_t qm_rpc_scalars(uint32_t method, uint32_t inputs, uint32_t outputs) {
    return method << 24 | inputs << 16 | outputs << 8;
}

static inline uint32_t qm_rpc_method(uint32_t scalars) {
    return scalars >> 24 & 0x1F;
}

static inline uint32_t qm_rpc_inputs(uint32_t scalars) {
    return scalars >> 16 & 0xFF;
}

/* The inputs, and the outputs that follow them. */
static inline uint32_t qm_rpc_buffers(uint32_t scalars) {
    return qm_rpc_inputs(scalars) + (scalars >> 8 & 0xFF);
}

#endif
