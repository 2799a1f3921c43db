#include "support/tasks.h"

enum { WORKERS = 2, MOST_SPANS = 16 };

typedef struct recording {
    qm_span spans[MOST_SPANS];
    size_t count;
} recording;

static void keep_span(const qm_span *span, void *user) {
    recording *r = user;
    r->spans[r->count++ % MOST_SPANS] = *span;
}

static void each_workers_spans_lie_end_to_end(void **state) {
    (void)state;
    qm_device *device = open_cpu(WORKERS, 1);
    qm_stream *stream = new_stream(device);
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_create(device, 64 * sizeof(float), &buffer));
    const qm_tensor row = qm_tensor_view(buffer, 0, QM_TYPE_F32, 32, 1, 1);
    const qm_tensor sum = qm_tensor_view(buffer, row.stride[1], QM_TYPE_F32, 32, 1, 1);
    atomic_int runs = 0;
    qm_program *program = NULL;
    assert_ok(qm_program_create(device, &program));
    assert_ok(add_task(program, count_run, &runs));
    assert_ok(qm_program_add(program, &(qm_op){sizeof(qm_op), QM_OP_ADD, &sum, {&sum, &row}}));
    assert_ok(add_task(program, count_run, &runs));

    recording r = {0};
    qm_device_profile(device, keep_span, &r);
    assert_ok(qm_stream_submit_program(stream, program));
    qm_device_profile(device, NULL, NULL);
    assert_ok(qm_program_run(program));
    assert_int_equal(r.count, 3 * WORKERS);
    for (size_t i = 0; i < r.count; i++) {
        const qm_span *span = &r.spans[i];
        assert_int_equal(span->op, i / WORKERS == 1 ? QM_OP_ADD : QM_OP_TASK);
        assert_int_equal(span->worker, i % WORKERS);
        assert_int_equal(span->stream, 1);
        assert_in_range(span->end, span->begin + span->waited, UINT64_MAX);
        assert_true(i < WORKERS || span->begin == r.spans[i - WORKERS].end);
    }
    assert_int_equal(r.spans[WORKERS].bytes, 3 * row.stride[1]);
    assert_string_equal(r.spans[0].kernel, "user/task");
    qm_program_release(program);
    qm_buffer_release(buffer);
    qm_stream_release(stream);
    qm_device_close(device);
}

static void failed_work_reports_no_spans(void **state) {
    (void)state;
    qm_device *device = open_cpu(WORKERS, 1);
    recording r = {0};
    qm_device_profile(device, keep_span, &r);
    assert_fails(run_task(device, fail_on_purpose, NULL), QM_ERR_DATA, "on purpose");
    assert_int_equal(r.count, 0);
    atomic_int runs = 0;
    assert_ok(run_task(device, count_run, &runs));
    assert_int_equal(r.count, WORKERS);
    qm_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_workers_spans_lie_end_to_end),
        cmocka_unit_test(failed_work_reports_no_spans),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
