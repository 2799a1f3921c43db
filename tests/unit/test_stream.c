#include "runtime/queue.h"
#include "support/tasks.h"

#include <sys/wait.h>
#include <unistd.h>

/* Streams take the queues in turn, so `a` and `b` share one only on a device with one. */
typedef struct fixture {
    qm_device *device;
    qm_stream *a;
    qm_stream *b;
    qm_event *event;
    gate gates[2];
    atomic_int runs;
} fixture;

static int set_up(void **state, uint32_t queues) {
    static fixture f;
    f = (fixture){.device = open_cpu(2 * queues, queues)};
    f.a = new_stream(f.device);
    f.b = new_stream(f.device);
    f.event = new_event(f.device);
    *state = &f;
    return 0;
}

static int with_one_queue(void **state) {
    return set_up(state, 1);
}

static int with_two_queues(void **state) {
    return set_up(state, 2);
}

static int tear_down(void **state) {
    fixture *f = *state;
    f->gates[0].open = f->gates[1].open = true;
    qm_device_close(f->device);
    qm_stream_release(f->a);
    qm_stream_release(f->b);
    qm_event_release(f->event);
    return 0;
}

static bool is_idle(qm_stream *stream) {
    bool idle = false;
    assert_ok(qm_stream_query(stream, &idle));
    return idle;
}

static bool is_complete(qm_event *event) {
    bool complete = false;
    assert_ok(qm_event_query(event, &complete));
    return complete;
}

static qm_status take_turn(qm_worker *worker, const void *arguments) {
    const int turn = *(const int *)arguments;
    int *next = qm_worker_output(worker);
    return qm_worker_index(worker) != 1 || (*next)++ == turn ? QM_OK : QM_ERR_DATA;
}

static void work_runs_in_order_beyond_the_depth_of_the_queue(void **state) {
    fixture *f = *state;
    int next = 0;
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_wrap(f->device, &next, sizeof next, &buffer));
    const qm_tensor out = qm_tensor_view(buffer, 0, QM_TYPE_I32, 1, 1, 1);
    for (int turn = 0; turn < QM_QUEUE_DEPTH + 100; turn++) {
        const qm_op op = {sizeof op,         QM_OP_TASK,         &out,
                          .task = take_turn, .arguments = &turn, .argument_bytes = sizeof turn};
        assert_ok(qm_stream_submit(f->a, &op));
    }
    qm_buffer_release(buffer);
    assert_ok(qm_device_synchronize(f->device));
    assert_int_equal(next, QM_QUEUE_DEPTH + 100);
    assert_true(is_idle(f->a));
}

static void a_failed_stream_rejects_work_until_cleared_and_others_go_on(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(submit_task(f->a, fail_on_purpose, NULL));
    assert_ok(submit_task(f->a, count_run, &f->runs));
    assert_ok(submit_task(f->b, count_run, &f->runs));
    f->gates[0].open = true;
    assert_ok(qm_device_synchronize(f->device));
    assert_ok(qm_stream_synchronize(f->b));
    assert_int_equal(f->runs, 1);
    assert_fails(qm_stream_synchronize(f->a), QM_ERR_DATA, "task 'probe': on purpose");
    assert_fails(qm_stream_query(f->a, &(bool){false}), QM_ERR_DATA, "on purpose");
    assert_fails(submit_task(f->a, count_run, &f->runs), QM_ERR_DATA, "on purpose");

    assert_ok(qm_stream_clear(f->a));
    assert_ok(submit_task(f->a, count_run, &f->runs));
    assert_ok(qm_stream_synchronize(f->a));
    assert_int_equal(f->runs, 2);
}

static void an_event_passes_a_failure_on(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, fail_on_purpose, NULL));
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(qm_stream_wait(f->b, f->event));
    assert_fails(qm_stream_synchronize(f->b), QM_ERR_DATA, "on purpose");
    assert_ok(qm_stream_clear(f->a));
    assert_fails(qm_event_synchronize(f->event), QM_ERR_DATA, "on purpose");
    assert_fails(qm_event_query(f->event, &(bool){false}), QM_ERR_DATA, "on purpose");
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(qm_event_synchronize(f->event));
}

/* Whether this thread or the queue's own runs the failing task is a race, hence the repeats. */
static void another_streams_failure_leaves_the_callers_error_text_alone(void **state) {
    fixture *f = *state;
    for (int i = 0; i < 50; i++) {
        qm_fail(QM_ERR_IO, "the caller's");
        assert_ok(submit_task(f->a, fail_on_purpose, NULL));
        assert_ok(run_task(f->device, count_run, &f->runs));
        assert_string_equal(qm_last_error(), "the caller's");
        assert_ok(qm_stream_clear(f->a));
    }
}

