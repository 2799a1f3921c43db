/* What the host and the DSP say to each other. Both are little-endian and align a number to its
 * size; the assertions at the end hold the two compilers to one layout. */
#ifndef QM_BACKEND_HEXAGON_PROTOCOL_H
#define QM_BACKEND_HEXAGON_PROTOCOL_H

#include "plan/execute.h"

enum {
    QM_DSP_MOST_WORKERS = 8,
    QM_DSP_ARENAS = 16, /* mappings: no other program is known to get more from a device */
    QM_DSP_MODULES = 4096,
    QM_DSP_PROGRAMS = 4, /* that stay checked and planned on the DSP */
    QM_DSP_ENTRY_BYTES = 128,
};

/* What arenas may take of the DSP's 4 GiB of addresses, together and each. */
#define QM_DSP_MEMORY_BYTES ((size_t)3000 << 20)
#define QM_DSP_ARENA_BYTES ((size_t)2047 << 20)

/* The skel's methods, after FastRPC's own two. Each has one buffer in and one out. */
enum {
    QM_DSP_CALL = 2, /* takes a qm_dsp_request, and gives a qm_dsp_reply once that is done */
    QM_DSP_POLL,     /* takes a word that cancels the program if set, and gives its progress */
};

/* A buffer: a part of an arena, which is memory that both sides have mapped. */
typedef struct qm_dsp_span {
    uint32_t arena;
    uint32_t offset; /* aligned to a vector */
    uint32_t bytes;
} qm_dsp_span;

typedef enum qm_dsp_request_kind {
    QM_DSP_MAP,    /* the span is a whole new arena, which FastRPC knows by `descriptor` */
    QM_DSP_UNMAP,  /* the span's arena is gone, and so is every program that uses it */
    QM_DSP_START,  /* with the `team` */
    QM_DSP_DEFINE, /* the span holds a qm_dsp_program: check it, keep it in `slot`, and run it */
    QM_DSP_RUN,    /* run the program in `slot` */
    QM_DSP_LOAD,   /* the span holds an entry's name, and then a shared object */
} qm_dsp_request_kind;

/* In a request, 0 workers or bytes ask for all that the DSP has. */
typedef struct qm_dsp_team {
    uint32_t workers;
    uint32_t vtcm_bytes; /* of scratch, which comes after any rooms for HMX */
    uint32_t uses_hmx;
} qm_dsp_team;

typedef struct qm_dsp_request {
    uint32_t kind;
    qm_dsp_span span;
    uint32_t slot;
    uint32_t timed; /* a run leaves its qm_timings at the start of the span */
    int32_t descriptor;
    qm_dsp_team team;
} qm_dsp_request;

typedef enum qm_dsp_counter {
    QM_DSP_PACKETS,     /* less waits and emulated DMA */
    QM_DSP_ROUND_TRIPS, /* programs run */
    QM_DSP_DMA_COPIES,
    QM_DSP_DMA_COPIES_AHEAD, /* started before the worker waited for the one before */
    QM_DSP_DMA_BYTES,
    QM_DSP_VTCM_TOUCHED, /* bytes, in whole pages */
    QM_DSP_CACHE_BYTES,  /* cleaned, taking the whole cache as L2's size */
    QM_DSP_WORKER_PACKETS,
    QM_DSP_COUNTERS = QM_DSP_WORKER_PACKETS + QM_DSP_MOST_WORKERS,
} qm_dsp_counter;

typedef struct qm_dsp_reply {
    int32_t status;
    char version[20]; /* the skel's QM_VERSION */
    uint32_t entries; /* in its table */
    uint32_t module;  /* that was loaded */
    qm_dsp_team team; /* that was started */
    uint64_t counters[QM_DSP_COUNTERS];
    char error[QM_ERROR_BYTES];
} qm_dsp_reply;

typedef struct qm_dsp_step {
    qm_op_desc op;
    uint32_t kernel; /* the index of an entry in the table */
    uint32_t module;
    char label[QM_LABEL_BYTES];
} qm_dsp_step;

/* The steps are followed by a qm_dsp_span for each buffer that they name. */
typedef struct qm_dsp_program {
    uint32_t step_count;
    uint32_t buffer_count;
    qm_dsp_step steps[];
} qm_dsp_program;

_Static_assert(sizeof(qm_operand) == 88 && offsetof(qm_op_desc, in) == 40 &&
                   sizeof(qm_op_desc) == 1280 && sizeof(qm_dsp_step) == 1328 &&
                   sizeof(qm_dsp_program) == 16,
               "both sides lay messages out alike");

#endif
