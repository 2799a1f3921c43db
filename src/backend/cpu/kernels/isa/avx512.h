/* The primitives for AVX-512. VNNI changes only the dot product. */
#include <immintrin.h>

/* On Zen 4, GEMV runs 1.7 times as fast when it reads its panels in turn, a few cache lines of
 * each, and prefetches only as far as L2. It then also keeps up with GEMM for more tokens. */
#define PREFETCH_LOCALITY 2
#define GEMV_INTERLEAVES true
#define GEMM_FLOOR (BLOCK_SIZE == 256 ? 33 : 25)

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
    return (vf32)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)c);
}

INLINE vi32 greater_words(vi32 a, vi32 b) {
    return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

#define HAS_GREATER

INLINE vf32 greater(vf32 a, vf32 b) {
    return (vf32)_mm512_max_ps((__m512)a, (__m512)b);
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

#define HAS_LOOK_UP_HALVES

/* A permutation looks among 64 entries, and can leave the indices that are not its own in place for
 * a second one. Each further bit of the index chooses between two results. */
INLINE vu32 look_up_halves(const uint16_t *table, int size, vu32 indices) {
    enum { LEVELS = 4 };
    const __mmask32 is_upper = _mm512_test_epi16_mask((__m512i)indices, _mm512_set1_epi16(64));
    __m512i waiting[LEVELS + 1];
    __m512i found = (__m512i)indices;
    UNROLLED
    for (int part = 0; part < size / 128; part++) {
        const uint16_t *entries = table + 128 * part;
        found = _mm512_mask2_permutex2var_epi16((__m512i)load_words(entries), (__m512i)indices,
                                                ~is_upper, (__m512i)load_words(entries + 32));
        found = _mm512_mask2_permutex2var_epi16((__m512i)load_words(entries + 64), found, is_upper,
                                                (__m512i)load_words(entries + 96));
        const int complete = __builtin_ctz(~part);
        UNROLLED
        for (int level = 0; level < LEVELS; level++) {
            if (level < complete) {
                const __m512i bit = _mm512_set1_epi16((short)(128 << level));
                found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask((__m512i)indices, bit),
                                                waiting[level], found);
            }
        }
        waiting[complete] = found;
    }
    return (vu32)found;
}

INLINE vu32 multiply_pairs(vu32 a, vu32 b) {
    return (vu32)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

#define FAST_PAIRS true

INLINE void load_byte_pairs(const uint8_t *low, const uint8_t *high, vu32 pairs[2]) {
    enum { MIDDLE_SWAPPED = 0xD8 }; /* since unpacking works within each 16 bytes */
    const __m256i a =
        _mm256_permute4x64_epi64(_mm256_loadu_si256((const __m256i *)low), MIDDLE_SWAPPED);
    const __m256i b =
        _mm256_permute4x64_epi64(_mm256_loadu_si256((const __m256i *)high), MIDDLE_SWAPPED);
    pairs[0] = (vu32)_mm512_cvtepi8_epi16(_mm256_unpacklo_epi8(a, b));
    pairs[1] = (vu32)_mm512_cvtepi8_epi16(_mm256_unpackhi_epi8(a, b));
}

/* Each 16-bit half gets the sum of two products of an unsigned byte and a signed one. */
INLINE vu32 multiply_bytes(vu32 unsigned_bytes, vu32 signed_bytes) {
    return (vu32)_mm512_maddubs_epi16((__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

/* Each 16-bit half of `low` gets the low bytes of that half of `even` and of `odd`, and each of
 * `high` their high bytes. */
INLINE void transpose_bytes(vu32 even, vu32 odd, vu32 *low, vu32 *high) {
    *low = (vu32)_mm512_mask_shuffle_epi8((__m512i)even, 0xAAAAAAAAAAAAAAAA, (__m512i)odd,
                                          (__m512i)byte_pattern(0, 0, 2, 2));
    *high = (vu32)_mm512_mask_shuffle_epi8((__m512i)odd, 0x5555555555555555, (__m512i)even,
                                           (__m512i)byte_pattern(1, 1, 3, 3));
}

#if defined(__AVX512VNNI__)

enum { NARROW_SUMS = false, GEMM_PANELS = 2, GEMM_NR = 6 };

#define GEMV_NR 8

/* On Zen 5, fewer passes over the sums gain more than unpacked weights that spill into L2 lose. */
#define GEMM_L1_QUARTERS 9

INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)x);
}

/* gcc does not fold the broadcast into the instruction by itself. The tests' model of AVX-512 lacks
 * __AVX512F__, and cannot run assembly. */
#if defined(__AVX512F__)
#define HAS_DOT_SPLAT
#define HAS_DOT_PAIRS_SPLAT

INLINE vu32 dot_splat(vu32 partial, vu32 codes, const int8_t *x, int step) {
    __asm__("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(partial)
            : "v"(codes), "m"(*(const int8_t(*)[4])(x + 4 * step)));
    return partial;
}

INLINE vu32 dot_pairs_splat(vu32 sum, vu32 a, const uint32_t *b) {
    __asm__("vpdpwssd %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(a), "m"(*b));
    return sum;
}
#endif

#define HAS_DOT_PAIRS

INLINE vu32 dot_pairs(vu32 sum, vu32 a, vu32 b) {
    return (vu32)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#else

enum { NARROW_SUMS = true, GEMM_PANELS = 2, GEMM_NR = 6 };

#define SIGNED_DOT true

/* maddubs saturates, but no activation is -128 and no code here is above 128. */
INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)((vu16)partial + (vu16)multiply_bytes(codes, x));
}

/* Moves each code's sign to its activation. */
INLINE vu32 dot_signed(vu32 partial, vu32 codes, vu32 x) {
    const __mmask64 negative = _mm512_movepi8_mask((__m512i)codes);
    return dot(
        partial, (vu32)_mm512_abs_epi8((__m512i)codes),
        (vu32)_mm512_mask_sub_epi8((__m512i)x, negative, _mm512_setzero_si512(), (__m512i)x));
}

#endif
