/* Attention over one chunk of positions, as two small matrix products around a softmax.
 *
 * Scores have positions in lanes, so keys are transposed on the way in; outputs have a head's
 * elements in lanes. Every sum runs in rising order in its own lane, so a query's bits do not
 * depend on the queries beside it. Nothing outside a query's range reaches its result. */
#include "backend/cpu/kernels/attention/float_products.h"
#include "backend/cpu/kernels/attention/integer_products.h"

/* Takes the positions outside the range out of the softmax, in the vector of scores at `at`. */
INLINE void mask_scores(float *scores, size_t at, qm_chunk_range range) {
    store(scores + at, choose(in_range(at, range), load(scores + at), splat(-__builtin_inff())));
}

/* Turns a query's scores into weights. */
OUTLINED void soften(float *scores, qm_chunk_range range, float soft_cap, qm_partial *partial) {
    const size_t first = qm_round_down(range.first, LANES);
    const size_t last = qm_round_down(range.end - 1U, LANES);
    for (size_t i = first; soft_cap > 0 && i <= last; i += LANES) {
        store(scores + i, cap_softly(load(scores + i), soft_cap));
    }
    mask_scores(scores, first, range);
    mask_scores(scores, last, range);
    vf32 greatest = load(scores + last);
    for (size_t i = first; i < last; i += LANES) {
        greatest = greater(load(scores + i), greatest);
    }
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        greatest = greater((vf32)swap_lanes((vu32)greatest, distance), greatest);
    }
    vf32 total = {0};
    for (size_t i = first; i <= last; i += LANES) {
        const vf32 weights = power_of_two(load(scores + i) - greatest[0]);
        store(scores + i, weights);
        total += weights;
    }
    partial->greatest = greatest[0];
    partial->total = sum_of_lanes(total)[0];
}

static bool takes_integers(const qm_cache_rows *rows) {
    return FAST_PAIRS && rows->type == QM_TYPE_Q8_0 && rows->size > 0;
}

static void soften_tile(const qm_attention_call *call, const query_tile *tile) {
    for (size_t query = tile->first; query < tile->first + tile->count; query++) {
        if (call->ranges[query].end > 0) {
            soften(scores_of(call, query), call->ranges[query], call->soft_cap,
                   partial_of(call, query));
        }
    }
}

void FOR_THIS_ISA(qm_attend)(const qm_attention_call *call) {
    query_tiles tiles;
    cut_into_tiles(call, &tiles);
    if (takes_integers(&call->keys)) {
        find_integer_scores(call, &tiles);
    } else if (call->keys.type == QM_TYPE_F16) {
        find_float_scores(call, &tiles, QM_TYPE_F16);
    } else {
        find_float_scores(call, &tiles, QM_TYPE_F32);
    }
    for (const query_tile *tile = tiles.at; tile < tiles.at + tiles.count; tile++) {
        soften_tile(call, tile);
        if (!takes_integers(&call->values)) {
            mix_float_values(call, *tile);
        }
    }
    if (takes_integers(&call->values)) {
        mix_integer_values(call, &tiles);
    }
}

void FOR_THIS_ISA(qm_merge)(qm_partial *running, const qm_partial *next, size_t value_size) {
    const float greatest = next->greatest > running->greatest ? next->greatest : running->greatest;
    const vf32 running_share = power_of_two(splat(running->greatest - greatest));
    const vf32 next_share = power_of_two(splat(next->greatest - greatest));
    running->greatest = greatest;
    running->total = running->total * running_share[0] + next->total * next_share[0];
    for (size_t i = 0; i < value_size; i += LANES) {
        store(running->values + i, multiply_add(load(next->values + i), next_share,
                                                load(running->values + i) * running_share));
    }
}
