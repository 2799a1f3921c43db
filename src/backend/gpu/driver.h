/* What the back end needs from a vendor's API. Handles are the driver's own. Any thread may call,
 * but only one at a time uses a given queue. */
#ifndef QM_BACKEND_GPU_DRIVER_H
#define QM_BACKEND_GPU_DRIVER_H

#include "base/common.h"

#include "backend/gpu/kernels/arguments.h"

typedef enum qm_gpu_dialect { QM_GPU_OPENCL, QM_GPU_CUDA, QM_GPU_HIP } qm_gpu_dialect;

typedef struct qm_gpu_properties {
    char description[128];
    char arch[32];      /* the hardware's own name, which need not have a table */
    char compiler[256]; /* all that a built program depends on, besides its source */
    size_t memory_bytes;
    size_t local_bytes;
    uint32_t units; /* multiprocessors, compute units or Xe cores */
    uint32_t queues;
    uint32_t most_queues;
    uint32_t widest_subgroup; /* 0 if any width can be emulated */
    bool has_graphs;
    bool has_early_launch; /* see kernels/launch.cl */
} qm_gpu_properties;

/* A kernel's pointers, in the order of its parameters. */
enum { QM_GPU_OUT, QM_GPU_IN, QM_GPU_WORKSPACE = QM_GPU_IN + QM_GPU_INPUTS, QM_GPU_FAULTS };
enum { QM_GPU_POINTERS = QM_GPU_FAULTS + 1 };

typedef struct qm_gpu_launch {
    void *function;
    uint32_t groups;
    uint32_t threads;
    uint32_t local_bytes;
    bool starts_early;
    void *memory[QM_GPU_POINTERS]; /* NULL where the kernel needs none */
    qm_gpu_arguments arguments;
} qm_gpu_launch;

/* The one kernel of a program. */
typedef struct qm_gpu_entry_point {
    const char *name;
    uint32_t threads;
    uint32_t local_bytes;
} qm_gpu_entry_point;

/* The index of the queue for immediate copies and for checking kernels. */
#define QM_GPU_SIDE_QUEUE UINT32_MAX

typedef struct qm_gpu_driver {
    qm_gpu_dialect dialect;
    size_t context_bytes; /* the back end allocates this much zeroed state for the driver */

    /* `close` is optional, and is called after a failure too. */
    qm_status (*open)(void *context, uint32_t ordinal, qm_gpu_properties *properties);
    void (*close)(void *context);

    qm_status (*allocate)(void *context, size_t bytes, void **memory);
    void (*release)(void *context, void *memory);

    /* Queues run their work in order. */
    qm_status (*queue_create)(void *context, uint32_t index, void **queue);
    void (*queue_destroy)(void *context, void *queue);

    /* These three return when they are done. */
    qm_status (*clear)(void *context, void *queue, void *memory, size_t bytes);
    qm_status (*write)(void *context, void *queue, void *memory, size_t offset, const void *data,
                       size_t bytes);
    qm_status (*read)(void *context, void *queue, void *memory, size_t offset, void *data,
                      size_t bytes);

    /* The caller frees `binary`. */
    qm_status (*compile)(void *context, const char *source, void **binary, size_t *bytes);
    qm_status (*load)(void *context, const void *binary, size_t bytes,
                      const qm_gpu_entry_point *entry, void **function);
    void (*unload)(void *context, void *function);

    /* An event is signalled by one launch or mark. It can be used again once that is over, and
     * nothing waits for it. */
    qm_status (*event_create)(void *context, bool timed, void **event);
    void (*event_destroy)(void *context, void *event);
    qm_status (*query)(void *context, void *event, bool *finished);
    qm_status (*wait)(void *context, void *event);
    qm_status (*elapsed)(void *context, void *from, void *to, uint64_t *nanoseconds);

    /* `done` is optional here, and `after` in a mark. */
    qm_status (*launch)(void *context, void *queue, const qm_gpu_launch *launch, void *done);
    qm_status (*mark)(void *context, void *queue, void *after, void *done);

    /* With `has_graphs`: the launches on a queue between the first two calls do not run, but become
     * a graph. One may be destroyed while it is in flight. */
    qm_status (*graph_begin)(void *context, void *queue);
    qm_status (*graph_end)(void *context, void *queue, void **graph);
    qm_status (*graph_launch)(void *context, void *queue, void *graph);
    void (*graph_destroy)(void *context, void *graph);
} qm_gpu_driver;

extern const qm_gpu_driver qm_cuda_driver;
extern const qm_gpu_driver qm_hip_driver;
extern const qm_gpu_driver qm_level_zero_driver;
extern const qm_gpu_driver qm_opencl_driver;

/* Stands for a device that is not present: it keeps no data and runs nothing. */
extern const qm_gpu_driver qm_absent_driver;

#endif
