/* What the tables choose, for a GPU that is not present. */
#include "backend/gpu/gpu.h"
#include "support/testing.h"

#include <qmill/plan.h>

#include <string.h>

enum { DEPTH = 4096, ROWS = 4096, EXPERTS = 4, HEADS = 32, KV_HEADS = 8 };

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

typedef struct choice {
    const char *arch;
    qm_type type;
    size_t tokens;
    const char *entry;
    size_t rows;
    size_t local_bytes;
    size_t splits;
} choice;

/* The absent GPU has 64 units. */
static void products_take_the_expected_tiles(void **state) {
    (void)state;
    static const choice choices[] = {
        {"sm_90", QM_TYPE_Q4_K, 1, "vector1", 8, 512, 1},
        {"sm_90", QM_TYPE_Q4_K, 7, "vector4", 8, 2048, 1},
        {"sm_90", QM_TYPE_Q4_K, 8, "tile32", 128, 56320, 4},
        {"sm_90", QM_TYPE_Q4_K, 64, "tile32", 128, 56320, 2},
        {"sm_90", QM_TYPE_Q4_K, 65, "tile128", 128, 90112, 2},
        {"sm_90", QM_TYPE_Q2_K, 512, "tile128", 128, 122880, 1},
        {"sm_90", QM_TYPE_TQ3_1S, 512, "tile128", 128, 90112, 1},
        {"sm_90", QM_TYPE_BF16, 512, "tile128", 128, 73728, 1},
        {"sm_90", QM_TYPE_F16, 7, "float", 4, 512, 1},
        {"sm_90", QM_TYPE_F32, 512, "float", 4, 512, 1},
        {"sm_80", QM_TYPE_Q4_K, 512, "tile128", 128, 90112, 1},
        {"sm_80", QM_TYPE_Q2_K, 512, "tile128", 128, 61440, 1}, /* only one buffer fits */
        {"sm_80", QM_TYPE_Q8_0, 16, "tile32", 64, 27648, 3},
        {"sm_61", QM_TYPE_Q4_K, 33, "tile64", 128, 33792, 2},
        {"gfx90a", QM_TYPE_Q4_K, 512, "tile128", 128, 45056, 1},
        {"gfx1030", QM_TYPE_Q8_0, 512, "tile64", 128, 55296, 1},
        {"gfx1100", QM_TYPE_F16, 512, "tile64", 128, 55296, 1},
        {"gfx1201", QM_TYPE_Q6_K, 512, "tile64", 128, 33792, 1},
        {"xe", QM_TYPE_Q4_K, 512, "tile64", 64, 45056, 1},
        {"opencl", QM_TYPE_Q4_K, 512, "tile32", 64, 16896, 1},
    };
    for (const choice *c = choices; c < choices + QM_COUNT(choices); c++) {
        qm_device *device = open_absent(c->arch, 0, NULL);
        const qm_plan plan = plan_product(device, QM_OP_MATMUL, c->type, c->tokens);
        assert_string_equal(strrchr(plan.kernel, '/') + 1, c->entry);
        assert_int_equal(plan.tile.rows, c->rows);
        assert_int_equal(plan.private_bytes, c->local_bytes);
        assert_int_equal(plan.stages, c->splits);
        const qm_plan experts = plan_product(device, QM_OP_MATMUL_ID, c->type, c->tokens);
        assert_string_equal(strrchr(experts.kernel, '/') + 1, c->entry);
        qm_device_close(device);
    }
}

static void every_tile_fits_its_own_architecture(void **state) {
    (void)state;
    static const size_t batches[] = {1, 2, 8, 512};
    for (size_t i = 0; qm_gpu_arch_at(i) != NULL; i++) {
        qm_device *device = open_absent(qm_gpu_arch_at(i)->name, 0, NULL);
        for (size_t n = 0; qm_format_at(n / QM_COUNT(batches)) != NULL; n++) {
            const qm_type type = qm_format_at(n / QM_COUNT(batches))->type;
            const size_t tokens = batches[n % QM_COUNT(batches)];
            assert_false(plan_product(device, QM_OP_MATMUL, type, tokens).fallback);
        }
        qm_device_close(device);
    }
}

