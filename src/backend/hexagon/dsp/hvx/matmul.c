/* Matmul on integer HVX, with a row of weights in each lane.
 *
 * The products of a group are summed exactly. Within a chunk of 256 elements, those sums are scaled
 * in 32-bit fixed point, relative to the row's greatest scale and to the token's. Each chunk is
 * then added to the float sums, in rising order. So a token's bits do not depend on its neighbours,
 * and a row can be cut at any chunk. */
#include "backend/hexagon/dsp/dsp.h"
#include "backend/hexagon/dsp/hvx/activations.h"
#include "backend/hexagon/dsp/hvx/unpack.h"

enum { TOKENS = QM_GEMV_NR, MOST_GROUPS = 16, CHUNK_BLOCKS = QM_HVX_CHUNK / 32 };

/* A kernel's constants. */
typedef struct variant {
    const qm_format *format;
    int sum_bits; /* the exact sum that one float scale multiplies fits in this many */
} variant;

/* One chunk of a panel, with its scales prepared once for all tokens. */
typedef struct chunk {
    const uint8_t *blocks;
    size_t block_count;
    vi32 scales[MOST_GROUPS]; /* high half: a mantissa; low half: a right shift from `exponent` */
    vi32 exponent;
    vi32 multipliers[8]; /* of a super-block */
} chunk;

INLINE bool is_super(variant v) {
    return v.format->block_size == QM_HVX_CHUNK;
}

INLINE size_t groups_of(variant v) {
    return v.format->groups;
}

INLINE size_t group_size_of(variant v) {
    return qm_format_group_size(v.format);
}

INLINE float unit_of(variant v) {
    return qm_format_level_unit(v.format);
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
    return is_super(v) ? 0 : v.sum_bits + mantissa_bits(v) - 30 + (group_size_of(v) == 16 ? 4 : 3);
}

INLINE int boost(variant v) {
    return 29 - v.sum_bits;
}

/* Reads a chunk's scales, and expresses each relative to the greatest in its row. If a row's last
 * chunk is short, its last block's scales are repeated. */
INLINE void prepare_chunk(variant v, const uint8_t *blocks, size_t block_count, chunk *c) {
    const size_t pair_count = is_super(v) ? 1 : QM_HVX_CHUNK / group_size_of(v) / 2;
    const size_t blocks_per_pair = groups_of(v) == 1 ? 2 : 1;
    scale_pair pairs[MOST_GROUPS / 2];
    vi16 top;
    UNROLLED
    for (size_t i = 0; i < pair_count; i++) {
        const size_t b = i * blocks_per_pair;
        pairs[i] =
            read_scales(v.format, block_at(v, blocks, qm_min(b, block_count - 1)),
                        block_at(v, blocks, qm_min(b + 1, block_count - 1)), mantissa_bits(v));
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
    if (is_super(v)) {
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

/* The exact sums of one group, for each token. `index` counts the chunk's groups. */
INLINE void sum_group(variant v, const uint8_t *block, size_t group, size_t index,
                      const qm_hvx_chunk *const x[], size_t tokens, vi32 sums[]) {
    const bool biased = !qm_format_has_offset(v.format);
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        sums[t] = splat(biased ? x[t]->groups[index].start : 0);
    }
    UNROLLED
    for (size_t i = 0; i < group_size_of(v); i += 8) {
        const vi32 low = code_quad(v.format, block, group * group_size_of(v) + i);
        const vi32 high = code_quad(v.format, block, group * group_size_of(v) + i + 4);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            const uint64_t octet = x[t]->octets[(index * group_size_of(v) + i) / 8];
            const vi32 first = i == 0 && !biased ? (vi32)Q6_Vw_vrmpy_VubRb(low, (uint32_t)octet)
                                                 : dot(sums[t], low, (uint32_t)octet);
            sums[t] = dot(first, high, (uint32_t)(octet >> 32));
        }
    }
}

INLINE void add_small_block(variant v, const chunk *c, size_t b, const qm_hvx_chunk *const x[],
                            size_t tokens, vi32 totals[]) {
    UNROLLED
    for (size_t group = 0; group < groups_of(v); group++) {
        const size_t index = b * groups_of(v) + group;
        const vi32 weight_scale = c->scales[index];
        vi32 sums[TOKENS];
        sum_group(v, block_at(v, c->blocks, b), group, index, x, tokens, sums);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            const uint32_t x_scale = x[t]->groups[index].scale;
            const vi32 term = shift_down(Q6_Vw_vmpyio_VwVh(sums[t], weight_scale), weight_scale);
            totals[t] = Q6_Vw_vasracc_VwVwR(totals[t], times_q15(term, splat(x_scale)), x_scale);
        }
    }
}

/* One token's products form one dependency chain, so it takes a fully unrolled chunk to fill the
 * DSP's instruction packets. */
