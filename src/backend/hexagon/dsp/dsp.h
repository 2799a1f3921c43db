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
    size_t hmx_bytes; /* of VTCM, before the scratch; 0 if HMX is not in use */
    qm_dsp_table table;
    qm_vector_code vectors;
    atomic_bool started;
    atomic_int stop;     /* the host cancels the running program */
    atomic_uint replies; /* counts as progress */

    uint32_t module_count;
    qm_region arenas[QM_DSP_ARENAS];
    qm_task_fn modules[QM_DSP_MODULES];
    qm_dsp_slot slots[QM_DSP_PROGRAMS];

    uint64_t counters[QM_DSP_COUNTERS];
} qm_dsp;

/* Gives a span's memory. Fails unless the span is mapped, and has at least this size. */
qm_status qm_dsp_find_buffer(const qm_dsp *dsp, qm_dsp_span span, uint64_t bytes,
                             qm_region *region);

qm_status qm_dsp_define(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);
qm_status qm_dsp_run(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot);

/* Empties the slots whose programs use some of this memory. */
void qm_dsp_forget_users(qm_dsp *dsp, const qm_region *memory);

/* The kernels. Those of hvx/ replace some of the CPU's portable ones. */
extern const qm_vector_code qm_vectors_portable;
void qm_hvx_find_vectors(qm_vector_code *code);
void qm_hvx_add_functions(qm_matmul_code *code);
void qm_hmx_add_functions(qm_matmul_code *code);

/* Holds VTCM for the next program, and gives the part that is scratch. */
qm_status qm_dsp_hold_scratch(const qm_dsp *dsp, uint8_t **scratch);

/* Where the workers' rooms for HMX start, or NULL if it is not in use. */
void qm_hmx_use_rooms(uint8_t *vtcm);

/* Fails if a product since the last call could not have the unit. */
qm_status qm_hmx_status(void);
qm_status qm_hmx_test_itself(void);

/* For Triton's kernels: out = a b + c, on row-major tiles that are aligned to a vector. Returns 0,
 * with nothing done, without HMX or unless the columns and the depth are multiples of 32. */
int qm_hmx_dot(const float *a, const float *b, const float *c, float *out, int rows, int columns,
               int depth);

#endif
