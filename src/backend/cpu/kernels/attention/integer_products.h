/* Attention's two products on a Q8_0 cache, in pairs of 16-bit integers: twice the multiply-adds of
 * float in each instruction, and no conversions. The codes are exact. A block of a query, and a
 * query's weights times their values' scales, are rounded to 15 bits and a sign. */
#include "backend/cpu/kernels/attention/query_tiles.h"

enum {
    BLOCK_PAIRS = QM_Q8_0_SIZE / 2,
    /* The blocks of each key that are transposed at once. */
    SLICE_BLOCKS = KEY_VECTORS / VECTORS / BLOCK_PAIRS,
};

_Static_assert(INT64_C(128) * INT16_MAX * QM_ATTENTION_CHUNK <= INT32_MAX,
               "a total cannot overflow");

/* totals[q] += pairs[q][i] . row */
INLINE void add_pair_product(int queries, const uint32_t *const pairs[], size_t i,
                             const vu32 row[VECTORS], vu32 totals[][VECTORS]) {
    UNROLLED
    for (int q = 0; q < queries; q++) {
        UNROLLED
        for (int v = 0; v < VECTORS; v++) {
            totals[q][v] = dot_pairs_splat(totals[q][v], row[v], &pairs[q][i]);
        }
    }
}

INLINE void clear_pair_totals(int queries, vu32 totals[][VECTORS]) {
    UNROLLED
    for (int i = 0; i < queries * VECTORS; i++) {
        totals[i / VECTORS][i % VECTORS] = splat_word(0);
    }
}

/* Takes magnitudes as integers, among which a NaN is the greatest. Returns the scale, and gives the
 * factor that turns values into 16-bit numbers. */
INLINE float find_pair_scale(vi32 magnitudes, vf32 *factor) {
    const float greatest = ((vf32)greatest_of_lanes(magnitudes))[0];
    *factor = splat(greatest < 0x1p-110F ? 0 : INT16_MAX / greatest);
    return greatest * (1.0F / INT16_MAX);
}

/* The result is in the low half of each word. */
INLINE vu32 round_scaled(vf32 values, vf32 factor) {
    return (vu32)multiply_add(values, factor, splat(ROUNDING_MAGIC));
}

/* One block of WIDTH rows. */
typedef struct block_rows {
    const uint8_t *first;
    size_t stride;
} block_rows;

typedef uint8_t padded_blocks[WIDTH][QM_Q8_0_BYTES];

/* If the rows go past `end`, they are copied and padded with zeros. */
static block_rows find_block_rows(const qm_cache_rows *rows, size_t block, size_t position,
                                  size_t end, padded_blocks padded) {
    const uint8_t *first = rows->first + position * rows->stride + block * QM_Q8_0_BYTES;
    if (position + WIDTH <= end) {
        return (block_rows){first, rows->stride};
    }
    __builtin_memset(padded, 0, sizeof(padded_blocks));
    for (size_t row = 0; position + row < end; row++) {
        __builtin_memcpy(padded[row], first + row * rows->stride, QM_Q8_0_BYTES);
    }
    return (block_rows){padded[0], QM_Q8_0_BYTES};
}

/* Rows that lie side by side need a prefetch for each cache line only. The caller makes `parts`
 * calls for the WIDTH rows from `first` on. */
INLINE void prefetch_share(const uint8_t *first, size_t stride, size_t row_bytes, size_t part,
                           size_t parts) {
    if (stride == row_bytes) {
        const size_t bytes = WIDTH * stride / parts;
        for (size_t at = part * bytes; at < (part + 1) * bytes; at += QM_CACHE_LINE) {
            __builtin_prefetch(first + at, 0, PREFETCH_LOCALITY);
        }
    } else {
        prefetch_rows(first + part * row_bytes / parts, stride, WIDTH);
    }
}

/* ---- Scores ---- */

