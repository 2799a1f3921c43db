#include "op/def.h"

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        const double gate = qm_reference_beside(op, QM_GATE_X, i, at);
        const double up = qm_reference_beside(op, QM_GATE_Y, i, at);
        qm_exact_add(&out[i], gate / (1 + exp(-gate)) * up);
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = (qm_case){
        .in[QM_GATE_X] = qm_case_main_operand(size),
        .in[QM_GATE_Y] = qm_case_floats(size.length, size.rows, size.slices),
        .out = qm_case_main_operand(size),
    };
    cases[0].in[QM_GATE_X].magnitude = 20;
    return 1;
}

const qm_op_def qm_swiglu_def = {
    .name = "swiglu",
    .in[QM_GATE_X] = {"gate", QM_TYPE_F32, "KABC"},
    .in[QM_GATE_Y] = {"up", QM_TYPE_F32, "KABC"},
    .out = {"out", QM_TYPE_F32, "KABC"},
    .in_place = true,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
