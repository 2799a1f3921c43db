/* What the host and the DSP say to each other. Both are little-endian and align a number to its
 * size; the assertions at the end hold the two compilers to one layout. */
#ifndef QM_BACKEND_HEXAGON_PROTOCOL_H
#define QM_BACKEND_HEXAGON_PROTOCOL_H

#include "plan/execute.h"

enum {
    QM_DSP_WORKERS = 4,
    QM_DSP_MOST_WORKERS = 8,
    QM_DSP_VTCM_BYTES = 8 << 20,
    QM_DSP_BUFFERS = 16384, /* handles */
    QM_DSP_MODULES = 4096,
    QM_DSP_PROGRAMS = 4, /* that stay checked and planned on the DSP */
    QM_DSP_ENTRY_BYTES = 128,
};

/* What buffers may take of the DSP's 4 GiB of addresses. */
#define QM_DSP_MEMORY_BYTES ((size_t)3 << 30)

/* MAP and UNMAP get no reply, so that nobody waits for a program in order to allocate. */
typedef enum qm_dsp_request_kind {
    QM_DSP_MAP,    /* `bytes` of the memory that comes with the request are buffer `buffer` */
    QM_DSP_UNMAP,  /* `buffer` is gone, and so is every program that names it */
    QM_DSP_START,  /* `buffer` holds a qm_dsp_control */
    QM_DSP_DEFINE, /* `buffer` holds a qm_dsp_program: check it, keep it in `slot`, and run it */
    QM_DSP_RUN,    /* run the program in `slot` */
    QM_DSP_LOAD,   /* `buffer` holds an entry's name, then `bytes` of a shared object */
} qm_dsp_request_kind;

typedef struct qm_dsp_request {
    uint32_t kind;
    uint32_t buffer;
    uint32_t bytes;
    uint32_t slot;
    uint32_t timed; /* a run leaves its qm_timings at the start of `buffer` */
} qm_dsp_request;

typedef enum qm_dsp_counter {
    QM_DSP_PACKETS,     /* less waits and emulated DMA */
    QM_DSP_ROUND_TRIPS, /* programs run */
    QM_DSP_DMA_COPIES,
    QM_DSP_DMA_COPIES_AHEAD, /* started before the worker waited for the one before */
    QM_DSP_DMA_BYTES,
    QM_DSP_VTCM_TOUCHED, /* bytes, in whole pages */
    QM_DSP_CACHE_BYTES,  /* flushed or invalidated */
    QM_DSP_WORKER_PACKETS,
    QM_DSP_COUNTERS = QM_DSP_WORKER_PACKETS + QM_DSP_MOST_WORKERS,
} qm_dsp_counter;

typedef struct qm_dsp_reply {
    int32_t status;
    uint32_t module; /* that was loaded */
    uint64_t counters[QM_DSP_COUNTERS];
    char error[QM_ERROR_BYTES];
} qm_dsp_reply;

/* Memory that neither side caches. */
typedef struct qm_dsp_control {
    uint32_t workers;
    uint32_t vtcm_bytes;
    atomic_int stop;       /* the host cancels the running program */
    atomic_uint heartbeat; /* the DSP changes it while a program makes progress */
} qm_dsp_control;

typedef struct qm_dsp_step {
    qm_op_desc op;
    uint32_t kernel; /* a row of the table */
    uint32_t module;
    char label[QM_LABEL_BYTES];
} qm_dsp_step;

/* The steps are followed by a handle for each buffer that they name. */
typedef struct qm_dsp_program {
    uint32_t step_count;
    uint32_t buffer_count;
    qm_dsp_step steps[];
} qm_dsp_program;

_Static_assert(sizeof(qm_operand) == 88 && offsetof(qm_op_desc, in) == 40 &&
                   sizeof(qm_op_desc) == 1264 && sizeof(qm_dsp_step) == 1312 &&
                   sizeof(qm_dsp_program) == 16,
               "both sides lay messages out alike");

#endif
