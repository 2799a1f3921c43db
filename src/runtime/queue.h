/* A hardware queue: one command list, shared by all the streams that map to it.
 *
 * Commands in flight live in a fixed ring, and a command's number is the event that tells whether
 * it has finished. Nobody looks for finished ones until the ring is full or someone waits. Only
 * then are they retired, which lets go of their stream, program and buffers. */
#ifndef QM_RUNTIME_QUEUE_H
#define QM_RUNTIME_QUEUE_H

#include "runtime/program.h"

enum { QM_QUEUE_DEPTH = 1024 };

/* A status with its text. */
typedef struct qm_failure {
    atomic_int status;
    char text[QM_ERROR_BYTES];
} qm_failure;

/* Returns the status, and if that is a failure puts its text in qm_last_error(). */
qm_status qm_failure_status(const qm_failure *failure);

/* What submitters write has a cache line apart from what workers read. */
struct qm_stream { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    qm_queue *queue;
    uint64_t id;
    qm_failure failure;                     /* written, and its text read, under the queue's lock */
    _Alignas(QM_CACHE_LINE) uint64_t users; /* the user, and commands; under the queue's lock */
    atomic_uint_fast64_t last_command;
};

/* One op, outside any program. */
typedef struct qm_lone_op {
    qm_step step;
    size_t buffer_count;
    qm_buffer *buffers[QM_GRID_ARGUMENTS];
    qm_region regions[QM_GRID_ARGUMENTS];
} qm_lone_op;

typedef enum qm_command_kind {
    QM_COMMAND_OP,
    QM_COMMAND_PROGRAM,
    QM_COMMAND_RECORD,
    QM_COMMAND_WAIT,
} qm_command_kind;

typedef struct qm_command {
    _Alignas(QM_CACHE_LINE) qm_command_kind kind;
    qm_stream *stream;
    qm_program *program;
    qm_mark *mark;
    const qm_lone_op *op;
    qm_profiler profiler;
} qm_command;

struct qm_queue {
    _Alignas(QM_CACHE_LINE) qm_device *device;
    uint32_t position; /* among the device's queues */

    /* Made on first use. */
    void *list;
    qm_command *commands;
    qm_lone_op *ops; /* beside the commands, which stay small */

    _Alignas(QM_CACHE_LINE) pthread_mutex_t lock;
    atomic_uint_fast64_t submitted;
    atomic_uint_fast64_t retired;
};

/* Set by a back end while this thread runs user code that the queue is waiting for. */
extern _Thread_local bool qm_in_task;

qm_status qm_check_may_wait(void);

void qm_queue_init(qm_queue *queue, qm_device *device, uint32_t position);
void qm_queue_destroy(qm_queue *queue);

/* Puts a copy of the command in flight, with references to all that it names. `awaited`: the caller
 * will wait for it next. A failed stream takes nothing but records. */
qm_status qm_queue_submit(const qm_command *command, bool awaited);

/* These make no call to the back end for a command that is known to have finished. */
bool qm_queue_has_finished(qm_queue *queue, uint64_t number);
void qm_queue_wait(qm_queue *queue, uint64_t number);
void qm_queue_drain(qm_queue *queue);

static inline const qm_command *qm_queue_command(const qm_queue *queue, uint64_t number) {
    return &queue->commands[number % QM_QUEUE_DEPTH];
}

/* The steps of an op or a program. */
qm_routine qm_command_routine(const qm_command *command);

/* Fails for a null stream, or one of an inherited device. */
qm_status qm_stream_check(const qm_stream *stream);

/* Marks the stream as failed, unless it is already. */
void qm_stream_fail(qm_stream *stream, qm_status status, const char *text);

/* The stream's status, with its text in qm_last_error(). */
qm_status qm_stream_status(qm_stream *stream);

#endif
