/* The planner's guards, on a table of two made-up rows. */
#include "plan/planner.h"
#include "support/testing.h"

#include <string.h>

static const qm_limits limits = {.threads = 2, .shared_bytes = 1000, .private_bytes = 100};

/* The kernel's "code" is the tiling that it asks for. */
static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *given) {
    (void)op;
    (void)given;
    return code ? *(const qm_tiling *)code : (qm_tiling){.stages = 1};
}

static const qm_schedule schedule = {.cut = cut};

static qm_op_desc matmul(void) {
    const qm_tensor weights = qm_tensor_view(NULL, 0, QM_TYPE_F16, 96, 8, 1);
    const qm_tensor x = qm_tensor_view(NULL, 0, QM_TYPE_F32, 96, 4, 1);
    const qm_tensor out = qm_tensor_view(NULL, 0, QM_TYPE_F32, 8, 4, 1);
    return (qm_op_desc){.kind = QM_OP_MATMUL,
                        .out = qm_operand_of(&out),
                        .in = {qm_operand_of(&weights), qm_operand_of(&x)}};
}

/* Plans the op with `fast` before a row that takes anything. `reason` is part of why `fast` must be
 * rejected, or NULL if it must be taken. */
static void expect(qm_kernel fast, qm_op_desc op, const char *reason, bool fallback) {
    const qm_kernel any = {"any", .type = QM_EVERY_TYPE, .lanes = QM_EVERY_LAYOUT};
    memcpy(fast.name, "fast", sizeof "fast");
    fast.type = QM_TYPE_F16;
    fast.schedule = &schedule;
    qm_table table = {0};
    assert_ok(qm_table_add(&table, &fast));
    assert_ok(qm_table_add(&table, &any));

    qm_step step = {.op = op};
    qm_plan plan;
    assert_ok(qm_plan_step(&table, &limits, &step, NULL));
    qm_plan_describe(&table, &limits, &step, &plan);
    assert_string_equal(plan.kernel, reason ? "any" : "fast");
    assert_int_equal(plan.fallback, fallback);
    assert_int_equal(plan.rejection_count, reason != NULL);
    if (reason != NULL) {
        assert_string_equal(plan.rejections[0].kernel, "fast");
        assert_non_null(strstr(plan.rejections[0].reason, reason));
    }
    qm_table_free(&table);
}

static void expect_taken(qm_kernel fast, qm_op_desc op) {
    expect(fast, op, NULL, false);
}

static void a_missing_instruction_set_is_no_fallback(void **state) {
    (void)state;
    expect((qm_kernel){.unusable = "no AVX9", .for_other_cpus = true}, matmul(), "no AVX9", false);
    expect((qm_kernel){.unusable = "skipped"}, matmul(), "skipped", true);
}

static void a_small_batch_is_no_fallback(void **state) {
    (void)state;
    expect_taken((qm_kernel){.least_tokens = 4}, matmul());
    expect((qm_kernel){.least_tokens = 5}, matmul(), "larger batches", false);
}

static void the_shape_is_guarded(void **state) {
    (void)state;
    expect_taken((qm_kernel){.depth_step = 32}, matmul());
    expect((qm_kernel){.depth_step = 64}, matmul(), "row length", true);
}

static void offsets_and_strides_are_guarded(void **state) {
    (void)state;
    qm_op_desc op = matmul();
    expect_taken((qm_kernel){.alignment = 64}, op);
    expect((qm_kernel){.alignment = 128}, op, "aligned", true);
    op.in[0].offset = 32;
    expect((qm_kernel){.alignment = 64}, op, "aligned", true);
}

static void both_kinds_of_scratch_are_guarded(void **state) {
    (void)state;
    expect_taken((qm_kernel){.code = &(qm_tiling){.shared_bytes = 1000, .private_bytes = 100}},
                 matmul());
    expect((qm_kernel){.code = &(qm_tiling){.shared_bytes = 1001}}, matmul(), "scratch", true);
    expect((qm_kernel){.code = &(qm_tiling){.private_bytes = 101}}, matmul(), "scratch", true);
}

static void the_layout_is_guarded(void **state) {
    (void)state;
    qm_op_desc op = matmul();
    expect_taken((qm_kernel){.lanes = 16}, op);
    op.in[0].lanes = 8;
    expect_taken((qm_kernel){.lanes = 8}, op);
    expect((qm_kernel){.lanes = 16}, op, "packed for another kernel", true);
}

static void a_slow_row_for_a_type_without_one_is_a_fallback(void **state) {
    (void)state;
    qm_table table = {0};
    qm_step step = {.op = matmul()};
    assert_ok(qm_table_add(&table, &(qm_kernel){"q8_0", .type = QM_TYPE_Q8_0}));
    assert_fails(qm_plan_step(&table, &limits, &step, NULL), QM_ERR_UNSUPPORTED, "no kernel");
    assert_ok(qm_table_add(&table, &(qm_kernel){"slow", .type = QM_EVERY_TYPE, .slow = true}));
    assert_ok(qm_plan_step(&table, &limits, &step, NULL));
    assert_string_equal(step.kernel->name, "slow");
    assert_non_null(step.fallback);
    qm_table_free(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_instruction_set_is_no_fallback),
        cmocka_unit_test(a_small_batch_is_no_fallback),
        cmocka_unit_test(the_shape_is_guarded),
        cmocka_unit_test(offsets_and_strides_are_guarded),
        cmocka_unit_test(both_kinds_of_scratch_are_guarded),
        cmocka_unit_test(the_layout_is_guarded),
        cmocka_unit_test(a_slow_row_for_a_type_without_one_is_a_fallback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
