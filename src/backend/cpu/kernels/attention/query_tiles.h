/* Attention's register tile: some queries by VECTORS vectors of positions, or of a head's elements.
 * A `queries` argument is a constant: 1, QM_ATTENTION_QUERIES or MOST_QUERIES. */
#ifndef QM_KERNELS_ATTENTION_QUERY_TILES_H
#define QM_KERNELS_ATTENTION_QUERY_TILES_H

#include "backend/cpu/kernels/attention/cache_rows.h"

enum {
    FEW_QUERIES = QM_ATTENTION_QUERIES,
    MOST_QUERIES = VECTOR_REGISTERS >= 32 ? 8 : 6,
    MOST_TILES = QM_ATTENTION_MOST_QUERIES / MOST_QUERIES + 1,
};

typedef struct query_tile {
    size_t first;
    size_t count;
    qm_chunk_range seen; /* the least range that holds all that they see */
} query_tile;

typedef struct query_tiles {
    query_tile at[MOST_TILES];
    size_t count;
    qm_chunk_range seen;
} query_tiles;

/* A register tile that is not full repeats its last query, with the same results. */
INLINE size_t query_of(const query_tile *tile, int q) {
    return tile->first + qm_min(q, tile->count - 1);
}

INLINE void include_range(qm_chunk_range *all, qm_chunk_range range) {
    if (range.end > 0) {
        all->first = (uint16_t)qm_min(all->first, range.first);
        all->end = (uint16_t)qm_max(all->end, range.end);
    }
}

static void cut_into_tiles(const qm_attention_call *call, query_tiles *tiles) {
    const qm_chunk_range nothing = {QM_ATTENTION_CHUNK, 0};
    tiles->count = 0;
    tiles->seen = nothing;
    for (size_t first = 0; first < call->query_count; first += MOST_QUERIES) {
        query_tile *tile = &tiles->at[tiles->count];
        *tile = (query_tile){first, qm_min(MOST_QUERIES, call->query_count - first), nothing};
        for (size_t query = first; query < first + tile->count; query++) {
            include_range(&tile->seen, call->ranges[query]);
        }
        include_range(&tiles->seen, tile->seen);
        tiles->count += tile->seen.end > 0;
    }
}

/* Whether a tile sees any of the WIDTH positions from this one. */
INLINE bool sees_any(const query_tile *tile, size_t position) {
    return position < tile->seen.end && tile->seen.first < position + WIDTH;
}

typedef void (*tile_fn)(int queries, const query_tile *tile, const void *operands);

INLINE void run_on_tile(tile_fn run, const query_tile *tile, const void *operands) {
    if (tile->count == 1) {
        run(1, tile, operands);
    } else if (tile->count <= FEW_QUERIES) {
        run(FEW_QUERIES, tile, operands);
    } else {
        run(MOST_QUERIES, tile, operands);
    }
}

INLINE float *scores_of(const qm_attention_call *call, size_t query) {
    return call->scores + query * QM_ATTENTION_CHUNK;
}

INLINE qm_partial *partial_of(const qm_attention_call *call, size_t query) {
    return (qm_partial *)(call->partials + query * call->partial_stride);
}

/* Which of the LANES positions from `at` are in the range. */
INLINE vi32 in_range(size_t at, qm_chunk_range range) {
    const vi32 positions = lane_indices() + (int32_t)at;
    return (positions >= range.first) & (positions < range.end);
}

#endif
