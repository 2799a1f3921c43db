/* Matmuls of one input share its quantization, and that never changes their bits. */
#include "base/random.h"
#include "format/format.h"
#include "runtime/program.h"
#include "support/testing.h"

#include <stdlib.h>
#include <string.h>

enum { DEPTH = 256, MOST_TOKENS = 40, SLOTS = 5, SLOT_FLOATS = DEPTH * MOST_TOKENS, MOST_OPS = 3 };

/* Slot `out` becomes `rows` rows of weights times slot `x`. */
typedef struct product {
    qm_type type;
    size_t rows;
    size_t x;
    size_t out;
} product;

typedef struct rig {
    qm_device *device;
    qm_buffer *slots;
    float memory[SLOTS * SLOT_FLOATS];
    float expected[SLOTS * SLOT_FLOATS];
    uint8_t blocks[MOST_OPS][DEPTH * DEPTH * sizeof(float)];
} rig;

static void fill(float *values, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count; i++) {
        values[i] = qm_random_signed(&seed) / 8;
    }
}

static int set_up(void **state) {
    rig *r = calloc(1, sizeof *r);
    const qm_device_options options = {sizeof options, .threads = 3};
    assert_ok(qm_device_open(NULL, &options, &r->device));
    assert_ok(qm_buffer_wrap(r->device, r->memory, sizeof r->memory, &r->slots));
    *state = r;
    return 0;
}

static int tear_down(void **state) {
    rig *r = *state;
    qm_buffer_release(r->slots);
    qm_device_close(r->device);
    free(r);
    return 0;
}

static qm_tensor load_weights(rig *r, const product *p, size_t index) {
    static float values[DEPTH * DEPTH];
    fill(values, DEPTH * p->rows, index + 2);
    assert_ok(qm_encode_row(p->type, values, DEPTH * p->rows, r->blocks[index]));
    const qm_gguf_tensor source = {
        "w", p->type, 2, {DEPTH, p->rows, 1, 1}, r->blocks[index], sizeof r->blocks[index]};
    qm_tensor weights;
    assert_ok(qm_weights_load(r->device, &source, 0, &weights));
    return weights;
}

static qm_tensor slot_view(const rig *r, size_t slot, size_t columns, size_t tokens) {
    return qm_tensor_view(r->slots, slot * SLOT_FLOATS * sizeof(float), QM_TYPE_F32, columns,
                          tokens, 1);
}

/* Runs the products one by one and then as a program, and compares all the memory. Returns how many
 * worked from an earlier one's activations. */
static size_t count_shared(rig *r, const product *products, size_t count, size_t tokens) {
    qm_program *program = NULL;
    assert_ok(qm_program_create(r->device, &program));
    fill(r->memory, QM_COUNT(r->memory), 1);
    for (size_t i = 0; i < count; i++) {
        const qm_tensor weights = load_weights(r, &products[i], i);
        const qm_tensor x = slot_view(r, products[i].x, DEPTH, tokens);
        const qm_tensor out = slot_view(r, products[i].out, products[i].rows, tokens);
        const qm_op op = {sizeof op, QM_OP_MATMUL, &out, {&weights, &x}};
        assert_ok(qm_op_run(r->device, &op));
        assert_ok(qm_program_add(program, &op));
        qm_buffer_release(weights.buffer);
    }
    memcpy(r->expected, r->memory, sizeof r->memory);
    fill(r->memory, QM_COUNT(r->memory), 1);
    assert_ok(qm_program_run(program));
    assert_memory_equal(r->memory, r->expected, sizeof r->memory);

    size_t shared = 0;
    for (size_t i = 0; i < count; i++) {
        shared += program->steps[i].tiling.fusion == QM_FUSION_SHARED_INPUT;
    }
    qm_program_release(program);
    return shared;
}

static void projections_of_one_input_share_it(void **state) {
    const product qkv[] = {
        {QM_TYPE_Q4_K, 256, 0, 1}, {QM_TYPE_Q4_K, 64, 0, 2}, {QM_TYPE_Q4_K, 8, 0, 3}};
    assert_int_equal(count_shared(*state, qkv, 3, 1), 2);
    assert_int_equal(count_shared(*state, qkv, 3, 4), 2);
    count_shared(*state, qkv, 3, MOST_TOKENS);
}

static void any_two_types_keep_their_bits(void **state) {
    for (size_t i = 0; encodable_format_at(i) != NULL; i++) {
        for (size_t j = 0; encodable_format_at(j) != NULL; j++) {
            const product pair[] = {{encodable_format_at(i)->type, 3, 0, 1},
                                    {encodable_format_at(j)->type, 5, 0, 2}};
            count_shared(*state, pair, 2, 2);
            count_shared(*state, pair, 2, 20);
        }
    }
}

static void a_small_product_joins_the_team_of_a_large_one(void **state) {
    const product small_then_large[] = {{QM_TYPE_Q8_0, 8, 0, 1}, {QM_TYPE_Q8_0, 256, 0, 2}};
    assert_int_equal(count_shared(*state, small_then_large, 2, 4), 1);
}

static void dependent_products_do_not_share(void **state) {
    const product chain[] = {{QM_TYPE_Q8_0, 256, 0, 1}, {QM_TYPE_Q8_0, 256, 1, 2}};
    assert_int_equal(count_shared(*state, chain, 2, 4), 0);
    const product same_output[] = {{QM_TYPE_Q8_0, 256, 0, 1}, {QM_TYPE_Q8_0, 256, 0, 1}};
    assert_int_equal(count_shared(*state, same_output, 2, 4), 0);
    const product third_overwrites_first[] = {
        {QM_TYPE_Q8_0, 256, 0, 1}, {QM_TYPE_Q8_0, 256, 0, 2}, {QM_TYPE_Q8_0, 256, 0, 1}};
    assert_int_equal(count_shared(*state, third_overwrites_first, 3, 4), 1);
}

static void an_empty_product_leaves_nothing_to_share(void **state) {
    const product empty_first[] = {{QM_TYPE_Q8_0, 0, 0, 1}, {QM_TYPE_Q8_0, 8, 0, 2}};
    assert_int_equal(count_shared(*state, empty_first, 2, 1), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(projections_of_one_input_share_it),
        cmocka_unit_test(any_two_types_keep_their_bits),
        cmocka_unit_test(a_small_product_joins_the_team_of_a_large_one),
        cmocka_unit_test(dependent_products_do_not_share),
        cmocka_unit_test(an_empty_product_leaves_nothing_to_share),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
