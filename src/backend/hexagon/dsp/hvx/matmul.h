/* Matmul on integer HVX, with a row of weights in each lane.
 *
 * The products of a group are summed exactly. Within a chunk of 256 elements, those sums are scaled
 * in 32-bit fixed point, relative to the row's greatest scale and to the token's. Each chunk is
 * then added to the float sums, in rising order. So a token's bits do not depend on its neighbours,
 * and a row can be cut at any chunk. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_MATMUL_H
#define QM_BACKEND_HEXAGON_DSP_HVX_MATMUL_H

#include "backend/hexagon/dsp/hvx/scales.h"

enum { TOKENS = QM_GEMV_NR, MOST_GROUPS = 16 };

/* A kernel's constants. */
typedef struct variant {
    const qm_format *format;
    int sum_bits; /* the exact sum that one float scale multiplies fits in this many */
} variant;

/* One chunk of a panel, with its scales prepared once for all tokens. */
typedef struct chunk {
    vi32 scales[MOST_GROUPS]; /* high half: a mantissa; low half: a right shift from `exponent` */
    vi32 exponent;
    vi32 multipliers[MOST_GROUPS]; /* of a super-block, in pairs */
    const vi32 *quads;             /* of a lattice, which is unpacked beforehand */
    const uint8_t *blocks;
    size_t block_count;
} chunk;

INLINE bool is_super(variant v) {
    return v.format->block_size == QM_HVX_CHUNK;
}

INLINE size_t groups_of(variant v) {
    return v.format->block_size / qm_hvx_group_size(v.format);
}

INLINE size_t group_size_of(variant v) {
    return qm_hvx_group_size(v.format);
}

INLINE size_t chunk_blocks(variant v) {
    return QM_HVX_CHUNK / v.format->block_size;
}

/* A block's float scales, with its offset. */
INLINE size_t scales_of(variant v) {
    return qm_format_scale_count(v.format) + qm_format_has_offset(v.format);
}

INLINE bool has_multipliers(variant v) {
    return qm_format_has_multipliers(v.format) || v.format->lattice != NULL;
}

INLINE float unit_of(variant v) {
    return v.format->lattice ? v.format->lattice->unit : qm_format_level_unit(v.format);
}

INLINE uint32_t greatest_in(qm_field field) {
    const uint32_t values = (uint32_t)qm_field_values(field);
    return field.bias != 0 || field.low.width == 8 ? values / 2 : values - 1;
}

INLINE variant variant_of(const qm_format *format) {
    uint32_t level = format->codebook ? 0 : qm_max(2, greatest_in(format->codes));
    UNROLLED
    for (size_t i = 0; format->codebook != NULL && i < QM_CODEBOOK_SIZE; i++) {
        level = qm_max(level, __builtin_abs(format->codebook->bytes[i]));
    }
    const uint32_t multiplier = format->lattice ? 31 : qm_max(1, greatest_in(format->multipliers));
    const uint32_t terms = format->block_size / qm_format_scale_count(format);
    return (variant){format, 32 - __builtin_clz(level * 127 * multiplier * terms)};
}

INLINE const uint8_t *block_at(variant v, const uint8_t *blocks, size_t index) {
    return blocks + index * qm_arrival_stride(v.format->block_bytes, QM_HVX_LANES);
}

/* The fixed-point budget. In a block of 32, a group's sum times its scale's mantissa is exact in 31
 * bits, and once shifted right by headroom(), a whole chunk of those fits in 30. In a block of 256,
 * the sums for the scale and for the min are instead shifted left by boost(), to 29 bits. */
INLINE int mantissa_bits(variant v) {
    return is_super(v) || v.sum_bits < 16 ? 15 : 31 - v.sum_bits;
}

INLINE int headroom(variant v) {
    const int term_bits = __builtin_ctz(chunk_blocks(v) * scales_of(v));
    return is_super(v) ? 0 : v.sum_bits + mantissa_bits(v) - 30 + term_bits;
}

INLINE int boost(variant v) {
    return 29 - v.sum_bits;
}

/* Reads a chunk's scales, and expresses each relative to the greatest in its row. If a row's last
 * chunk is short, its last block's scales are repeated. */