/* Of each four elements, the first and third are a pair, and the second and fourth the next. */
typedef struct query_block {
    uint32_t pairs[BLOCK_PAIRS];
    float scale;
} query_block;

INLINE void round_query_block(const float *query, query_block *out) {
    vi32 magnitudes = {0};
    UNROLLED
    for (size_t i = 0; i < QM_Q8_0_SIZE; i += LANES) {
        magnitudes = greater_words(magnitudes, (vi32)load_words(query + i) & 0x7FFFFFFF);
    }
    vf32 factor;
    out->scale = find_pair_scale(magnitudes, &factor);
    UNROLLED
    for (size_t i = 0; i < QM_Q8_0_SIZE; i += LANES) {
        const vu32 rounded = round_scaled(load(query + i), factor);
        const vi32 middle = ((lane_indices() + 1) & 2) != 0;
        const vf32 paired =
            choose(middle, (vf32)swap_lanes(swap_lanes(rounded, 1), 2), (vf32)rounded);
        const vu16_half halves = __builtin_convertvector((vu32)paired, vu16_half);
        __builtin_memcpy(out->pairs + i / 2, &halves, sizeof halves);
    }
}

/* Some blocks of every query, and of WIDTH keys. */
typedef struct pair_keys {
    const qm_attention_call *call;
    size_t first_block;
    size_t blocks;
    size_t position;
    vu32 pairs[SLICE_BLOCKS][BLOCK_PAIRS][VECTORS];
    vf32 scales[SLICE_BLOCKS][VECTORS];
    query_block queries[QM_ATTENTION_MOST_QUERIES][SLICE_BLOCKS];
} pair_keys;

INLINE void transpose_pairs(block_rows from, vu32 pairs[BLOCK_PAIRS][VECTORS],
                            vf32 scales[VECTORS]) {
    for (size_t v = 0; v < VECTORS; v++, from.first += LANES * from.stride) {
        vu32 words[4];
        transpose_rows(from.first, from.stride, words);
        scales[v] = low_half_floats(words[0]);
        UNROLLED
        for (size_t half = 0; half < 2; half++) {
            transpose_rows(from.first + QM_Q8_0_CODES_AT + half * 16, from.stride, words);
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                pairs[half * 8 + 2 * i][v] = (vu32)((vi16)((vu16)words[i] << 8) >> 8);
                pairs[half * 8 + 2 * i + 1][v] = (vu32)((vi16)words[i] >> 8);
            }
        }
    }
}

/* Meanwhile it fetches the same part of the values. */
OUTLINED void transpose_keys(pair_keys *keys, size_t end) {
    const qm_cache_rows *from = &keys->call->keys;
    const qm_cache_rows *values = &keys->call->values;
    for (size_t i = 0; i < keys->blocks; i++) {
        const size_t block = keys->first_block + i;
        prefetch_share(values->first + keys->position * values->stride, values->stride,
                       offset_of(values->type, values->size), block, from->size / QM_Q8_0_SIZE);
        padded_blocks padded;
        transpose_pairs(find_block_rows(from, block, keys->position, end, padded), keys->pairs[i],
                        keys->scales[i]);
    }
}

INLINE void score_pairs(int queries, const query_tile *tile, const void *operands) {
    const pair_keys *keys = operands;
    for (size_t block = 0; block < keys->blocks; block++) {
        const uint32_t *pairs[MOST_QUERIES];
        UNROLLED
        for (int q = 0; q < queries; q++) {
            pairs[q] = keys->queries[query_of(tile, q)][block].pairs;
        }
        vu32 totals[MOST_QUERIES][VECTORS];
        clear_pair_totals(queries, totals);
        UNROLLED
        for (size_t i = 0; i < BLOCK_PAIRS; i++) {
            add_pair_product(queries, pairs, i, keys->pairs[block][i], totals);
        }
        const vf32 *key_scales = keys->scales[block];
        UNROLLED
        for (int q = 0; q < queries; q++) {
            float *scores = scores_of(keys->call, tile->first + q) + keys->position;
            const float scale = keys->queries[query_of(tile, q)][block].scale;
            UNROLLED
            for (int v = 0; v < VECTORS; v++) {
                if ((size_t)q < tile->count) {
                    const vf32 before =
                        keys->first_block + block > 0 ? load(scores + v * LANES) : splat(0);
                    store(scores + v * LANES,
                          multiply_add(to_floats(totals[q][v]), key_scales[v] * scale, before));
                }
            }
        }
    }
}

