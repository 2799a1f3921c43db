#include "op/def.h"

enum { X, TAPS, STATE, SEQUENCES };

static qm_status check(const qm_op_desc *op) {
    return qm_require(op->in[STATE].shape[1] + 1 == op->in[TAPS].shape[1],
                      "the state must have one row fewer than there are taps");
}

static qm_status check_indices(const qm_bound_op *op) {
    const int32_t *sequences = (const int32_t *)op->in[SEQUENCES];
    for (size_t token = 0; token < op->desc->out.shape[1]; token++) {
        QM_TRY(qm_check_index(QM_INDEX_SEQUENCE, sequences[token], op->desc->in[STATE].shape[2]));
    }
    return QM_OK;
}

/* A channel of a sequence's input. An `age` of 0 is its latest before token `end` of the op, and
 * those that are older than the op's tokens come from the state. */
static double past_input(const qm_bound_op *op, size_t channel, size_t sequence, size_t end,
                         size_t age) {
    for (size_t token = end; token-- > 0;) {
        if (qm_reference_index(op, SEQUENCES, token, 0) == sequence && age-- == 0) {
            return qm_reference_at(op, X, channel, token, 0, 0);
        }
    }
    return qm_reference_at(op, STATE, channel, op->desc->in[STATE].shape[1] - 1 - age, sequence, 0);
}

static void next_state(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t age = op->desc->in[STATE].shape[1] - 1 - at.i1;
    for (size_t channel = 0; channel < op->desc->out.shape[0]; channel++) {
        out[channel].value = past_input(op, channel, at.i2, op->desc->out.shape[1], age);
    }
}

static void convolve(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t taps = op->desc->in[TAPS].shape[1];
    const size_t sequence = qm_reference_index(op, SEQUENCES, at.i1, 0);
    for (size_t channel = 0; channel < op->desc->out.shape[0]; channel++) {
        for (size_t tap = 0; tap < taps; tap++) {
            const double input = past_input(op, channel, sequence, at.i1 + 1, taps - 1 - tap);
            qm_exact_add(&out[channel], input * qm_reference_at(op, TAPS, channel, tap, 0, 0));
        }
    }
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    (at.operand == STATE ? next_state : convolve)(op, at, out);
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    enum { TAP_COUNT = 4, SEQUENCE_COUNT = 3 };
    const size_t tokens = size.rows * size.slices;
    cases[0] = (qm_case){
        .in[X] = qm_case_floats(size.length, tokens, 1),
        .in[TAPS] = qm_case_floats(size.length, TAP_COUNT, 1),
        .in[STATE] = qm_case_floats(size.length, TAP_COUNT - 1, SEQUENCE_COUNT),
        .in[SEQUENCES] = qm_case_indices(tokens, 1, QM_CASE_ANY_INDEX, SEQUENCE_COUNT),
        .out = qm_case_floats(size.length, tokens, 1),
    };
    cases[0].in[X].pattern = size.pattern;
    return 1;
}

const qm_op_def qm_convolve_def = {
    .name = "convolve",
    .in[X] = {"x", QM_TYPE_F32, "KT"},
    .in[TAPS] = {"taps", QM_TYPE_F32, "KW"},
    .in[STATE] = {"state", QM_TYPE_F32, "KVS", .updated = true},
    .in[SEQUENCES] = {"sequences", QM_TYPE_I32, "T", .is_index = true},
    .out = {"out", QM_TYPE_F32, "KT"},
    .check = check,
    .check_indices = check_indices,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 3, 3},
};
