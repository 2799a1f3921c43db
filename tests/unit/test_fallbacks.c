/* Removing rows from the CPU's table: what is taken instead, and how that is made known. */
#include "base/common.h"
#include "format/format.h"
#include "support/testing.h"

#include <qmill/matmul.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 8, DEPTH = 256, MOST_TOKENS = 64 };

static size_t warnings;
static char last_warning[QM_ERROR_BYTES];

static void note_warning(const char *message, void *user) {
    (void)user;
    warnings++;
    snprintf(last_warning, sizeof last_warning, "%s", message);
}

static qm_device *open_cpu(const char *skip_kernels, bool strict) {
    const qm_device_options options = {sizeof options, .skip_kernels = skip_kernels,
                                       .strict = strict, .log = note_warning};
    qm_device *device = NULL;
    assert_ok(qm_device_open(NULL, &options, &device));
    warnings = 0;
    return device;
}

static float out[ROWS * MOST_TOKENS];

/* Ones times ones. */
static qm_product product_of(qm_type type, size_t tokens) {
    static float ones[DEPTH * MOST_TOKENS];
    static uint8_t weights[ROWS * DEPTH * sizeof(float)];
    for (size_t i = 0; i < QM_COUNT(ones); i++) {
        ones[i] = 1;
    }
    assert_ok(qm_encode_row(type, ones, ROWS * DEPTH, weights));
    memset(out, 0, sizeof out);
    return (qm_product){sizeof(qm_product), type, weights, ones, out, ROWS, DEPTH, tokens};
}

static qm_plan multiply(qm_device *device, qm_type type, size_t tokens) {
    const qm_product product = product_of(type, tokens);
    qm_plan plan = {.size = sizeof plan};
    assert_ok(qm_matmul(device, &product));
    assert_float_equal(out[ROWS * tokens - 1], DEPTH, DEPTH / 5);
    assert_ok(qm_matmul_explain(device, &product, &plan));
    return plan;
}

/* The counters, summed over the rows whose names start with `prefix`. */
static qm_kernel_info counters_of(const qm_device *device, const char *prefix) {
    qm_kernel_info sum = {0};
    for (size_t i = 0; i < qm_kernel_count(device); i++) {
        qm_kernel_info row = {.size = sizeof row};
        assert_ok(qm_kernel_get_info(device, i, &row));
        if (strncmp(row.name, prefix, strlen(prefix)) == 0) {
            sum.launches += row.launches;
            sum.fallbacks += row.fallbacks;
        }
    }
    return sum;
}

static void no_type_falls_back_where_its_rows_exist(void **state) {
    (void)state;
    qm_device *device = open_cpu(NULL, true);
    size_t products = 0;
    for (size_t i = 0; encodable_format_at(i) != NULL; i++) {
        for (size_t tokens = 1; tokens <= MOST_TOKENS; tokens *= 8, products++) {
            assert_false(multiply(device, encodable_format_at(i)->type, tokens).fallback);
        }
    }
    assert_int_equal(counters_of(device, "").launches, products);
    assert_int_equal(counters_of(device, "").fallbacks, 0);
    assert_int_equal(counters_of(device, "generic/").launches, 0);
    assert_int_equal(warnings, 0);
    qm_device_close(device);
}

static void the_last_fallback_is_reported_counted_and_warned_of_once(void **state) {
    (void)state;
    qm_device *device = open_cpu("matmul/q4_k,matmul/q8_0", false);
    multiply(device, QM_TYPE_Q4_K, 1);
    const qm_plan plan = multiply(device, QM_TYPE_Q4_K, MOST_TOKENS);
    assert_string_equal(plan.kernel, "generic/matmul");
    assert_true(plan.fallback);
    assert_string_equal(plan.rejections[plan.rejection_count - 1].kernel,
                        "portable/matmul/q4_k/gemv");
    assert_non_null(strstr(plan.rejections[plan.rejection_count - 1].reason, "skip"));
    assert_int_equal(counters_of(device, "generic/matmul").fallbacks, 2);
    assert_int_equal(warnings, 1);
    assert_non_null(strstr(last_warning, "q4_k matmul falls back"));

    assert_false(multiply(device, QM_TYPE_Q6_K, 1).fallback);
    assert_int_equal(warnings, 1);
    multiply(device, QM_TYPE_Q8_0, 1);
    assert_int_equal(warnings, 2);
    qm_device_close(device);
}

static void strict_mode_makes_a_slow_fallback_an_error(void **state) {
    (void)state;
    qm_device *device = open_cpu("matmul/q4_k", true);
    const qm_product product = product_of(QM_TYPE_Q4_K, 1);
    assert_fails(qm_matmul(device, &product), QM_ERR_UNSUPPORTED, "strict");
    assert_int_equal(counters_of(device, "").launches, 0);
    multiply(device, QM_TYPE_Q6_K, 1);
    qm_device_close(device);
}

static void a_fallback_to_a_fast_row_is_counted_without_a_warning(void **state) {
    (void)state;
    qm_device *device = open_cpu("/panel", true); /* the former name of "/gemm" */
    const qm_plan plan = multiply(device, QM_TYPE_Q4_K, MOST_TOKENS);
    assert_true(plan.fallback);
    assert_non_null(strstr(plan.kernel, "/gemv"));
    assert_int_equal(counters_of(device, plan.kernel).fallbacks, 1);
    assert_int_equal(warnings, 0);
    qm_device_close(device);
}

static void with_no_row_at_all_the_op_fails(void **state) {
    (void)state;
    qm_device *device = open_cpu("matmul", false);
    const qm_product product = product_of(QM_TYPE_Q4_K, 1);
    assert_fails(qm_matmul(device, &product), QM_ERR_UNSUPPORTED, "no kernel can launch");
    qm_device_close(device);
}

static void a_capped_instruction_set_is_used_and_is_no_fallback(void **state) {
    (void)state;
    setenv("QMILL_ISA", "portable", 1);
    qm_device *device = open_cpu(NULL, true);
    assert_string_equal(qm_device_get_info(device)->isa, "portable");
    assert_false(multiply(device, QM_TYPE_Q4_K, 1).fallback);
    assert_int_equal(counters_of(device, "portable/matmul/q4_k/gemv").launches, 1);
    qm_device_close(device);

    setenv("QMILL_ISA", "avx9", 1);
    assert_fails(qm_device_open(NULL, NULL, &device), QM_ERR_ARGUMENT, "'avx9'");
    unsetenv("QMILL_ISA");
}

static void a_misspelt_row_cannot_be_skipped(void **state) {
    (void)state;
    const qm_device_options options = {sizeof options, .skip_kernels = "q4_k,q9_k"};
    qm_device *device = NULL;
    assert_fails(qm_device_open(NULL, &options, &device), QM_ERR_ARGUMENT, "'q9_k'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_type_falls_back_where_its_rows_exist),
        cmocka_unit_test(the_last_fallback_is_reported_counted_and_warned_of_once),
        cmocka_unit_test(strict_mode_makes_a_slow_fallback_an_error),
        cmocka_unit_test(a_fallback_to_a_fast_row_is_counted_without_a_warning),
        cmocka_unit_test(with_no_row_at_all_the_op_fails),
        cmocka_unit_test(a_capped_instruction_set_is_used_and_is_no_fallback),
        cmocka_unit_test(a_misspelt_row_cannot_be_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
