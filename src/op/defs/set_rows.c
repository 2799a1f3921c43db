#include "format/half.h"
#include "op/def.h"

static qm_cost cost(const qm_bound_op *bound) {
    const qm_operand *x = &bound->desc->in[QM_SET_ROWS_X];
    const uint64_t stored = qm_operand_rows(x) * qm_operand_row_bytes(&bound->desc->out);
    return (qm_cost){.bytes = qm_operand_bytes(x) + stored};
}

/* A row that no token goes to keeps what it had. */
static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t length = op->desc->out.shape[0];
    for (size_t i = 0; i < length; i++) {
        out[i].value = qm_reference_beside(op, QM_OUT, i, at);
    }
    for (size_t token = 0; token < op->desc->in[QM_SET_ROWS_SLOTS].shape[0]; token++) {
        if (qm_reference_index(op, QM_SET_ROWS_SLOTS, token, 0) != at.i1) {
            continue;
        }
        for (size_t i = 0; i < length; i++) {
            const float x = (float)qm_reference_at(op, QM_SET_ROWS_X, i, at.i2, token, 0);
            out[i].value = qm_half_to_float(qm_float_to_half(x));
        }
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const size_t slots = size.slices + 3;
    cases[0] = (qm_case){
        .in[QM_SET_ROWS_X] = qm_case_main_operand(size),
        .in[QM_SET_ROWS_SLOTS] = qm_case_indices(size.slices, 1, QM_CASE_RISING_INDEX, slots),
        .out = qm_case_tensor(QM_TYPE_F16, size.length, slots, size.rows),
    };
    return 1;
}

const qm_op_def qm_set_rows_def = {
    .name = "set_rows",
    .in[QM_SET_ROWS_X] = {"x", QM_TYPE_F32, "KHT"},
    .in[QM_SET_ROWS_SLOTS] = {"slots", QM_TYPE_I32, "T", .is_index = true},
    .out = {"out", QM_TYPE_F16, "KPH"},
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
