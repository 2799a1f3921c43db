/* Scratch changes tiling, and never what can run or what comes out. */
#include "base/random.h"
#include "support/tasks.h"

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, SMALL_BUDGET = 256 << 10, LONG = 32768 };

static qm_status open_with_budget(size_t budget, qm_device **device) {
    const qm_device_options options = {sizeof options, THREADS, .scratch_bytes = budget};
    return qm_device_open("cpu", &options, device);
}

/* A tensor without a buffer, and its bytes. */
typedef struct array {
    qm_tensor view;
    uint8_t *data;
} array;

static array new_array(qm_type type, size_t columns, size_t rows, size_t slices) {
    const qm_tensor view = qm_tensor_view(NULL, 0, type, columns, rows, slices);
    return (array){view, calloc(1, view.stride[3])};
}

static array random_array(qm_type type, size_t columns, size_t rows, size_t slices, uint64_t seed) {
    const array a = new_array(type, columns, rows, slices);
    float values[256];
    for (size_t row = 0; row < rows * slices; row++) {
        for (size_t i = 0; i < columns; i++) {
            values[i] = qm_random_signed(&seed);
        }
        assert_ok(qm_encode_row(type, values, columns, a.data + row * a.view.stride[1]));
    }
    return a;
}

static qm_tensor wrap(qm_device *device, const array *a) {
    qm_tensor view = a->view;
    assert_ok(qm_buffer_wrap(device, a->data, view.stride[3], &view.buffer));
    return view;
}

static void run_with_budget(size_t budget, qm_op_kind kind, const array *in, size_t count,
                            const array *out) {
    qm_device *device = NULL;
    assert_ok(open_with_budget(budget, &device));
    assert_true(budget == 0 || qm_device_get_info(device)->scratch_bytes <= budget);
    const qm_tensor result = wrap(device, out);
    qm_tensor views[QM_OP_INPUTS];
    qm_op op = {sizeof op, kind, &result};
    for (size_t i = 0; i < count; i++) {
        views[i] = wrap(device, &in[i]);
        op.in[i] = &views[i];
    }
    assert_ok(qm_op_run(device, &op));
    for (size_t i = 0; i < count; i++) {
        qm_buffer_release(views[i].buffer);
    }
    qm_buffer_release(result.buffer);
    qm_device_close(device);
}

static size_t least_budget(void) {
    qm_device *device = open_cpu(THREADS, 1);
    const size_t least = qm_device_get_info(device)->least_scratch_bytes;
    qm_device_close(device);
    return least;
}

/* Frees the arrays. */
static void check_same_bits(qm_op_kind kind, const array *in, size_t count, array plenty) {
    const size_t bytes = plenty.view.stride[3];
    run_with_budget(0, kind, in, count, &plenty);
    assert_true(((const float *)plenty.data)[bytes / sizeof(float) - 1] != 0);
    const size_t budgets[] = {SMALL_BUDGET, least_budget()};
    for (size_t i = 0; i < 2; i++) {
        const array tight = {plenty.view, calloc(1, bytes)};
        run_with_budget(budgets[i], kind, in, count, &tight);
        assert_memory_equal(tight.data, plenty.data, bytes);
        free(tight.data);
    }
    for (size_t i = 0; i < count; i++) {
        free(in[i].data);
    }
    free(plenty.data);
}

static void a_matmul_of_32768_tokens_runs_in_256_kib(void **state) {
    (void)state;
    enum { DEPTH = 256, ROWS = 19 };
    const array in[] = {
        random_array(QM_TYPE_Q4_K, DEPTH, ROWS, 1, 1),
        random_array(QM_TYPE_F32, DEPTH, LONG, 1, 2),
    };
    check_same_bits(QM_OP_MATMUL, in, 2, new_array(QM_TYPE_F32, ROWS, LONG, 1));
}

static void attention_over_32768_positions_runs_in_256_kib(void **state) {
    (void)state;
    enum { HEAD_SIZE = 64, HEADS = 4, TOKENS = 9 };
    static const size_t batches[] = {1, TOKENS};
    for (size_t i = 0; i < 2; i++) {
        const size_t tokens = batches[i];
        const array in[] = {
            random_array(QM_TYPE_F32, HEAD_SIZE, HEADS, tokens, 1),
            random_array(QM_TYPE_F16, HEAD_SIZE, LONG, 1, 2),
            random_array(QM_TYPE_F16, HEAD_SIZE, LONG, 1, 3),
            new_array(QM_TYPE_I32, tokens, 1, 1),
        };
        for (size_t token = 0; token < tokens; token++) {
            ((int32_t *)in[3].data)[token] = (int32_t)(LONG - tokens + token);
        }
        check_same_bits(QM_OP_ATTENTION, in, 4, new_array(QM_TYPE_F32, HEAD_SIZE, HEADS, tokens));
    }
}

static void too_small_a_budget_is_told_the_least(void **state) {
    (void)state;
    char least[32];
    snprintf(least, sizeof least, "is %zu bytes", least_budget());
    qm_device *device = NULL;
    assert_fails(open_with_budget(least_budget() - 1, &device), QM_ERR_LIMIT, least);
    assert_null(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matmul_of_32768_tokens_runs_in_256_kib),
        cmocka_unit_test(attention_over_32768_positions_runs_in_256_kib),
        cmocka_unit_test(too_small_a_budget_is_told_the_least),
    };
    fail_on_hang();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
