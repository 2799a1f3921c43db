/* Attention over one chunk of positions, as two small matrix products around a softmax.
 *
 * Scores have positions in lanes, so keys are transposed on the way in; outputs have a head's
 * elements in lanes. Every sum runs in rising order in its own lane, so a query's bits do not
 * depend on the queries beside it. Nothing beyond a query's last position reaches its result. */
#include "backend/cpu/kernels/set.h"

enum {
    QUERIES = QM_ATTENTION_QUERIES,
    VECTORS = 2,             /* across a register tile */
    WIDTH = VECTORS * LANES, /* as F16, one vector */
    KEY_ELEMENTS = 128,      /* transposed at a time */
    KEYS_AHEAD = 2 * WIDTH,
    LINE_ELEMENTS = QM_CACHE_LINE / 2,
};

/* Eight elements of WIDTH keys, as one vector of F16 for each element. */
INLINE void transpose_eight(const uint8_t *first_key, size_t stride, vu32 elements[8]) {
    vu32 words[2][4]; /* of the even keys, and of the odd ones */
    UNROLLED
    for (size_t odd = 0; odd < 2; odd++) {
        const uint8_t *rows[LANES];
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++) {
            rows[lane] = first_key + 2 * lane * stride;
        }
        load_transposed(rows, odd * stride, words[odd]);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        elements[2 * i] = (words[0][i] & 0xFFFF) | words[1][i] << 16;
        elements[2 * i + 1] = words[0][i] >> 16 | (words[1][i] & 0xFFFF0000);
    }
}

/* The same at the end of the keys or of a head, through a copy that is padded with zeros. */
static void transpose_ragged(const uint8_t *first_key, size_t stride, size_t keys, size_t count,
                             vu32 elements[8]) {
    uint8_t padded[WIDTH][16] = {0};
    for (size_t key = 0; key < keys; key++) {
        if (count >= 8) {
            __builtin_memcpy(padded[key], first_key + key * stride, 16);
        } else {
            __builtin_memcpy(padded[key], first_key + key * stride, 2 * count);
        }
    }
    transpose_eight(padded[0], 16, elements);
}

/* A line from each of half a tile's rows. */
INLINE void prefetch_rows(const uint8_t *row, size_t stride) {
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        __builtin_prefetch(row + lane * stride, 0, PREFETCH_LOCALITY);
    }
}

/* `count` elements of the keys from `position` on, of which there are none from `end`. Meanwhile
 * it fetches their values, and some later keys. */
static void transpose_keys(const qm_attention_call *call, size_t position, size_t end,
                           size_t element, size_t count, vu32 elements[KEY_ELEMENTS]) {
    const size_t stride = call->key_stride;
    const uint8_t *keys = call->keys + position * stride + 2 * element;
    for (size_t i = 0; i < count; i += 8) {
        if (position + WIDTH > end || i + 8 > count) {
            transpose_ragged(keys + 2 * i, stride, qm_min(WIDTH, end - position), count - i,
                             elements + i);
            continue;
        }
        const size_t row = position + i / 16 % 2 * LANES;
        const size_t line = 2 * (element + qm_round_down(i, LINE_ELEMENTS));
        if (i % 16 == 0) {
            prefetch_rows(call->values + row * call->value_stride + line, call->value_stride);
        } else if (!call->keys_fetched) {
            prefetch_rows(call->keys + qm_min(row + KEYS_AHEAD, end - LANES) * stride + line,
                          stride);
        }
        transpose_eight(keys + 2 * i, stride, elements + i);
    }
}

/* The queries of a register tile. One that is not full repeats its last, with the same results. */
typedef struct query_tile {
    size_t index[QUERIES];
    size_t least_visible;
    size_t most_visible;
} query_tile;

INLINE query_tile tile_from(const qm_attention_call *call, size_t first, size_t end) {
    query_tile tile = {.least_visible = QM_ATTENTION_CHUNK};
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        tile.index[q] = qm_min(first + q, end - 1);
        tile.least_visible = qm_min(tile.least_visible, call->visible[tile.index[q]]);
        tile.most_visible = qm_max(tile.most_visible, call->visible[tile.index[q]]);
    }
    return tile;
}

INLINE float *scores_of(const qm_attention_call *call, size_t query) {
    return call->scores + query * QM_ATTENTION_CHUNK;
}

INLINE qm_partial *partial_of(const qm_attention_call *call, size_t query) {
    return (qm_partial *)(call->partials + query * call->partial_stride);
}

