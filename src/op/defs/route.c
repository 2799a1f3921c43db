#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    return qm_require(op->out.shape[0] <= op->in[QM_ROUTE_LOGITS].shape[0],
                      "more experts are used than there are");
}

/* An expert's slot is the number of experts that beat it. */
static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t experts = op->desc->in[QM_ROUTE_LOGITS].shape[0];
    for (size_t expert = 0; expert < experts; expert++) {
        const double logit = qm_reference_beside(op, QM_ROUTE_LOGITS, expert, at);
        size_t slot = 0;
        for (size_t other = 0; other < experts; other++) {
            const double rival = qm_reference_beside(op, QM_ROUTE_LOGITS, other, at);
            slot += rival > logit || (rival == logit && other < expert);
        }
        if (slot < op->desc->out.shape[0]) {
            out[slot].value = (double)expert;
        }
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const size_t experts = qm_min(size.length, 300);
    const size_t tokens = size.rows * size.slices;
    cases[0] = (qm_case){
        .in[QM_ROUTE_LOGITS] = qm_case_floats(experts, tokens, 1),
        .out = qm_case_tensor(QM_TYPE_I32, qm_min(experts, size.rows + 1), tokens, 1),
    };
    cases[0].in[QM_ROUTE_LOGITS].pattern = size.pattern;
    if (size.pattern == QM_CASE_ONE_NAN) { /* which experts a NaN selects is not defined */
        cases[0].in[QM_ROUTE_LOGITS].pattern = QM_CASE_TIES;
        cases[0].name = "replaced by ties";
    }
    return 1;
}

const qm_op_def qm_route_def = {
    .name = "route",
    .in[QM_ROUTE_LOGITS] = {"logits", QM_TYPE_F32, "XT"},
    .out = {"out", QM_TYPE_I32, "UT"},
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 1, 3},
};
