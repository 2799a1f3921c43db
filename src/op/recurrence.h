/* What the recurrent ops share: each token reads a state from one slot, and writes it to one. */
#ifndef QM_OP_RECURRENCE_H
#define QM_OP_RECURRENCE_H

#include "op/def.h"

typedef struct qm_state_move {
    size_t from;
    size_t to;
} qm_state_move;

static inline int32_t qm_slot_number(const qm_bound_op *op, size_t input, size_t token,
                                     size_t row) {
    return ((const int32_t *)(op->in[input] + row * op->desc->in[input].stride[1]))[token];
}

/* `input` is the op's slots, which have been checked. */
static inline qm_state_move qm_state_move_of(const qm_bound_op *op, size_t input, size_t token) {
    const size_t last_row = op->desc->in[input].shape[1] - 1;
    return (qm_state_move){(size_t)qm_slot_number(op, input, token, 0),
                           (size_t)qm_slot_number(op, input, token, last_row)};
}

static inline qm_status qm_check_slots_shape(const qm_operand *slots) {
    return qm_require(slots->shape[1] == 1 || slots->shape[1] == 2, "slots must have 1 row, or 2");
}

static inline qm_status qm_check_slots(const qm_bound_op *op, size_t input, size_t count) {
    const qm_operand *slots = &op->desc->in[input];
    for (size_t row = 0; row < slots->shape[1]; row++) {
        for (size_t token = 0; token < slots->shape[0]; token++) {
            QM_TRY(qm_check_index(QM_INDEX_SLOT, qm_slot_number(op, input, token, row), count));
        }
    }
    return QM_OK;
}

/* For references: the number of tokens up to the latest of the first `end` that writes the slot.
 * With 0, the slot still holds what it did before the op. */
static inline size_t qm_tokens_through_writer(const qm_bound_op *op, size_t input, size_t slot,
                                              size_t end) {
    while (end > 0 && qm_state_move_of(op, input, end - 1).to != slot) {
        end--;
    }
    return end;
}

#endif