static qm_status meet_for_ever(qm_worker *worker, const void *arguments) {
    gate *g = state_of(arguments);
    g->reached = true;
    for (;;) {
        QM_TRY(qm_worker_barrier(worker));
    }
}

static void cancelling_stops_running_work_and_skips_the_rest(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, meet_for_ever, &f->gates[0]));
    assert_ok(submit_task(f->a, count_run, &f->runs));
    assert_ok(submit_task(f->b, count_run, &f->runs));
    await_flag(&f->gates[0].reached);
    qm_stream_cancel(f->a);
    assert_fails(qm_stream_synchronize(f->a), QM_ERR_CANCELLED, "cancelled");
    assert_ok(qm_stream_synchronize(f->b));
    assert_int_equal(f->runs, 1);
}

static void cancelling_stops_a_program_between_its_tasks(void **state) {
    fixture *f = *state;
    qm_program *program = NULL;
    assert_ok(qm_program_create(f->device, &program));
    assert_ok(add_task(program, wait_at_gate, &f->gates[0]));
    assert_ok(add_task(program, count_run, &f->runs));
    assert_ok(qm_stream_submit_program(f->a, program));
    assert_fails(add_task(program, count_run, &f->runs), QM_ERR_ARGUMENT, "no more ops");
    qm_program_release(program);
    await_flag(&f->gates[0].reached);
    qm_stream_cancel(f->a);
    f->gates[0].open = true;
    assert_ok(qm_stream_clear(f->a));
    assert_true(is_idle(f->a));
    assert_int_equal(f->runs, 0);
}

static void an_event_never_recorded_is_complete(void **state) {
    fixture *f = *state;
    assert_true(is_complete(f->event));
    assert_ok(qm_event_synchronize(f->event));
    assert_ok(qm_stream_wait(f->a, f->event));
    assert_true(is_idle(f->a));
    assert_fails(qm_event_elapsed(f->event, f->event, &(double){0}), QM_ERR_ARGUMENT, "never");
}

static void a_wait_binds_to_the_record_of_its_time(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(qm_stream_wait(f->b, f->event));
    assert_ok(submit_task(f->b, count_run, &f->runs));
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[1]));
    assert_ok(qm_event_record(f->event, f->a));
    await_flag(&f->gates[0].reached);
    assert_false(is_idle(f->b));
    assert_int_equal(f->runs, 0);

    f->gates[0].open = true;
    assert_ok(qm_stream_synchronize(f->b));
    assert_int_equal(f->runs, 1);
    assert_false(is_complete(f->event));
}

static void events_time_the_work_between_them(void **state) {
    fixture *f = *state;
    qm_event *end = new_event(f->device);
    const uint64_t before = qm_platform_nanoseconds();
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(qm_event_record(end, f->a));
    await_flag(&f->gates[0].reached);
    const uint64_t held_from = qm_platform_nanoseconds();
    usleep(1000);
    const uint64_t held = qm_platform_nanoseconds() - held_from;
    f->gates[0].open = true;
    double seconds = 0;
    assert_ok(qm_event_elapsed(f->event, end, &seconds));
    assert_in_range(seconds * 1e9 + 0.5, held, qm_platform_nanoseconds() - before);
    qm_event_release(end);
}

static void synchronizing_does_not_wait_for_later_work(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, count_run, &f->runs));
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(submit_task(f->b, wait_at_gate, &f->gates[0]));
    assert_ok(qm_event_synchronize(f->event));
    assert_ok(qm_stream_synchronize(f->a));
    assert_true(is_idle(f->a));
    await_flag(&f->gates[0].reached); /* with nobody waiting for it */
    assert_false(is_idle(f->b));
}

static void anything_can_be_released_with_work_in_flight(void **state) {
    fixture *f = *state;
    const char text[] = "in flight!!";
    char copied[sizeof text] = "";
    qm_buffer *from = NULL;
    qm_buffer *to = NULL;
    assert_ok(qm_buffer_create(f->device, sizeof text, &from));
    assert_ok(qm_buffer_write(from, 0, text, sizeof text));
    assert_ok(qm_buffer_wrap(f->device, copied, sizeof copied, &to));
    const qm_tensor in = qm_tensor_view(from, 0, QM_TYPE_I32, sizeof text / 4, 1, 1);
    const qm_tensor out = qm_tensor_view(to, 0, QM_TYPE_I32, sizeof text / 4, 1, 1);
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(qm_event_record(f->event, f->a));
    assert_ok(qm_stream_wait(f->b, f->event));
    assert_ok(qm_stream_submit(f->b, &(qm_op){sizeof(qm_op), QM_OP_COPY, &out, {&in}}));
    qm_device_close(f->device);
    qm_buffer_release(from);
    qm_stream_release(f->a);
    qm_stream_release(f->b);
    qm_event_release(f->event);
    f->device = NULL;
    f->a = f->b = NULL;
    f->event = NULL;
    f->gates[0].open = true;
    qm_buffer_release(to); /* the last object waits for the work */
    assert_string_equal(copied, text);
}