INLINE void prepare_chunk(variant v, const uint8_t *blocks, size_t block_count, chunk *c) {
    const size_t pair_count = qm_div_up(chunk_blocks(v) * scales_of(v), 2);
    scale_pair pairs[MOST_GROUPS / 2];
    vi16 top;
    UNROLLED
    for (size_t i = 0; i < pair_count; i++) {
        const size_t b = 2 * i / scales_of(v);
        pairs[i] = read_scales(v.format, block_at(v, blocks, qm_min(b, block_count - 1)),
                               block_at(v, blocks, qm_min(b + 1, block_count - 1)), i % 2,
                               mantissa_bits(v));
        top = i == 0 ? pairs[0].exponents : (vi16)Q6_Vh_vmax_VhVh(top, pairs[i].exponents);
    }
    top = Q6_Vh_vmax_VhVh(Q6_Vh_vshuffe_VhVh(top, top), Q6_Vh_vshuffo_VhVh(top, top));
    UNROLLED
    for (size_t i = 0; i < pair_count; i++) {
        const vi16 shifts =
            Q6_Vh_vmin_VhVh(top + (int16_t)headroom(v) - pairs[i].exponents, splat(0x001F001F));
        c->scales[2 * i] = Q6_Vh_vshuffe_VhVh(pairs[i].mantissas, shifts);
        c->scales[2 * i + 1] = Q6_Vh_vshuffo_VhVh(pairs[i].mantissas, shifts);
    }
    c->exponent = (vi32)top >> 16;
    c->blocks = blocks;
    c->block_count = block_count;
    if (has_multipliers(v)) {
        read_multipliers(v.format, blocks, c->multipliers);
    }
}

/* The mantissa of the codebook's unit, in Q31. */
INLINE int32_t unit_mantissa(variant v) {
    return (int32_t)((qm_float_bits(unit_of(v)) << 8 | 0x80000000) >> 1);
}

/* The format's part of a total's exponent. The row and the token supply the other parts. */
INLINE int32_t format_exponent(variant v) {
    const int32_t of_unit = unit_of(v) == 1 ? 0 : (int32_t)(qm_float_bits(unit_of(v)) >> 23) - 126;
    const int32_t of_shifts = is_super(v) ? -boost(v) : headroom(v) - mantissa_bits(v);
    return of_unit + of_shifts + exponent_offset(v.format);
}

INLINE vi32 quad_of(variant v, const chunk *c, size_t b, size_t first) {
    return v.format->lattice ? c->quads[first / 4]
                             : code_quad(v.format, block_at(v, c->blocks, b), first);
}

/* The exact sums of a group of block `b`, for each token. */
INLINE void sum_group(variant v, const chunk *c, size_t b, size_t group,
                      const qm_hvx_chunk *const x[], size_t tokens, vi32 sums[]) {
    const size_t index = b * groups_of(v) + group;
    const bool biased = !qm_format_has_offset(v.format);
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        sums[t] = splat(biased ? x[t]->groups[index].start : 0);
    }
    UNROLLED
    for (size_t i = 0; i < group_size_of(v); i += 8) {
        const vi32 low = quad_of(v, c, b, group * group_size_of(v) + i);
        const vi32 high = quad_of(v, c, b, group * group_size_of(v) + i + 4);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            const uint64_t octet = x[t]->octets[(index * group_size_of(v) + i) / 8];
            const vi32 first = i == 0 && !biased ? (vi32)Q6_Vw_vrmpy_VubRb(low, (uint32_t)octet)
                                                 : dot(sums[t], low, (uint32_t)octet);
            sums[t] = dot(first, high, (uint32_t)(octet >> 32));
        }
    }
}

INLINE vi32 scaled_term(vi32 sum, vi32 weight_scale) {
    return shift_down(Q6_Vw_vmpyio_VwVh(sum, weight_scale), weight_scale);
}

/* The groups of each 32 elements have one scale of activations, which is applied to their sum. */
INLINE void add_small_block(variant v, const chunk *c, size_t b, const qm_hvx_chunk *const x[],
                            size_t tokens, vi32 totals[]) {
    const size_t sharing = 32 / group_size_of(v);
    vi32 terms[TOKENS];
    UNROLLED
    for (size_t group = 0; group < groups_of(v); group++) {
        const vi32 *scales = &c->scales[b * scales_of(v) + group];
        vi32 sums[TOKENS];
        sum_group(v, c, b, group, x, tokens, sums);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            const qm_hvx_group own = x[t]->groups[b * groups_of(v) + group];
            const vi32 term = scaled_term(sums[t], scales[0]);
            terms[t] = group % sharing == 0 ? term : terms[t] + term;
            if (qm_format_has_offset(v.format)) {
                terms[t] += scaled_term(splat(own.start), scales[1]);
            }
            if (group % sharing == sharing - 1) {
                totals[t] = Q6_Vw_vasracc_VwVwR(totals[t], times_q15(terms[t], splat(own.scale)),
                                                own.scale);
            }
        }
    }
}

/* One token's products form one dependency chain, so it takes a fully unrolled chunk to fill the
 * DSP's instruction packets. */
INLINE void total_small_blocks(variant v, const chunk *c, const qm_hvx_chunk *const x[],
                               size_t tokens, vi32 totals[]) {
    if (tokens == 1 && c->block_count == chunk_blocks(v)) {
        UNROLLED
        for (size_t b = 0; b < chunk_blocks(v); b++) {
            add_small_block(v, c, b, x, tokens, totals);
        }
        return;
    }
#pragma clang loop unroll_count(2)
    for (size_t b = 0; b < c->block_count; b++) {
        add_small_block(v, c, b, x, tokens, totals);
    }
}