/* sums[q] += factors[q][i] * a row of WIDTH halves */
INLINE void add_outer_product(const float *const factors[QUERIES], size_t i, const uint8_t *halves,
                              vf32 sums[QUERIES][VECTORS]) {
    UNROLLED
    for (int v = 0; v < VECTORS; v++) {
        const vf32 row = load_halves(halves + 2 * v * LANES);
        UNROLLED
        for (int q = 0; q < QUERIES; q++) {
            sums[q][v] = multiply_add(splat(factors[q][i]), row, sums[q][v]);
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

INLINE void score_tile(const qm_attention_call *call, const query_tile *tile, size_t position,
                       size_t element, size_t count, vu32 keys[KEY_ELEMENTS]) {
    const float *queries[QUERIES];
    float *scores[QUERIES];
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        queries[q] = call->queries + tile->index[q] * call->query_stride + element;
        scores[q] = scores_of(call, tile->index[q]) + position;
    }
    vf32 sums[QUERIES][VECTORS];
    load_sums(scores, element > 0, sums);
    for (size_t first = 0; first < count; first += 4) { /* both sides are padded with zeros */
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            add_outer_product(queries, first + i, (const uint8_t *)&keys[first + i], sums);
        }
    }
    store_sums(scores, sums);
}

static void find_scores(const qm_attention_call *call, size_t positions) {
    for (size_t position = 0; position < positions; position += WIDTH) {
        for (size_t element = 0; element < call->head_size; element += KEY_ELEMENTS) {
            const size_t count = qm_min(KEY_ELEMENTS, call->head_size - element);
            vu32 keys[KEY_ELEMENTS];
            transpose_keys(call, position, positions, element, count, keys);
            for (size_t first = 0; first < call->query_count; first += QUERIES) {
                const query_tile tile = tile_from(call, first, call->query_count);
                if (position < tile.most_visible) {
                    score_tile(call, &tile, position, element, count, keys);
                }
            }
        }
    }
}

INLINE vf32 greater(vf32 a, vf32 b) {
    return choose(a > b, a, b);
}

/* Turns a query's scores into weights. */
static void soften(float *scores, size_t visible, qm_partial *partial) {
    const size_t last = qm_round_down(visible - 1, LANES);
    const vf32 none = splat(-__builtin_inff());
    vf32 greatest = choose(lane_indices() < (int32_t)(visible - last), load(scores + last), none);
    store(scores + last, greatest);
    for (size_t i = 0; i < last; i += LANES) {
        greatest = greater(load(scores + i), greatest);
    }
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        greatest = greater((vf32)swap_lanes((vu32)greatest, distance), greatest);
    }
    vf32 total = {0};
    for (size_t i = 0; i <= last; i += LANES) {
        const vf32 weights = power_of_two(load(scores + i) - greatest[0]);
        store(scores + i, weights);
        total += weights;
    }
    partial->greatest = greatest[0];
    partial->total = sum_of_lanes(total)[0];
}

/* `count` elements, at most WIDTH, over positions `first` up to `end`. */
INLINE void mix_elements(const qm_attention_call *call, const query_tile *tile, size_t element,
                         size_t count, size_t first, size_t end) {
    const float *weights[QUERIES];
    float *outputs[QUERIES];
    UNROLLED
    for (int q = 0; q < QUERIES; q++) {
        weights[q] = scores_of(call, tile->index[q]);
        outputs[q] = partial_of(call, tile->index[q])->values + element;
    }
    vf32 sums[QUERIES][VECTORS];
    load_sums(outputs, first > 0, sums);
    const size_t stride = call->value_stride;
    const uint8_t *values = call->values + 2 * element;
    /* Meanwhile the first tile fetches the same elements of the next chunk's keys. */
    const bool fetching = tile->index[0] == 0 && call->next_keys != NULL;
    const uint8_t *ahead = fetching ? call->next_keys + 2 * element : values;
    const size_t ahead_stride = fetching ? call->key_stride : 0;
    for (size_t position = first; position < end; position++) {
        __builtin_prefetch(ahead + position * ahead_stride, 0, PREFETCH_LOCALITY);
        uint8_t padded[2 * WIDTH] = {0};
        const uint8_t *halves = values + position * stride;
        halves = count < WIDTH ? __builtin_memcpy(padded, halves, 2 * count) : halves;
        add_outer_product(weights, position, halves, sums);
    }
    store_sums(outputs, sums);
}

static void mix_values(const qm_attention_call *call, const query_tile *tile, size_t first,
                       size_t end) {
    size_t element = 0;
    for (; element + WIDTH <= call->head_size; element += WIDTH) {
        mix_elements(call, tile, element, WIDTH, first, end);
    }
    if (element < call->head_size) {
        mix_elements(call, tile, element, (call->head_size - element) % WIDTH, first, end);
    }
}

void FOR_THIS_ISA(qm_attend)(const qm_attention_call *call) {
    size_t positions = 0;
    for (size_t query = 0; query < call->query_count; query++) {
        positions = qm_max(positions, call->visible[query]);
    }
    find_scores(call, positions);
    for (size_t first = 0; first < call->query_count; first += QUERIES) {
        const size_t end = qm_min(first + QUERIES, call->query_count);
        for (size_t query = first; query < end; query++) {
            if (call->visible[query] > 0) {
                soften(scores_of(call, query), call->visible[query], partial_of(call, query));
            }
        }
        /* Together as far as all of them see, and then each on its own. */
        const query_tile tile = tile_from(call, first, end);
        mix_values(call, &tile, 0, tile.least_visible);
        for (size_t query = first; query < end; query++) {
            if (call->visible[query] > tile.least_visible) {
                const query_tile alone = tile_from(call, query, query + 1);
                mix_values(call, &alone, tile.least_visible, call->visible[query]);
            }
        }
    }
}

void FOR_THIS_ISA(qm_merge)(qm_partial *running, const qm_partial *next, size_t head_size) {
    const float greatest = next->greatest > running->greatest ? next->greatest : running->greatest;
    const vf32 running_share = power_of_two(splat(running->greatest - greatest));
    const vf32 next_share = power_of_two(splat(next->greatest - greatest));
    running->greatest = greatest;
    running->total = running->total * running_share[0] + next->total * next_share[0];
    for (size_t i = 0; i < head_size; i += LANES) {
        store(running->values + i, multiply_add(load(next->values + i), next_share,
                                                load(running->values + i) * running_share));
    }
}
