/* What the two sides of the emulated platform agree on. */
#ifndef QM_BACKEND_HEXAGON_SIM_H
#define QM_BACKEND_HEXAGON_SIM_H

#include "backend/hexagon/table.h"

enum {
    QM_SIM_SOCKET = 3,      /* the DSP's descriptor for its queue */
    QM_SIM_PAGE = 64 << 10, /* QEMU's page size for Hexagon */
};

/* A buffer is the end of a file of whole pages, so that the page after it can be a guard. */
static inline size_t qm_sim_file_bytes(size_t buffer_bytes) {
    return qm_round_up(qm_max(1, buffer_bytes), QM_SIM_PAGE);
}

static inline size_t qm_sim_buffer_at(size_t buffer_bytes) {
    return qm_sim_file_bytes(buffer_bytes) - qm_round_up(buffer_bytes, QM_HVX_BYTES);
}

#endif
