/* Attention over one chunk of positions, in 32-bit fixed point.
 *
 * A head is taken in slices of 64 elements. Each slice of a query, a key or a value gets an
 * exponent of its own, so a query's bits depend on nothing but the positions that it sees. */
#include "backend/hexagon/dsp/hvx/attention.h"

#include "backend/hexagon/dsp/hvx/floats.h"
#include "format/layouts.h"

#include <hexagon_protos.h>

enum {
    LANES = QM_HVX_LANES,
    SLICE = 2 * LANES,
    CHUNK_VECTORS = QM_ATTENTION_CHUNK / LANES,
    QUERY_HEADROOM = 7, /* bits, so that a slice's products can be summed */
};

typedef struct slice {
    vi32 low;
    vi32 high;
} slice;

/* One slice of LANES positions, with the exponent of each in its lane. */
typedef struct strip {
    slice rows[LANES];
    vi32 exponents;
} strip;

INLINE vi32 fix_slice(wide low, wide high, int headroom, slice *fixed) {
    const vi32 common = combine_lanes(greater, greater(low.exponent, high.exponent)) + headroom;
    fixed->low = aligned_to(common, low.mantissa, low.exponent);
    fixed->high = aligned_to(common, high.mantissa, high.exponent);
    return common;
}

/* The functions that read a slice take the number of elements that are left in its row. */
INLINE vi32 read_floats(const float *from, size_t left, int headroom, slice *fixed) {
    const vi32 high = left > LANES ? load_floats(from + LANES, left - LANES) : (vi32){0};
    return fix_slice(wide_of(load_floats(from, left)), wide_of(high), headroom, fixed);
}

INLINE vi32 read_halves(const uint8_t *from, size_t left, slice *fixed) {
    wide pair[2];
    widen_halves(Q6_Vh_vshuff_Vh(load_bytes(from, 2 * qm_min(left, SLICE))), pair);
    return fix_slice(pair[0], pair[1], 0, fixed);
}

/* A code of -128 needs a bit of headroom. */
INLINE wide q8_0_block(const uint8_t *block) {
    const vi32 codes = load_bytes(block + QM_Q8_0_CODES_AT, QM_Q8_0_SIZE);
    const vi32 words = Q6_V_lo_W(Q6_Ww_vunpack_Vh(Q6_V_lo_W(Q6_Wh_vunpack_Vb(codes))));
    const float scale = qm_half_to_float((uint16_t)(block[0] | block[1] << 8));
    return times((wide){words << 23, splat(8)}, wide_constant(scale));
}

INLINE vi32 read_slice(qm_type type, const uint8_t *row, size_t at, size_t left, slice *fixed) {
    if (type == QM_TYPE_F16) {
        return read_halves(row + 2 * at, left, fixed);
    }
    if (type == QM_TYPE_F32) {
        return read_floats((const float *)row + at, left, 0, fixed);
    }
    const uint8_t *block = row + at / QM_Q8_0_SIZE * QM_Q8_0_BYTES;
    const wide high = left > LANES ? q8_0_block(block + QM_Q8_0_BYTES) : wide_constant(0);
    return fix_slice(q8_0_block(block), high, 0, fixed);
}

/* A position that no query sees may not exist, so the nearest that does stands in for it. */
INLINE void read_strip_of(qm_type type, qm_cache_rows rows, qm_chunk_range seen, size_t first,
                          size_t at, strip *restrict out) {
    vi32 exponents = {0};
#pragma clang loop unroll_count(4)
    for (size_t i = 0; i < LANES; i++) {
        const uint8_t *row =
            rows.first + qm_clamp(first + i, seen.first, seen.end - 1U) * rows.stride;
        const vi32 exponent = read_slice(type, row, at, rows.size - at, &out->rows[i]);
        exponents = Q6_V_valign_VVI(exponent, exponents, 4);
    }
    out->exponents = exponents;
}

/* HVX loads wait for memory, so the rows of the next strip are fetched into L2 meanwhile. */
static void fetch_rows(const qm_cache_rows *rows, size_t first, size_t end) {
    const qm_format *format = qm_format_of(rows->type);
    const size_t bytes = rows->size / format->block_size * format->block_bytes;
    if (first < end && rows->stride <= UINT16_MAX) {
        const uint64_t box =
            (uint64_t)rows->stride << 32 | bytes << 16 | qm_min(LANES, end - first);
        Q6_l2fetch_AP((void *)(rows->first + first * rows->stride), box);
    }
}