static void with_less_local_memory_a_smaller_tile_takes_over(void **state) {
    (void)state;
    static const struct {
        size_t local_bytes;
        const char *kernel;
        bool fallback;
    } choices[] = {
        {48 << 10, "sm_80/matmul/q4_k/tile128", false},
        {32 << 10, "sm_80/matmul/q4_k/tile32", true},
        {16 << 10, "sm_80/matmul/q4_k/vector4", true},
    };
    for (size_t i = 0; i < QM_COUNT(choices); i++) {
        qm_device *device = open_absent("sm_80", choices[i].local_bytes, NULL);
        const qm_plan plan = plan_product(device, QM_OP_MATMUL, QM_TYPE_Q4_K, 512);
        assert_string_equal(plan.kernel, choices[i].kernel);
        assert_int_equal(plan.fallback, choices[i].fallback);
        qm_device_close(device);
    }
}

static void attention_takes_tiles_for_a_prompt_in_an_f16_cache(void **state) {
    (void)state;
    static const struct {
        const char *arch;
        qm_type cache;
        size_t head;
        size_t tokens;
        const char *kernel;
    } choices[] = {
        {"sm_90", QM_TYPE_F16, 128, 1, "sm_90/attention/queries4"},
        {"sm_90", QM_TYPE_F16, 128, 15, "sm_90/attention/queries8"},
        {"sm_90", QM_TYPE_F16, 128, 16, "sm_90/attention/head128"},
        {"sm_90", QM_TYPE_F16, 64, 512, "sm_90/attention/head64"},
        {"sm_90", QM_TYPE_F16, 576, 512, "sm_90/attention/queries8"},
        {"sm_90", QM_TYPE_Q8_0, 128, 512, "sm_90/attention/queries8"},
        {"sm_80", QM_TYPE_F16, 256, 512, "sm_80/attention/head256"},
        {"gfx90a", QM_TYPE_F16, 256, 512, "gfx90a/attention/head256"},
        {"gfx1100", QM_TYPE_F16, 96, 512, "gfx1100/attention/head128"},
        {"gfx1030", QM_TYPE_F16, 128, 512, "gfx1030/attention/queries8"},
    };
    for (size_t i = 0; i < QM_COUNT(choices); i++) {
        const size_t head = choices[i].head;
        const qm_tensor q = qm_tensor_view(NULL, 0, QM_TYPE_F32, head, HEADS, choices[i].tokens);
        const qm_tensor cache = qm_tensor_view(NULL, 0, choices[i].cache, head, 1024, KV_HEADS);
        const qm_tensor positions = qm_tensor_view(NULL, 0, QM_TYPE_I32, choices[i].tokens, 1, 1);
        const qm_op op = {sizeof op, QM_OP_ATTENTION, &q, {&q, &cache, &cache, &positions}};
        qm_device *device = open_absent(choices[i].arch, 0, NULL);
        qm_plan plan = {.size = sizeof plan};
        assert_ok(qm_op_explain(device, &op, &plan));
        assert_string_equal(plan.kernel, choices[i].kernel);
        assert_false(plan.fallback);
        qm_device_close(device);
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
    assert_string_equal(qm_gpu_arch_for("sm_75")->name, "sm_61");
    assert_string_equal(qm_gpu_arch_for("sm_120")->name, "sm_80");
    assert_string_equal(qm_gpu_arch_for("gfx906")->name, "gfx1030");
    assert_string_equal(qm_gpu_arch_for("sm_89")->name, "sm_80");
    assert_string_equal(qm_gpu_arch_for("sm_90")->name, "sm_90");
    assert_string_equal(qm_gpu_arch_for("gfx942")->name, "gfx90a");
    assert_string_equal(qm_gpu_arch_for("gfx1151")->name, "gfx1100");
    assert_string_equal(qm_gpu_arch_for("mali")->name, "opencl");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_take_the_expected_tiles),
        cmocka_unit_test(every_tile_fits_its_own_architecture),
        cmocka_unit_test(with_less_local_memory_a_smaller_tile_takes_over),
        cmocka_unit_test(attention_takes_tiles_for_a_prompt_in_an_f16_cache),
        cmocka_unit_test(with_no_row_it_decodes_and_says_why),
        cmocka_unit_test(new_hardware_takes_a_relatives_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
