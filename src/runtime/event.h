/* A mark is one record of an event: a place in a queue, and what had happened when the queue got
 * there. Events, and the commands that record or wait, share marks from the device's pool. */
#ifndef QM_RUNTIME_EVENT_H
#define QM_RUNTIME_EVENT_H

#include "runtime/queue.h"

struct qm_mark {
    qm_device *device;
    qm_mark *next_free;
    atomic_uint references;
    qm_queue *queue;
    uint64_t number;

    /* Valid once the command has finished. */
    uint64_t nanoseconds;
    qm_failure failure;
};

void qm_mark_hold(qm_mark *mark);
void qm_mark_drop(qm_mark *mark);

/* Frees the events and marks that the device keeps for reuse. */
void qm_event_pools_free(qm_device *device);

/* A back end calls these when a record is reached, and when the mark of a wait has been. */
void qm_command_finish_record(const qm_command *command, uint64_t nanoseconds);
void qm_command_finish_wait(const qm_command *command);

#endif
