/* Every architecture, format and batch size, planned for a GPU that is not present. */
#include "backend/gpu/gpu.h"
#include "support/testing.h"

#include <qmill/plan.h>

#include <string.h>

enum { DEPTH = 512, ROWS = 96, EXPERTS = 4, MOST_TOKENS = 300 };

static qm_device *open_absent(const char *arch, size_t local_bytes, const char *skipped) {
    const qm_device_options options = {.size = sizeof options,
                                       .arch = arch,
                                       .scratch_bytes = local_bytes,
                                       .skip_kernels = skipped};
    qm_device *device = NULL;
    assert_ok(qm_device_create(&qm_absent_gpu_backend, &options, &device));
    return device;
}

/* For matmul_id, that many tokens for each expert. */
static qm_plan plan_product(qm_device *device, qm_op_kind kind, qm_type type, size_t tokens) {
    const size_t experts = kind == QM_OP_MATMUL_ID ? EXPERTS : 1;
    const qm_tensor weights = qm_tensor_view(NULL, 0, type, DEPTH, ROWS, experts);
    const qm_tensor ids = qm_tensor_view(NULL, 0, QM_TYPE_I32, experts, tokens, 1);
    const size_t slots = experts > 1 ? experts : tokens;
    const size_t slices = experts > 1 ? tokens : 1;
    const qm_tensor x = qm_tensor_view(NULL, 0, QM_TYPE_F32, DEPTH, slots, slices);
    const qm_tensor out = qm_tensor_view(NULL, 0, QM_TYPE_F32, ROWS, slots, slices);
    const qm_op op = {sizeof op, kind, &out, {&weights, &x, experts > 1 ? &ids : NULL}};
    qm_plan plan = {.size = sizeof plan};
    assert_ok(qm_op_explain(device, &op, &plan));
    return plan;
}

/* The first product for the batch that fits, or NULL. `lost` tells if a better one did not. */
static const qm_gpu_product *best_that_fits(const qm_gpu_arch *arch, qm_type type, size_t tokens,
                                            size_t local_bytes, bool *lost) {
    for (const qm_gpu_product *product = arch->products; product->name != NULL; product++) {
        const qm_gpu_recipe recipe = {.body = product->body, .type = type, .shape = product->shape};
        if (tokens >= product->least_tokens) {
            if (qm_gpu_local_bytes(&recipe) <= local_bytes) {
                return product;
            }
            *lost = true;
        }
    }
    return NULL;
}

/* Returns the number of fallbacks. */
static size_t walk_batches(qm_device *device, const qm_gpu_arch *arch, qm_op_kind kind,
                           const qm_format *format) {
    const size_t local_bytes = qm_device_get_info(device)->scratch_bytes;
    size_t fallbacks = 0;
    for (size_t tokens = 1; tokens <= MOST_TOKENS; tokens++) {
        const qm_plan plan = plan_product(device, kind, format->type, tokens);
        assert_true(plan.private_bytes <= local_bytes);
        bool lost = false;
        if (format->block_size > 1) {
            const qm_gpu_product *best =
                best_that_fits(arch, format->type, tokens, local_bytes, &lost);
            assert_non_null(best);
            assert_string_equal(strrchr(plan.kernel, '/') + 1, best->name);
        }
        assert_int_equal(plan.fallback, lost);
        assert_true(!lost ||
                    strstr(plan.rejections[plan.rejection_count - 1].reason, "scratch") != NULL);
        fallbacks += lost;
    }
    return fallbacks;
}

static size_t walk_table(const qm_gpu_arch *arch, size_t local_bytes) {
    qm_device *device = open_absent(arch->name, local_bytes, NULL);
    size_t fallbacks = 0;
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        fallbacks += walk_batches(device, arch, QM_OP_MATMUL, qm_format_at(i));
        fallbacks += walk_batches(device, arch, QM_OP_MATMUL_ID, qm_format_at(i));
    }
    qm_device_close(device);
    return fallbacks;
}

static void every_product_takes_its_best_row(void **state) {
    (void)state;
    size_t count = 0;
    for (; qm_gpu_arch_at(count) != NULL; count++) {
        assert_int_equal(walk_table(qm_gpu_arch_at(count), 0), 0);
    }
    assert_int_equal(count, 8);
}

static void with_less_local_memory_none_loses_a_row_that_fits(void **state) {
    (void)state;
    for (size_t i = 0; qm_gpu_arch_at(i) != NULL; i++) {
        assert_true(walk_table(qm_gpu_arch_at(i), 16 << 10) > 0);
        walk_table(qm_gpu_arch_at(i), 24 << 10);
    }
}

static void with_no_row_it_decodes_and_says_why(void **state) {
    (void)state;
    for (size_t i = 0; qm_gpu_arch_at(i) != NULL; i++) {
        qm_device *device = open_absent(qm_gpu_arch_at(i)->name, 16 << 10, "/vector");
        const qm_plan plan = plan_product(device, QM_OP_MATMUL, QM_TYPE_TQ4_1S, 8);
        assert_string_equal(plan.kernel, "generic/matmul/tq4_1s/float");
        assert_true(plan.fallback);
        assert_non_null(strstr(plan.rejections[plan.rejection_count - 1].reason, "skip"));
        qm_device_close(device);
    }
}

static void new_hardware_takes_a_relatives_table(void **state) {
    (void)state;
    assert_string_equal(qm_gpu_arch_for("sm_89")->name, "sm_80");
    assert_string_equal(qm_gpu_arch_for("sm_90")->name, "sm_90");
    assert_string_equal(qm_gpu_arch_for("gfx942")->name, "gfx90a");
    assert_string_equal(qm_gpu_arch_for("gfx1151")->name, "gfx1100");
    assert_string_equal(qm_gpu_arch_for("mali")->name, "opencl");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_product_takes_its_best_row),
        cmocka_unit_test(with_less_local_memory_none_loses_a_row_that_fits),
        cmocka_unit_test(with_no_row_it_decodes_and_says_why),
        cmocka_unit_test(new_hardware_takes_a_relatives_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
