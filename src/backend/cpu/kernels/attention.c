/* Attention over one chunk of positions, as two small matrix products around a softmax.
 *
 * Scores have positions in lanes, so keys are transposed on the way in; outputs have a head's
 * elements in lanes. Every sum runs in rising order in its own lane, so a query's bits do not
 * depend on the queries beside it. Nothing outside a query's range reaches its result. */
#include "backend/cpu/kernels/cache_rows.h"

enum { QUERIES = QM_ATTENTION_QUERIES };

/* The queries of a register tile. One that is not full repeats its last, with the same results. */
typedef struct query_tile {
    size_t index[QUERIES];
} query_tile;

INLINE query_tile tile_from(size_t first, size_t end) {
    query_tile tile;
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        tile.index[q] = qm_min(first + q, end - 1);
    }
    return tile;
}

/* The least range that holds all that some queries see. */
static qm_chunk_range seen_by_any(const qm_chunk_range *ranges, size_t count) {
    qm_chunk_range all = {QM_ATTENTION_CHUNK, 0};
    for (const qm_chunk_range *range = ranges; range < ranges + count; range++) {
        if (range->end > 0) {
            all.first = (uint16_t)qm_min(all.first, range->first);
            all.end = (uint16_t)qm_max(all.end, range->end);
        }
    }
    return all;
}

static qm_chunk_range seen_by_all(const qm_chunk_range *ranges, size_t count) {
    qm_chunk_range common = {0, QM_ATTENTION_CHUNK};
    for (const qm_chunk_range *range = ranges; range < ranges + count; range++) {
        common.first = (uint16_t)qm_max(common.first, range->first);
        common.end = (uint16_t)qm_min(common.end, range->end);
    }
    return common.first < common.end ? common : (qm_chunk_range){0};
}

INLINE float *scores_of(const qm_attention_call *call, size_t query) {
    return call->scores + query * QM_ATTENTION_CHUNK;
}

INLINE qm_partial *partial_of(const qm_attention_call *call, size_t query) {
    return (qm_partial *)(call->partials + query * call->partial_stride);
}

/* sums[q] += factors[q][i] * row */
INLINE void add_outer_product(const float *const factors[QUERIES], size_t i,
                              const vf32 row[VECTORS], vf32 sums[QUERIES][VECTORS]) {
    UNROLLED
    for (int v = 0; v < VECTORS; v++) {
        UNROLLED
        for (int q = 0; q < QUERIES; q++) {
            sums[q][v] = multiply_add(splat(factors[q][i]), row[v], sums[q][v]);
        }
    }
}

INLINE void load_sums(float *const places[QUERIES], bool carry_on, vf32 sums[QUERIES][VECTORS]) {
    UNROLLED
    for (int i = 0; i < QUERIES * VECTORS; i++) {
        sums[i / VECTORS][i % VECTORS] =
            carry_on ? load(places[i / VECTORS] + i % VECTORS * LANES) : splat(0);
    }
}

INLINE void store_sums(float *const places[QUERIES], vf32 sums[QUERIES][VECTORS]) {
    UNROLLED
    for (int i = 0; i < QUERIES * VECTORS; i++) {
        store(places[i / VECTORS] + i % VECTORS * LANES, sums[i / VECTORS][i % VECTORS]);
    }
}

/* The transposed keys are of `type`, which is F16 or F32. */
INLINE void score_tile(const qm_attention_call *call, const query_tile *tile, key_tile from,
                       qm_type type, const vu32 keys[KEY_VECTORS]) {
    const float *queries[QUERIES];
    float *scores[QUERIES];
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        queries[q] = call->queries + tile->index[q] * call->query_stride + from.element;
        scores[q] = scores_of(call, tile->index[q]) + from.position;
    }
    vf32 sums[QUERIES][VECTORS];
    load_sums(scores, from.element > 0, sums);
    for (size_t first = 0; first < from.count; first += 4) { /* both sides are padded with zeros */
        const uint8_t *four = (const uint8_t *)keys + offset_of(type, first * WIDTH);
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            vf32 row[VECTORS];
            load_elements(type, four, i * WIDTH, row);
            add_outer_product(queries, first + i, row, sums);
        }
    }
    store_sums(scores, sums);
}

/* The keys are transposed into `type`, which is F16 or F32. */
INLINE void find_scores(const qm_attention_call *call, qm_type type) {
    enum { MOST_TILES = QM_ATTENTION_MOST_QUERIES / QUERIES };
    qm_chunk_range tile_ranges[MOST_TILES];
    const size_t tiles = qm_div_up(call->query_count, QUERIES);
    for (size_t i = 0; i < tiles; i++) {
        tile_ranges[i] = seen_by_any(call->ranges + i * QUERIES,
                                     qm_min(QUERIES, call->query_count - i * QUERIES));
    }
    const qm_chunk_range all = seen_by_any(tile_ranges, tiles);
    const size_t most_elements = type == QM_TYPE_F16 ? KEY_VECTORS : KEY_VECTORS / VECTORS;
    key_tile from = {.position = qm_round_down(all.first, WIDTH), .end = all.end};
    for (; from.position < from.end; from.position += WIDTH) {
        from.element = 0;
        do { /* once even for keys of no elements, whose scores are zero */
            vu32 keys[KEY_VECTORS];
            from.count = qm_min(most_elements, call->keys.size - from.element);
            (type == QM_TYPE_F16 ? transpose_halves : transpose_to_floats)(call, from, keys);
            for (size_t i = 0; i < tiles; i++) {
                if (from.position < tile_ranges[i].end &&
                    tile_ranges[i].first < from.position + WIDTH) {
                    const query_tile tile = tile_from(i * QUERIES, call->query_count);
                    score_tile(call, &tile, from, type, keys);
                }
            }
            from.element += from.count;
        } while (from.element < call->keys.size);
    }
}

