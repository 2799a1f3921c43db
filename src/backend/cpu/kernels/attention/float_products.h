/* Attention's two products in float, for a cache of any type. */
#include "backend/cpu/kernels/attention/query_tiles.h"

/* sums[q] += factors[q][i] * row */
INLINE void add_outer_product(int queries, const float *const factors[], size_t i,
                              const vf32 row[VECTORS], vf32 sums[][VECTORS]) {
    UNROLLED
    for (int q = 0; q < queries; q++) {
        UNROLLED
        for (int v = 0; v < VECTORS; v++) {
            sums[q][v] = multiply_add(splat(factors[q][i]), row[v], sums[q][v]);
        }
    }
}

INLINE void load_sums(int queries, float *const places[], bool carry_on, vf32 sums[][VECTORS]) {
    UNROLLED
    for (int i = 0; i < queries * VECTORS; i++) {
        sums[i / VECTORS][i % VECTORS] =
            carry_on ? load(places[i / VECTORS] + i % VECTORS * LANES) : splat(0);
    }
}

INLINE void store_sums(int queries, float *const places[], vf32 sums[][VECTORS]) {
    UNROLLED
    for (int i = 0; i < queries * VECTORS; i++) {
        store(places[i / VECTORS] + i % VECTORS * LANES, sums[i / VECTORS][i % VECTORS]);
    }
}

typedef struct float_keys {
    const qm_attention_call *call;
    key_tile from;
    qm_type type; /* F16 or F32 */
    const vu32 *elements;
} float_keys;

INLINE void score_floats(int queries, const query_tile *tile, const void *operands) {
    const float_keys *keys = operands;
    const qm_attention_call *call = keys->call;
    const float *factors[MOST_QUERIES];
    float *scores[MOST_QUERIES];
    UNROLLED
    for (int q = 0; q < queries; q++) {
        factors[q] = call->queries + query_of(tile, q) * call->query_stride + keys->from.element;
        scores[q] = scores_of(call, query_of(tile, q)) + keys->from.position;
    }
    vf32 sums[MOST_QUERIES][VECTORS];
    load_sums(queries, scores, keys->from.element > 0, sums);
    for (size_t first = 0; first < keys->from.count; first += 2) { /* both are padded with zeros */
        const uint8_t *two = (const uint8_t *)keys->elements + offset_of(keys->type, first * WIDTH);
        UNROLLED
        for (size_t i = 0; i < 2; i++) {
            vf32 row[VECTORS];
            load_elements(keys->type, two, i * WIDTH, row);
            add_outer_product(queries, factors, first + i, row, sums);
        }
    }
    store_sums(queries, scores, sums);
}

/* The keys are transposed into `type`, which is F16 or F32. */
INLINE void find_float_scores(const qm_attention_call *call, const query_tiles *tiles,
                              qm_type type) {
    const size_t most_elements = type == QM_TYPE_F16 ? KEY_VECTORS : KEY_VECTORS / VECTORS;
    key_tile from = {.position = qm_round_down(tiles->seen.first, WIDTH), .end = tiles->seen.end};
    for (; from.position < from.end; from.position += WIDTH) {
        from.element = 0;
        do { /* once even for keys of no elements, whose scores are zero */
            vu32 elements[KEY_VECTORS];
            from.count = qm_min(most_elements, call->keys.size - from.element);
            (type == QM_TYPE_F16 ? transpose_halves : transpose_to_floats)(call, from, elements);
            for (const query_tile *tile = tiles->at; tile < tiles->at + tiles->count; tile++) {
                if (sees_any(tile, from.position)) {
                    run_on_tile(score_floats, tile, &(float_keys){call, from, type, elements});
                }
            }
            from.element += from.count;
        } while (from.element < call->keys.size);
    }
}

/* Some elements, at most WIDTH, of the values in a range. */
typedef struct float_values {
    const qm_attention_call *call;
    qm_type type;
    size_t element;
    size_t count;
    qm_chunk_range range;
} float_values;

