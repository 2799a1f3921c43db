#include "op/def.h"

static double chosen_logit(const qm_bound_op *op, size_t slot, size_t token) {
    const size_t expert = qm_reference_index(op, QM_MIX_IDS, slot, token);
    return qm_reference_at(op, QM_MIX_LOGITS, expert, token, 0, 0);
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t used = op->desc->in[QM_MIX_IDS].shape[0];
    for (size_t slot = 0; slot < used; slot++) {
        double total = 0;
        for (size_t other = 0; other < used; other++) {
            total += exp(chosen_logit(op, other, at.i1) - chosen_logit(op, slot, at.i1));
        }
        for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
            qm_exact_add(&out[i], qm_reference_at(op, QM_MIX_X, i, slot, at.i1, 0) / total);
        }
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const size_t experts = 300;
    cases[0] = (qm_case){
        .in[QM_MIX_X] = qm_case_main_operand(size),
        .in[QM_MIX_LOGITS] = qm_case_floats(experts, size.slices, 1),
        .in[QM_MIX_IDS] = qm_case_indices(size.rows, size.slices, QM_CASE_ANY_INDEX, experts),
        .out = qm_case_floats(size.length, size.slices, 1),
    };
    cases[0].in[QM_MIX_LOGITS].magnitude = 20;
    return 1;
}

const qm_op_def qm_mix_experts_def = {
    .name = "mix_experts",
    .in[QM_MIX_X] = {"x", QM_TYPE_F32, "MUT"},
    .in[QM_MIX_LOGITS] = {"logits", QM_TYPE_F32, "XT"},
    .in[QM_MIX_IDS] = {"ids", QM_TYPE_I32, "UT", .is_index = true},
    .out = {"out", QM_TYPE_F32, "MT"},
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
