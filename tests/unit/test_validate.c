/* Ops that are wrong are refused before they run, with the operand and the rule. */
#include "support/testing.h"

#include <qmill/plan.h>

enum { BUFFER_BYTES = 1 << 20, SLOT_BYTES = 1 << 16 };

static qm_device *device;
static qm_buffer *buffer;

static int set_up(void **state) {
    (void)state;
    assert_ok(qm_device_open(NULL, NULL, &device));
    assert_ok(qm_buffer_create(device, BUFFER_BYTES, &buffer));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    qm_buffer_release(buffer);
    qm_device_close(device);
    return 0;
}

/* An op with its tensors, each in a slot of its own in the one buffer. */
typedef struct draft {
    qm_op op;
    qm_tensor out;
    qm_tensor in[QM_OP_INPUTS];
} draft;

static qm_tensor view(size_t slot, qm_type type, size_t columns, size_t rows, size_t slices) {
    return qm_tensor_view(buffer, slot * SLOT_BYTES, type, columns, rows, slices);
}

static qm_tensor floats(size_t slot, size_t columns, size_t rows, size_t slices) {
    return view(slot, QM_TYPE_F32, columns, rows, slices);
}

static qm_status run(draft d) {
    d.op.size = sizeof d.op;
    d.op.out = &d.out;
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        d.op.in[i] = d.in[i].buffer ? &d.in[i] : NULL;
    }
    return qm_op_run(device, &d.op);
}

static draft matmul(void) {
    const draft d = {.op.kind = QM_OP_MATMUL,
                     .out = floats(0, 8, 3, 4),
                     .in = {view(1, QM_TYPE_Q8_0, 64, 8, 2), floats(2, 64, 3, 4)}};
    assert_ok(run(d));
    return d;
}

static void operands_must_be_those_of_the_op(void **state) {
    (void)state;
    draft d = matmul();
    d.in[1].buffer = NULL;
    d.op.label = "ffn_up";
    assert_fails(run(d), QM_ERR_ARGUMENT, "matmul 'ffn_up': x is missing");
    d = matmul();
    d.in[2] = floats(3, 1, 1, 1);
    assert_fails(run(d), QM_ERR_ARGUMENT, "too many inputs");
    d = matmul();
    d.in[1].type = QM_TYPE_F16;
    assert_fails(run(d), QM_ERR_ARGUMENT, "x must be f32, not f16");
    d = matmul();
    d.in[0].type = 12345;
    assert_fails(run(d), QM_ERR_UNSUPPORTED, "unknown type 12345");
    d = matmul();
    d.op.kind = (qm_op_kind)99;
    assert_fails(run(d), QM_ERR_ARGUMENT, "unknown kind of op");
}

static void shapes_must_agree(void **state) {
    (void)state;
    draft d = matmul();
    d.in[1].shape[0] = 32;
    assert_fails(run(d), QM_ERR_ARGUMENT,
                 "dimension 0 of x is 32, but to fit weights it must be 64");
    d = matmul();
    d.in[0].shape[0] = 48;
    assert_fails(run(d), QM_ERR_ARGUMENT, "q8_0 needs a multiple of its block size, 32");
    d = matmul();
    d.in[0].shape[2] = 3;
    assert_fails(run(d), QM_ERR_ARGUMENT, "multiples of those of the weights");
    d.in[0].shape[2] = 0;
    assert_fails(run(d), QM_ERR_ARGUMENT, "multiples of those of the weights");
}

static void views_must_stay_inside_their_buffers(void **state) {
    (void)state;
    draft d = matmul();
    d.out.offset = BUFFER_BYTES - d.out.stride[3];
    assert_ok(run(d));
    d.out.offset += sizeof(float);
    assert_fails(run(d), QM_ERR_ARGUMENT, "in a buffer of");
    d.out.offset = UINT64_MAX - 3;
    assert_fails(run(d), QM_ERR_ARGUMENT, "in a buffer of");
    d = matmul();
    d.in[1].stride[1] = UINT64_C(1) << 63; /* twice this wraps around to zero */
    assert_fails(run(d), QM_ERR_ARGUMENT, "in a buffer of");
    d = matmul();
    d.in[1].offset += 2;
    assert_fails(run(d), QM_ERR_ARGUMENT, "x is not aligned");
}

static void outputs_must_not_overlap(void **state) {
    (void)state;
    draft d = matmul();
    d.out.stride[2] = d.out.stride[1];
    assert_fails(run(d), QM_ERR_ARGUMENT, "the rows of out overlap");
    d = matmul();
    d.out.offset = d.in[0].offset + 64;
    assert_fails(run(d), QM_ERR_ARGUMENT, "out overlaps weights");

    d = (draft){{.kind = QM_OP_ADD}, floats(0, 8, 2, 1), {floats(0, 8, 2, 1), floats(1, 8, 1, 1)}};
    assert_ok(run(d));
    d.out.offset += sizeof(float);
    assert_fails(run(d), QM_ERR_ARGUMENT, "out overlaps a");
}