INLINE void mix_floats(int queries, const query_tile *tile, const void *operands) {
    const float_values *from = operands;
    const qm_attention_call *call = from->call;
    const float *weights[MOST_QUERIES];
    float *outputs[MOST_QUERIES];
    UNROLLED
    for (int q = 0; q < queries; q++) {
        weights[q] = scores_of(call, query_of(tile, q));
        outputs[q] = partial_of(call, query_of(tile, q))->values + from->element;
    }
    vf32 sums[MOST_QUERIES][VECTORS];
    load_sums(queries, outputs, true, sums);
    const size_t stride = call->values.stride;
    const uint8_t *values = call->values.first;
    /* Meanwhile the first tile fetches the same elements of the next chunk's keys. */
    const bool fetching = tile->first == 0 && call->next_keys != NULL;
    const uint8_t *ahead =
        fetching ? call->next_keys + offset_of(call->keys.type, from->element) : values;
    const size_t ahead_stride = fetching ? call->keys.stride : 0;
    for (size_t position = from->range.first; position < from->range.end; position++) {
        __builtin_prefetch(ahead + position * ahead_stride, 0, PREFETCH_LOCALITY);
        const uint8_t *value = values + position * stride;
        vf32 row[VECTORS];
        if (from->count == WIDTH) {
            load_elements(from->type, value, from->element, row);
        } else {
            float padded[WIDTH] = {0};
            __builtin_memcpy(padded, value + offset_of(from->type, from->element),
                             offset_of(from->type, from->count));
            load_elements(from->type, (const uint8_t *)padded, 0, row);
        }
        add_outer_product(queries, weights, position, row, sums);
    }
    store_sums(queries, outputs, sums);
}

INLINE void mix_range_of(const qm_attention_call *call, const query_tile *tile, qm_type type,
                         qm_chunk_range range) {
    const size_t size = call->values.size;
    size_t element = 0;
    for (; element + WIDTH <= size; element += WIDTH) {
        run_on_tile(mix_floats, tile, &(float_values){call, type, element, WIDTH, range});
    }
    if (type != QM_TYPE_Q8_0 && element < size) {
        const float_values last = {call, type, element, (size - element) % WIDTH, range};
        mix_floats(MOST_QUERIES, tile, &last);
    }
}

static void mix_range(const qm_attention_call *call, query_tile tile, size_t first, size_t end) {
    const qm_chunk_range range = {(uint16_t)first, (uint16_t)end};
    if (first >= end) {
        return;
    }
    if (call->values.type == QM_TYPE_F16) {
        mix_range_of(call, &tile, QM_TYPE_F16, range);
    } else if (call->values.type == QM_TYPE_F32) {
        mix_range_of(call, &tile, QM_TYPE_F32, range);
    } else if (!FAST_PAIRS) {
        mix_range_of(call, &tile, QM_TYPE_Q8_0, range);
    }
}

static qm_chunk_range seen_by_all(const qm_chunk_range *ranges, size_t count) {
    qm_chunk_range common = {0, QM_ATTENTION_CHUNK};
    for (const qm_chunk_range *range = ranges; range < ranges + count; range++) {
        common.first = (uint16_t)qm_max(common.first, range->first);
        common.end = (uint16_t)qm_min(common.end, range->end);
    }
    return common.first < common.end ? common : (qm_chunk_range){0};
}

/* The queries take the positions that all of them see together, and the others each on its own. */
static void mix_float_values(const qm_attention_call *call, query_tile tile) {
    const qm_chunk_range common = seen_by_all(call->ranges + tile.first, tile.count);
    for (size_t query = tile.first; query < tile.first + tile.count; query++) {
        const qm_chunk_range own = call->ranges[query];
        if (own.end > 0) {
            for (size_t i = 0; i < qm_round_up(call->values.size, WIDTH); i += LANES) {
                store(partial_of(call, query)->values + i, splat(0));
            }
            mix_range(call, (query_tile){query, 1}, own.first, common.first);
        }
    }
    mix_range(call, tile, common.first, common.end);
    for (size_t query = tile.first; query < tile.first + tile.count; query++) {
        const qm_chunk_range own = call->ranges[query];
        mix_range(call, (query_tile){query, 1}, qm_max(own.first, common.end), own.end);
    }
}
