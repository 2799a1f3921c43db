/* The GPU back end: one set of kernels, behind any of the drivers. */
#ifndef QM_BACKEND_GPU_GPU_H
#define QM_BACKEND_GPU_GPU_H

#include "backend/gpu/architectures.h"
#include "runtime/device.h"

extern const qm_backend qm_cuda_backend;
extern const qm_backend qm_hip_backend;
extern const qm_backend qm_level_zero_backend;
extern const qm_backend qm_opencl_backend;

/* Plans for the architecture in the options, with no hardware. Whatever is submitted fails. */
extern const qm_backend qm_absent_gpu_backend;

/* An entry has two programs: for packed weights or an aligned F16 cache, and for the rest. */
enum { QM_GPU_ANY_LAYOUT, QM_GPU_BEST_LAYOUT, QM_GPU_LAYOUTS };

/* The `code` of a table entry. */
typedef struct qm_gpu_kernel {
    qm_gpu_recipe recipes[QM_GPU_LAYOUTS];
    atomic_bool tested[QM_GPU_LAYOUTS];
} qm_gpu_kernel;

/* A driver's queue, with the memory that its launches share. */
typedef struct qm_gpu_channel {
    void *queue;
    void *faults;
    size_t workspace_count; /* the last is the largest; launches in flight may use the others */
    size_t workspace_bytes;
    void *workspaces[64];
} qm_gpu_channel;

typedef struct qm_gpu_module qm_gpu_module;
typedef struct qm_gpu_event qm_gpu_event;

typedef struct qm_gpu {
    qm_device *device;
    const qm_gpu_driver *driver;
    void *context;
    qm_gpu_properties properties;
    const qm_gpu_arch *arch;
    qm_gpu_kernel *kernels;
    atomic_uintptr_t next_address;

    pthread_mutex_t build_lock;
    _Atomic(qm_gpu_module *) modules;

    pthread_mutex_t side_lock; /* guards `side`, which is opened on first use */
    qm_gpu_channel side;

    pthread_mutex_t completion_lock; /* held while finished commands are dealt with */
    pthread_mutex_t event_lock;
    qm_gpu_event *free_events[2]; /* untimed, and timed */
} qm_gpu;

/* NULL for a device of another back end. */
qm_gpu *qm_gpu_of(const qm_device *device);

/* schedule.c. An attention's `stages` are the work-groups that share one query's positions. */
extern const qm_schedule qm_gpu_schedule;

/* table.c */
qm_status qm_gpu_make_table(qm_gpu *gpu);

/* modules.c: builds a recipe's program, or finds it in memory or in the disk cache. */
qm_status qm_gpu_function(qm_gpu *gpu, const qm_gpu_recipe *recipe, void **function);
void qm_gpu_unload_modules(qm_gpu *gpu);

/* channel.c. A channel that fails to open needs no closing. */
qm_status qm_gpu_channel_open(qm_gpu *gpu, uint32_t index, qm_gpu_channel *channel);
void qm_gpu_channel_close(qm_gpu *gpu, qm_gpu_channel *channel);
qm_status qm_gpu_channel_reserve(qm_gpu *gpu, qm_gpu_channel *channel, size_t workspace_bytes);

/* Takes the side channel. After a failure there is nothing to unlock. */
qm_status qm_gpu_lock_side(qm_gpu *gpu);
void qm_gpu_unlock_side(qm_gpu *gpu);

/* memory.c. A buffer's `owner` is the driver's handle. */
qm_status qm_gpu_allocate(qm_buffer *buffer, size_t bytes);
qm_status qm_gpu_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                              uint32_t flags);
void qm_gpu_release(qm_buffer *buffer);
qm_status qm_gpu_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
qm_status qm_gpu_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

/* self_test.c: where the step's kernel is new to this device, tries it on a small case. If it is
 * wrong or does not build, the entry is disabled and the step is planned again. */
qm_status qm_gpu_self_test(qm_gpu *gpu, qm_step *step);

/* peaks.c: runs one of the three loops in kernels/peaks.cl, and gives its bytes or multiply-adds
 * per second. The read goes through `memory`. */
qm_status qm_gpu_measure_peak(qm_gpu *gpu, qm_gpu_body loop, qm_buffer *memory, double *rate);

#endif
