#include "op/recurrence.h"

static qm_status check(const qm_op_desc *op) {
    const qm_operand *keys = &op->in[QM_DELTA_KEYS];
    QM_TRY(qm_check_slots_shape(&op->in[QM_DELTA_SLOTS]));
    QM_TRY(qm_require(keys->shape[0] <= QM_MAX_HEAD_SIZE, "the head size must be at most 576"));
    QM_TRY(qm_require(op->in[QM_DELTA_GATES].shape[2] == 2, "there must be two gates"));
    return qm_require(qm_divides(keys->shape[1], op->out.shape[1]),
                      "the value heads must be a multiple of the key heads");
}

static qm_status check_indices(const qm_bound_op *op) {
    return qm_check_slots(op, QM_DELTA_SLOTS, op->desc->in[QM_DELTA_STATE].shape[3]);
}

/* It counts one state, read and written, as for the tokens of one sequence. */
static qm_cost cost(const qm_bound_op *bound) {
    const qm_op_desc *op = bound->desc;
    const uint64_t *state = op->in[QM_DELTA_STATE].shape;
    const uint64_t elements = state[0] * state[1] * state[2];
    return (qm_cost){
        .bytes = 2 * (elements * sizeof(float) + qm_operand_bytes(&op->in[QM_DELTA_KEYS]) +
                      qm_operand_bytes(&op->out)),
        .multiply_adds = 3 * elements * op->out.shape[2],
    };
}

/* The part of a head's state that belongs to one element of the values. No other affects it. */
typedef struct column {
    size_t index;
    size_t head;
    double state[QM_MAX_HEAD_SIZE];
    double greatest; /* of all that it has held, which bounds a kernel's rounding */
} column;

static double of_key_head(const qm_bound_op *op, size_t input, const column *c, size_t i,
                          size_t token) {
    return qm_reference_at(op, input, i, c->head % op->desc->in[input].shape[1], token, 0);
}

static void update(const qm_bound_op *op, size_t token, column *c) {
    const size_t key_size = op->desc->in[QM_DELTA_KEYS].shape[0];
    const double decay = exp(qm_reference_at(op, QM_DELTA_GATES, c->head, token, 0, 0));
    const double rate = qm_reference_at(op, QM_DELTA_GATES, c->head, token, 1, 0);
    const double value = qm_reference_at(op, QM_DELTA_VALUES, c->index, c->head, token, 0);
    double recalled = 0;
    for (size_t i = 0; i < key_size; i++) {
        c->state[i] *= decay;
        recalled += c->state[i] * of_key_head(op, QM_DELTA_KEYS, c, i, token);
    }
    for (size_t i = 0; i < key_size; i++) {
        c->state[i] += of_key_head(op, QM_DELTA_KEYS, c, i, token) * rate * (value - recalled);
        c->greatest = fmax(c->greatest, fabs(c->state[i]));
    }
}

/* Finds the column as a slot has it after `end` tokens. It walks back to the oldest token that
 * has not been applied, each time anew, so that it needs no list of them. */
static void replay(const qm_bound_op *op, size_t slot, size_t end, column *c) {
    for (size_t applied = 0;;) {
        size_t origin = slot;
        size_t oldest = 0;
        for (size_t at = qm_tokens_through_writer(op, QM_DELTA_SLOTS, slot, end); at > applied;
             at = qm_tokens_through_writer(op, QM_DELTA_SLOTS, origin, at - 1)) {
            oldest = at;
            origin = qm_state_move_of(op, QM_DELTA_SLOTS, at - 1).from;
        }
        for (size_t i = 0; applied == 0 && i < op->desc->in[QM_DELTA_KEYS].shape[0]; i++) {
            c->state[i] = qm_reference_at(op, QM_DELTA_STATE, c->index, i, c->head, origin);
            c->greatest = fmax(c->greatest, fabs(c->state[i]));
        }
        if (oldest == 0) {
            return;
        }
        update(op, oldest - 1, c);
        applied = oldest;
    }
}

static void next_state(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    for (size_t index = 0; index < op->desc->out.shape[0]; index++) {
        column c = {index, at.i2};
        replay(op, at.i3, op->desc->out.shape[2], &c);
        out[index] = (qm_exact){c.state[at.i1], c.greatest};
    }
}

static void recall(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    for (size_t index = 0; index < op->desc->out.shape[0]; index++) {
        column c = {index, at.i1};
        replay(op, qm_state_move_of(op, QM_DELTA_SLOTS, at.i2).to, at.i2 + 1, &c);
        for (size_t i = 0; i < op->desc->in[QM_DELTA_KEYS].shape[0]; i++) {
            const double query = op->desc->scale * of_key_head(op, QM_DELTA_QUERIES, &c, i, at.i2);
            out[index].value += query * c.state[i];
            out[index].magnitude += fabs(query) * c.greatest;
        }
    }
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    if (at.operand == QM_DELTA_STATE) {
        next_state(op, at, out);
    } else {
        recall(op, at, out);
    }
}

/* The keys are short enough for the state to stay bounded, as a model's unit keys are. */
static qm_case recurrence(qm_case_size size, size_t key_size, qm_case_operand slots,
                          const char *name) {
    const size_t tokens = slots.shape[0];
    const size_t key_heads = size.rows % 2 == 0 ? qm_max(1, size.rows / 2) : 1;
    size.slices = tokens;
    qm_case c = {
        .op.scale = 0.75F,
        .in[QM_DELTA_QUERIES] = qm_case_floats(key_size, key_heads, tokens),
        .in[QM_DELTA_KEYS] = qm_case_floats(key_size, key_heads, tokens),
        .in[QM_DELTA_VALUES] = qm_case_main_operand(size),
        .in[QM_DELTA_GATES] = qm_case_floats(size.rows, tokens, 2),
        .in[QM_DELTA_STATE] = qm_case_floats(size.length, key_size, size.rows),
        .in[QM_DELTA_SLOTS] = slots,
        .out = qm_case_main_operand(size),
        .name = name,
    };
    c.in[QM_DELTA_KEYS].magnitude = (float)(1 / sqrt((double)key_size));
    c.in[QM_DELTA_GATES].magnitude = 0.5F;
    c.in[QM_DELTA_STATE].shape[3] = slots.limit;
    return c;
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    size.length = qm_min(size.length, 150);
    size.rows = qm_min(size.rows, 4);
    cases[0] =
        recurrence(size, 7, qm_case_indices(size.slices, 2, QM_CASE_ANY_INDEX, 3), "between slots");
    cases[1] = recurrence(size, 12, qm_case_indices(4 * size.slices, 1, QM_CASE_SKEWED_INDEX, 2),
                          "runs within slots");
    return 2;
}

const qm_op_def qm_delta_rule_def = {
    .name = "delta_rule",
    .in[QM_DELTA_QUERIES] = {"queries", QM_TYPE_F32, "KGT"},
    .in[QM_DELTA_KEYS] = {"keys", QM_TYPE_F32, "KGT"},
    .in[QM_DELTA_VALUES] = {"values", QM_TYPE_F32, "VHT"},
    .in[QM_DELTA_GATES] = {"gates", QM_TYPE_F32, "HTP"},
    .in[QM_DELTA_STATE] = {"state", QM_TYPE_F32, "VKHS", .updated = true},
    .in[QM_DELTA_SLOTS] = {"slots", QM_TYPE_I32, "TR", .is_index = true},
    .out = {"out", QM_TYPE_F32, "VHT"},
    .check = check,
    .check_indices = check_indices,
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 4, 3},
};
