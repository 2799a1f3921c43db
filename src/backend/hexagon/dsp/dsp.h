/* What the files of the DSP's server share. The DSP trusts nothing that the host sends. */
#ifndef QM_BACKEND_HEXAGON_DSP_DSP_H
#define QM_BACKEND_HEXAGON_DSP_DSP_H

#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/table.h"
#include "team/pool.h"

/* A program that has been checked and planned, in the DSP's own memory. */
typedef struct qm_dsp_slot {
    qm_routine routine;
    size_t region_count;
    void *memory;
    size_t capacity;
    bool defined;
} qm_dsp_slot;

typedef struct qm_dsp {
    qm_pool pool;
    qm_worker workers[QM_DSP_MOST_WORKERS];
    qm_limits limits;
    qm_dsp_table table;
    qm_dsp_control *control; /* NULL until the DSP has started */
    qm_thread *heart;
    uint32_t control_handle;

    uint32_t module_count;
    qm_region buffers[QM_DSP_BUFFERS];
    qm_task_fn modules[QM_DSP_MODULES];
    qm_dsp_slot slots[QM_DSP_PROGRAMS];

    uint64_t counters[QM_DSP_COUNTERS];
} qm_dsp;

/* A mapped buffer of at least this size. */
qm_status qm_dsp_find_buffer(const qm_dsp *dsp, uint32_t handle, uint64_t bytes, qm_region *region);

qm_status qm_dsp_define(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);
qm_status qm_dsp_run(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);

/* Empties the slots whose programs use a buffer. */
void qm_dsp_forget_users(qm_dsp *dsp, const qm_region *buffer);

/* The kernels: the CPU's portable ones for floats, and those of hvx/. */
extern const qm_vector_code qm_vectors_portable;
void qm_hvx_add_functions(qm_matmul_code *code);

#endif
