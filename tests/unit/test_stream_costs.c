/* Counts of command lists, driver calls and allocations. */
#include "backend/cpu/cpu.h"
#include "runtime/queue.h"
#include "support/tasks.h"

#include <stdlib.h>

enum { STREAMS = 32 };

static struct {
    atomic_int lists;
    atomic_int appends;
    atomic_int polls;
    atomic_int waits;
} driver;

static atomic_int allocations;

/* Sanitizers replace the allocator themselves, and other libraries have no second name for it. */
#if defined(__GLIBC__) && !defined(QM_SANITIZED)

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t nmemb, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *ptr, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

void *malloc(size_t size) {
    allocations++;
    return libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    allocations++;
    return libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    allocations++;
    return libc_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return libc_memalign(alignment, size);
}

#endif

static qm_status count_list(qm_queue *queue, void **list) {
    driver.lists++;
    return qm_cpu_backend.list_create(queue, list);
}

static void count_append(void *list, uint64_t number, bool awaited) {
    driver.appends++;
    qm_cpu_backend.list_append(list, number, awaited);
}

static uint64_t count_poll(void *list) {
    driver.polls++;
    return qm_cpu_backend.list_finished(list);
}

static void count_wait(void *list, uint64_t number) {
    driver.waits++;
    qm_cpu_backend.list_wait(list, number);
}

static int driver_calls(void) {
    return driver.lists + driver.appends + driver.polls + driver.waits;
}

static qm_device *open_counting_device(uint32_t threads, uint32_t queues) {
    static qm_backend counting;
    counting = qm_cpu_backend;
    counting.list_create = count_list;
    counting.list_append = count_append;
    counting.list_finished = count_poll;
    counting.list_wait = count_wait;
    driver.lists = driver.appends = driver.polls = driver.waits = 0;
    const qm_device_options options = {sizeof options, threads, queues};
    qm_device *device = NULL;
    assert_ok(qm_device_create(&counting, &options, &device));
    return device;
}

static void streams_share_one_list_for_each_queue(void **state) {
    (void)state;
    for (uint32_t queues = 1; queues <= 4; queues *= 2) {
        qm_device *device = open_counting_device(queues, queues);
        qm_stream *streams[STREAMS];
        for (size_t i = 0; i < STREAMS; i++) {
            streams[i] = new_stream(device);
        }
        assert_int_equal(driver.lists, 0);
        atomic_int runs = 0;
        for (size_t i = 0; i < STREAMS; i++) {
            assert_ok(submit_task(streams[i], count_run, &runs));
            qm_stream_release(streams[i]);
        }
        assert_int_equal(driver.lists, queues);
        assert_int_equal(driver_calls(), queues + STREAMS); /* one append for each launch */
        qm_device_close(device);
        assert_int_equal(runs, STREAMS);
    }
}

static void an_idle_or_unused_stream_makes_no_driver_call(void **state) {
    (void)state;
    qm_device *device = open_counting_device(1, 1);
    qm_stream *unused = new_stream(device);
    qm_stream *idle = new_stream(device);
    qm_stream *busy = new_stream(device);
    assert_ok(qm_stream_synchronize(unused));
    assert_ok(qm_device_synchronize(device));
    assert_int_equal(driver_calls(), 0);

    gate g = {0};
    atomic_int runs = 0;
    assert_ok(submit_task(idle, count_run, &runs));
    assert_ok(qm_stream_synchronize(idle));
    assert_ok(submit_task(busy, wait_at_gate, &g));
    const int calls = driver_calls();
    assert_ok(qm_stream_synchronize(unused));
    assert_ok(qm_stream_synchronize(idle));
    assert_ok(qm_stream_query(idle, &(bool){false}));
    assert_int_equal(driver_calls(), calls);
    g.open = true;
    qm_stream_release(unused);
    qm_stream_release(idle);
    qm_stream_release(busy);
    qm_device_close(device);
}

static void record_new_event(qm_device *device, qm_stream *stream) {
    qm_event *event = new_event(device);
    assert_ok(qm_event_record(event, stream));
    qm_event_release(event);
}

/* Holds the queue, so that the pool must grow to `count` records. */
static void fill_the_pool(qm_device *device, qm_stream *stream, int count) {
    gate g = {0};
    assert_ok(submit_task(stream, wait_at_gate, &g));
    for (int i = 0; i < count; i++) {
        record_new_event(device, stream);
    }
    g.open = true;
    assert_ok(qm_stream_synchronize(stream));
}

static void the_pool_looks_for_finished_events_only_when_it_runs_out(void **state) {
    (void)state;
    qm_device *device = open_counting_device(1, 1);
    qm_stream *stream = new_stream(device);
    fill_the_pool(device, stream, 100);
    driver.polls = 0;
    for (int i = 0; i < 100; i++) {
        record_new_event(device, stream);
    }
    assert_int_equal(driver.polls, 0);
    record_new_event(device, stream);
    assert_int_equal(driver.polls, 1);
    qm_stream_release(stream);
    qm_device_close(device);
}

static void a_steady_launch_allocates_nothing(void **state) {
    (void)state;
    qm_device *device = open_counting_device(2, 1);
    if (allocations == 0) {
        qm_device_close(device);
        skip();
    }
    qm_stream *stream = new_stream(device);
    qm_event *event = new_event(device);
    atomic_int runs = 0;
    qm_program *program = NULL;
    qm_buffer *buffer = NULL;
    assert_ok(qm_program_create(device, &program));
    assert_ok(add_task(program, count_run, &runs));
    assert_ok(qm_buffer_create(device, 64 * sizeof(float), &buffer));
    const qm_tensor row = qm_tensor_view(buffer, 0, QM_TYPE_F32, 32, 1, 1);
    const qm_tensor sum = qm_tensor_view(buffer, row.stride[1], QM_TYPE_F32, 32, 1, 1);
    const qm_op add = {sizeof add, QM_OP_ADD, &sum, {&sum, &row}};
    fill_the_pool(device, stream, QM_QUEUE_DEPTH / 2);

    const int before = allocations;
    for (int i = 0; i < QM_QUEUE_DEPTH; i++) {
        assert_ok(qm_stream_submit(stream, &add));
        assert_ok(qm_stream_submit_program(stream, program));
        assert_ok(qm_event_record(event, stream));
        assert_ok(qm_stream_wait(stream, event));
        record_new_event(device, stream);
    }
    assert_ok(qm_op_run(device, &add));
    assert_ok(qm_program_run(program));
    assert_int_equal(allocations, before);
    assert_int_equal(runs, QM_QUEUE_DEPTH + 1);
    qm_buffer_release(buffer);
    qm_program_release(program);
    qm_event_release(event);
    qm_stream_release(stream);
    qm_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_share_one_list_for_each_queue),
        cmocka_unit_test(an_idle_or_unused_stream_makes_no_driver_call),
        cmocka_unit_test(the_pool_looks_for_finished_events_only_when_it_runs_out),
        cmocka_unit_test(a_steady_launch_allocates_nothing),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
