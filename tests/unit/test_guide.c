/* The quantizer is told only of inputs that fit the tensor in hand. */
#include "model/calibrate/guide.h"
#include "support/testing.h"

static void gates_and_ups_share_inputs_only_if_their_shapes_agree(void **state) {
    (void)state;
    qm_guide guide = {0};
    const qm_inputs of_gates = {{"blk.0.ffn_gate_exps.weight"}, .columns = 64, .matrices = 2};
    assert_ok(qm_inputs_append(&guide.inputs, of_gates));

    const qm_inputs *found = NULL;
    qm_gguf_tensor ups = {"blk.0.ffn_up_exps.weight", QM_TYPE_F32, 3, {64, 8, 2, 1}};
    assert_ok(qm_guide_find(&guide, &ups, &found));
    assert_ptr_equal(found, guide.inputs.items);

    ups.shape[2] = 4;
    assert_fails(qm_guide_find(&guide, &ups, &found), QM_ERR_DATA, "does not fit");
    ups.shape[2] = 2;
    ups.shape[0] = 32;
    assert_fails(qm_guide_find(&guide, &ups, &found), QM_ERR_DATA, "does not fit");
    qm_guide_close(&guide);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gates_and_ups_share_inputs_only_if_their_shapes_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
