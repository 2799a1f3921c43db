/* User tasks: your own code on a device's team of workers. */
#ifndef QMILL_TASK_H
#define QMILL_TASK_H

#include <qmill/device.h>

QM_BEGIN_DECLS

typedef struct qm_worker qm_worker;

/* Runs once on every worker. To fail the task, return qm_fail(...). */
typedef qm_status (*qm_task_fn)(qm_worker *worker, const void *arguments);

/* A task in a shared object that was built for the device, which is how a DSP gets one. `entry`
 * names a qm_task_fn that the object exports. The module lasts as long as the device. */
typedef struct qm_module qm_module;

QM_API qm_status qm_module_load(qm_device *device, const char *path, const char *entry,
                                const qm_module **module);

enum { QM_TASK_MAX_ARGUMENT_BYTES = 128, QM_TASK_COUNTERS = 8 };

QM_API uint32_t qm_worker_index(const qm_worker *worker);
QM_API uint32_t qm_worker_count(const qm_worker *worker);

/* The address of the task op's input `index`, or of its output; NULL where it has none. */
QM_API const void *qm_worker_input(const qm_worker *worker, uint32_t index);
QM_API void *qm_worker_output(const qm_worker *worker);

/* Waits for the whole team, and makes what each worker wrote visible to all. Fails when another
 * worker failed or left the task, or the task was cancelled: return that status. */
QM_API qm_status qm_worker_barrier(qm_worker *worker);

/* Adds to one of QM_TASK_COUNTERS shared counters, which start each task at zero, and returns its
 * value before. With a step of 1 it hands out tiles. */
QM_API uint32_t qm_worker_count_up(qm_worker *worker, uint32_t counter, uint32_t step);

/* The team's scratch and this worker's own: 64-byte aligned, with undefined contents. */
QM_API void *qm_worker_shared_scratch(const qm_worker *worker, size_t *bytes);
QM_API void *qm_worker_private_scratch(const qm_worker *worker, size_t *bytes);

typedef struct qm_copy_2d {
    void *to; /* in scratch */
    size_t to_stride;
    const void *from;
    size_t from_stride;
    size_t row_bytes;
    size_t rows;
} qm_copy_2d;

/* Starts a copy into scratch and returns its ticket. The destination is undefined until
 * qm_worker_copy_wait() has returned for that ticket or a later one. A copy that would reach
 * outside the shared scratch, or the worker's own, copies nothing and fails the task. */
QM_API uint32_t qm_worker_copy_start(qm_worker *worker, const qm_copy_2d *copy);
QM_API void qm_worker_copy_wait(qm_worker *worker, uint32_t ticket);

QM_END_DECLS

#endif