INLINE vf32 greater(vf32 a, vf32 b) {
    return choose(a > b, a, b);
}

/* cap * tanh(scores / cap), from e^-2|x|, which cannot overflow. */
INLINE vf32 cap_softly(vf32 scores, float cap) {
    const vu32 sign = splat_word(0x80000000);
    const vf32 decay = power_of_two((vf32)((vu32)scores | sign) * (2 * QM_LOG2_E / cap));
    return (vf32)((vu32)((1.0F - decay) / (1.0F + decay) * cap) ^ ((vu32)scores & sign));
}

/* Takes the positions outside the range out of the softmax, in the vector of scores at `at`. */
INLINE void mask_scores(float *scores, size_t at, qm_chunk_range range) {
    const vi32 positions = lane_indices() + (int32_t)at;
    const vi32 seen = (positions >= range.first) & (positions < range.end);
    store(scores + at, choose(seen, load(scores + at), splat(-__builtin_inff())));
}

/* Turns a query's scores into weights. */
static void soften(float *scores, qm_chunk_range range, float soft_cap, qm_partial *partial) {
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

/* Adds `count` elements, at most WIDTH, of the weighted values in a range to the partials. */
INLINE void mix_elements(const qm_attention_call *call, const query_tile *tile, qm_type type,
                         size_t element, size_t count, qm_chunk_range range) {
    const float *weights[QUERIES];
    float *outputs[QUERIES];
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        weights[q] = scores_of(call, tile->index[q]);
        outputs[q] = partial_of(call, tile->index[q])->values + element;
    }
    vf32 sums[QUERIES][VECTORS];
    load_sums(outputs, true, sums);
    const size_t stride = call->values.stride;
    const uint8_t *values = call->values.first;
    /* Meanwhile the first tile fetches the same elements of the next chunk's keys. */
    const bool fetching = tile->index[0] == 0 && call->next_keys != NULL;
    const uint8_t *ahead =
        fetching ? call->next_keys + offset_of(call->keys.type, element) : values;
    const size_t ahead_stride = fetching ? call->keys.stride : 0;
    for (size_t position = range.first; position < range.end; position++) {
        __builtin_prefetch(ahead + position * ahead_stride, 0, PREFETCH_LOCALITY);
        const uint8_t *value = values + position * stride;
        vf32 row[VECTORS];
        if (count == WIDTH) {
            load_elements(type, value, element, row);
        } else {
            float padded[WIDTH] = {0};
            __builtin_memcpy(padded, value + offset_of(type, element), offset_of(type, count));
            load_elements(type, (const uint8_t *)padded, 0, row);
        }
        add_outer_product(weights, position, row, sums);
    }
    store_sums(outputs, sums);
}

INLINE void mix_values_of(const qm_attention_call *call, const query_tile *tile, qm_type type,
                          qm_chunk_range range) {
    const size_t size = call->values.size;
    size_t element = 0;
    for (; element + WIDTH <= size; element += WIDTH) {
        mix_elements(call, tile, type, element, WIDTH, range);
    }
    if (type != QM_TYPE_Q8_0 && element < size) {
        mix_elements(call, tile, type, element, (size - element) % WIDTH, range);
    }
}

static void mix_values(const qm_attention_call *call, query_tile tile, size_t first, size_t end) {
    const qm_chunk_range range = {(uint16_t)first, (uint16_t)end};
    if (first >= end) {
        return;
    }
    if (call->values.type == QM_TYPE_F16) {
        mix_values_of(call, &tile, QM_TYPE_F16, range);
    } else if (call->values.type == QM_TYPE_F32) {
        mix_values_of(call, &tile, QM_TYPE_F32, range);
    } else {
        mix_values_of(call, &tile, QM_TYPE_Q8_0, range);
    }
}

/* The queries take the positions that all of them see together, and the others each on its own. */
static void finish_tile(const qm_attention_call *call, size_t first, size_t end) {
    const qm_chunk_range common = seen_by_all(call->ranges + first, end - first);
    for (size_t query = first; query < end; query++) {
        const qm_chunk_range own = call->ranges[query];
        if (own.end > 0) {
            qm_partial *partial = partial_of(call, query);
            soften(scores_of(call, query), own, call->soft_cap, partial);
            for (size_t i = 0; i < qm_round_up(call->values.size, WIDTH); i += LANES) {
                store(partial->values + i, splat(0));
            }
            mix_values(call, tile_from(query, query + 1), own.first, common.first);
        }
    }
    mix_values(call, tile_from(first, end), common.first, common.end);
    for (size_t query = first; query < end; query++) {
        const qm_chunk_range own = call->ranges[query];
        mix_values(call, tile_from(query, query + 1), qm_max(own.first, common.end), own.end);
    }
}

void FOR_THIS_ISA(qm_attend)(const qm_attention_call *call) {
    if (call->keys.type == QM_TYPE_F16) {
        find_scores(call, QM_TYPE_F16);
    } else {
        find_scores(call, QM_TYPE_F32);
    }
    for (size_t first = 0; first < call->query_count; first += QUERIES) {
        finish_tile(call, first, qm_min(first + QUERIES, call->query_count));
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