INLINE vi32 apply_scale(variant v, vi32 sum, vi32 weight_scale) {
    return shift_down(times_q15(sum << boost(v), weight_scale), weight_scale);
}

/* One multiplier, in the low half of each word. The groups' come first, and then any mins. */
INLINE vi32 multiplier_at(const chunk *c, size_t index) {
    const vi32 pair = c->multipliers[index / 4 * 2 + index % 2];
    return index % 4 < 2 ? pair : pair >> 16;
}

INLINE vi32 add_multiple(variant v, const chunk *c, size_t group, vi32 sum, vi32 total) {
    if (!has_multipliers(v)) {
        return total + sum;
    }
    return Q6_Vw_vmpyieacc_VwVwVh(total, sum, multiplier_at(c, group));
}

INLINE void total_super_block(variant v, const chunk *c, const qm_hvx_chunk *const x[],
                              size_t tokens, vi32 totals[]) {
    UNROLLED
    for (size_t group = 0; group < groups_of(v); group++) {
        vi32 sums[TOKENS];
        sum_group(v, c, 0, group, x, tokens, sums);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            totals[t] = add_multiple(v, c, group, sums[t], totals[t]);
        }
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        totals[t] = apply_scale(v, totals[t], c->scales[0]);
        if (qm_format_has_offset(v.format)) {
            vi32 mins = {0};
            UNROLLED
            for (size_t i = 0; i < groups_of(v) / 2; i++) {
                mins = Q6_Vw_vdmpyacc_VwVhRh_sat(mins, c->multipliers[groups_of(v) / 2 + i],
                                                 x[t]->sum_pairs[i]);
            }
            totals[t] -= apply_scale(v, mins, c->scales[1]);
        }
        totals[t] = times_q15(totals[t], splat(x[t]->groups[0].scale));
    }
}

/* A token's float sums, and the fixed-point total of its latest chunk. With a single token, that
 * total is added one chunk later, so that the addition's long dependency chain shares instruction
 * packets with the next chunk's products. */
typedef struct running {
    vi32 floats;
    vi32 total;
    vi32 exponent;
} running;

INLINE void add_chunk(variant v, const uint8_t *blocks, size_t block_count, const qm_hvx_chunk *x[],
                      size_t tokens, running sums[]) {
    chunk c;
    vi32 quads[QM_HVX_CHUNK / 4];
    if (v.format->lattice != NULL) {
        unpack_lattice(v.format, blocks, quads);
        c.quads = quads;
    }
    prepare_chunk(v, blocks, block_count, &c);
    vi32 totals[TOKENS] = {0};
    if (is_super(v)) {
        total_super_block(v, &c, x, tokens, totals);
    } else {
        total_small_blocks(v, &c, x, tokens, totals);
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        running *r = &sums[t];
        const vi32 total =
            unit_of(v) == 1 ? totals[t] : times_q31(totals[t], splat(unit_mantissa(v)));
        const vi32 exponent =
            c.exponent + splat(x[t]++->exponent + format_exponent(v) + QM_HVX_BIAS);
        if (tokens == 1) {
            *r = (running){add_to_floats(r->floats, r->total, r->exponent), total, exponent};
        } else {
            r->floats = add_to_floats(r->floats, total, exponent);
        }
    }
}

/* Takes `tokens` from `first` on through the whole depth, with their sums in registers. */
INLINE void multiply_tokens(variant v, const qm_kernel_call *call, size_t first, size_t tokens) {
    const qm_hvx_chunk *x[TOKENS];
    running sums[TOKENS];
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        x[t] = (const qm_hvx_chunk *)(call->x[first + t] + call->x_offset);
        sums[t] = (running){*(vi32 *)(call->sums + (first + t) * call->sums_per_token)};
    }
    const uint8_t *blocks = call->weights;
#pragma clang loop pipeline(disable) /* it would run out of registers */
    for (size_t i = 0; i < call->blocks / chunk_blocks(v); i++) {
        add_chunk(v, blocks, chunk_blocks(v), x, tokens, sums);
        blocks = block_at(v, blocks, chunk_blocks(v));
    }
    if (call->blocks % chunk_blocks(v) != 0) {
        add_chunk(v, blocks, call->blocks % chunk_blocks(v), x, tokens, sums);
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        const running *r = &sums[t];
        *(vi32 *)(call->sums + (first + t) * call->sums_per_token) =
            tokens == 1 ? add_to_floats(r->floats, r->total, r->exponent) : r->floats;
    }
}

INLINE void multiply(const qm_format *format, const qm_kernel_call *call) {
    const variant v = variant_of(format);
    size_t t = 0;
    for (; t + TOKENS <= call->tokens; t += TOKENS) {
        multiply_tokens(v, call, t, TOKENS);
    }
    for (; t < call->tokens; t++) {
        multiply_tokens(v, call, t, 1);
    }
}

#endif
