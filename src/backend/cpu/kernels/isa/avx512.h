/* The primitives for AVX-512 with VNNI. */
#include <immintrin.h>

enum { NARROW_SUMS = false, GEMM_PANELS = 2, GEMM_NR = 6 };

/* On Zen 4, GEMV runs 1.7 times as fast when it reads its panels in turn, a few cache lines of
 * each, and prefetches only as far as L2. It then also keeps up with GEMM for more tokens. */
#define PREFETCH_LOCALITY 2
#define GEMV_INTERLEAVES true
#define GEMM_FLOOR (BLOCK_SIZE == 256 ? 17 : 12)

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
    return (vf32)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
}

INLINE vi32 greater_words(vi32 a, vi32 b) {
    return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE vu32 swap_lanes(vu32 words, int distance) {
    return (vu32)_mm512_permutexvar_epi32((__m512i)(lane_indices() ^ distance), (__m512i)words);
}

INLINE __m128i load_16_bytes(const void *from) {
    return _mm_loadu_si128((const __m128i *)from);
}

INLINE vf32 load_halves(const uint8_t *from) {
    return (vf32)_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
}

INLINE void store_halves(uint8_t *to, vf32 values) {
    _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph((__m512)values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void split_halves(vu32 words, vf32 *low, vf32 *high) {
    *low = (vf32)_mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)words));
    *high = (vf32)_mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(words >> 16)));
}

INLINE vu32 load_bytes(const uint8_t *from) {
    return (vu32)_mm512_cvtepu8_epi32(load_16_bytes(from));
}

INLINE void store_low_bytes(int8_t *to, vu32 words) {
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)words));
}

INLINE void load_transposed(const uint8_t *const rows[LANES], size_t offset, vu32 words[4]) {
    __m512i quads[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        quads[i] = _mm512_broadcast_i32x4(load_16_bytes(rows[i] + offset));
        quads[i] = _mm512_inserti32x4(quads[i], load_16_bytes(rows[i + 4] + offset), 1);
        quads[i] = _mm512_inserti32x4(quads[i], load_16_bytes(rows[i + 8] + offset), 2);
        quads[i] = _mm512_inserti32x4(quads[i], load_16_bytes(rows[i + 12] + offset), 3);
    }
    const __m512i low01 = _mm512_unpacklo_epi32(quads[0], quads[1]);
    const __m512i low23 = _mm512_unpacklo_epi32(quads[2], quads[3]);
    const __m512i high01 = _mm512_unpackhi_epi32(quads[0], quads[1]);
    const __m512i high23 = _mm512_unpackhi_epi32(quads[2], quads[3]);
    words[0] = (vu32)_mm512_unpacklo_epi64(low01, low23);
    words[1] = (vu32)_mm512_unpackhi_epi64(low01, low23);
    words[2] = (vu32)_mm512_unpacklo_epi64(high01, high23);
    words[3] = (vu32)_mm512_unpackhi_epi64(high01, high23);
}

INLINE vu32 pick_bytes(vu32 words, int b0, int b1, int b2, int b3) {
    return (vu32)_mm512_shuffle_epi8((__m512i)words, (__m512i)byte_pattern(b0, b1, b2, b3));
}

INLINE vu32 look_up(const int8_t table[16], vu32 indices) {
    return (vu32)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_16_bytes(table)),
                                     (__m512i)indices);
}

INLINE vu32 multiply_pairs(vu32 a, vu32 b) {
    return (vu32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)x);
}
