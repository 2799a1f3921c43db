/* The CUDA, HIP and Level Zero drivers, against the library in stand_in/. */
#include "backend/gpu/gpu.h"
#include "base/system.h"
#include "gpu/stand_in/stand_in.h"
#include "support/sandbox.h"
#include "support/tasks.h"

#include <qmill/plan.h>
#include <qmill/stream.h>

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LENGTH = 8, STREAMS = 32, THREADS = 4, QUEUE_DEPTH = 1024 };

static const char *driver_name;
static qm_device *device;
static char last_warning[1024];
static size_t warnings;

static void note_warning(const char *text, void *user) {
    (void)user;
    snprintf(last_warning, sizeof last_warning, "%s", text);
    warnings++;
}

static void open_device(uint32_t queues) {
    const qm_device_options options = {
        .size = sizeof options, .queues = queues, .log = note_warning};
    stand_in.hardware_queues = queues;
    assert_ok(qm_device_open(driver_name, &options, &device));
}

static void close_device(void) {
    qm_device_close(device);
    device = NULL;
}

/* The second device, so that a driver must make it current. */
static int set_up(void **state) {
    stand_in_reset();
    warnings = 0;
    setenv("QMILL_GPU", "1", 1);
    setenv("QMILL_CACHE_DIR", ".", 1);
    return sandbox_enter(state);
}

static int tear_down(void **state) {
    close_device();
    sandbox_leave(state);
    assert_string_equal(stand_in.breach ? stand_in.breach : "", "");
    assert_int_equal(stand_in.live_objects, 0);
    assert_true(stand_in_thread_is_untouched());
    return 0;
}

/* A sum, and the op that adds ones to it. */
typedef struct counter {
    qm_tensor sum;
    qm_tensor step;
    qm_op add;
} counter;

static void make_counter(counter *c) {
    static const float ones[LENGTH] = {1, 1, 1, 1, 1, 1, 1, 1};
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_create(device, 2 * sizeof ones, &buffer));
    assert_ok(qm_buffer_write(buffer, sizeof ones, ones, sizeof ones));
    c->sum = qm_tensor_view(buffer, 0, QM_TYPE_F32, LENGTH, 1, 1);
    c->step = qm_tensor_view(buffer, sizeof ones, QM_TYPE_F32, LENGTH, 1, 1);
    c->add = (qm_op){sizeof c->add, QM_OP_ADD, &c->sum, {&c->sum, &c->step}};
}

static int release_counter(const counter *c) {
    float sums[LENGTH];
    assert_ok(qm_buffer_read(c->sum.buffer, 0, sums, sizeof sums));
    qm_buffer_release(c->sum.buffer);
    return (int)sums[LENGTH - 1];
}

static void count_once(void) {
    counter c;
    make_counter(&c);
    assert_ok(qm_op_run(device, &c.add));
    assert_int_equal(release_counter(&c), 1);
}

static void count_on_streams(uint32_t queues) {
    open_device(queues);
    qm_stream *streams[STREAMS];
    counter counters[STREAMS];
    for (size_t i = 0; i < STREAMS; i++) {
        assert_ok(qm_stream_create(device, &streams[i]));
        make_counter(&counters[i]);
        assert_ok(qm_stream_submit(streams[i], &counters[i].add));
    }
    for (size_t i = 0; i < STREAMS; i++) {
        assert_ok(qm_stream_synchronize(streams[i]));
        qm_stream_release(streams[i]);
        assert_int_equal(release_counter(&counters[i]), 1);
    }
    /* The others have a stream more, for copies. */
    assert_int_equal(stand_in.queues_made, queues + (strcmp(driver_name, "level-zero") != 0));
}

static void streams_share_the_list_of_a_single_queue(void **state) {
    (void)state;
    count_on_streams(1);
}

static void streams_share_the_lists_of_four_queues(void **state) {
    (void)state;
    count_on_streams(4);
}

static void events_are_pooled(void **state) {
    (void)state;
    open_device(1);
    qm_stream *stream = NULL;
    counter c;
    make_counter(&c);
    assert_ok(qm_stream_create(device, &stream));
    for (size_t i = 0; i < 5 * QUEUE_DEPTH; i++) {
        assert_ok(qm_stream_submit(stream, &c.add));
    }
    assert_ok(qm_stream_synchronize(stream));
    qm_stream_release(stream);
    assert_int_equal(release_counter(&c), 5 * QUEUE_DEPTH);
    assert_in_range(stand_in.events_made, 1, QUEUE_DEPTH + 8);
}

