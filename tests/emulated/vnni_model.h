/* Stands in for AVX-VNNI and AVX-512 on an AVX2 machine, since QEMU has neither. The build includes
 * it before each file of those kernels. SIMDe supplies the instructions that it has; the
 * conversions that it lacks are put together here. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <stdint.h>

#define __AVXVNNI__ 1
#define __AVX512VNNI__ 1
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#undef _mm512_madd_epi16 /* SIMDe 0.7.4 gives it the wrong arguments */
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16

typedef uint32_t model_words __attribute__((vector_size(64)));
typedef uint16_t model_halves __attribute__((vector_size(32)));
typedef uint8_t model_bytes __attribute__((vector_size(16)));

typedef union model_floats {
    simde__m512 whole;
    __m256 parts[2];
} model_floats;

static inline simde__m512 model_widen_halves(__m256i halves) {
    const model_floats floats = {.parts = {_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                                           _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))}};
    return floats.whole;
}

static inline __m256i model_narrow_floats(simde__m512 values) {
    const model_floats floats = {values};
    return _mm256_set_m128i(_mm256_cvtps_ph(floats.parts[1], 0),
                            _mm256_cvtps_ph(floats.parts[0], 0));
}

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtph_ps model_widen_halves
#define _mm512_cvtps_ph(values, nearest) model_narrow_floats(values)
#define _mm512_cvtepi32_epi16(words)                                                               \
    (__m256i) __builtin_convertvector((model_words)(words), model_halves)
#define _mm512_cvtepi32_epi8(words)                                                                \
    (__m128i) __builtin_convertvector((model_words)(words), model_bytes)
#define _mm512_cvtepu8_epi32(bytes) __builtin_convertvector((model_bytes)(bytes), model_words)
