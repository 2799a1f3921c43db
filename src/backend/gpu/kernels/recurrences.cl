/* The recurrent ops. A thread takes one column of the state through all the tokens. */

/* The slots that a token reads and writes. */
typedef struct state_move {
    uint from;
    uint to;
} state_move;

FUNCTION state_move move_of(const operation *op, uint input, uint token) {
    const state_move move = {(uint)index_row(op, input, 0)[token],
                             (uint)index_row(op, input, op->args->in[input].shape[1] - 1)[token]};
    return move;
}

/* They are checked first, so that a bad one leaves every state as it was. */
FUNCTION bool check_slots(const operation *op, uint input, uint count) {
    for (uint token = 0; token < op->args->in[input].shape[0]; token++) {
        const state_move move = move_of(op, input, token);
        if (!check_index(op, QM_INDEX_SLOT, (int)move.from, count) ||
            !check_index(op, QM_INDEX_SLOT, (int)move.to, count)) {
            return false;
        }
    }
    return true;
}

FUNCTION GLOBAL float *state_row(const operation *op, uint input, uint i1, uint i2, uint i3) {
    const qm_gpu_operand *state = &op->args->in[input];
    return (GLOBAL float *)(op->in[input] + i1 * state->stride[1] + i2 * state->stride[2] +
                            i3 * state->stride[3]);
}

FUNCTION void convolve(const operation *op) {
    const qm_gpu_operand *state = &op->args->in[QM_CONVOLVE_STATE];
    const place at = find_place(state->shape[0], 1);
    if (!at.exists || !check_slots(op, QM_CONVOLVE_SLOTS, state->shape[2])) {
        return;
    }
    for (uint token = 0; token < op->args->out.shape[1]; token++) {
        const state_move move = move_of(op, QM_CONVOLVE_SLOTS, token);
        float newer = input_row(op, QM_CONVOLVE_X, token)[at.item];
        float sum = newer * input_row(op, QM_CONVOLVE_TAPS, state->shape[1])[at.item];
        for (uint row = state->shape[1]; row-- > 0;) {
            const float older = state_row(op, QM_CONVOLVE_STATE, row, move.from, 0)[at.item];
            sum = fma(older, input_row(op, QM_CONVOLVE_TAPS, row)[at.item], sum);
            state_row(op, QM_CONVOLVE_STATE, row, move.to, 0)[at.item] = newer;
            newer = older;
        }
        output_row(op, token)[at.item] = sum;
    }
}

FUNCTION void update_column(const operation *op, uint column, uint head, uint token) {
    const qm_gpu_operand *keys = &op->args->in[QM_DELTA_KEYS];
    const uint key_row = token * keys->shape[1] + head % keys->shape[1];
    const uint value_row = token * op->args->out.shape[1] + head;
    GLOBAL const float *key = input_row(op, QM_DELTA_KEYS, key_row);
    GLOBAL const float *query = input_row(op, QM_DELTA_QUERIES, key_row);
    const state_move move = move_of(op, QM_DELTA_SLOTS, token);
    const float decay = exp(input_row(op, QM_DELTA_GATES, token)[head]);
    const float rate = input_row(op, QM_DELTA_GATES, keys->shape[2] + token)[head];
    float recalled = 0;
    for (uint i = 0; i < keys->shape[0]; i++) {
        recalled = fma(state_row(op, QM_DELTA_STATE, i, head, move.from)[column], key[i], recalled);
    }
    const float value = input_row(op, QM_DELTA_VALUES, value_row)[column];
    const float error = (value - recalled * decay) * rate;
    float sum = 0;
    for (uint i = 0; i < keys->shape[0]; i++) {
        const float kept = state_row(op, QM_DELTA_STATE, i, head, move.from)[column] * decay;
        const float next = fma(error, key[i], kept);
        state_row(op, QM_DELTA_STATE, i, head, move.to)[column] = next;
        sum = fma(next, query[i], sum);
    }
    output_row(op, value_row)[column] = sum * op->args->scale;
}

FUNCTION void delta_rule(const operation *op) {
    const place at = find_place(op->args->out.shape[0], op->args->out.shape[1]);
    if (!at.exists || !check_slots(op, QM_DELTA_SLOTS, op->args->in[QM_DELTA_STATE].shape[3])) {
        return;
    }
    for (uint token = 0; token < op->args->out.shape[2]; token++) {
        update_column(op, at.item, at.row, token);
    }
}
