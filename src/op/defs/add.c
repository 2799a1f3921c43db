#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    const qm_operand *a = &op->in[QM_ADD_A];
    const qm_operand *b = &op->in[QM_ADD_B];
    const bool same_rows =
        a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] && a->shape[3] == b->shape[3];
    return qm_require(same_rows || qm_operand_rows(b) == 1,
                      "b must have the shape of a, or be one row");
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const bool one_row = qm_operand_rows(&op->desc->in[QM_ADD_B]) == 1;
    const qm_reference_place b_at = one_row ? (qm_reference_place){0} : at;
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        qm_exact_add(&out[i], qm_reference_beside(op, QM_ADD_A, i, at));
        qm_exact_add(&out[i], qm_reference_beside(op, QM_ADD_B, i, b_at));
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = (qm_case){
        .in[QM_ADD_A] = qm_case_main_operand(size),
        .in[QM_ADD_B] = qm_case_floats(size.length, size.rows, size.slices),
        .out = qm_case_main_operand(size),
    };
    cases[1] = cases[0];
    cases[1].in[QM_ADD_B] = qm_case_floats(size.length, 1, 1);
    cases[1].name = "plus one row";
    return 2;
}

const qm_op_def qm_add_def = {
    .name = "add",
    .in[QM_ADD_A] = {"a", QM_TYPE_F32, "KABC"},
    .in[QM_ADD_B] = {"b", QM_TYPE_F32, "KDEF"},
    .out = {"out", QM_TYPE_F32, "KABC"},
    .in_place = true,
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
