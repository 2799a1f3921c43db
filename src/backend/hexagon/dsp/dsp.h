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
    atomic_bool started;
    atomic_int stop;     /* the host cancels the running program */
    atomic_uint replies; /* counts as progress */

    uint32_t module_count;
    qm_region arenas[QM_DSP_ARENAS];
    qm_task_fn modules[QM_DSP_MODULES];
    qm_dsp_slot slots[QM_DSP_PROGRAMS];

    uint64_t counters[QM_DSP_COUNTERS];
} qm_dsp;

/* The span must be mapped, and have at least this size. */
qm_status qm_dsp_find_buffer(const qm_dsp *dsp, qm_dsp_span span, uint64_t bytes,
                             qm_region *region);

qm_status qm_dsp_define(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);
qm_status qm_dsp_run(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);

/* Empties the slots whose programs use some of this memory. */
void qm_dsp_forget_users(qm_dsp *dsp, const qm_region *memory);

/* The kernels: the CPU's portable ones for floats, and those of hvx/. */
extern const qm_vector_code qm_vectors_portable;
void qm_hvx_add_functions(qm_matmul_code *code);

#endif
