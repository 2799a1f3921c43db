/* Products of quantized weights on HMX. HVX first reads a chunk into a form that is the same for
 * every format, and then expands that to halves. */
#include "backend/hexagon/dsp/hmx/pass.h"
#include "backend/hexagon/dsp/hvx/matmul.h"

/* A weight is its group's offset, plus its scale times a signed byte in Q7. */
typedef struct plain_chunk {
    vi32 quads[QM_HVX_CHUNK / 4];
    wide scales[MOST_GROUPS];
    wide offsets[MOST_GROUPS];
    size_t group_size;
} plain_chunk;

/* The bits by which levels can be shifted left in a signed byte. */
INLINE int spare_bits(const qm_format *format) {
    const int width = format->codes.low.width + format->codes.high.width;
    return format->codebook ? 0 : 8 - width - qm_format_has_offset(format);
}

INLINE vi32 signed_quad(variant v, const chunk *c, size_t b, size_t first) {
    const uint32_t bias = qm_hvx_code_bias(v.format) * EACH_BYTE;
    const vi32 codes = code_quad(v.format, block_at(v, c->blocks, b), first)
                       << spare_bits(v.format);
    return Q6_Vb_vsub_VbVb(codes, splat(bias << spare_bits(v.format)));
}

INLINE wide float_scale(variant v, const chunk *c, size_t index) {
    const int32_t of_format = 15 - mantissa_bits(v) + headroom(v) + exponent_offset(v.format);
    return (wide){c->scales[index] & ~0xFFFF, c->exponent + of_format - (c->scales[index] & 31)};
}

INLINE wide times_multiplier(const chunk *c, wide scale, size_t index) {
    return times(scale, (wide){multiplier_at(c, index) << 24, splat(7)});
}

INLINE void read_group(variant v, const chunk *c, size_t b, size_t group, plain_chunk *plain) {
    const size_t index = b * groups_of(v) + group;
    UNROLLED
    for (size_t i = 0; i < group_size_of(v); i += 4) {
        plain->quads[(index * group_size_of(v) + i) / 4] =
            signed_quad(v, c, b, group * group_size_of(v) + i);
    }
    const wide scale = times(float_scale(v, c, b),
                             wide_constant(unit_of(v) * (float)(128 >> spare_bits(v.format))));
    plain->scales[index] = has_multipliers(v) ? times_multiplier(c, scale, group) : scale;
    plain->offsets[index] =
        qm_format_has_offset(v.format)
            ? negated(times_multiplier(c, float_scale(v, c, 1), groups_of(v) + group))
            : wide_constant(0);
}

INLINE void read_chunk(const qm_format *format, const uint8_t *blocks, size_t block_count,
                       plain_chunk *plain) {
    const variant v = variant_of(format);
    chunk c;
    prepare_chunk(v, blocks, block_count, &c);
    plain->group_size = group_size_of(v);
    for (size_t b = 0; b < (is_super(v) ? 1 : block_count); b++) {
        UNROLLED
        for (size_t group = 0; group < groups_of(v); group++) {
            read_group(v, &c, b, group, plain);
        }
    }
}

/* Rounds each fixed * 2^(field - 29) to a half. What would be subnormal becomes zero. */
INLINE vi16 halves_of_fixed(vi16 fixed, vi16 field) {
    const vi16 magnitudes = Q6_Vh_vabs_Vh(fixed);
    const vi16 zeros = Q6_Vuh_vcl0_Vuh(magnitudes);
    const vi16 twice = Q6_Vuh_vlsr_VuhR(Q6_Vh_vasl_VhVh(magnitudes, zeros), 4);
    const vi16 fields = field - zeros;
    const vi16 halves = (vi16)Q6_Vh_vavg_VhVh_rnd(twice, splat(0)) + (fields << 10);
    const vi16 normal =
        Q6_V_vand_QV(Q6_Q_vcmp_gt_VhVh(Q6_Vh_vmin_VhVh(fields, magnitudes), splat(0)), halves);
    return normal | (fixed & INT16_MIN);
}

INLINE vi16 high_halves_twice(vi32 words) {
    return Q6_Vh_vshuffo_VhVh(words, words);
}

/* No weight of the group reaches 2 to this power. */
INLINE vi32 group_exponent(const plain_chunk *plain, size_t group) {
    const wide scale = plain->scales[group];
    const wide offset = plain->offsets[group];
    return greater(normalised_magnitude(scale).exponent, normalised_magnitude(offset).exponent) + 1;
}

INLINE vi16 in_q15(wide x, vi32 exponent) {
    const wide magnitude = normalised_magnitude(x);
    return high_halves_twice(
        with_signs(aligned_to(exponent, magnitude.mantissa, magnitude.exponent), x.mantissa >> 31) +
        0x8000);
}