static void read_strip(const qm_cache_rows *rows, qm_chunk_range seen, size_t first, size_t at,
                       strip *out) {
    if (at == 0) {
        fetch_rows(rows, first + LANES, seen.end);
    }
    if (rows->type == QM_TYPE_F16) {
        read_strip_of(QM_TYPE_F16, *rows, seen, first, at, out);
    } else {
        read_strip_of(rows->type, *rows, seen, first, at, out);
    }
}

static size_t first_vector(qm_chunk_range range) {
    return range.first / LANES;
}

static size_t end_vector(qm_chunk_range range) {
    return qm_div_up(range.end, LANES);
}

INLINE HVX_VectorPred in_range(size_t vector, qm_chunk_range range) {
    const vi32 offsets = lane_indices() + (int32_t)(vector * LANES - range.first);
    return Q6_Q_vcmp_gt_VuwVuw(splat(range.end - range.first), offsets);
}

/* Scratch is aligned to a vector, and so are the padded queries before the scores. */
static vi32 *scores_of(const qm_attention_call *call, size_t query) {
    return (vi32 *)(call->scores + query * QM_ATTENTION_CHUNK);
}

static qm_partial *partial_of(const qm_attention_call *call, size_t query) {
    return (qm_partial *)(call->partials + query * call->partial_stride);
}

INLINE vi32 dots_of(slice query, const strip *keys) {
    vi32 quarters[4];
    UNROLLED
    for (size_t quarter = 0; quarter < 4; quarter++) {
        vi32 products[8];
        UNROLLED
        for (size_t i = 0; i < 8; i++) {
            const slice key = keys->rows[8 * quarter + i];
            products[i] = times_q31(key.low, query.low) + times_q31(key.high, query.high);
        }
        quarters[quarter] = combine_eight(sum_of, products);
    }
    return combine_pairs(sum_of, combine_pairs(sum_of, quarters[0], quarters[1]),
                         combine_pairs(sum_of, quarters[2], quarters[3]));
}

/* Adds the part of the scores that the slice from element `at` gives. */
__attribute__((noinline)) static void add_scores(const qm_attention_call *call, qm_chunk_range seen,
                                                 size_t at) {
    slice queries[QM_ATTENTION_MOST_QUERIES];
    vi32 exponents[QM_ATTENTION_MOST_QUERIES];
    for (size_t q = 0; q < call->query_count; q++) {
        exponents[q] = read_floats(call->queries + q * call->query_stride + at,
                                   call->keys.size - at, QUERY_HEADROOM, &queries[q]);
    }
    for (size_t v = first_vector(seen); v < end_vector(seen); v++) {
        strip keys;
        read_strip(&call->keys, seen, v * LANES, at, &keys);
        for (size_t q = 0; q < call->query_count; q++) {
            if (v >= first_vector(call->ranges[q]) && v < end_vector(call->ranges[q])) {
                const wide dots = {dots_of(queries[q], &keys), exponents[q] + keys.exponents};
                scores_of(call, q)[v] = accumulate(scores_of(call, q)[v], dots);
            }
        }
    }
}

/* Gives floats the order of integers, and undoes that. */
INLINE vi32 ordered(vi32 floats) {
    return floats ^ unsigned_shift(floats >> 31, 1);
}

/* Turns a query's scores into weights, which are zero outside its range. */
static void soften(vi32 *scores, qm_chunk_range range, float soft_cap, qm_partial *partial) {
    for (size_t v = first_vector(range); soft_cap > 0 && v < end_vector(range); v++) {
        scores[v] = keeping_nans(scores[v], floats_of(cap_softly(wide_of(scores[v]), soft_cap)));
    }
    vi32 greatest = splat(INT32_MIN);
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        greatest = choose(in_range(v, range), greater(greatest, ordered(scores[v])), greatest);
    }
    greatest = ordered(combine_lanes(greater, greatest));
    const wide offset = negated(wide_of(greatest));
    vi32 total = {0};
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        const wide weights = choose_wide(
            in_range(v, range), decay_of(plus(wide_of(scores[v]), offset)), wide_constant(0));
        scores[v] = floats_of(weights);
        total = accumulate(total, weights);
    }
    partial->greatest = first_float(greatest);
    partial->total = sum_of_floats(keeping_nans(greatest, total));
}

/* Multiplies each weight by its value's power of two, and puts them all in one fixed point: the
 * finest in which their sum is under 1. Returns its exponent. */