static void a_wait_orders_two_queues_and_events_tell_the_time(void **state) {
    (void)state;
    open_device(2);
    qm_stream *streams[2];
    qm_event *events[2];
    counter produced;
    counter consumed;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(qm_stream_create(device, &streams[i]));
        assert_ok(qm_event_create(device, &events[i]));
    }
    count_once();
    make_counter(&produced);
    make_counter(&consumed);
    consumed.add.in[1] = &produced.sum;

    assert_ok(qm_event_record(events[0], streams[0]));
    for (size_t i = 0; i < 5; i++) {
        assert_ok(qm_stream_submit(streams[0], &produced.add));
    }
    assert_ok(qm_event_record(events[1], streams[0]));
    assert_ok(qm_stream_wait(streams[1], events[1]));
    assert_ok(qm_stream_submit(streams[1], &consumed.add));
    assert_ok(qm_stream_synchronize(streams[1]));

    double seconds = 0;
    assert_ok(qm_event_elapsed(events[0], events[1], &seconds));
    assert_float_equal(seconds, 5e-9 * STAND_IN_LAUNCH_NANOSECONDS, 1e-6);
    assert_int_equal(release_counter(&consumed), 5);
    assert_int_equal(release_counter(&produced), 5);
    for (size_t i = 0; i < 2; i++) {
        qm_stream_release(streams[i]);
        qm_event_release(events[i]);
    }
}

/* Runs a program of three additions ten times. `midway` is what graphs do from the second run. */
static void count_in_a_program(stand_in_defect midway) {
    count_once();
    qm_program *program = NULL;
    counter c;
    make_counter(&c);
    assert_ok(qm_program_create(device, &program));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(qm_program_add(program, &c.add));
    }
    assert_ok(qm_program_run(program));
    stand_in.launches = stand_in.graph_launches = stand_in.early_launch_count = 0;
    stand_in.graphs = midway;
    for (size_t i = 1; i < 10; i++) {
        assert_ok(qm_program_run(program));
    }
    qm_program_release(program);
    assert_int_equal(release_counter(&c), 30);
}

static void a_program_runs_again_and_cuda_replays_it_as_a_graph(void **state) {
    (void)state;
    open_device(1);
    count_in_a_program(STAND_IN_SOUND);
    const bool has_graphs = strcmp(driver_name, "cuda") == 0;
    assert_int_equal(stand_in.graph_launches, has_graphs ? 9 : 0);
    assert_int_equal(stand_in.launches, has_graphs ? 3 : 27);
}

static void a_shortcut_that_fails_is_given_up_with_a_warning(void **state) {
    (void)state;
    static const struct {
        stand_in_defect graphs;
        stand_in_defect graphs_later;
        stand_in_defect early_launches;
        const char *warning;
    } defects[] = {
        {STAND_IN_REFUSES, .warning = "'graphs' is disabled, as it fails on the stand-in: making"},
        {STAND_IN_SPOILS, .warning = "'graphs' is disabled, as it fails on the stand-in: the res"},
        {.graphs_later = STAND_IN_REFUSES, .warning = "'graphs' is disabled"},
        {.early_launches = STAND_IN_REFUSES, .warning = "'early-launch' is disabled"},
        {.early_launches = STAND_IN_SPOILS, .warning = "'early-launch' is disabled"},
    };
    stand_in.capability = 90;
    for (size_t i = 0; i < sizeof defects / sizeof *defects; i++) {
        stand_in.graphs = defects[i].graphs;
        stand_in.early_launches = defects[i].early_launches;
        open_device(1);
        count_in_a_program(defects[i].graphs_later);
        close_device();
        assert_int_equal(warnings, i + 1);
        assert_non_null(strstr(last_warning, defects[i].warning));
        assert_int_equal(stand_in.graph_launches > 0, defects[i].early_launches != STAND_IN_SOUND);
        assert_int_equal(stand_in.early_launch_count > 0, stand_in.graph_launches == 0);
    }
}

static void shortcuts_have_switches(void **state) {
    (void)state;
    stand_in.capability = 90;
    setenv("QMILL_GPU_OFF", "graphs, early-launch,fusion", 1);
    open_device(1);
    count_in_a_program(STAND_IN_SOUND);
    close_device();
    assert_int_equal(stand_in.graph_launches + stand_in.early_launch_count + warnings, 0);
    setenv("QMILL_GPU_OFF", "graph", 1);
    assert_fails(qm_device_open("cuda", NULL, &device), QM_ERR_ARGUMENT, "not 'graph'");
    unsetenv("QMILL_GPU_OFF");
}

