/* The primitives for AArch64 with dotprod, and with i8mm, which adds the matrix product. */
#include <arm_neon.h>

/* These shapes are the best in llvm-mca's models of Neoverse V2 and N1. */
#if defined(__ARM_FEATURE_MATMUL_INT8)
enum { NARROW_SUMS = false, GEMM_PANELS = 4, GEMM_NR = 4 };
#else
enum { NARROW_SUMS = false, GEMM_PANELS = 4, GEMM_NR = 2 };
#endif

#define SIGNED_DOT true

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
    return (vf32)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE vi32 greater_words(vi32 a, vi32 b) {
    return (vi32)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE vu32 swap_lanes(vu32 words, int distance) {
    const uint32x4_t lanes = (uint32x4_t)words;
    return (vu32)(distance == 2 ? vextq_u32(lanes, lanes, 2) : vrev64q_u32(lanes));
}

INLINE vf32 load_halves(const uint8_t *from) {
    return (vf32)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

INLINE void store_halves(uint8_t *to, vf32 values) {
    vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)values)));
}

INLINE void split_halves(vu32 words, vf32 *low, vf32 *high) {
    *low = (vf32)vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32((uint32x4_t)words)));
    *high = (vf32)vcvt_f32_f16(vreinterpret_f16_u16(vshrn_n_u32((uint32x4_t)words, 16)));
}

INLINE vu32 load_bytes(const uint8_t *from) {
    uint32_t word;
    __builtin_memcpy(&word, from, sizeof word);
    return (vu32)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

INLINE void store_low_bytes(int8_t *to, vu32 words) {
    const vu32 gathered = (vu32)vqtbl1q_u8((uint8x16_t)words, (uint8x16_t)splat_word(0x0C080400));
    __builtin_memcpy(to, &gathered, LANES);
}

/* The low or high 64 bits of one vector, then those of another. */
INLINE vu32 low_halves(vu32 a, vu32 b) {
    return (vu32)vzip1q_u64((uint64x2_t)a, (uint64x2_t)b);
}

INLINE vu32 high_halves(vu32 a, vu32 b) {
    return (vu32)vzip2q_u64((uint64x2_t)a, (uint64x2_t)b);
}

/* Lanes 0 and 1 of both in turn, then lanes 2 and 3. */
INLINE void interleave(vu32 a, vu32 b, vu32 *low, vu32 *high) {
    *low = (vu32)vzip1q_u32((uint32x4_t)a, (uint32x4_t)b);
    *high = (vu32)vzip2q_u32((uint32x4_t)a, (uint32x4_t)b);
}

INLINE void load_transposed(const uint8_t *const rows[LANES], size_t offset, vu32 words[4]) {
    vu32 low[2];
    vu32 high[2];
    interleave(load_words(rows[0] + offset), load_words(rows[1] + offset), &low[0], &high[0]);
    interleave(load_words(rows[2] + offset), load_words(rows[3] + offset), &low[1], &high[1]);
    words[0] = low_halves(low[0], low[1]);
    words[1] = high_halves(low[0], low[1]);
    words[2] = low_halves(high[0], high[1]);
    words[3] = high_halves(high[0], high[1]);
}

INLINE vu32 pick_bytes(vu32 words, int b0, int b1, int b2, int b3) {
    return (vu32)vqtbl1q_u8((uint8x16_t)words, (uint8x16_t)byte_pattern(b0, b1, b2, b3));
}

INLINE vu32 look_up(const int8_t table[16], vu32 indices) {
    return (vu32)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)indices);
}

INLINE vu32 multiply_pairs(vu32 a, vu32 b) {
    const int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (vu32)vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

INLINE vu32 dot_signed(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)vdotq_s32((int32x4_t)partial, (int8x16_t)codes, (int8x16_t)x);
}

INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return dot_signed(partial, codes, x);
}

#define HAS_DOT_SPLAT
#define DOT_BY_LANE true

/* One load serves four steps. The intrinsic takes only a literal lane. */
INLINE vu32 dot_splat(vu32 partial, vu32 codes, const int8_t *x, int step) {
    const int8x16_t steps = vld1q_s8(x + step / 4 * 16);
    switch (step % 4) {
    case 0:
        return (vu32)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, steps, 0);
    case 1:
        return (vu32)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, steps, 1);
    case 2:
        return (vu32)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, steps, 2);
    default:
        return (vu32)vdotq_laneq_s32((int32x4_t)partial, (int8x16_t)codes, steps, 3);
    }
}

#if defined(__ARM_FEATURE_MATMUL_INT8)

#define MATRIX_DOT true

/* Eight activations of each of two tokens. */
INLINE vu32 load_token_pair(const int8_t *first, const int8_t *second) {
    return (vu32)vcombine_s8(vld1_s8(first), vld1_s8(second));
}

/* Two tokens by two rows of eight codes. The sums are the first token's two, then the second's. */
INLINE vu32 dot_matrix(vu32 sums, vu32 row_pair, vu32 token_pair) {
    return (vu32)vmmlaq_s32((int32x4_t)sums, (int8x16_t)token_pair, (int8x16_t)row_pair);
}

#endif