static void score_slice(pair_keys *keys, const query_tiles *tiles) {
    const size_t end = tiles->seen.end;
    for (keys->position = qm_round_down(tiles->seen.first, WIDTH); keys->position < end;
         keys->position += WIDTH) {
        transpose_keys(keys, end);
        for (const query_tile *tile = tiles->at; tile < tiles->at + tiles->count; tile++) {
            if (sees_any(tile, keys->position)) {
                run_on_tile(score_pairs, tile, keys);
            }
        }
    }
}

static void find_integer_scores(const qm_attention_call *call, const query_tiles *tiles) {
    const size_t blocks = call->keys.size / QM_Q8_0_SIZE;
    pair_keys keys;
    keys.call = call;
    for (keys.first_block = 0; keys.first_block < blocks; keys.first_block += SLICE_BLOCKS) {
        keys.blocks = qm_min(SLICE_BLOCKS, blocks - keys.first_block);
        for (size_t block = 0; block < keys.blocks; block++) {
            const size_t element = (keys.first_block + block) * QM_Q8_0_SIZE;
            for (size_t query = 0; query < call->query_count; query++) {
                round_query_block(call->queries + query * call->query_stride + element,
                                  &keys.queries[query][block]);
            }
        }
        score_slice(&keys, tiles);
    }
}

/* ---- Values ---- */

/* One block of the values. In each WIDTH positions, the first half are paired with the second. */
typedef struct pair_values {
    const qm_attention_call *call;
    size_t block;
    vu32 pairs[QM_Q8_0_SIZE / WIDTH][QM_ATTENTION_CHUNK / 2][VECTORS];
    float scales[QM_ATTENTION_CHUNK];
} pair_values;

/* Meanwhile it fetches the same part of the next chunk's keys. */
OUTLINED void interleave_values(pair_values *values, qm_chunk_range range) {
    const qm_attention_call *call = values->call;
    const qm_cache_rows *keys = &call->keys;
    const size_t start = qm_round_down(range.first, WIDTH);
    uint16_t scales[QM_ATTENTION_CHUNK];
    for (size_t first = start; first < range.end; first += WIDTH) {
        if (call->next_keys != NULL) {
            prefetch_share(call->next_keys + first * keys->stride, keys->stride,
                           offset_of(keys->type, keys->size), values->block,
                           call->values.size / QM_Q8_0_SIZE);
        }
        padded_blocks padded;
        const block_rows from =
            find_block_rows(&call->values, values->block, first, range.end, padded);
        const uint8_t *low = from.first;
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++, low = afresh(low + from.stride)) {
            const uint8_t *high = low + LANES * from.stride;
            __builtin_memcpy(&scales[first + lane], low, sizeof *scales);
            __builtin_memcpy(&scales[first + lane + LANES], high, sizeof *scales);
            UNROLLED
            for (size_t part = 0; part < QM_Q8_0_SIZE / WIDTH; part++) {
                const size_t at = QM_Q8_0_CODES_AT + part * WIDTH;
                load_byte_pairs(low + at, high + at, values->pairs[part][first / 2 + lane]);
            }
        }
    }
    for (size_t i = start; i < qm_round_up(range.end, WIDTH); i += LANES) {
        store(values->scales + i, load_halves((const uint8_t *)&scales[i]));
    }
}