INLINE void total_small_blocks(variant v, const chunk *c, const qm_hvx_chunk *const x[],
                               size_t tokens, vi32 totals[]) {
    if (tokens == 1 && c->block_count == CHUNK_BLOCKS) {
        UNROLLED
        for (size_t b = 0; b < CHUNK_BLOCKS; b++) {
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

INLINE void total_super_block(variant v, const chunk *c, const qm_hvx_chunk *const x[],
                              size_t tokens, vi32 totals[]) {
    UNROLLED
    for (size_t group = 0; group < groups_of(v); group++) {
        vi32 sums[TOKENS];
        sum_group(v, c->blocks, group, group, x, tokens, sums);
        UNROLLED
        for (size_t t = 0; t < tokens; t++) {
            const vi32 pair = c->multipliers[group / 4 * 2 + group % 2];
            totals[t] =
                Q6_Vw_vmpyieacc_VwVwVh(totals[t], sums[t], group % 4 < 2 ? pair : pair >> 16);
        }
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        totals[t] = apply_scale(v, totals[t], c->scales[0]);
        if (qm_format_has_offset(v.format)) {
            vi32 mins = {0};
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                mins = Q6_Vw_vdmpyacc_VwVhRh_sat(mins, c->multipliers[4 + i], x[t]->sum_pairs[i]);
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
    const size_t chunk_blocks = QM_HVX_CHUNK / v.format->block_size;
    const qm_hvx_chunk *x[TOKENS];
    running sums[TOKENS];
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        x[t] = (const qm_hvx_chunk *)(call->x[first + t] + call->x_offset);
        sums[t] = (running){*(vi32 *)(call->sums + (first + t) * call->sums_per_token)};
    }
    const uint8_t *blocks = call->weights;
#pragma clang loop pipeline(disable) /* it would run out of registers */
    for (size_t i = 0; i < call->blocks / chunk_blocks; i++) {
        add_chunk(v, blocks, chunk_blocks, x, tokens, sums);
        blocks = block_at(v, blocks, chunk_blocks);
    }
    if (call->blocks % chunk_blocks != 0) {
        add_chunk(v, blocks, call->blocks % chunk_blocks, x, tokens, sums);
    }
    UNROLLED
    for (size_t t = 0; t < tokens; t++) {
        const running *r = &sums[t];
        *(vi32 *)(call->sums + (first + t) * call->sums_per_token) =
            tokens == 1 ? add_to_floats(r->floats, r->total, r->exponent) : r->floats;
    }
}

INLINE void multiply(variant v, const qm_kernel_call *call) {
    size_t t = 0;
    for (; t + TOKENS <= call->tokens; t += TOKENS) {
        multiply_tokens(v, call, t, TOKENS);
    }
    for (; t < call->tokens; t++) {
        multiply_tokens(v, call, t, 1);
    }
}

static void multiply_q4_0(const qm_kernel_call *call) {
    multiply((variant){&qm_format_q4_0, 15}, call);
}

static void multiply_q5_0(const qm_kernel_call *call) {
    multiply((variant){&qm_format_q5_0, 16}, call);
}

static void multiply_q8_0(const qm_kernel_call *call) {
    multiply((variant){&qm_format_q8_0, 19}, call);
}

static void multiply_q4_k(const qm_kernel_call *call) {
    multiply((variant){&qm_format_q4_k, 25}, call);
}

static void multiply_q6_k(const qm_kernel_call *call) {
    multiply((variant){&qm_format_q6_k, 27}, call);
}

static void multiply_iq4_nl(const qm_kernel_call *call) {
    multiply((variant){&qm_format_iq4_nl, 19}, call);
}

static void multiply_mxfp4(const qm_kernel_call *call) {
    multiply((variant){&qm_format_mxfp4, 16}, call);
}

static void multiply_tq3_1s(const qm_kernel_call *call) {
    multiply((variant){&qm_format_tq3_1s, 18}, call);
}

static void multiply_tq4_1s(const qm_kernel_call *call) {
    multiply((variant){&qm_format_tq4_1s, 18}, call);
}

void qm_hvx_add_functions(qm_matmul_code *code) {
    static void (*const kernels[])(const qm_kernel_call *) = {
        [QM_TYPE_Q4_0] = multiply_q4_0,     [QM_TYPE_Q5_0] = multiply_q5_0,
        [QM_TYPE_Q8_0] = multiply_q8_0,     [QM_TYPE_Q4_K] = multiply_q4_k,
        [QM_TYPE_Q6_K] = multiply_q6_k,     [QM_TYPE_IQ4_NL] = multiply_iq4_nl,
        [QM_TYPE_MXFP4] = multiply_mxfp4,   [QM_TYPE_TQ3_1S] = multiply_tq3_1s,
        [QM_TYPE_TQ4_1S] = multiply_tq4_1s,
    };
    code->gemv = kernels[code->type];
    code->quantize = qm_hvx_quantize;
}
