#include "op/recurrence.h"

enum {
    X = QM_CONVOLVE_X,
    TAPS = QM_CONVOLVE_TAPS,
    STATE = QM_CONVOLVE_STATE,
    SLOTS = QM_CONVOLVE_SLOTS,
};

static qm_status check(const qm_op_desc *op) {
    QM_TRY(qm_check_slots_shape(&op->in[SLOTS]));
    return qm_require(op->in[STATE].shape[1] + 1 == op->in[TAPS].shape[1],
                      "the state must have one row fewer than there are taps");
}

static qm_status check_indices(const qm_bound_op *op) {
    return qm_check_slots(op, SLOTS, op->desc->in[STATE].shape[2]);
}

/* A channel of an input that a slot remembers after `end` tokens. An `age` of 0 is the latest. */
static double past_input(const qm_bound_op *op, size_t channel, size_t slot, size_t end,
                         size_t age) {
    while ((end = qm_tokens_through_writer(op, SLOTS, slot, end)) > 0) {
        end--;
        if (age-- == 0) {
            return qm_reference_at(op, X, channel, end, 0, 0);
        }
        slot = qm_state_move_of(op, SLOTS, end).from;
    }
    return qm_reference_at(op, STATE, channel, op->desc->in[STATE].shape[1] - 1 - age, slot, 0);
}

static void next_state(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t age = op->desc->in[STATE].shape[1] - 1 - at.i1;
    for (size_t channel = 0; channel < op->desc->out.shape[0]; channel++) {
        out[channel].value = past_input(op, channel, at.i2, op->desc->out.shape[1], age);
    }
}

static void convolve(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t last_tap = op->desc->in[TAPS].shape[1] - 1;
    const size_t slot = qm_state_move_of(op, SLOTS, at.i1).from;
    for (size_t channel = 0; channel < op->desc->out.shape[0]; channel++) {
        for (size_t tap = 0; tap <= last_tap; tap++) {
            const double input = tap == last_tap
                                     ? qm_reference_beside(op, X, channel, at)
                                     : past_input(op, channel, slot, at.i1, last_tap - 1 - tap);
            qm_exact_add(&out[channel], input * qm_reference_at(op, TAPS, channel, tap, 0, 0));
        }
    }
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    if (at.operand == STATE) {
        next_state(op, at, out);
    } else {
        convolve(op, at, out);
    }
}

static qm_case convolution(qm_case_size size, size_t taps, size_t slot_rows, const char *name) {
    enum { SLOT_COUNT = 3 };
    const size_t tokens = size.rows * size.slices;
    qm_case c = {
        .in[X] = qm_case_floats(size.length, tokens, 1),
        .in[TAPS] = qm_case_floats(size.length, taps, 1),
        .in[STATE] = qm_case_floats(size.length, taps - 1, SLOT_COUNT),
        .in[SLOTS] = qm_case_indices(tokens, slot_rows, QM_CASE_ANY_INDEX, SLOT_COUNT),
        .out = qm_case_floats(size.length, tokens, 1),
        .name = name,
    };
    c.in[X].pattern = size.pattern;
    return c;
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = convolution(size, 4, 2, "between slots");
    cases[1] = convolution(size, 3, 1, "within slots");
    return 2;
}

const qm_op_def qm_convolve_def = {
    .name = "convolve",
    .in[X] = {"x", QM_TYPE_F32, "KT"},
    .in[TAPS] = {"taps", QM_TYPE_F32, "KW"},
    .in[STATE] = {"state", QM_TYPE_F32, "KVS", .updated = true},
    .in[SLOTS] = {"slots", QM_TYPE_I32, "TR", .is_index = true},
    .out = {"out", QM_TYPE_F32, "KT"},
    .check = check,
    .check_indices = check_indices,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 3, 3},
};
