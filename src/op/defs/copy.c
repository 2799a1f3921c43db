#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    return qm_require(op->out.type == op->in[QM_COPY_X].type, "both sides must have one type");
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        out[i].value = qm_reference_beside(op, QM_COPY_X, i, at);
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    qm_case_operand x = qm_case_main_operand(size);
    cases[0] = (qm_case){.in[QM_COPY_X] = x, .out = x};
    x.type = QM_TYPE_F16;
    x.shape[3] = 2;
    cases[1] = (qm_case){.in[QM_COPY_X] = x, .out = x, .name = "twice in f16"};
    return 2;
}

const qm_op_def qm_copy_def = {
    .name = "copy",
    .in[QM_COPY_X] = {"x", QM_ANY_TYPE, "KABC"},
    .out = {"out", QM_ANY_TYPE, "KABC"},
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
