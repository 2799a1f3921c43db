/* The DSP through the public API: its team, its limits, and what happens when it fails. */
#include "base/common.h"
#include "base/random.h"
#include "format/half.h"
#include "hexagon/tasks.h"
#include "support/testing.h"

#include <qmill/qmill.h>

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static qm_device *open_dsp(qm_device_options options) {
    qm_device *device = NULL;
    options.size = sizeof options;
    assert_ok(qm_device_open("hexagon-sim", &options, &device));
    return device;
}

static uint64_t counter(qm_device *device, const char *wanted) {
    uint64_t value = 0;
    const char *name = NULL;
    for (size_t i = 0; (name = qm_device_counter(device, i, &value)) != NULL; i++) {
        if (strcmp(name, wanted) == 0) {
            return value;
        }
    }
    fail_msg("there is no counter %s", wanted);
    return 0;
}

static qm_tensor upload(qm_device *device, qm_type type, const void *data, size_t columns,
                        size_t rows) {
    qm_tensor view = qm_tensor_view(NULL, 0, type, columns, rows, 1);
    assert_ok(qm_buffer_create(device, view.stride[2], &view.buffer));
    assert_ok(data ? qm_buffer_write(view.buffer, 0, data, view.stride[2]) : QM_OK);
    return view;
}

static qm_op task(qm_device *device, const char *entry, const qm_tensor *in, const qm_tensor *out,
                  const uint32_t *number) {
    qm_op op = {sizeof op, QM_OP_TASK, .out = out, .in = {in}, .arguments = number};
    op.argument_bytes = number ? sizeof *number : 0;
    assert_ok(qm_module_load(device, TASKS_PATH, entry, &op.module));
    return op;
}

static qm_status run_task(qm_device *device, const char *entry, const qm_tensor *in,
                          const qm_tensor *out, uint32_t number) {
    const qm_op op = task(device, entry, in, out, &number);
    return qm_op_run(device, &op);
}

static void assert_no_child_is_left(void) {
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static void four_workers_run_a_loaded_task(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){0});
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, 5, 1);
    assert_ok(run_task(device, "report_team", NULL, &out, 0));
    uint32_t sizes[5];
    assert_ok(qm_buffer_read(out.buffer, 0, sizes, sizeof sizes));
    assert_memory_equal(sizes, ((uint32_t[]){4, 4, 4, 4, 0}), sizeof sizes);
    assert_int_equal(qm_device_get_info(device)->scratch_bytes, 8 << 20);

    assert_fails(run_task(device, "fail_alone", NULL, NULL, 0), QM_ERR_LIMIT,
                 "worker 2 of 4 gave up at -12345678901");
    assert_ok(run_task(device, "report_team", NULL, &out, 0));
    qm_buffer_release(out.buffer);
    qm_device_close(device);
    assert_no_child_is_left();
}

/* If any other thread took the signal, it would end the process. */
static void a_signal_waits_for_the_hosts_own_thread(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){0});
    sigset_t awaited;
    sigset_t previous;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, &awaited, &previous), 0);
    assert_int_equal(kill(getpid(), SIGUSR1), 0);
    int taken = 0;
    assert_int_equal(sigwait(&awaited, &taken), 0);
    assert_int_equal(taken, SIGUSR1);
    assert_int_equal(pthread_sigmask(SIG_SETMASK, &previous, NULL), 0);
    qm_device_close(device);
}

static qm_status host_function(qm_worker *worker, const void *arguments) {
    (void)arguments;
    return qm_worker_barrier(worker);
}

static void what_is_not_for_the_dsp_is_refused(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){0});
    qm_device *cpu = NULL;
    assert_ok(qm_device_open("cpu", NULL, &cpu));
    const qm_module *module = NULL;
    qm_op op = {sizeof op, QM_OP_TASK, .task = host_function};
    assert_fails(qm_op_run(device, &op), QM_ERR_UNSUPPORTED, "qm_module_load");
    assert_fails(qm_module_load(device, TASKS_PATH, "absent", &module), QM_ERR_DATA, "no such");
    assert_fails(qm_module_load(device, "/proc/self/exe", "main", &module), QM_ERR_DATA,
                 "not a shared object for Hexagon");
    assert_fails(qm_module_load(device, TASKS_PATH ".gone", "f", &module), QM_ERR_IO, "No such");
    assert_fails(qm_module_load(cpu, TASKS_PATH, "report_team", &module), QM_ERR_DATA, "load");
    op = task(device, "fail_alone", NULL, NULL, NULL);
    assert_fails(qm_op_run(cpu, &op), QM_ERR_ARGUMENT, "another device");
    qm_device_close(cpu);
    qm_device_close(device);
}

