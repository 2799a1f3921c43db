/* Small tasks with which tests stop, watch and fail a stream, without relying on time. */
#ifndef QM_TESTS_TASKS_H
#define QM_TESTS_TASKS_H

#include "support/testing.h"

#include <qmill/qmill.h>

#include <stdatomic.h>

/* Ends the program if it runs for so long that it must be hanging. */
void fail_on_hang(void);

qm_device *open_cpu(uint32_t threads, uint32_t queues);
qm_stream *new_stream(qm_device *device);
qm_event *new_event(qm_device *device);

/* These give a task one pointer, which state_of() gets back from its arguments. */
qm_status submit_task(qm_stream *stream, qm_task_fn task, void *state);
qm_status run_task(qm_device *device, qm_task_fn task, void *state);
qm_status add_task(qm_program *program, qm_task_fn task, void *state);
void *state_of(const void *arguments);

void await_flag(atomic_bool *flag);

typedef struct gate {
    atomic_bool reached;
    atomic_bool open;
} gate;

/* Holds its queue until the state, a gate, is opened. */
qm_status wait_at_gate(qm_worker *worker, const void *arguments);

/* Adds one to the state, an atomic_int. */
qm_status count_run(qm_worker *worker, const void *arguments);

/* The last worker fails with QM_ERR_DATA and "on purpose", while the others are at a barrier. */
qm_status fail_on_purpose(qm_worker *worker, const void *arguments);

#endif
