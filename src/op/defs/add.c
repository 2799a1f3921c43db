#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    const qm_operand *b = &op->in[QM_ADD_B];
    if (op->in[QM_ADD_IDS].present) {
        return qm_require(op->out.shape[3] == 1 && b->shape[2] == 1 && b->shape[3] == 1,
                          "with ids, a has three dimensions and b two");
    }
    return qm_require(qm_operands_have_same_rows(b, &op->out) || qm_operand_rows(b) == 1,
                      "b must have the shape of a, or be one row");
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    qm_reference_place b_at = at;
    if (op->desc->in[QM_ADD_IDS].present) {
        b_at = (qm_reference_place){.i1 = qm_reference_index(op, QM_ADD_IDS, at.i1, at.i2)};
    } else if (qm_operand_rows(&op->desc->in[QM_ADD_B]) == 1) {
        b_at = (qm_reference_place){0};
    }
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        qm_exact_add(&out[i], qm_reference_beside(op, QM_ADD_A, i, at));
        qm_exact_add(&out[i], qm_reference_beside(op, QM_ADD_B, i, b_at));
    }
}

static qm_case sum(qm_case_size size, qm_case_operand b, const char *name) {
    return (qm_case){
        .in[QM_ADD_A] = qm_case_main_operand(size),
        .in[QM_ADD_B] = b,
        .out = qm_case_main_operand(size),
        .name = name,
    };
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    enum { CHOICES = 5 };
    cases[0] = sum(size, qm_case_floats(size.length, CHOICES, 1), "plus chosen rows");
    cases[0].in[QM_ADD_IDS] = qm_case_indices(size.rows, size.slices, QM_CASE_ANY_INDEX, CHOICES);
    cases[1] = sum(size, qm_case_floats(size.length, size.rows, size.slices), NULL);
    cases[2] = sum(size, qm_case_floats(size.length, 1, 1), "plus one row");
    return 3;
}

const qm_op_def qm_add_def = {
    .name = "add",
    .in[QM_ADD_A] = {"a", QM_TYPE_F32, "KABC"},
    .in[QM_ADD_B] = {"b", QM_TYPE_F32, "KDEF"},
    .in[QM_ADD_IDS] = {"ids", QM_TYPE_I32, "AB", .optional = true, .is_index = true},
    .out = {"out", QM_TYPE_F32, "KABC"},
    .in_place = true,
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