static void a_copy_is_poison_until_it_is_waited_for(void **state) {
    (void)state;
    uint32_t words[TASK_WORDS];
    for (uint32_t i = 0; i < TASK_WORDS; i++) {
        words[i] = i;
    }
    qm_device *device = open_dsp((qm_device_options){0});
    const qm_tensor in = upload(device, QM_TYPE_I32, words, TASK_WORDS, 1);
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, TASK_WORDS, 2);
    for (int round = 0; round < 2; round++) { /* the second finds the right words in VTCM */
        assert_ok(run_task(device, "peek_at_copy", &in, &out, 0));
        uint32_t seen[2][TASK_WORDS];
        assert_ok(qm_buffer_read(out.buffer, 0, seen, sizeof seen));
        for (size_t i = 0; i < TASK_WORDS; i++) {
            assert_int_equal(seen[0][i], UINT32_MAX);
            assert_int_equal(seen[1][i], i);
        }
    }
    qm_buffer_release(in.buffer);
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

static void assert_same_float(float got, float wanted) {
    assert_true(isnan(wanted) ? isnan(got) : qm_float_bits(got) == qm_float_bits(wanted));
}

static void division_and_roots_round_as_on_the_host(void **state) {
    (void)state;
    enum { COUNT = 20000, SPECIALS = 8 };
    static const float specials[SPECIALS] = {0, -0.0F, 1, INFINITY, NAN, 0x1p-149F, 3e38F, -7};
    static float operands[2][COUNT];
    static float results[2][COUNT];
    uint64_t random = 1;
    for (size_t i = 0; i < COUNT; i++) {
        const bool special = i < SPECIALS * SPECIALS;
        const uint64_t bits = qm_random_next(&random);
        operands[0][i] = special ? specials[i / SPECIALS] : qm_float_from_bits((uint32_t)bits);
        operands[1][i] =
            special ? specials[i % SPECIALS] : qm_float_from_bits((uint32_t)(bits >> 32));
    }
    qm_device *device = open_dsp((qm_device_options){0});
    const qm_tensor in = upload(device, QM_TYPE_F32, operands, COUNT, 2);
    const qm_tensor out = upload(device, QM_TYPE_F32, NULL, COUNT, 2);
    assert_ok(run_task(device, "divide_floats", &in, &out, COUNT));
    assert_ok(qm_buffer_read(out.buffer, 0, results, sizeof results));
    for (size_t i = 0; i < COUNT; i++) {
        assert_same_float(results[0][i], operands[0][i] / operands[1][i]);
        assert_same_float(results[1][i], sqrtf(operands[0][i]));
    }
    qm_buffer_release(in.buffer);
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

static void a_crash_is_an_error_and_leaves_no_process(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){0});
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, 32, 1);
    const qm_op later = task(device, "report_team", NULL, &out, NULL);
    assert_ok(run_task(device, "write_past_output", NULL, &out, 127));
    assert_fails(run_task(device, "write_past_output", NULL, &out, 16 << 20), QM_ERR_DEVICE,
                 "died");
    assert_no_child_is_left();
    assert_fails(qm_op_run(device, &later), QM_ERR_DEVICE, "died");
    assert_fails(qm_buffer_create(device, 1, &(qm_buffer *){NULL}), QM_ERR_DEVICE, "died");
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