INLINE vi32 fix_weights(const vi32 *weights, qm_chunk_range range, const strip *values,
                        vi32 fixed[CHUNK_VECTORS]) {
    enum { COARSE_BITS = 8, SLACK = 2 * QM_ATTENTION_CHUNK };
    wide scaled[CHUNK_VECTORS];
    vi32 top = splat(QM_HVX_NIL_EXPONENT);
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        scaled[v] = wide_of(weights[v]);
        scaled[v].exponent = choose(in_range(v, range), scaled[v].exponent + values[v].exponents,
                                    splat(QM_HVX_NIL_EXPONENT));
        top = greater(top, scaled[v].exponent);
    }
    top = combine_lanes(greater, top);
    vi32 coarse = {0};
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        coarse += aligned_to(top + COARSE_BITS, scaled[v].mantissa, scaled[v].exponent);
    }
    const vi32 carries = COARSE_BITS + 1 - leading_zeros(combine_lanes(sum_of, coarse) + SLACK);
    top += greater(carries, splat(0));
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        fixed[v] = aligned_to(top, scaled[v].mantissa, scaled[v].exponent);
    }
    return top;
}

INLINE void mix_for_query(const vi32 *weights, qm_chunk_range range, const strip *values,
                          float *out, size_t left) {
    union {
        vi32 vectors[CHUNK_VECTORS];
        uint32_t lanes[CHUNK_VECTORS][LANES];
    } fixed;
    const vi32 exponent = fix_weights(weights, range, values, fixed.vectors);
    slice sums = {0};
    for (size_t v = first_vector(range); v < end_vector(range); v++) {
        const volatile uint32_t *lanes = fixed.lanes[v]; /* cheaper from memory than by vextract */
        UNROLLED
        for (size_t i = 0; i < LANES; i++) {
            const vi32 weight = splat(lanes[i]);
            sums.low += times_q31(values[v].rows[i].low, weight);
            sums.high += times_q31(values[v].rows[i].high, weight);
        }
    }
    store_floats(out, floats_of((wide){sums.low, exponent}), LANES);
    if (left > LANES) {
        store_floats(out + LANES, floats_of((wide){sums.high, exponent}), LANES);
    }
}

/* Writes the slice from element `at` of each query's values. */
__attribute__((noinline)) static void mix_values(const qm_attention_call *call, qm_chunk_range seen,
                                                 size_t at) {
    strip values[CHUNK_VECTORS];
    for (size_t v = first_vector(seen); v < end_vector(seen); v++) {
        read_strip(&call->values, seen, v * LANES, at, &values[v]);
    }
    for (size_t q = 0; q < call->query_count; q++) {
        if (call->ranges[q].end > 0) {
            mix_for_query(scores_of(call, q), call->ranges[q], values,
                          partial_of(call, q)->values + at, call->values.size - at);
        }
    }
}

void qm_hvx_attend(const qm_attention_call *call) {
    qm_chunk_range seen = {QM_ATTENTION_CHUNK, 0};
    for (size_t q = 0; q < call->query_count; q++) {
        if (call->ranges[q].end > 0) {
            seen.first = (uint16_t)qm_min(seen.first, call->ranges[q].first);
            seen.end = (uint16_t)qm_max(seen.end, call->ranges[q].end);
        }
    }
    __builtin_memset(call->scores, 0, call->query_count * QM_ATTENTION_CHUNK * sizeof(float));
    for (size_t at = 0; at < call->keys.size; at += SLICE) {
        add_scores(call, seen, at);
    }
    for (size_t q = 0; q < call->query_count; q++) {
        if (call->ranges[q].end > 0) {
            soften(scores_of(call, q), call->ranges[q], call->soft_cap, partial_of(call, q));
        }
    }
    for (size_t at = 0; at < call->values.size; at += SLICE) {
        mix_values(call, seen, at);
    }
}

void qm_hvx_merge(qm_partial *running, const qm_partial *next, size_t value_size) {
    const bool next_leads = next->greatest > running->greatest;
    const qm_partial *leader = next_leads ? next : running;
    const qm_partial *other = next_leads ? running : next;
    const vi32 lead = splat(qm_float_bits(leader->greatest - other->greatest));
    const wide share = decay_of(wide_of(lead));
    running->total =
        leader->total + other->total * first_float(keeping_nans(lead, floats_of(share)));
    running->greatest = leader->greatest;
    for (size_t i = 0; i < value_size; i += LANES) {
        const wide terms = times(wide_of(load_floats(other->values + i, LANES)), share);
        store_floats(running->values + i, accumulate(load_floats(leader->values + i, LANES), terms),
                     LANES);
    }
}
