/* Which kernel an op gets and why, and what really ran. */
#ifndef QMILL_PLAN_H
#define QMILL_PLAN_H

#include <qmill/op.h>

QM_BEGIN_DECLS

/* An entry of a device's kernel table. An op takes the first entry for it that can launch. */
typedef struct qm_kernel_info {
    size_t size;
    const char *name; /* such as "avx2/matmul/q4_k/gemm"; valid as long as the device */
    qm_op_kind op;
    const char *unusable; /* why it can never launch on this device, or NULL */
    size_t least_tokens;
    uint64_t launches;
    uint64_t fallbacks; /* launches in place of a better entry */
} qm_kernel_info;

QM_API size_t qm_kernel_count(const qm_device *device);
QM_API qm_status qm_kernel_get_info(const qm_device *device, size_t index, qm_kernel_info *info);

typedef struct qm_rejection {
    const char *kernel;
    const char *reason;
} qm_rejection;

enum { QM_MAX_REJECTIONS = 16 };

typedef struct qm_plan {
    size_t size;
    qm_op_kind op;
    const char *label;
    const char *kernel;
    bool fallback; /* a better entry is missing, or was rejected for more than its batch range */
    size_t rejection_count;
    qm_rejection rejections[QM_MAX_REJECTIONS];

    uint32_t threads;
    qm_tile tile;          /* what a worker claims at a time, and the depth of one pass over it */
    qm_tile register_tile; /* its depth is one block */
    size_t blocks_per_row;
    size_t stages;            /* rounds that the scratch budget cuts the op into */
    size_t shared_bytes;      /* of scratch */
    size_t private_bytes;     /* of scratch, for each worker */
    size_t working_set_bytes; /* weights, activations and sums of one pass over a tile */
    uint64_t bytes;           /* that must be read and written */
    uint64_t operations;      /* two for each multiply-add */
    double intensity;         /* operations per byte */
    const char *fusion;       /* how a program joins it to the op before, or NULL */
    size_t tiles;    /* that a team shares out in a stage; 0 if they are those of an op before */
    size_t barriers; /* that a team passes for it */
} qm_plan;

/* Plans an op without running it. Its tensors need no buffers. Set plan->size first. */
QM_API qm_status qm_op_explain(qm_device *device, const qm_op *op, qm_plan *plan);

QM_API size_t qm_program_length(const qm_program *program);
QM_API qm_status qm_program_explain(const qm_program *program, size_t index, qm_plan *plan);

/* A running total that only some devices keep, such as a DSP's "packets" or "dma_bytes". It is
 * brought up to date as each submission finishes. Returns its name, or NULL past the last. */
QM_API const char *qm_device_counter(qm_device *device, size_t index, uint64_t *value);

/* One worker's part in one op. */
typedef struct qm_span {
    qm_op_kind op;
    const char *label; /* "" if the op has none; valid during the call */
    const char *kernel;
    bool integer;    /* the kernel multiplies bytes rather than floats */
    uint64_t stream; /* numbered from 1; 0 for qm_op_run() and qm_program_run() */
    uint32_t queue;
    uint32_t worker;
    uint32_t workers;
    uint64_t begin;  /* nanoseconds on CLOCK_MONOTONIC */
    uint64_t end;    /* when the next op could begin */
    uint64_t waited; /* nanoseconds of that span in which the worker had nothing to do */
    uint64_t bytes;  /* of the whole op */
    uint64_t multiply_adds;
} qm_span;

typedef void (*qm_span_fn)(const qm_span *span, void *user);

/* Reports the spans of all work submitted from now on; NULL turns that off. The calls come one at
 * a time, as each submission finishes, and count as being inside a task. */
QM_API void qm_device_profile(qm_device *device, qm_span_fn report, void *user);

QM_END_DECLS

#endif
