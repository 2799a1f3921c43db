#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    return qm_require(op->epsilon >= 0, "epsilon must not be negative");
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t length = op->desc->out.shape[0];
    double squares = 0;
    for (size_t i = 0; i < length; i++) {
        const double x = qm_reference_beside(op, QM_NORM_X, i, at);
        squares += x * x;
    }
    const double rms = sqrt(squares / (double)length + op->desc->epsilon);
    for (size_t i = 0; i < length; i++) {
        const double gain = qm_reference_at(op, QM_NORM_GAIN, i, 0, 0, 0);
        qm_exact_add(&out[i], qm_reference_beside(op, QM_NORM_X, i, at) / rms * gain);
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = (qm_case){
        .op.epsilon = 1e-5F,
        .in[QM_NORM_X] = qm_case_main_operand(size),
        .in[QM_NORM_GAIN] = qm_case_floats(size.length, 1, 1),
        .out = qm_case_main_operand(size),
    };
    return 1;
}

const qm_op_def qm_rms_norm_def = {
    .name = "rms_norm",
    .in[QM_NORM_X] = {"x", QM_TYPE_F32, "KABC"},
    .in[QM_NORM_GAIN] = {"gain", QM_TYPE_F32, "K"},
    .out = {"out", QM_TYPE_F32, "KABC"},
    .in_place = true,
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {600, 2, 1},
};