static qm_status try_to_wait(qm_worker *worker, const void *arguments) {
    (void)worker;
    fixture *f = state_of(arguments);
    f->runs += qm_stream_synchronize(f->b) == QM_ERR_ARGUMENT;
    f->runs += qm_stream_clear(f->b) == QM_ERR_ARGUMENT;
    f->runs += qm_event_synchronize(f->event) == QM_ERR_ARGUMENT;
    f->runs += run_task(f->device, count_run, &f->runs) == QM_ERR_ARGUMENT;
    return qm_device_synchronize(f->device);
}

static void synchronizing_inside_a_task_is_an_error(void **state) {
    fixture *f = *state;
    assert_fails(run_task(f->device, try_to_wait, f), QM_ERR_ARGUMENT, "cannot wait");
    assert_int_equal(f->runs, 2 * 4);
}

static qm_status flood(qm_worker *worker, const void *arguments) {
    fixture *f = state_of(arguments);
    while (qm_worker_index(worker) == 0) {
        QM_TRY(qm_event_record(f->event, f->b));
    }
    return QM_OK;
}

static void a_task_that_fills_its_own_queue_gets_an_error(void **state) {
    fixture *f = *state;
    assert_fails(run_task(f->device, flood, f), QM_ERR_LIMIT, "the queue is full");
    assert_ok(qm_stream_synchronize(f->b));
}

static void two_queues_overlap(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(submit_task(f->b, wait_at_gate, &f->gates[1]));
    await_flag(&f->gates[0].reached);
    await_flag(&f->gates[1].reached);
}

static bool child_gets_errors(fixture *f) {
    const bool refused = submit_task(f->a, count_run, &f->runs) == QM_ERR_DEVICE &&
                         qm_stream_synchronize(f->a) == QM_ERR_DEVICE &&
                         qm_event_synchronize(f->event) == QM_ERR_DEVICE &&
                         qm_device_synchronize(f->device) == QM_ERR_DEVICE &&
                         run_task(f->device, count_run, &f->runs) == QM_ERR_DEVICE;
    qm_stream_cancel(f->a);
    tear_down(&(void *){f});
    return refused;
}

static bool child_can_open_its_own_device(void) {
#ifdef QM_SANITIZED /* sanitizers cannot start threads in the child of a threaded process */
    return true;
#else
    atomic_int runs = 0;
    qm_device *device = NULL;
    const bool ran =
        qm_device_open(NULL, NULL, &device) == QM_OK && run_task(device, count_run, &runs) == QM_OK;
    qm_device_close(device);
    return ran && runs == 1;
#endif
}

static void a_forked_child_gets_errors_or_a_new_device(void **state) {
    fixture *f = *state;
    assert_ok(submit_task(f->a, wait_at_gate, &f->gates[0]));
    assert_ok(qm_event_record(f->event, f->a));
    await_flag(&f->gates[0].reached);
    const pid_t child = fork();
    if (child == 0) {
        fail_on_hang();
        _exit(child_gets_errors(f) && child_can_open_its_own_device() ? 0 : 1);
    }
    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_int_equal(outcome, 0);
    f->gates[0].open = true;
    assert_ok(qm_event_synchronize(f->event));
}

#define on_one_queue(test) cmocka_unit_test_setup_teardown(test, with_one_queue, tear_down)
#define on_two_queues(test) cmocka_unit_test_setup_teardown(test, with_two_queues, tear_down)
#define on_both(test) on_one_queue(test), on_two_queues(test)

int main(void) {
    const struct CMUnitTest tests[] = {
        on_one_queue(work_runs_in_order_beyond_the_depth_of_the_queue),
        on_both(a_failed_stream_rejects_work_until_cleared_and_others_go_on),
        on_both(an_event_passes_a_failure_on),
        on_one_queue(another_streams_failure_leaves_the_callers_error_text_alone),
        on_both(cancelling_stops_running_work_and_skips_the_rest),
        on_one_queue(cancelling_stops_a_program_between_its_tasks),
        on_one_queue(an_event_never_recorded_is_complete),
        on_both(a_wait_binds_to_the_record_of_its_time),
        on_one_queue(events_time_the_work_between_them),
        on_both(synchronizing_does_not_wait_for_later_work),
        on_both(anything_can_be_released_with_work_in_flight),
        on_one_queue(synchronizing_inside_a_task_is_an_error),
        on_one_queue(a_task_that_fills_its_own_queue_gets_an_error),
        on_two_queues(two_queues_overlap),
        on_one_queue(a_forked_child_gets_errors_or_a_new_device),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