static void a_hang_is_an_error_but_long_work_is_not(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){.timeout_seconds = 1});
    qm_stream *stream = NULL;
    assert_ok(qm_stream_create(device, &stream));
    const qm_op busy = task(device, "meet_forever", NULL, NULL, NULL);
    assert_ok(qm_stream_submit(stream, &busy));
    sleep(2);
    qm_stream_cancel(stream);
    assert_fails(qm_stream_synchronize(stream), QM_ERR_CANCELLED, "cancelled");
    qm_stream_release(stream);

    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, 4, 1);
    assert_ok(run_task(device, "report_team", NULL, &out, 0));
    assert_fails(run_task(device, "spin_forever", NULL, &out, 0), QM_ERR_DEVICE, "hung");
    assert_no_child_is_left();
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

static _Noreturn void die_while_the_dsp_spins(void) {
    qm_device *device = open_dsp((qm_device_options){0});
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, 1, 1);
    const qm_op op = task(device, "spin_forever", NULL, &out, NULL);
    qm_stream *stream = NULL;
    assert_ok(qm_stream_create(device, &stream));
    assert_ok(qm_stream_submit(stream, &op));
    usleep(300000);
    raise(SIGKILL);
    abort();
}

/* The emulator inherits a pipe, which ends once it has gone too. */
static void the_dsp_does_not_outlive_a_killed_host(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    const pid_t host = fork();
    if (host == 0) {
        dup2(ends[1], STDOUT_FILENO);
        die_while_the_dsp_spins();
    }
    close(ends[1]);
    int ending = 0;
    assert_int_equal(waitpid(host, &ending, 0), host);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    alarm(20);
    assert_int_equal(read(ends[0], &ending, 1), 0);
    alarm(0);
    close(ends[0]);
}

static void buffers_share_an_address_space_of_32_bits(void **state) {
    (void)state;
    qm_device *device = open_dsp((qm_device_options){0});
    qm_buffer *other = NULL;
    assert_fails(qm_buffer_create(device, (size_t)5 << 30, &other), QM_ERR_MEMORY, "32-bit");
    for (int round = 0; round < 3; round++) {
        qm_tensor out = qm_tensor_view(NULL, (2000U << 20) - 16, QM_TYPE_I32, 4, 1, 1);
        assert_ok(qm_buffer_create(device, 2000U << 20, &out.buffer));
        assert_fails(qm_buffer_create(device, 1500 << 20, &other), QM_ERR_MEMORY, "32-bit");
        assert_ok(run_task(device, "report_team", NULL, &out, 0));
        qm_buffer_release(out.buffer);
    }
    qm_device_close(device);
}

static void thousands_of_buffers_share_a_few_mappings_and_start_as_zeros(void **state) {
    (void)state;
    enum { COUNT = 3000, WORDS = 64 << 10 };
    static qm_tensor outs[COUNT];
    qm_device *device = open_dsp((qm_device_options){0});
    for (size_t i = 0; i < COUNT; i++) {
        outs[i] = upload(device, QM_TYPE_I32, NULL, WORDS, 1);
    }
    assert_ok(run_task(device, "report_team", NULL, &outs[1], 0));
    const uint64_t upkeep = counter(device, "cache_bytes");
    qm_buffer_release(outs[1].buffer);
    outs[1] = upload(device, QM_TYPE_I32, NULL, WORDS, 1);
    uint32_t first = 1;
    assert_ok(qm_buffer_read(outs[1].buffer, 0, &first, sizeof first));
    assert_int_equal(first, 0);
    assert_ok(run_task(device, "report_team", NULL, &outs[COUNT - 1], 0));
    assert_int_equal(counter(device, "cache_bytes") - upkeep, 4 << 20); /* a load, and a run */
    for (size_t i = 0; i < COUNT; i++) {
        qm_buffer_release(outs[i].buffer);
    }
    qm_device_close(device);
}

