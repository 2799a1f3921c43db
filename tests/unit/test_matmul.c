/* The one-call matmuls of qmill/matmul.h. */
#include "base/common.h"
#include "base/random.h"
#include "support/testing.h"

#include <qmill/matmul.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 150, DEPTH = 1024, TOKENS = 37, OUTPUTS = ROWS * TOKENS, THREADS = 3 };

static uint8_t weights[ROWS * DEPTH];
static float x[TOKENS * DEPTH];
static float out[OUTPUTS];
static float expected[OUTPUTS]; /* what qm_matmul() gives with no device */
static const qm_product product = {sizeof product, QM_TYPE_Q4_K, weights, x, out,
                                   ROWS,           DEPTH,        TOKENS};

static qm_device *open_cpu(uint32_t threads, size_t l2_bytes) {
    const qm_device_options options = {sizeof options, .threads = threads, .l2_bytes = l2_bytes};
    qm_device *device = NULL;
    assert_ok(qm_device_open(NULL, &options, &device));
    return device;
}

static int set_up(void **state) {
    static float values[ROWS * DEPTH];
    uint64_t random = 1;
    for (size_t i = 0; i < QM_COUNT(values); i++) {
        values[i] = qm_random_signed(&random);
    }
    for (size_t i = 0; i < QM_COUNT(x); i++) {
        x[i] = qm_random_signed(&random);
    }
    assert_ok(qm_encode_row(product.type, values, QM_COUNT(values), weights));
    assert_ok(qm_matmul(NULL, &product));
    memcpy(expected, out, sizeof out);
    *state = open_cpu(THREADS, 0);
    return 0;
}

static int tear_down(void **state) {
    qm_device_close(*state);
    return 0;
}

static void one_call_agrees_with_the_reference(void **state) {
    (void)state;
    assert_ok(qm_matmul_reference(&product));
    double error = 0;
    double signal = 0;
    for (size_t i = 0; i < OUTPUTS; i++) {
        error += (out[i] - expected[i]) * (out[i] - expected[i]);
        signal += out[i] * out[i];
    }
    assert_true(signal > OUTPUTS);
    assert_true(error < 2e-4 * signal);
}

typedef struct helper {
    pthread_t thread;
    qm_job *job;
    uint32_t index;
    qm_status status;
} helper;

static void *work(void *argument) {
    helper *h = argument;
    h->status = qm_job_work(h->job, h->index);
    return NULL;
}

static void work_on_threads(qm_job *job, uint32_t threads) {
    helper helpers[THREADS];
    for (uint32_t i = 0; i < threads; i++) {
        helpers[i] = (helper){.job = job, .index = i};
        assert_int_equal(pthread_create(&helpers[i].thread, NULL, work, &helpers[i]), 0);
    }
    for (uint32_t i = 0; i < threads; i++) {
        pthread_join(helpers[i].thread, NULL);
        assert_ok(helpers[i].status);
    }
}

/* The scratch starts at an odd address and ends with its allocation. */
static void multiply_on_own_threads(qm_device *device, uint32_t threads, size_t scratch_bytes) {
    uint8_t *memory = malloc(scratch_bytes + 1);
    qm_job *job = NULL;
    memset(out, 0, sizeof out);
    assert_ok(qm_matmul_prepare(device, &product, threads, memory + 1, scratch_bytes, &job));
    work_on_threads(job, threads);
    assert_fails(qm_job_work(job, 0), QM_ERR_ARGUMENT, "is taken");
    assert_fails(qm_job_work(job, threads), QM_ERR_ARGUMENT, "not below");
    free(memory);
}

static void own_threads_and_scratch_give_the_same_bits(void **state) {
    for (uint32_t threads = 1; threads <= THREADS; threads++) {
        size_t budgets[2];
        assert_ok(qm_job_scratch(*state, threads, &budgets[0], &budgets[1]));
        assert_true(budgets[0] < budgets[1]);
        for (size_t i = 0; i < QM_COUNT(budgets); i++) {
            multiply_on_own_threads(*state, threads, budgets[i]);
            assert_memory_equal(out, expected, sizeof out);
        }
    }
}

static qm_tensor wrap(qm_device *device, const void *memory, qm_type type, size_t columns,
                      size_t rows) {
    qm_tensor view = qm_tensor_view(NULL, 0, type, columns, rows, 1);
    assert_ok(qm_buffer_wrap(device, (void *)memory, view.stride[2], &view.buffer));
    return view;
}

/* The last round has fewer threads than were planned for. */
static void a_program_runs_again_and_again_on_own_threads(void **state) {
    size_t bytes = 0;
    qm_program *program = NULL;
    assert_ok(qm_job_scratch(*state, THREADS, NULL, &bytes));
    assert_ok(qm_job_program_create(*state, THREADS, bytes, &program));
    const qm_tensor a = wrap(*state, product.weights, product.type, product.depth, product.rows);
    const qm_tensor b = wrap(*state, x, QM_TYPE_F32, product.depth, product.tokens);
    const qm_tensor c = wrap(*state, out, QM_TYPE_F32, product.rows, product.tokens);
    assert_ok(qm_program_add(program, &(qm_op){sizeof(qm_op), QM_OP_MATMUL, &c, {&a, &b}}));
    assert_ok(qm_program_add(program, &(qm_op){sizeof(qm_op), QM_OP_GATE, &c, {&c}, .scale = 2}));
    assert_fails(qm_program_run(program), QM_ERR_ARGUMENT, "is for jobs");

    uint8_t *memory = malloc(bytes + 1);
    for (uint32_t round = 0; round < 3; round++) {
        qm_job *job = NULL;
        memset(out, 0, sizeof out);
        assert_ok(qm_program_prepare(program, memory + 1, &job));
        work_on_threads(job, round < 2 ? THREADS : 1);
        for (size_t i = 0; i < OUTPUTS; i++) {
            assert_true(out[i] == 2 * expected[i]);
        }
    }
    free(memory);
    qm_program_release(program);
    qm_buffer_release(a.buffer);
    qm_buffer_release(b.buffer);
    qm_buffer_release(c.buffer);
}