/* Gives pairs for the positions from `first` up to `end`, with zeros outside the query's own range.
 * Returns their scale. */
INLINE float round_weights_in(const float *weights, const float *scales, qm_chunk_range own,
                              size_t first, size_t end, uint32_t *pairs) {
    vf32 products[QM_ATTENTION_CHUNK / LANES];
    vi32 magnitudes = {0};
    UNROLLED
    for (size_t at = first; at < end; at += LANES) {
        vi32 product = (vi32)(load(weights + at) * load(scales + at));
        if (at < own.first || at + LANES > own.end) {
            product &= in_range(at, own);
        }
        products[at / LANES] = (vf32)product;
        magnitudes = greater_words(magnitudes, product & 0x7FFFFFFF);
    }
    vf32 factor;
    const float scale = find_pair_scale(magnitudes, &factor);
    UNROLLED
    for (size_t at = first; at < end; at += WIDTH) {
        const vu32 low = round_scaled(products[at / LANES], factor);
        const vu32 high = round_scaled(products[at / LANES + 1], factor);
        store_words(pairs + at / 2, (low & 0xFFFF) | high << 16);
    }
    return scale;
}

/* Most chunks are seen whole, which lets the products stay in registers. */
static float round_weights(const pair_values *values, size_t query, size_t first, size_t end,
                           uint32_t *pairs) {
    const qm_chunk_range whole = {0, QM_ATTENTION_CHUNK};
    const qm_chunk_range own = values->call->ranges[query];
    const float *weights = scores_of(values->call, query);
    if (own.first == whole.first && own.end == whole.end) {
        return round_weights_in(weights, values->scales, whole, whole.first, whole.end, pairs);
    }
    return round_weights_in(weights, values->scales, own, first, end, pairs);
}

INLINE void mix_pairs(int queries, const query_tile *tile, const void *operands) {
    const pair_values *values = operands;
    const size_t first = qm_round_down(tile->seen.first, WIDTH);
    const size_t end = qm_round_up(tile->seen.end, WIDTH);
    _Alignas(QM_CACHE_LINE) uint32_t weights[MOST_QUERIES][QM_ATTENTION_CHUNK / 2];
    float scales[MOST_QUERIES];
    const uint32_t *pairs[MOST_QUERIES];
    for (size_t q = 0; q < tile->count; q++) {
        scales[q] = round_weights(values, tile->first + q, first, end, weights[q]);
    }
    UNROLLED
    for (int q = 0; q < queries; q++) {
        pairs[q] = weights[query_of(tile, q) - tile->first];
    }
    for (size_t part = 0; part < QM_Q8_0_SIZE / WIDTH; part++) {
        vu32 totals[MOST_QUERIES][VECTORS];
        clear_pair_totals(queries, totals);
        for (size_t i = first / 2; i < end / 2; i += 2) {
            add_pair_product(queries, pairs, i, values->pairs[part][i], totals);
            add_pair_product(queries, pairs, i + 1, values->pairs[part][i + 1], totals);
        }
        UNROLLED
        for (int i = 0; i < queries * VECTORS; i++) {
            const size_t q = i / VECTORS;
            const size_t element =
                values->block * QM_Q8_0_SIZE + part * WIDTH + i % VECTORS * LANES;
            if (q < tile->count) {
                store(partial_of(values->call, tile->first + q)->values + element,
                      to_floats(totals[q][i % VECTORS]) * scales[q]);
            }
        }
    }
}

static void mix_integer_values(const qm_attention_call *call, const query_tiles *tiles) {
    pair_values values;
    values.call = call;
    for (values.block = 0; values.block < call->values.size / QM_Q8_0_SIZE; values.block++) {
        interleave_values(&values, tiles->seen);
        for (const query_tile *tile = tiles->at; tile < tiles->at + tiles->count; tile++) {
            run_on_tile(mix_pairs, tile, &values);
        }
    }
}