static void copies_that_no_descriptor_holds_are_split(void **state) {
    (void)state;
    enum { WORDS = 40 * 20000 };
    static uint32_t words[WORDS];
    for (uint32_t i = 0; i < WORDS; i++) {
        words[i] = i;
    }
    qm_device *device = open_dsp((qm_device_options){.arch = getenv("QMILL_TEST_ARCH")});
    const qm_tensor in = upload(device, QM_TYPE_I32, words, WORDS, 1);
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, 1, 1);
    /* Rows and strides past 16 bits, and more rows than the ring has descriptors. */
    const strided_copy copies[] = {{70000, 1, 2}, {40, 3, 20000}, {3, 20000, 30000}, {300, 5, 7}};
    for (size_t i = 0; i < QM_COUNT(copies); i++) {
        qm_op op = task(device, "count_copied_words", &in, &out, NULL);
        op.arguments = &copies[i];
        op.argument_bytes = sizeof copies[i];
        uint32_t right = 0;
        assert_ok(qm_op_run(device, &op));
        assert_ok(qm_buffer_read(out.buffer, 0, &right, sizeof right));
        assert_int_equal(right, copies[i].rows * copies[i].words);
    }
    qm_buffer_release(in.buffer);
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

static void vtcm_is_yielded_between_programs(void **state) {
    (void)state;
    setenv("QMILL_SIM_RIVAL", "1", true);
    qm_device *device = open_dsp((qm_device_options){0});
    unsetenv("QMILL_SIM_RIVAL");
    const qm_tensor in = upload(device, QM_TYPE_I32, NULL, TASK_WORDS, 1);
    const qm_tensor out = upload(device, QM_TYPE_I32, NULL, TASK_WORDS, 2);
    for (int round = 0; round < 2; round++) {
        const qm_op op = task(device, "peek_at_copy", &in, &out, NULL);
        assert_int_equal(counter(device, "vtcm_bytes_touched"), 0);
        assert_ok(qm_op_run(device, &op));
        assert_true(counter(device, "vtcm_bytes_touched") > 0);
    }
    qm_buffer_release(in.buffer);
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

enum { LONG = 8192, ROWS = 40, DEPTH = 512, HEAD = 16, HEADS = 4, TOKENS = 12 };

static float *random_floats(size_t count, uint64_t seed) {
    float *values = malloc(count * sizeof *values);
    assert_non_null(values);
    for (size_t i = 0; i < count; i++) {
        values[i] = qm_random_signed(&seed);
    }
    return values;
}

static qm_tensor random_tensor(qm_device *device, qm_type type, size_t columns, size_t rows) {
    float *values = random_floats(columns * rows, columns + rows);
    void *bytes = malloc(columns * rows * sizeof *values);
    assert_ok(qm_encode_row(type, values, columns * rows, bytes));
    qm_tensor tensor;
    if (qm_type_block_size(type) == 1) {
        tensor = upload(device, type, bytes, columns, rows);
    } else {
        const qm_gguf_tensor source = {
            .type = type, .shape = {columns, rows, 1, 1}, .data = bytes, .bytes = SIZE_MAX};
        assert_ok(qm_weights_load(device, &source, 0, &tensor));
    }
    free(values);
    free(bytes);
    return tensor;
}

/* Runs the op, reads its output, releases all that it used, and gives the number of its stages. */
static size_t finish(qm_device *device, const qm_op *op, float *result) {
    qm_plan plan = {.size = sizeof plan};
    assert_ok(qm_op_explain(device, op, &plan));
    assert_ok(qm_op_run(device, op));
    assert_ok(qm_buffer_read(op->out->buffer, 0, result, op->out->stride[3]));
    qm_buffer_release(op->out->buffer);
    for (size_t i = 0; op->in[i] != NULL; i++) {
        qm_buffer_release(op->in[i]->buffer);
    }
    return plan.stages;
}

static size_t multiply_long_batch(qm_device *device, float *result) {
    const qm_tensor weights = random_tensor(device, QM_TYPE_Q4_K, DEPTH, ROWS);
    const qm_tensor x = random_tensor(device, QM_TYPE_F32, DEPTH, LONG);
    const qm_tensor out = upload(device, QM_TYPE_F32, NULL, ROWS, LONG);
    return finish(device, &(qm_op){sizeof(qm_op), QM_OP_MATMUL, &out, {&weights, &x}}, result);
}

static size_t attend_deeply(qm_device *device, float *result) {
    int32_t positions[TOKENS];
    for (int32_t t = 0; t < TOKENS; t++) {
        positions[t] = LONG - TOKENS + t;
    }
    const qm_tensor rows = random_tensor(device, QM_TYPE_F32, HEAD, HEADS * TOKENS);
    const qm_tensor q = qm_tensor_view(rows.buffer, 0, QM_TYPE_F32, HEAD, HEADS, TOKENS);
    const qm_tensor keys = random_tensor(device, QM_TYPE_F16, HEAD, LONG);
    const qm_tensor values = random_tensor(device, QM_TYPE_F16, HEAD, LONG);
    const qm_tensor at = upload(device, QM_TYPE_I32, positions, TOKENS, 1);
    qm_tensor out = q;
    assert_ok(qm_buffer_create(device, q.stride[3], &out.buffer));
    const qm_op op = {sizeof op, QM_OP_ATTENTION, &out, {&q, &keys, &values, &at}};
    return finish(device, &op, result);
}

/* Returns the device that had 256 KiB. The CPU tells that the bits are no mere zeros. */
static qm_device *compare_budgets(size_t (*compute)(qm_device *, float *), size_t count,
                                  float tolerance) {
    qm_device *devices[3] = {open_dsp((qm_device_options){.scratch_bytes = 256 << 10}),
                             open_dsp((qm_device_options){0})};
    assert_ok(qm_device_open("cpu", NULL, &devices[2]));
    float *results = calloc(3 * count, sizeof *results);
    assert_non_null(results);
    size_t stages[3];
    for (size_t i = 0; i < 3; i++) {
        stages[i] = compute(devices[i], results + i * count);
    }
    assert_true(stages[0] > stages[1]);
    assert_memory_equal(results, results + count, count * sizeof *results);
    for (size_t i = 0; i < count; i++) {
        assert_true(fabsf(results[i] - results[2 * count + i]) <= tolerance);
    }
    free(results);
    qm_device_close(devices[1]);
    qm_device_close(devices[2]);
    return devices[0];
}

static void a_long_batch_has_the_same_bits_in_little_vtcm(void **state) {
    (void)state;
    const float sum_of_magnitudes = DEPTH * 0.25F;
    qm_device *device =
        compare_budgets(multiply_long_batch, (size_t)ROWS * LONG, 1e-4F * sum_of_magnitudes);
    assert_int_equal(counter(device, "round_trips"), 1);
    assert_true(counter(device, "dma_copies_ahead") >= counter(device, "dma_copies") / 2);
    assert_true(counter(device, "dma_copies") > 0 && counter(device, "cache_bytes") > 0);
    assert_in_range(counter(device, "vtcm_bytes_touched"), 16 << 10, 256 << 10);
    assert_true(counter(device, "worker_3_packets") > 0);
    qm_device_close(device);
}

static void deep_attention_has_the_same_bits_in_little_vtcm(void **state) {
    (void)state;
    qm_device *device = compare_budgets(attend_deeply, HEAD * HEADS * TOKENS, 1e-5F);
    assert_int_equal(counter(device, "vtcm_bytes_touched"), 0); /* its loads are scalar */
    qm_device_close(device);
}

/* An argument is a pattern for the tests to run. */
int main(int argc, char **argv) {
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(four_workers_run_a_loaded_task),
        cmocka_unit_test(a_signal_waits_for_the_hosts_own_thread),
        cmocka_unit_test(what_is_not_for_the_dsp_is_refused),
        cmocka_unit_test(a_copy_is_poison_until_it_is_waited_for),
        cmocka_unit_test(division_and_roots_round_as_on_the_host),
        cmocka_unit_test(a_crash_is_an_error_and_leaves_no_process),
        cmocka_unit_test(a_hang_is_an_error_but_long_work_is_not),
        cmocka_unit_test(the_dsp_does_not_outlive_a_killed_host),
        cmocka_unit_test(buffers_share_an_address_space_of_32_bits),
        cmocka_unit_test(thousands_of_buffers_share_a_few_mappings_and_start_as_zeros),
        cmocka_unit_test(copies_that_no_descriptor_holds_are_split),
        cmocka_unit_test(vtcm_is_yielded_between_programs),
        cmocka_unit_test(a_long_batch_has_the_same_bits_in_little_vtcm),
        cmocka_unit_test(deep_attention_has_the_same_bits_in_little_vtcm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
