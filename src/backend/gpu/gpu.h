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

/* An entry has two programs. One is for the best layout, which is packed weights, aligned float
 * weights or an aligned F16 cache. The other takes any. */
enum { QM_GPU_ANY_LAYOUT, QM_GPU_BEST_LAYOUT, QM_GPU_LAYOUTS };

/* The `code` of a table entry. */
typedef struct qm_gpu_kernel {
    qm_gpu_recipe recipes[QM_GPU_LAYOUTS];
    atomic_bool tested[QM_GPU_LAYOUTS];
    atomic_bool was_refused; /* so that only the first refusal is warned of */
} qm_gpu_kernel;

/* Ways to launch a program in less time, with the same results. */
typedef enum qm_gpu_shortcut {
    QM_GPU_EARLY_LAUNCH,
    QM_GPU_FUSION,
    QM_GPU_GRAPH,
    QM_GPU_SHORTCUTS,
} qm_gpu_shortcut;

enum { QM_GPU_LANES = 8 }; /* of packed weights */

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
    atomic_uintptr_t next_address; /* of the made-up ones that buffers get: see memory.c */
    atomic_int shortcuts[QM_GPU_SHORTCUTS];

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

/* Logs the text, and after it qm_last_error(). */
void qm_gpu_warn(const qm_gpu *gpu, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* schedule.c. In its tilings, `stages` counts the work-groups that share a tile's depth, or a
 * query's positions. */
extern const qm_schedule qm_gpu_schedule;

/* The most batches that a product's tokens can make, or the queries of one key head. */
size_t qm_gpu_count_batches(const qm_op_desc *op, size_t batch_tokens);

/* The kernel that rounds a product's activations, or QM_GPU_BODIES if they stay float. */
qm_gpu_body qm_gpu_rounding_of(const qm_gpu_recipe *product);

/* table.c */
qm_status qm_gpu_make_table(qm_gpu *gpu);

/* Which of its entry's programs a step takes, and that program's recipe. */
size_t qm_gpu_layout_of(const qm_step *step);
const qm_gpu_recipe *qm_gpu_recipe_of(const qm_step *step);

/* Whether its rows start and end at multiples of 16 bytes. */
bool qm_gpu_is_whole_quads(const qm_operand *operand);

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
 * wrong, or the driver refuses it, the entry is disabled and the step is planned again. */
qm_status qm_gpu_self_test(qm_gpu *gpu, qm_step *step);
bool qm_gpu_is_tested(const qm_step *step);

/* Gives the step the best usable entry after its own. */
qm_status qm_gpu_plan_later_entry(qm_gpu *gpu, qm_step *step);

/* shortcuts.c. One is on once it has passed its test, which qm_gpu_can_take() runs if need be.
 * Giving one up warns, with qm_last_error() as the reason. */
qm_status qm_gpu_read_switches(qm_gpu *gpu);
bool qm_gpu_can_take(qm_gpu *gpu, qm_gpu_shortcut which);
bool qm_gpu_is_on(const qm_gpu *gpu, qm_gpu_shortcut which);
void qm_gpu_give_up(qm_gpu *gpu, qm_gpu_shortcut which);

/* peaks.c: runs one of the three loops in kernels/peaks.cl, and gives its bytes or multiply-adds
 * per second. The read goes through `memory`. */
qm_status qm_gpu_measure_peak(qm_gpu *gpu, qm_gpu_body loop, qm_buffer *memory, double *rate);

#endif
