#include "support/tasks.h"

#include <sched.h>
#include <unistd.h>

void fail_on_hang(void) {
    alarm(300);
}

qm_device *open_cpu(uint32_t threads, uint32_t queues) {
    const qm_device_options options = {
        .size = sizeof options, .threads = threads, .queues = queues};
    qm_device *device = NULL;
    assert_ok(qm_device_open("cpu", &options, &device));
    return device;
}

qm_stream *new_stream(qm_device *device) {
    qm_stream *stream = NULL;
    assert_ok(qm_stream_create(device, &stream));
    return stream;
}

qm_event *new_event(qm_device *device) {
    qm_event *event = NULL;
    assert_ok(qm_event_create(device, &event));
    return event;
}

static qm_op task_op(qm_task_fn task, void *const *state) {
    return (qm_op){
        .size = sizeof(qm_op),
        .kind = QM_OP_TASK,
        .label = "probe",
        .task = task,
        .arguments = state,
        .argument_bytes = sizeof *state,
    };
}

qm_status submit_task(qm_stream *stream, qm_task_fn task, void *state) {
    const qm_op op = task_op(task, &state);
    return qm_stream_submit(stream, &op);
}

qm_status run_task(qm_device *device, qm_task_fn task, void *state) {
    const qm_op op = task_op(task, &state);
    return qm_op_run(device, &op);
}

qm_status add_task(qm_program *program, qm_task_fn task, void *state) {
    const qm_op op = task_op(task, &state);
    return qm_program_add(program, &op);
}

void *state_of(const void *arguments) {
    return *(void *const *)arguments;
}

void await_flag(atomic_bool *flag) {
    while (!atomic_load(flag)) {
        sched_yield();
    }
}

qm_status wait_at_gate(qm_worker *worker, const void *arguments) {
    gate *g = state_of(arguments);
    if (qm_worker_index(worker) == 0) {
        g->reached = true;
        await_flag(&g->open);
    }
    return QM_OK;
}

qm_status count_run(qm_worker *worker, const void *arguments) {
    if (qm_worker_index(worker) == 0) {
        atomic_fetch_add((atomic_int *)state_of(arguments), 1);
    }
    return QM_OK;
}

qm_status fail_on_purpose(qm_worker *worker, const void *arguments) {
    (void)arguments;
    if (qm_worker_index(worker) + 1 == qm_worker_count(worker)) {
        return qm_fail(QM_ERR_DATA, "on purpose");
    }
    return qm_worker_barrier(worker);
}