static void the_compiler_is_one_that_knows_the_gpu(void **state) {
    (void)state;
    static const struct {
        int capability;
        const char *target;
    } gpus[] = {{86, "sm_86"}, {61, "sm_61"}, {120, "compute_90"}};
    for (size_t i = 0; i < sizeof gpus / sizeof *gpus; i++) {
        stand_in.capability = gpus[i].capability;
        open_device(1);
        count_once();
        close_device();
        assert_string_equal(stand_in.target, gpus[i].target);
    }
    stand_in.capability = 35;
    assert_fails(qm_device_open("cuda", NULL, &device), QM_ERR_DEVICE, "compiles for sm_35");
}

/* The stand-in computes no product, so each entry is launched for its test, and then disabled. */
static void a_large_tile_asks_for_its_local_memory(void **state) {
    (void)state;
    open_device(1);
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_create(device, 1 << 20, &buffer));
    const qm_tensor weights = qm_tensor_view(buffer, 0, QM_TYPE_F16, 64, 8, 1);
    const qm_tensor x = qm_tensor_view(buffer, 1 << 10, QM_TYPE_F32, 64, 128, 1);
    const qm_tensor out = qm_tensor_view(buffer, 1 << 19, QM_TYPE_F32, 8, 128, 1);
    const qm_op op = {sizeof op, QM_OP_MATMUL, &out, {&weights, &x}};
    qm_plan plan = {.size = sizeof plan};
    assert_ok(qm_op_explain(device, &op, &plan));
    assert_int_equal(plan.private_bytes, 73728);
    assert_fails(qm_op_run(device, &op), QM_ERR_UNSUPPORTED, "failed its check");
    assert_int_equal(warnings, 3);
    qm_buffer_release(buffer);
}

static void a_kernel_whose_launch_is_refused_is_disabled(void **state) {
    (void)state;
    open_device(1);
    counter c;
    make_counter(&c);
    stand_in.refuses_launches = true;
    assert_fails(qm_op_run(device, &c.add), QM_ERR_UNSUPPORTED, "failed its check");
    assert_non_null(strstr(last_warning, "add is disabled"));
    assert_non_null(strstr(last_warning, "launching a kernel"));
    release_counter(&c);
}

static void a_workspace_that_cannot_double_grows_by_less(void **state) {
    (void)state;
    open_device(1);
    qm_gpu *gpu = qm_gpu_of(device);
    stand_in.largest_buffer = 100000;
    assert_ok(qm_gpu_lock_side(gpu));
    assert_ok(qm_gpu_channel_reserve(gpu, &gpu->side, 60000));
    assert_ok(qm_gpu_channel_reserve(gpu, &gpu->side, 70000));
    assert_fails(qm_gpu_channel_reserve(gpu, &gpu->side, 100001), QM_ERR_MEMORY, "100001 bytes");
    assert_int_equal(gpu->side.workspace_bytes, 70000);
    qm_gpu_unlock_side(gpu);
}

/* Reads go through the side queue while other threads launch. */
static void *count_often(void *argument) {
    const counter *c = argument;
    qm_stream *stream = NULL;
    qm_status status = qm_stream_create(device, &stream);
    for (size_t i = 0; status == QM_OK && i < 100; i++) {
        float sum = 0;
        status = qm_stream_submit(stream, &c->add);
        if (status == QM_OK && i % 10 == 9) {
            status = qm_stream_synchronize(stream);
            qm_buffer_read(c->sum.buffer, 0, &sum, sizeof sum);
        }
    }
    qm_stream_release(stream);
    return NULL;
}

