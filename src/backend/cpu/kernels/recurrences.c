/* One token's step of each recurrent op. A lane is a column of the state, so no sum crosses lanes,
 * and a column's bits do not depend on where it is. */
#include "backend/cpu/kernels/set.h"

INLINE void convolve_lanes(const qm_convolution_call *call, size_t first, size_t count) {
    const qm_state_part *state = &call->state;
    const vf32 x = load_first(call->x + first, count);
    vf32 sum = x * load_first(call->taps + state->rows * call->tap_stride + first, count);
    vf32 newer = x;
    for (size_t row = state->rows; row-- > 0;) {
        const vf32 older = load_first(state->from + row * state->from_stride + first, count);
        const vf32 tap = load_first(call->taps + row * call->tap_stride + first, count);
        sum = multiply_add(older, tap, sum);
        store_first(state->to + row * state->to_stride + first, newer, count);
        newer = older;
    }
    store_first(call->out + first, sum, count);
}

void FOR_THIS_ISA(qm_convolve)(const qm_convolution_call *call) {
    const qm_convolution_call copy = *call; /* no store can change a copy */
    size_t first = 0;
    for (; first + LANES <= copy.state.columns; first += LANES) {
        convolve_lanes(&copy, first, LANES);
    }
    if (first < copy.state.columns) {
        convolve_lanes(&copy, first, copy.state.columns - first);
    }
}

enum { MOST_VECTORS = VECTOR_REGISTERS / 4 };

/* Takes `vectors` vectors of columns, each of which has `count` lanes. */
INLINE void update_lanes(const qm_delta_call *call, vf32 decay, size_t first, size_t vectors,
                         size_t count) {
    const qm_state_part *state = &call->state;
    vf32 sums[MOST_VECTORS] = {0};
    for (size_t row = 0; row < state->rows; row++) {
        const float *from = state->from + row * state->from_stride + first;
        const vf32 key = splat(call->key[row]);
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            sums[i] = multiply_add(load_first(from + i * LANES, count), key, sums[i]);
        }
    }
    vf32 errors[MOST_VECTORS];
    UNROLLED
    for (size_t i = 0; i < vectors; i++) {
        const vf32 value = load_first(call->value + first + i * LANES, count);
        errors[i] = (value - sums[i] * decay) * call->rate;
        sums[i] = splat(0);
    }
    for (size_t row = 0; row < state->rows; row++) {
        const float *from = state->from + row * state->from_stride + first;
        float *to = state->to + row * state->to_stride + first;
        const vf32 key = splat(call->key[row]);
        const vf32 query = splat(call->query[row]);
        UNROLLED
        for (size_t i = 0; i < vectors; i++) {
            const vf32 next =
                multiply_add(errors[i], key, load_first(from + i * LANES, count) * decay);
            store_first(to + i * LANES, next, count);
            sums[i] = multiply_add(next, query, sums[i]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < vectors; i++) {
        store_first(call->out + first + i * LANES, sums[i] * call->scale, count);
    }
}

void FOR_THIS_ISA(qm_delta_rule)(const qm_delta_call *call) {
    const qm_delta_call copy = *call;
    const size_t columns = copy.state.columns;
    const vf32 decay = power_of_two(splat(copy.log_decay * QM_LOG2_E));
    size_t first = 0;
    for (; first + MOST_VECTORS * LANES <= columns; first += MOST_VECTORS * LANES) {
        update_lanes(&copy, decay, first, MOST_VECTORS, LANES);
    }
    for (; first + MOST_VECTORS / 2 * LANES <= columns; first += MOST_VECTORS / 2 * LANES) {
        update_lanes(&copy, decay, first, MOST_VECTORS / 2, LANES);
    }
    for (; first < columns; first += LANES) {
        update_lanes(&copy, decay, first, 1, qm_min(LANES, columns - first));
    }
}
