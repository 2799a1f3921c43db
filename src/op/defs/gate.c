#include "op/def.h"

static qm_status check(const qm_op_desc *op) {
    const qm_operand *y = &op->in[QM_GATE_Y];
    QM_TRY(qm_require(op->activation <= QM_ACTIVATION_GPT_OSS, "unknown activation"));
    QM_TRY(qm_require(op->activation != QM_ACTIVATION_SOFT_CAP ||
                          (op->soft_cap >= 1 && op->soft_cap <= 256),
                      "the soft cap must be from 1 to 256"));
    if (!y->present) {
        return qm_require(op->activation != QM_ACTIVATION_GPT_OSS, "y is missing");
    }
    QM_TRY(qm_require(y->shape[0] == op->out.shape[0] || y->shape[0] == 1,
                      "the rows of y must have the length of those of x, or one element"));
    return qm_require(qm_operands_have_same_rows(y, &op->out) || qm_operand_rows(y) == 1,
                      "y must have the rows of x, or one row");
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return (x + fabs(x)) / 2 + log1p(exp(-fabs(x)));
}

/* Unlike fmin() and fmax(), this keeps a NaN. */
static double clamp(double x, double least, double most) {
    const double raised = x < least ? least : x;
    return raised > most ? most : raised;
}

static double gate(const qm_op_desc *op, double x, double y) {
    const double limit = QM_GPT_OSS_LIMIT;
    switch (op->activation) {
    case QM_ACTIVATION_SILU:
        return x * sigmoid(x) * y;
    case QM_ACTIVATION_GELU:
        return x * sigmoid(2 * sqrt(2 / 3.14159265358979) * (x + 0.044715 * x * x * x)) * y;
    case QM_ACTIVATION_SIGMOID:
        return sigmoid(x) * y;
    case QM_ACTIVATION_LOG_SIGMOID:
        return -softplus(-x) * y;
    case QM_ACTIVATION_SOFTPLUS:
        return softplus(x) * y;
    case QM_ACTIVATION_SOFT_CAP:
        return op->soft_cap * tanh(x / op->soft_cap) * y;
    case QM_ACTIVATION_GPT_OSS:
        x = clamp(x, x, limit);
        return x * sigmoid(QM_GPT_OSS_SLOPE * x) * (clamp(y, -limit, limit) + 1);
    default:
        return x * y;
    }
}

static double y_beside(const qm_bound_op *op, size_t i, qm_reference_place at) {
    const qm_operand *y = &op->desc->in[QM_GATE_Y];
    if (!y->present) {
        return 1;
    }
    return qm_reference_beside(op, QM_GATE_Y, y->shape[0] == 1 ? 0 : i,
                               qm_operand_rows(y) == 1 ? (qm_reference_place){0} : at);
}

/* Kernels build activations from exponentials, so near zero their error is an absolute one. */
static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const qm_op_desc *desc = op->desc;
    const double range = desc->activation == QM_ACTIVATION_SOFT_CAP ? desc->soft_cap : 1;
    for (size_t i = 0; i < desc->out.shape[0]; i++) {
        const double y = y_beside(op, i, at);
        const double x = qm_reference_beside(op, QM_GATE_X, i, at);
        qm_exact_add(&out[i], desc->scale * gate(desc, x, y));
        out[i].rounding = 0x1p-21 * range * fabs(desc->scale * y);
    }
}

static qm_case gated(qm_case_size size, qm_activation activation, qm_case_operand y,
                     const char *name) {
    qm_case c = {
        .op = {.scale = 1.25F, .soft_cap = 5, .activation = activation},
        .in[QM_GATE_X] = qm_case_main_operand(size),
        .in[QM_GATE_Y] = y,
        .out = qm_case_main_operand(size),
        .name = name,
    };
    c.in[QM_GATE_X].magnitude = c.in[QM_GATE_Y].magnitude = 12;
    return c;
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const qm_case_operand whole = qm_case_floats(size.length, size.rows, size.slices);
    const qm_case_operand column = qm_case_floats(1, size.rows, size.slices);
    const qm_case_operand row = qm_case_floats(size.length, 1, 1);
    const qm_case_operand none = {0};
    cases[0] = gated(size, QM_ACTIVATION_GELU, whole, "gelu");
    cases[1] = gated(size, QM_ACTIVATION_GPT_OSS, whole, "gpt-oss");
    cases[2] = gated(size, QM_ACTIVATION_NONE, column, "times a column");
    cases[3] = gated(size, QM_ACTIVATION_SOFTPLUS, row, "softplus times a row");
    cases[4] = gated(size, QM_ACTIVATION_SIGMOID, qm_case_floats(1, 1, 1), "sigmoid times one");
    cases[5] = gated(size, QM_ACTIVATION_SILU, none, "silu alone");
    cases[6] = gated(size, QM_ACTIVATION_LOG_SIGMOID, none, "log-sigmoid alone");
    cases[7] = gated(size, QM_ACTIVATION_SOFT_CAP, none, "soft cap alone");
    return 8;
}

const qm_op_def qm_gate_def = {
    .name = "gate",
    .in[QM_GATE_X] = {"x", QM_TYPE_F32, "KABC"},
    .in[QM_GATE_Y] = {"y", QM_TYPE_F32, "LDEF", .optional = true},
    .out = {"out", QM_TYPE_F32, "KABC"},
    .in_place = true,
    .check = check,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