static void threads_take_turns_at_lists_and_kernels(void **state) {
    (void)state;
    open_device(2);
    stand_in.yields = true;
    pthread_t threads[THREADS];
    counter counters[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        make_counter(&counters[i]);
        assert_int_equal(pthread_create(&threads[i], NULL, count_often, &counters[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(release_counter(&counters[i]), 100);
    }
}

static void a_built_program_is_cached_and_a_damaged_one_rebuilt(void **state) {
    (void)state;
    for (size_t round = 0; round < 2; round++) {
        open_device(1);
        count_once();
        close_device();
        assert_int_equal(stand_in.compilations, 1);
    }
    glob_t entries;
    assert_int_equal(glob("*.gpu", 0, NULL, &entries), 0);
    assert_int_equal(truncate(entries.gl_pathv[0], 1000), 0);
    globfree(&entries);
    open_device(1);
    count_once();
    assert_int_equal(stand_in.compilations, 2);
}

static void a_wrong_kernel_is_disabled_with_one_warning(void **state) {
    (void)state;
    open_device(1);
    counter c;
    make_counter(&c);
    c.add.kind = QM_OP_SWIGLU;
    assert_fails(qm_op_run(device, &c.add), QM_ERR_UNSUPPORTED, "failed its check");
    assert_fails(qm_op_run(device, &c.add), QM_ERR_UNSUPPORTED, "failed its check");
    assert_int_equal(warnings, 1);
    assert_non_null(strstr(last_warning, "swiglu is disabled"));
    assert_int_equal(release_counter(&c), 0);
    count_once();
}

static void a_compilers_complaint_is_passed_on(void **state) {
    (void)state;
    open_device(1);
    counter c;
    make_counter(&c);
    stand_in.compiler_fails = true;
    assert_fails(qm_op_run(device, &c.add), QM_ERR_UNSUPPORTED, "failed its check");
    assert_non_null(strstr(last_warning, "says: error: the stand-in refuses"));
    release_counter(&c);
}

static void a_failure_that_is_left_to_the_stream_keeps_the_callers_error(void **state) {
    (void)state;
    open_device(1);
    qm_stream *stream = NULL;
    counter c;
    make_counter(&c);
    c.add.kind = QM_OP_SWIGLU;
    assert_ok(qm_stream_create(device, &stream));
    qm_fail(QM_ERR_IO, "the caller's own");
    assert_ok(qm_stream_submit(stream, &c.add));
    assert_string_equal(qm_last_error(), "the caller's own");
    assert_fails(qm_stream_synchronize(stream), QM_ERR_UNSUPPORTED, "failed its check");
    qm_stream_release(stream);
    release_counter(&c);
}

static void count_span(const qm_span *span, void *spans) {
    *(size_t *)spans += span->op == QM_OP_ADD;
}

static qm_status ask_until_idle_then_wait(qm_worker *worker, const void *arguments) {
    (void)worker;
    qm_stream *stream = state_of(arguments);
    qm_status status = QM_OK;
    for (bool idle = false; status == QM_OK && !idle;) {
        status = qm_stream_query(stream, &idle);
    }
    return status == QM_OK ? qm_stream_synchronize(stream) : status;
}

static void a_task_that_reports_a_gpus_spans_still_may_not_wait(void **state) {
    (void)state;
    open_device(1);
    qm_device *cpu = open_cpu(1, 1);
    qm_stream *stream = new_stream(device);
    size_t spans = 0;
    counter c;
    make_counter(&c);
    qm_device_profile(device, count_span, &spans);
    assert_ok(qm_stream_submit(stream, &c.add));
    assert_fails(run_task(cpu, ask_until_idle_then_wait, stream), QM_ERR_ARGUMENT, "cannot wait");
    assert_int_equal(spans, 1);
    qm_stream_release(stream);
    qm_device_close(cpu);
    release_counter(&c);
}

/* A private page that was written to shows the file's bytes again once it is given back. */
static void mapped_weights_give_their_pages_back(void **state) {
    (void)state;
    open_device(1);
    static const float zeros[LENGTH];
    sandbox_write("weights", zeros, sizeof zeros);
    const int file = open("weights", O_RDONLY);
    float *mapped = mmap(NULL, sizeof zeros, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    close(file);
    mapped[0] = 1;
    qm_system_release_mapped(mapped, sizeof zeros);
    const float once_given_back = mapped[0]; /* plain POSIX may keep the page */
    mapped[0] = 1;
    const qm_gguf_tensor source = {
        .type = QM_TYPE_F32, .shape = {LENGTH, 1, 1, 1}, .data = mapped, .bytes = sizeof zeros};
    qm_tensor weights;
    float uploaded = 0;
    stand_in.file_page = mapped;
    assert_ok(qm_weights_load(device, &source, QM_WEIGHTS_MAPPED, &weights));
    assert_ok(qm_buffer_read(weights.buffer, 0, &uploaded, sizeof uploaded));
    assert_float_equal(uploaded, 1, 0);
    assert_float_equal(mapped[0], once_given_back, 0);
    qm_buffer_release(weights.buffer);
    munmap(mapped, sizeof zeros);
}

static void running_out_of_memory_is_an_error(void **state) {
    (void)state;
    open_device(1);
    qm_buffer *first = NULL;
    qm_buffer *second = NULL;
    assert_fails(qm_buffer_create(device, 2 * STAND_IN_MEMORY, &first), QM_ERR_MEMORY, "128 MiB");
    assert_ok(qm_buffer_create(device, STAND_IN_MEMORY / 2, &first));
    assert_fails(qm_buffer_create(device, STAND_IN_MEMORY / 2, &second), QM_ERR_MEMORY,
                 "out of device memory");
    assert_fails(qm_buffer_create(device, STAND_IN_MEMORY - 1, &second), QM_ERR_MEMORY,
                 "out of device memory");
    qm_buffer_release(first);
    count_once();
}

static void losing_the_device_is_an_error(void **state) {
    (void)state;
    open_device(1);
    qm_stream *stream = NULL;
    qm_buffer *another = NULL;
    counter c;
    make_counter(&c);
    assert_ok(qm_stream_create(device, &stream));
    assert_ok(qm_stream_submit(stream, &c.add));
    stand_in.lost = true;
    assert_fails(qm_stream_synchronize(stream), QM_ERR_DEVICE, "the stand-in failed or was lost");
    assert_fails(qm_op_run(device, &c.add), QM_ERR_DEVICE, "launching a kernel");
    assert_fails(qm_buffer_create(device, 4, &another), QM_ERR_DEVICE, "cannot allocate");
    qm_stream_release(stream);
    qm_buffer_release(c.sum.buffer);
}

static void a_device_or_a_table_that_does_not_fit_is_named(void **state) {
    (void)state;
    qm_device_options options = {.size = sizeof options, .arch = "voodoo"};
    assert_fails(qm_device_open(driver_name, &options, &device), QM_ERR_ARGUMENT,
                 "no table for 'voodoo'");
    options = (qm_device_options){.size = sizeof options, .queues = 17};
    assert_fails(qm_device_open(driver_name, &options, &device), QM_ERR_ARGUMENT, "queues, not 17");
    options = (qm_device_options){.size = sizeof options, .ordinal = 5};
    assert_fails(qm_device_open(driver_name, &options, &device), QM_ERR_DEVICE, "no GPU 5");
    setenv("QMILL_GPU", "2", 1);
    assert_fails(qm_device_open(driver_name, NULL, &device), QM_ERR_DEVICE, "only devices 0 to 1");
}

#define driver_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        driver_test(streams_share_the_list_of_a_single_queue),
        driver_test(streams_share_the_lists_of_four_queues),
        driver_test(events_are_pooled),
        driver_test(a_wait_orders_two_queues_and_events_tell_the_time),
        driver_test(a_program_runs_again_and_cuda_replays_it_as_a_graph),
        driver_test(threads_take_turns_at_lists_and_kernels),
        driver_test(a_built_program_is_cached_and_a_damaged_one_rebuilt),
        driver_test(a_wrong_kernel_is_disabled_with_one_warning),
        driver_test(a_compilers_complaint_is_passed_on),
        driver_test(a_failure_that_is_left_to_the_stream_keeps_the_callers_error),
        driver_test(a_task_that_reports_a_gpus_spans_still_may_not_wait),
        driver_test(mapped_weights_give_their_pages_back),
        driver_test(running_out_of_memory_is_an_error),
        driver_test(losing_the_device_is_an_error),
        driver_test(a_device_or_a_table_that_does_not_fit_is_named),
        driver_test(a_kernel_whose_launch_is_refused_is_disabled),
        driver_test(a_workspace_that_cannot_double_grows_by_less),
    };
    const struct CMUnitTest cuda_tests[] = {
        driver_test(a_shortcut_that_fails_is_given_up_with_a_warning),
        driver_test(shortcuts_have_switches),
        driver_test(the_compiler_is_one_that_knows_the_gpu),
        driver_test(a_large_tile_asks_for_its_local_memory),
    };
    const char *const names[] = {"cuda", "hip", "level-zero"};
    int failures = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        driver_name = names[i];
        failures += cmocka_run_group_tests_name(driver_name, tests, NULL, NULL);
    }
    driver_name = "cuda";
    failures += cmocka_run_group_tests_name("only cuda", cuda_tests, NULL, NULL);
    stand_in_reset();
    return failures;
}