static void each_op_keeps_its_own_rules(void **state) {
    (void)state;
    const qm_tensor out = floats(0, 8, 6, 2);
    const qm_tensor x = floats(1, 8, 6, 2);
    const qm_tensor positions = view(2, QM_TYPE_I32, 2, 1, 1);
    const qm_tensor cache = view(3, QM_TYPE_F16, 8, 16, 4);
    const qm_tensor shared = view(3, QM_TYPE_F16, 8, 16, 2);
    qm_tensor repeated = shared;
    repeated.stride[1] = 0;
    const qm_tensor wide_cache = view(3, QM_TYPE_F16, 577, 1, 1);
    const struct {
        draft draft;
        const char *words;
    } cases[] = {
        {{{.kind = QM_OP_RMS_NORM, .epsilon = -1}, out, {x, floats(2, 8, 1, 1)}}, "epsilon"},
        {{{.kind = QM_OP_RMS_NORM}, out, {x, floats(2, 8, 2, 1)}}, "dimension 1 of gain must be 1"},
        {{{.kind = QM_OP_ROPE}, out, {x, positions, floats(3, 5, 1, 1)}}, "more frequencies"},
        {{{.kind = QM_OP_ATTENTION}, out, {x, cache, cache, positions}}, "key heads"},
        {{{.kind = QM_OP_ATTENTION},
          floats(0, 577, 1, 2),
          {floats(1, 577, 1, 2), wide_cache, wide_cache, positions}},
         "at most 576"},
        {{{.kind = QM_OP_ATTENTION, .soft_cap = 1e7F}, out, {x, shared, shared, positions}},
         "soft cap"},
        {{{.kind = QM_OP_ATTENTION}, out, {x, shared, shared, view(2, QM_TYPE_I32, 2, 2, 1)}},
         "1 row, or 3"},
        {{{.kind = QM_OP_ATTENTION},
          out,
          {x, shared, shared, positions, floats(4, 6, 1, 1), positions}},
         "pages of 256 slots"},
        {{{.kind = QM_OP_ATTENTION},
          out,
          {floats(1, 0, 6, 2), view(3, QM_TYPE_F16, 0, 16, 2), repeated, positions}},
         "positions of values overlap"},
        {{{.kind = QM_OP_SET_ROWS}, view(0, QM_TYPE_BF16, 8, 4, 6), {x, positions}},
         "out must be f16, f32 or q8_0, not bf16"},
        {{{.kind = QM_OP_ADD}, out, {x, floats(2, 8, 6, 1)}}, "or be one row"},
        {{{.kind = QM_OP_ROUTE}, view(0, QM_TYPE_I32, 9, 2, 1), {floats(1, 8, 2, 1)}},
         "more experts"},
        {{{.kind = QM_OP_COPY}, view(0, QM_TYPE_F16, 8, 6, 2), {x}}, "one type"},
        {{{.kind = QM_OP_MATMUL_ID},
          out,
          {floats(1, 8, 8, 3), floats(2, 8, 4, 2), view(3, QM_TYPE_I32, 6, 2, 1)}},
         "a multiple of dimension 1 of x"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_fails(run(cases[i].draft), QM_ERR_ARGUMENT, cases[i].words);
    }
}

static void an_expert_id_out_of_range_is_an_error(void **state) {
    (void)state;
    const draft d = {{.kind = QM_OP_MATMUL_ID},
                     floats(0, 8, 1, 1),
                     {floats(1, 8, 8, 3), floats(2, 8, 1, 1), view(9, QM_TYPE_I32, 1, 1, 1)}};
    assert_ok(qm_buffer_write(buffer, d.in[2].offset, &(int32_t){3}, sizeof(int32_t)));
    assert_fails(run(d), QM_ERR_ARGUMENT, "expert id 3 is out of range: there are 3");
    assert_ok(qm_buffer_write(buffer, d.in[2].offset, &(int32_t){2}, sizeof(int32_t)));
    assert_ok(run(d));
}

static void weights_are_read_only_and_packed_ones_are_whole(void **state) {
    (void)state;
    static const float values[8 * 64];
    const qm_gguf_tensor source = {"w", QM_TYPE_F32, 2, {64, 8, 1, 1}, values, sizeof values};
    qm_tensor packed;
    qm_tensor plain;
    assert_ok(qm_weights_load(device, &source, 0, &packed));
    assert_ok(qm_weights_load(device, &source, QM_WEIGHTS_IN_PLACE, &plain));
    const qm_tensor other = floats(0, 64, 8, 1);
    assert_fails(run((draft){{.kind = QM_OP_COPY}, plain, {other}}), QM_ERR_ARGUMENT, "read-only");
    assert_fails(run((draft){{.kind = QM_OP_COPY}, other, {packed}}), QM_ERR_ARGUMENT, "packed");
    draft d = matmul();
    d.in[0] = packed;
    assert_ok(run(d));
    d.in[0].shape[1] = d.out.shape[0] = 4;
    assert_fails(run(d), QM_ERR_ARGUMENT, "only be used whole");
    qm_buffer_release(packed.buffer);
    qm_buffer_release(plain.buffer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_must_be_those_of_the_op),
        cmocka_unit_test(shapes_must_agree),
        cmocka_unit_test(views_must_stay_inside_their_buffers),
        cmocka_unit_test(outputs_must_not_overlap),
        cmocka_unit_test(each_op_keeps_its_own_rules),
        cmocka_unit_test(an_expert_id_out_of_range_is_an_error),
        cmocka_unit_test(weights_are_read_only_and_packed_ones_are_whole),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