INLINE void expand_group(const plain_chunk *plain, size_t group, vi32 exponent, vi32 top,
                         vi32 *restrict tiles) {
    enum { STEP = 4 }; /* quads that are loaded before any store, so that their work overlaps */
    const vi16 scale = in_q15(plain->scales[group], exponent);
    const vi16 offset = in_q15(plain->offsets[group], exponent);
    const vi16 field = high_halves_twice((29 - 15 + QM_HMX_WEIGHT_BITS + exponent - top) << 16);
    const size_t quads = plain->group_size / 4;
    for (size_t first = group * quads; first < (group + 1) * quads; first += STEP) {
        vi16 halves[2 * STEP];
        UNROLLED
        for (size_t i = 0; i < STEP; i++) {
            const vi16 even = (vi16)plain->quads[first + i] << 8;
            const vi16 odd = (vi16)plain->quads[first + i] & (int16_t)0xFF00;
            halves[2 * i] = Q6_Vh_vshuffe_VhVh(odd, even);
            halves[2 * i + 1] = Q6_Vh_vshuffo_VhVh(odd, even);
        }
        UNROLLED
        for (size_t i = 0; i < 2 * STEP; i++) {
            const vi16 scaled = Q6_Vh_vmpy_VhVh_s1_rnd_sat(halves[i], scale);
            tiles[2 * first + i] =
                (vi32)halves_of_fixed(Q6_Vh_vadd_VhVh_sat(scaled, offset), field);
        }
    }
}

/* Returns the power of two that each row's halves leave out. */
__attribute__((noinline)) static vi32 expand(const plain_chunk *plain, size_t depth, vi32 *tiles) {
    vi32 exponents[MOST_GROUPS];
    vi32 top = splat(QM_HVX_NIL_EXPONENT);
    for (size_t group = 0; group * plain->group_size < depth; group++) {
        exponents[group] = group_exponent(plain, group);
        top = greater(top, exponents[group]);
    }
    for (size_t group = 0; group * plain->group_size < depth; group++) {
        expand_group(plain, group, exponents[group], top, tiles);
    }
    return top - QM_HMX_WEIGHT_BITS;
}

INLINE void expand_pass(const qm_format *format, const uint8_t *blocks, qm_hmx_pass *pass) {
    const size_t stride = qm_arrival_stride(format->block_bytes, QM_HVX_LANES);
    for (size_t at = 0; at < pass->depth; at += QM_HVX_CHUNK) {
        const size_t depth = qm_min(QM_HVX_CHUNK, pass->depth - at);
        plain_chunk plain;
        read_chunk(format, blocks + at / format->block_size * stride, depth / format->block_size,
                   &plain);
        pass->weight_exponents[at / QM_HVX_CHUNK] =
            expand(&plain, depth, pass->room->weights[at / QM_HVX_CHUNK]);
    }
}

static const qm_hmx_chunk *chunks_of(const qm_kernel_call *call, size_t token, size_t at) {
    return (const qm_hmx_chunk *)(call->x[token] + call->x_offset) + at / QM_HVX_CHUNK;
}

INLINE void multiply_on_hmx(const qm_format *format, const qm_kernel_call *call) {
    const size_t depth = call->blocks * format->block_size;
    const size_t stride = qm_arrival_stride(format->block_bytes, QM_HVX_LANES);
    qm_hmx_pass pass;
    pass.room = qm_hmx_own_room();
    for (size_t at = 0; at < depth; at += pass.depth) {
        pass.depth = qm_min(QM_HMX_CHUNKS * QM_HVX_CHUNK, depth - at);
        expand_pass(format, call->weights + at / format->block_size * stride, &pass);
        for (size_t first = 0; first < call->tokens; first += pass.tokens) {
            pass.tokens = qm_min(QM_HMX_TOKENS, call->tokens - first);
            for (size_t t = 0; t < pass.tokens; t += 2) {
                qm_hmx_place_tokens(&pass, t, chunks_of(call, first + t, at),
                                    chunks_of(call, first + t + 1, at));
            }
            qm_hmx_add_products(&pass, call->sums + first * call->sums_per_token,
                                call->sums_per_token);
        }
    }
}

static void multiply_q4_0(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q4_0, call);
}

static void multiply_q5_0(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q5_0, call);
}

static void multiply_q8_0(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q8_0, call);
}

static void multiply_q4_k(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q4_k, call);
}

static void multiply_q5_k(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q5_k, call);
}

static void multiply_q6_k(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_q6_k, call);
}

static void multiply_iq4_nl(const qm_kernel_call *call) {
    multiply_on_hmx(&qm_format_iq4_nl, call);
}

void qm_hmx_add_functions(qm_matmul_code *code) {
    static void (*const kernels[])(const qm_kernel_call *) = {
        [QM_TYPE_Q4_0] = multiply_q4_0,     [QM_TYPE_Q5_0] = multiply_q5_0,
        [QM_TYPE_Q8_0] = multiply_q8_0,     [QM_TYPE_Q4_K] = multiply_q4_k,
        [QM_TYPE_Q5_K] = multiply_q5_k,     [QM_TYPE_Q6_K] = multiply_q6_k,
        [QM_TYPE_IQ4_NL] = multiply_iq4_nl,
    };
    code->gemv = kernels[code->type];
    code->quantize = qm_hmx_round;
}
