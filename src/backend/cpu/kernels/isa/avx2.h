/* The primitives for AVX2, and for AVX-VNNI, which changes only the dot product. */
#include <immintrin.h>

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vi32 greater_words(vi32 a, vi32 b) {
    return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

#define HAS_GREATER

INLINE vf32 greater(vf32 a, vf32 b) {
    return _mm256_max_ps(a, b);
}

INLINE vu32 swap_lanes(vu32 words, int distance) {
    if (distance == 4) {
        return (vu32)_mm256_permute2x128_si256((__m256i)words, (__m256i)words, 1);
    }
    return (vu32)(distance == 2 ? _mm256_shuffle_epi32((__m256i)words, 0x4E)
                                : _mm256_shuffle_epi32((__m256i)words, 0xB1));
}

INLINE __m128i load_16_bytes(const void *from) {
    return _mm_loadu_si128((const __m128i *)from);
}

INLINE vf32 load_halves(const uint8_t *from) {
    return _mm256_cvtph_ps(load_16_bytes(from));
}

INLINE void store_halves(uint8_t *to, vf32 values) {
    _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void split_halves(vu32 words, vf32 *low, vf32 *high) {
    const __m256i lows_first =
        _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, 0, 1, 4, 5, 8, 9, 12,
                         13, 2, 3, 6, 7, 10, 11, 14, 15);
    const __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)words, lows_first), 0xD8);
    *low = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
    *high = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

INLINE vu32 load_bytes(const uint8_t *from) {
    return (vu32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}

INLINE void store_low_bytes(int8_t *to, vu32 words) {
    const __m256i gathered = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi32(0x0C080400));
    _mm_storel_epi64((__m128i *)to, _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered),
                                                       _mm256_extracti128_si256(gathered, 1)));
}

INLINE void load_transposed(const uint8_t *const rows[LANES], size_t offset, vu32 words[4]) {
    __m256i quads[4];
    UNROLLED
    for (int i = 0; i < 4; i++) {
        quads[i] =
            _mm256_set_m128i(load_16_bytes(rows[i + 4] + offset), load_16_bytes(rows[i] + offset));
    }
    const __m256i low01 = _mm256_unpacklo_epi32(quads[0], quads[1]);
    const __m256i low23 = _mm256_unpacklo_epi32(quads[2], quads[3]);
    const __m256i high01 = _mm256_unpackhi_epi32(quads[0], quads[1]);
    const __m256i high23 = _mm256_unpackhi_epi32(quads[2], quads[3]);
    words[0] = (vu32)_mm256_unpacklo_epi64(low01, low23);
    words[1] = (vu32)_mm256_unpackhi_epi64(low01, low23);
    words[2] = (vu32)_mm256_unpacklo_epi64(high01, high23);
    words[3] = (vu32)_mm256_unpackhi_epi64(high01, high23);
}

INLINE vu32 pick_bytes(vu32 words, int b0, int b1, int b2, int b3) {
    return (vu32)_mm256_shuffle_epi8((__m256i)words, (__m256i)byte_pattern(b0, b1, b2, b3));
}

INLINE vu32 look_up(const int8_t table[16], vu32 indices) {
    return (vu32)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16_bytes(table)),
                                     (__m256i)indices);
}

#define HAS_LOOK_UP_HALVES

INLINE vu32 look_up_halves(const uint16_t *table, int size, vu32 indices) {
    (void)size;
    const vu32 low =
        (vu32)_mm256_i32gather_epi32((const int *)table, (__m256i)(indices & 0xFFFF), 2);
    const vu32 high = (vu32)_mm256_i32gather_epi32((const int *)table, (__m256i)(indices >> 16), 2);
    return (low & 0xFFFF) | high << 16;
}

INLINE vu32 multiply_pairs(vu32 a, vu32 b) {
    return (vu32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#define FAST_PAIRS true

INLINE void load_byte_pairs(const uint8_t *low, const uint8_t *high, vu32 pairs[2]) {
    const __m128i a = _mm_loadu_si128((const __m128i *)low);
    const __m128i b = _mm_loadu_si128((const __m128i *)high);
    pairs[0] = (vu32)_mm256_cvtepi8_epi16(_mm_unpacklo_epi8(a, b));
    pairs[1] = (vu32)_mm256_cvtepi8_epi16(_mm_unpackhi_epi8(a, b));
}

#if defined(__AVXVNNI__)

enum { NARROW_SUMS = false, GEMM_PANELS = 2, GEMM_NR = 6 };

INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)_mm256_dpbusd_avx_epi32((__m256i)partial, (__m256i)codes, (__m256i)x);
}

#define HAS_DOT_PAIRS

INLINE vu32 dot_pairs(vu32 sum, vu32 a, vu32 b) {
    return (vu32)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}

#else

enum { NARROW_SUMS = true, GEMM_PANELS = 2, GEMM_NR = 4 };

#define SIGNED_DOT true

/* maddubs saturates, but no activation is -128 and no code here is above 128. */
INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)((vu16)partial + (vu16)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x));
}

/* Moves each code's sign to its activation. */
INLINE vu32 dot_signed(vu32 partial, vu32 codes, vu32 x) {
    return dot(partial, (vu32)_mm256_abs_epi8((__m256i)codes),
               (vu32)_mm256_sign_epi8((__m256i)x, (__m256i)codes));
}

#endif
