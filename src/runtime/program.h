/* From the user's ops to planned steps. */
#ifndef QM_RUNTIME_PROGRAM_H
#define QM_RUNTIME_PROGRAM_H

#include "runtime/device.h"

/* The buffers that steps name by index, in two parallel arrays. */
typedef struct qm_bindings {
    qm_buffer **buffers;
    qm_region *regions;
    size_t count;
} qm_bindings;

struct qm_program {
    qm_device *device;
    atomic_uint references; /* the user's, and those of commands */
    atomic_bool submitted;
    uint64_t serial; /* from 1, and never used again: a back end's key for what it caches */
    qm_step *steps;
    size_t step_count;
    size_t step_capacity;
    qm_bindings bindings; /* holds a reference to each */
    size_t binding_capacity;

    /* A program for jobs has both, in one allocation that starts with the job. */
    struct qm_job *job;
    const qm_limits *limits; /* otherwise, the device's */
};

void qm_program_drop(qm_program *program);

/* Checks and plans an op. Its buffers join `bindings`, which must have room for QM_OP_OPERANDS
 * more; no reference is taken. With NULL bindings the op is only planned, and needs no buffers. */
qm_status qm_step_make(qm_device *device, const qm_limits *limits, const qm_op *op,
                       qm_bindings *bindings, qm_step *step);

#endif
