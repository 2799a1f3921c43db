/* The device-independent runtime's objects, and the interface that a back end implements. */
#ifndef QM_RUNTIME_DEVICE_H
#define QM_RUNTIME_DEVICE_H

#include "plan/execute.h"
#include "runtime/tuning.h"

#include <qmill/stream.h>

#include <pthread.h>

typedef struct qm_queue qm_queue;
typedef struct qm_mark qm_mark;

struct qm_buffer {
    qm_device *device;
    atomic_uint references; /* the user's, and those of programs and commands */
    qm_region region;
    qm_operand packed; /* the whole of packed weights; otherwise `lanes` is 0 */
    void *owner;       /* the back end's */
};

/* A command list runs its queue's commands in order. They are numbered from 1, and
 * qm_queue_command() finds them. */
typedef struct qm_backend {
    const char *name;
    bool uses_host_memory;    /* it computes on the host's own memory, and so has `wrap` */
    bool runs_host_functions; /* a task may be a function of this process */

    /* Fills in the device's info, limits, table and state. After a failure, `close`
     * is still called. */
    qm_status (*open)(qm_device *device);
    void (*close)(qm_device *device);

    /* Each sets the buffer's region and owner. */
    qm_status (*allocate)(qm_buffer *buffer, size_t bytes);
    qm_status (*wrap)(qm_buffer *buffer, void *memory, size_t bytes);
    qm_status (*load_weights)(qm_buffer *buffer, const qm_operand *shape, const void *data,
                              uint32_t flags);
    void (*release)(qm_buffer *buffer);
    qm_status (*write)(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
    qm_status (*read)(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

    /* Optional. `load_module` sets the module's task or its handle. */
    qm_status (*load_module)(qm_module *module, const char *path, const char *entry);
    void (*unload_module)(qm_module *module);
    const char *(*counter)(qm_device *device, size_t index, uint64_t *value);

    qm_status (*list_create)(qm_queue *queue, void **list);
    void (*list_destroy)(void *list);
    /* Never blocks. `awaited`: the caller will call list_wait() for this command next. */
    void (*list_append)(void *list, uint64_t number, bool awaited);
    /* The number of the last command that has finished. */
    uint64_t (*list_finished)(void *list);
    void (*list_wait)(void *list, uint64_t number);
} qm_backend;

typedef struct qm_profiler {
    qm_span_fn report;
    void *user;
} qm_profiler;

struct qm_device {
    const qm_backend *backend;
    qm_device_options options; /* its strings are valid only while the device opens */
    qm_device_info info;
    qm_limits limits;
    qm_table table;
    qm_tuning_file tuning_file;
    void *state;

    /* One for the device and each object that the user holds. What only work in flight holds does
     * not count: when the last handle goes, the queues are drained first. */
    atomic_size_t handles;
    uint32_t fork_count; /* of the process that opened it */

    qm_queue *queues; /* info.queues of them */
    atomic_uint next_queue;
    atomic_uint_fast64_t streams_made;
    atomic_uint_fast64_t programs_made;

    pthread_mutex_t lock; /* guards the pools, the modules, what events point to, the profiler */
    qm_module *modules;
    qm_event *free_events;
    qm_mark *free_marks;
    qm_profiler profiler;
    atomic_bool profiling;
    pthread_mutex_t report_lock;
};

qm_status qm_device_create(const qm_backend *backend, const qm_device_options *options,
                           qm_device **device);

void qm_device_hold(qm_device *device);
void qm_device_drop(qm_device *device);

/* A forked child has the device's memory but none of its threads, and its locks may be taken. */
bool qm_device_is_inherited(const qm_device *device);

/* Fails for a null or inherited device. */
qm_status qm_device_check(const qm_device *device);

/* Makes `buffer` stand for the host's memory. It owns nothing, and so needs no release. */
qm_status qm_buffer_borrow(qm_device *device, void *memory, size_t bytes, qm_buffer *buffer);

void qm_buffer_hold(qm_buffer *buffer);
void qm_buffer_drop(qm_buffer *buffer);

#endif