static void too_little_scratch_is_refused(void **state) {
    size_t least = 0;
    qm_job *job = NULL;
    assert_ok(qm_job_scratch(*state, 2, &least, NULL));
    assert_fails(qm_matmul_prepare(*state, &product, 2, out, least - 1, &job), QM_ERR_LIMIT,
                 "too few");
    assert_fails(qm_job_scratch(*state, 0, &least, NULL), QM_ERR_ARGUMENT, "threads");
}

static qm_plan explain(qm_device *device, const qm_product *asked) {
    qm_plan plan = {.size = sizeof plan};
    assert_ok(qm_matmul_explain(device, asked, &plan));
    return plan;
}

static void the_plan_counts_bytes_and_operations(void **state) {
    const qm_plan plan = explain(*state, &product);
    assert_int_equal(plan.blocks_per_row, DEPTH / 256);
    assert_int_equal(plan.operations, 2 * OUTPUTS * DEPTH);
    assert_int_equal(plan.bytes, ROWS * DEPTH / 256 * 144 + sizeof x + sizeof out);
    assert_true(plan.intensity == (double)plan.operations / (double)plan.bytes);
    assert_int_equal(plan.threads, THREADS);
}

static void small_products_stay_on_one_thread(void **state) {
    const qm_product small = {sizeof small, QM_TYPE_Q4_K, .rows = 16, .depth = 256, .tokens = 1};
    assert_int_equal(explain(*state, &small).threads, 1);
}

static void tiles_follow_the_size_of_l2(void **state) {
    (void)state;
    const qm_product large = {sizeof large, QM_TYPE_Q4_K, .rows = 8192, .depth = 4096,
                              .tokens = 512};
    size_t smaller = 0;
    for (size_t l2_bytes = 128 << 10; l2_bytes <= 2 << 20; l2_bytes *= 4) {
        qm_device *device = open_cpu(1, l2_bytes);
        const size_t working_set = explain(device, &large).working_set_bytes;
        assert_in_range(working_set, smaller + 1, l2_bytes);
        smaller = working_set;
        qm_device_close(device);
    }
}

static void an_overridden_tile_is_used_and_changes_no_bits(void **state) {
    qm_product tiled = product;
    tiled.tile = (qm_tile){.rows = 128, .tokens = 24, .depth = 256};
    const qm_plan plan = explain(*state, &tiled);
    assert_int_equal(plan.tile.rows, 128);
    assert_int_equal(plan.tile.tokens, qm_round_up(24, plan.register_tile.tokens));
    assert_int_equal(plan.tile.depth, 256);
    for (size_t i = 0; i < 2; i++) {
        memset(out, 0, sizeof out);
        assert_ok(qm_matmul(*state, &tiled));
        assert_memory_equal(out, expected, sizeof out);
        tiled.tile = (qm_tile){UINT32_MAX, UINT32_MAX, UINT32_MAX};
    }
}

static void bad_products_are_refused_with_the_cause(void **state) {
    qm_product bad = product;
    bad.depth = 100;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_ARGUMENT, "multiple of its block size, 256");
    assert_fails(qm_matmul_reference(&bad), QM_ERR_ARGUMENT, "block size");
    bad = product;
    bad.x = NULL;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_ARGUMENT, "x is null");
    bad = product;
    bad.out = x;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_ARGUMENT, "out overlaps x");
    bad = product;
    bad.type = QM_TYPE_I32;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_UNSUPPORTED, "i32");
    bad = product;
    bad.rows = SIZE_MAX / 2;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_ARGUMENT, "too large");
    bad = product;
    bad.size = 0;
    assert_fails(qm_matmul(*state, &bad), QM_ERR_ARGUMENT, "qm_product.size");
}

static void an_empty_product_needs_no_memory(void **state) {
    const qm_product empty = {sizeof empty, QM_TYPE_Q4_K, .depth = 256};
    assert_ok(qm_matmul(*state, &empty));
    assert_ok(qm_matmul_reference(&empty));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_call_agrees_with_the_reference),
        cmocka_unit_test(own_threads_and_scratch_give_the_same_bits),
        cmocka_unit_test(a_program_runs_again_and_again_on_own_threads),
        cmocka_unit_test(too_little_scratch_is_refused),
        cmocka_unit_test(the_plan_counts_bytes_and_operations),
        cmocka_unit_test(small_products_stay_on_one_thread),
        cmocka_unit_test(tiles_follow_the_size_of_l2),
        cmocka_unit_test(an_overridden_tile_is_used_and_changes_no_bits),
        cmocka_unit_test(bad_products_are_refused_with_the_cause),
        cmocka_unit_test(an_empty_product_needs_no_memory),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
