#include "op/def.h"

/* Otherwise a few bytes could stand for billions of positions, and keep a worker for minutes. */
static bool positions_are_apart(const qm_operand *cache) {
    return cache->shape[1] <= 1 || cache->stride[1] >= qm_operand_row_bytes(cache);
}

static qm_status check(const qm_op_desc *op) {
    const qm_operand *keys = &op->in[QM_ATTENTION_KEYS];
    QM_TRY(qm_require(keys->shape[0] <= QM_MAX_HEAD_SIZE, "the head size must be at most 512"));
    QM_TRY(qm_require(positions_are_apart(keys), "the positions of keys overlap each other"));
    return qm_require(qm_divides(keys->shape[2], op->out.shape[1]),
                      "the query heads must be a multiple of the key heads");
}

static qm_cost cost(const qm_bound_op *bound) {
    const qm_op_desc *op = bound->desc;
    const int32_t *positions = (const int32_t *)bound->in[QM_ATTENTION_POSITIONS];
    const qm_operand *keys = &op->in[QM_ATTENTION_KEYS];
    uint64_t seen = 0;
    uint64_t deepest = 0;
    for (size_t t = 0; t < op->out.shape[2]; t++) {
        const uint64_t depth = positions ? (uint64_t)positions[t] + 1 : keys->shape[1];
        seen += depth;
        deepest = qm_max(deepest, depth);
    }
    return (qm_cost){
        .bytes = 2 * (qm_operand_bytes(&op->out) +
                      deepest * keys->shape[2] * qm_operand_row_bytes(keys)),
        .multiply_adds = 2 * seen * op->out.shape[0] * op->out.shape[1],
    };
}

static double score(const qm_bound_op *op, qm_reference_place at, size_t kv_head, size_t position) {
    double sum = 0;
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        sum += qm_reference_beside(op, QM_ATTENTION_Q, i, at) *
               qm_reference_at(op, QM_ATTENTION_KEYS, i, position, kv_head, 0);
    }
    return sum * op->desc->scale;
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const qm_op_desc *desc = op->desc;
    const size_t kv_head = at.i1 / (desc->out.shape[1] / desc->in[QM_ATTENTION_KEYS].shape[2]);
    const size_t depth = qm_reference_index(op, QM_ATTENTION_POSITIONS, at.i2, 0) + 1;
    double greatest = -__builtin_inf();
    for (size_t position = 0; position < depth; position++) {
        greatest = fmax(greatest, score(op, at, kv_head, position));
    }
    double total = 0;
    for (size_t position = 0; position < depth; position++) {
        const double weight = exp(score(op, at, kv_head, position) - greatest);
        total += weight;
        for (size_t i = 0; i < desc->out.shape[0]; i++) {
            qm_exact_add(&out[i], weight * qm_reference_at(op, QM_ATTENTION_VALUES, i, position,
                                                           kv_head, 0));
        }
    }
    for (size_t i = 0; i < desc->out.shape[0]; i++) {
        out[i] = (qm_exact){out[i].value / total, out[i].magnitude / total};
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const size_t depth = 150;
    const qm_case_operand cache = qm_case_tensor(QM_TYPE_F16, size.length, depth, 2);
    cases[0] = (qm_case){
        .op.scale = 0.4F,
        .in[QM_ATTENTION_Q] = qm_case_main_operand(size),
        .in[QM_ATTENTION_KEYS] = cache,
        .in[QM_ATTENTION_VALUES] = cache,
        .in[QM_ATTENTION_POSITIONS] = qm_case_indices(size.slices, 1, QM_CASE_RISING_INDEX, depth),
        .out = qm_case_main_operand(size),
    };
    return 1;
}

const qm_op_def qm_attention_def = {
    .name = "attention",
    .in[QM_ATTENTION_Q] = {"q", QM_TYPE_F32, "KHT"},
    .in[QM_ATTENTION_KEYS] = {"keys", QM_TYPE_F16, "KPG"},
    .in[QM_ATTENTION_VALUES] = {"values", QM_TYPE_F16, "KPG"},
    .in[QM_ATTENTION_POSITIONS] = {"positions", QM_TYPE_I32, "T", .is_index = true},
    .out = {"out", QM_TYPE_F32, "KHT"},
    .check = check,
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 6, 3},
};
