#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    QM_TRY(qm_require(op->rope_style <= QM_ROPE_HALVES, "unknown RoPE style"));
    return qm_require(2 * op->in[QM_ROPE_FREQUENCIES].shape[0] <= op->out.shape[0],
                      "more frequencies than pairs in a row");
}

/* The angle is rounded to float, as in every other implementation. */
static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t pairs = op->desc->in[QM_ROPE_FREQUENCIES].shape[0];
    const bool halves = op->desc->rope_style == QM_ROPE_HALVES;
    const float position = (float)qm_reference_at(op, QM_ROPE_POSITIONS, at.i2, 0, 0, 0);
    for (size_t i = 0; i < pairs; i++) {
        const double angle = position * (float)qm_reference_at(op, QM_ROPE_FREQUENCIES, i, 0, 0, 0);
        const size_t first = halves ? i : 2 * i;
        const size_t second = halves ? i + pairs : 2 * i + 1;
        const double a = op->desc->scale * qm_reference_beside(op, QM_ROPE_X, first, at);
        const double b = op->desc->scale * qm_reference_beside(op, QM_ROPE_X, second, at);
        out[first] = (qm_exact){a * cos(angle) - b * sin(angle), fabs(a) + fabs(b)};
        out[second] = (qm_exact){a * sin(angle) + b * cos(angle), fabs(a) + fabs(b)};
    }
    for (size_t i = 2 * pairs; i < op->desc->out.shape[0]; i++) {
        out[i].value = qm_reference_beside(op, QM_ROPE_X, i, at);
    }
}

static qm_case rotation(qm_case_size size, qm_rope_style style, size_t pairs, const char *name) {
    return (qm_case){
        .op = {.scale = 1.25F, .rope_style = style},
        .in[QM_ROPE_X] = qm_case_main_operand(size),
        .in[QM_ROPE_POSITIONS] = qm_case_indices(size.slices, 1, QM_CASE_ANY_INDEX, 1 << 20),
        .in[QM_ROPE_FREQUENCIES] = qm_case_floats(pairs, 1, 1),
        .out = qm_case_main_operand(size),
        .name = name,
    };
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = rotation(size, QM_ROPE_ADJACENT, size.length / 2, "adjacent");
    cases[1] = rotation(size, QM_ROPE_HALVES, size.length / 2, "halves");
    cases[2] = rotation(size, QM_ROPE_ADJACENT, size.length / 5, "adjacent, part of the row");
    cases[3] = rotation(size, QM_ROPE_HALVES, size.length / 5, "halves, part of the row");
    return 4;
}

const qm_op_def qm_rope_def = {
    .name = "rope",
    .in[QM_ROPE_X] = {"x", QM_TYPE_F32, "KHT"},
    .in[QM_ROPE_POSITIONS] = {"positions", QM_TYPE_I32, "T"},
    .in[QM_ROPE_FREQUENCIES] = {"frequencies", QM_TYPE_F32, "R"},
    .out = {"out", QM_TYPE_F32, "KHT"},
    .in_place = true,
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
