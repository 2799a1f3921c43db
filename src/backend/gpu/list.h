/* A GPU's command list. Appending hands a command's launches to the driver, with one pooled event
 * for their end. No thread watches them: whoever next waits or asks settles the finished commands,
 * in order, which is when failures reach their streams and profiles are reported. */
#ifndef QM_BACKEND_GPU_LIST_H
#define QM_BACKEND_GPU_LIST_H

#include "backend/gpu/launches.h"
#include "runtime/queue.h"

struct qm_gpu_event {
    void *handle;
    bool timed;
    unsigned references; /* under the device's event lock */
    qm_gpu_event *next;  /* in the pool, or among a command's ticks */
};

/* What is kept for a command until it is completed. */
typedef struct qm_gpu_flight {
    qm_gpu_event *done;    /* NULL if not even that could be submitted */
    qm_gpu_event *awaited; /* another queue's, which must not be reused meanwhile */
    qm_gpu_event *ticks;   /* for a profile: before the first step, and after each */
    bool can_fault;
    qm_status status; /* of submitting it */
    char text[QM_ERROR_BYTES];
} qm_gpu_flight;

/* A program that has run here. */
typedef struct qm_gpu_graph {
    uint64_t serial;
    uint64_t last_use;
    void *handle; /* NULL until it runs again */
} qm_gpu_graph;

enum { QM_GPU_GRAPHS = 16 };

typedef struct qm_gpu_list {
    qm_gpu *gpu;
    qm_queue *queue;
    atomic_uint_fast64_t appended;
    atomic_uint_fast64_t completed; /* written under both the completion lock and the event lock */

    /* Under the queue's lock. */
    qm_gpu_channel channel;
    void *recording_queue;
    qm_gpu_graph graphs[QM_GPU_GRAPHS];

    /* Under the completion lock: the latest timed event, and when that was on the host's clock. */
    qm_gpu_event *clock;
    uint64_t clock_nanoseconds;

    qm_gpu_flight flights[QM_QUEUE_DEPTH];
} qm_gpu_list;

static inline qm_gpu_flight *qm_gpu_flight_of(qm_gpu_list *list, uint64_t number) {
    return &list->flights[number % QM_QUEUE_DEPTH];
}

/* Record 0 is the one that kernels write. */
static inline uint32_t qm_gpu_fault_slot(uint64_t number) {
    return (uint32_t)(number % QM_QUEUE_DEPTH) + 1;
}

static inline qm_buffer *const *qm_gpu_buffers_of(const qm_command *command) {
    return command->program ? command->program->bindings.buffers : command->op->buffers;
}

/* list.c */
qm_status qm_gpu_list_create(qm_queue *queue, void **list);
void qm_gpu_list_destroy(void *list);
void qm_gpu_list_append(void *list, uint64_t number, bool awaited);

/* completion.c */
uint64_t qm_gpu_list_finished(void *list);
void qm_gpu_list_wait(void *list, uint64_t number);

/* events.c. An event comes with one reference, and returns to the pool when it has none. */
qm_status qm_gpu_event_take(qm_gpu *gpu, bool timed, qm_gpu_event **event);
void qm_gpu_event_hold(qm_gpu *gpu, qm_gpu_event *event);
void qm_gpu_event_drop(qm_gpu *gpu, qm_gpu_event *event);
void qm_gpu_free_events(qm_gpu *gpu);

/* Holds and returns an event that ends no earlier than the command, or NULL if none is pending. */
qm_gpu_event *qm_gpu_event_after(qm_gpu_list *list, uint64_t number);

#endif
