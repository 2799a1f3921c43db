/* The vectors that kernels are written in. Everything under kernels/ is compiled once for each
 * instruction set, with QM_ISA as its name. C's operators do the ordinary work, and a header in
 * isa/ supplies the primitives declared here. */
#ifndef QM_KERNELS_VECTOR_H
#define QM_KERNELS_VECTOR_H

#include "base/common.h"

#define PASTE_NAME(name, isa) name##_##isa
#define EXPAND_NAME(name, isa) PASTE_NAME(name, isa)
#define FOR_THIS_ISA(name) EXPAND_NAME(name, QM_ISA)

/* Tile shapes reach the loops as constant arguments, and inlining specialises them. Sanitizers,
 * or a model of the instructions, would make the unrolled code huge. */
#define INLINE static inline __attribute__((always_inline, unused))
#if defined(QM_SANITIZED) || defined(QM_ROLLED_LOOPS)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 64")
#endif

/* For a loop that needs the registers to itself. */
#define OUTLINED static __attribute__((noinline))

/* Unrolling all the groups of a block of 256 is worth the code only if each primitive is about one
 * instruction. */
#if defined(QM_ROLLED_GROUPS)
#define UNROLLED_GROUPS
#else
#define UNROLLED_GROUPS UNROLLED
#endif

enum { VECTOR_BYTES = QM_VECTOR_BYTES, LANES = VECTOR_BYTES / 4 };

#if defined(__x86_64__) && !defined(__AVX512F__)
enum { VECTOR_REGISTERS = 16 };
#else
enum { VECTOR_REGISTERS = 32 };
#endif

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16_half __attribute__((vector_size(VECTOR_BYTES / 2)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

INLINE vu32 splat_word(uint32_t word) {
    return word + (vu32){0};
}

INLINE vu32 splat_bytes(const int8_t *four) {
    uint32_t word;
    __builtin_memcpy(&word, four, sizeof word);
    return splat_word(word);
}

INLINE vf32 splat(float value) {
    return value - (vf32){0}; /* subtracting zero keeps every value, and so costs nothing */
}

INLINE vu32 load_words(const void *from) {
    vu32 words;
    __builtin_memcpy(&words, from, sizeof words);
    return words;
}

INLINE void store_words(void *to, vu32 words) {
    __builtin_memcpy(to, &words, sizeof words);
}

INLINE vf32 load(const float *from) {
    return (vf32)load_words(from);
}

INLINE void store(float *to, vf32 values) {
    store_words(to, (vu32)values);
}

/* For the end of a row: `count` is at most LANES, and the other lanes are zero. */
INLINE vf32 load_first(const float *from, size_t count) {
    vf32 values = {0};
    __builtin_memcpy(&values, from, count * sizeof(float));
    return values;
}

INLINE void store_first(float *to, vf32 values, size_t count) {
    __builtin_memcpy(to, &values, count * sizeof(float));
}

INLINE vf32 to_floats(vu32 signed_words) {
    return __builtin_convertvector((vi32)signed_words, vf32);
}

/* `mask` is the result of a comparison. */
INLINE vf32 choose(vi32 mask, vf32 if_set, vf32 if_clear) {
    return (vf32)((mask & (vi32)if_set) | (~mask & (vi32)if_clear));
}

INLINE vi32 lane_indices(void) {
    static const uint32_t indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi32)load_words(indices);
}

/* The control for a byte shuffle within 16 bytes that does what pick_bytes() asks. */
INLINE vu32 byte_pattern(uint32_t b0, uint32_t b1, uint32_t b2, uint32_t b3) {
    return (b0 | b1 << 8 | b2 << 16 | b3 << 24) + ((vu32)lane_indices() & 3) * 0x04040404;
}

/* Hides from the compiler how an address was made. Otherwise it keeps earlier loads, or many such
 * addresses, in registers, and spilling those costs more than computing them again. */
INLINE const uint8_t *afresh(const uint8_t *address) {
    __asm__ volatile("" : "+r"(address));
    return address;
}

/* Adding this to a float of under 2^22 rounds it to the integer in the sum's low bits. */
#define ROUNDING_MAGIC 0x1.8p23F

/* ---- The primitives ---- */

/* a * b + c, in one rounding where the instruction set can. */
INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c);

/* The greater of each pair of signed words. */
INLINE vi32 greater_words(vi32 a, vi32 b);

/* Lane i gets lane i ^ distance, for a power of two. */
INLINE vu32 swap_lanes(vu32 words, int distance);

/* LANES binary16 values from or to memory, and the two that are in each word. */
INLINE vf32 load_halves(const uint8_t *from);
INLINE void store_halves(uint8_t *to, vf32 values);
INLINE void split_halves(vu32 words, vf32 *low, vf32 *high);

/* LANES unsigned bytes from memory, and the low byte of each lane to memory. */
INLINE vu32 load_bytes(const uint8_t *from);
INLINE void store_low_bytes(int8_t *to, vu32 words);

/* Words 0 to 3 of the 16 bytes at `offset` in each lane's row. */
INLINE void load_transposed(const uint8_t *const rows[LANES], size_t offset, vu32 words[4]);

/* Each word is made of four of its own bytes, lowest first. NO_BYTE gives zero. */
enum { NO_BYTE = 0x80 };
INLINE vu32 pick_bytes(vu32 words, int b0, int b1, int b2, int b3);

/* Each byte, which is below 16, indexes the table. */
INLINE vu32 look_up(const int8_t table[16], vu32 indices);

/* Each 16-bit half indexes the table, whose size is a power of two from 128, with a spare entry. */
INLINE vu32 look_up_halves(const uint16_t *table, int size, vu32 indices);

/* Each word is two signed 16-bit numbers. Returns a.low * b.low + a.high * b.high. */
INLINE vu32 multiply_pairs(vu32 a, vu32 b);

/* Adds the products of each lane's four codes and four signed activations to its partial sum.
 *
 * With NARROW_SUMS, a partial sum is two 16-bit halves, for bytes 0 and 1 and for bytes 2 and 3,
 * which wrap around; otherwise it is one 32-bit number. dot() takes codes below 128, and without
 * SIGNED_DOT, any unsigned codes. With SIGNED_DOT, there is also dot_signed(), for any signed
 * codes. */
INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x);

/* The header also gives the MR x NR of GEMM's micro-kernel: GEMM_PANELS * LANES rows by GEMM_NR
 * tokens. */
#include QM_ISA_HEADER

#if !defined(SIGNED_DOT)
#define SIGNED_DOT false

/* Never called, since signed codes are then made unsigned, but it must compile. */
INLINE vu32 dot_signed(vu32 partial, vu32 codes, vu32 x) {
    return dot(partial, codes, x);
}
#endif

/* With FAST_PAIRS, multiply_pairs() is one instruction. */
#if !defined(FAST_PAIRS)
#define FAST_PAIRS false

/* Element i of two rows of 2 * LANES signed bytes becomes the two halves of word i. */
INLINE void load_byte_pairs(const uint8_t *low, const uint8_t *high, vu32 pairs[2]) {
    for (int i = 0; i < 2 * LANES; i++) {
        pairs[i / LANES][i % LANES] = (uint16_t)(int8_t)low[i] | (uint32_t)(int8_t)high[i] << 16;
    }
}
#endif

#if !defined(HAS_LOOK_UP_HALVES)
INLINE vu32 look_up_halves(const uint16_t *table, int size, vu32 indices) {
    (void)size;
    vu16 halves = (vu16)indices;
    UNROLLED
    for (int i = 0; i < 2 * LANES; i++) {
        halves[i] = table[halves[i]];
    }
    return (vu32)halves;
}
#endif

#if !defined(HAS_GREATER)
INLINE vf32 greater(vf32 a, vf32 b) {
    return choose(a > b, a, b);
}
#endif

#if !defined(HAS_DOT_PAIRS)
INLINE vu32 dot_pairs(vu32 sum, vu32 a, vu32 b) {
    return sum + multiply_pairs(a, b);
}
#endif

/* dot(), with one step's four activations in every lane. With DOT_BY_LANE, it takes signed codes
 * too, and is faster even if several panels could share a splat. */
#if !defined(HAS_DOT_SPLAT)
INLINE vu32 dot_splat(vu32 partial, vu32 codes, const int8_t *x, int step) {
    return dot(partial, codes, splat_bytes(x + 4 * step));
}
#endif

#if !defined(DOT_BY_LANE)
#define DOT_BY_LANE false
#endif

#if !defined(HAS_DOT_PAIRS_SPLAT)
INLINE vu32 dot_pairs_splat(vu32 sum, vu32 a, const uint32_t *b) {
    return dot_pairs(sum, a, splat_word(*b));
}
#endif

#if defined(MATRIX_DOT)
enum { GEMM_TOKEN_STEP = 2 }; /* that instruction takes tokens in pairs */
#else
enum { GEMM_TOKEN_STEP = 1 };
#endif

/* The header may also tune the kernels. */
#if !defined(GEMM_L1_QUARTERS)
#define GEMM_L1_QUARTERS 3 /* as in a qm_gemm_code */
#endif
#if !defined(GEMV_NR)
#define GEMV_NR 4 /* the most tokens in its register tile: 4 or 8 */
#endif
#if !defined(PREFETCH_LOCALITY)
#define PREFETCH_LOCALITY 3    /* as __builtin_prefetch() takes it */
#define GEMV_INTERLEAVES false /* alternates between its panels even within a block of 256 */
#define GEMM_FLOOR 0           /* no format takes GEMM for fewer tokens */
#endif

/* ---- Built on the primitives ---- */

/* Every lane gets the result. The order of the additions is fixed. */
INLINE vf32 sum_of_lanes(vf32 values) {
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        values += (vf32)swap_lanes((vu32)values, distance);
    }
    return values;
}

INLINE vi32 greatest_of_lanes(vi32 words) {
    UNROLLED
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        words = greater_words(words, (vi32)swap_lanes((vu32)words, distance));
    }
    return words;
}

/* 2^x for x <= 0, within 2 units in the last place. It is zero below 2^-100, so that what it scales
 * stays clear of subnormals, which are slow. A NaN stays one. */
INLINE vf32 power_of_two(vf32 x) {
    static const float coefficients[] = {1.53533312e-4F,
                                         1.33988740e-3F,
                                         9.61843736e-3F,
                                         5.55033247e-2F,
                                         2.40226479e-1F,
                                         6.93147203e-1F,
                                         1.0F};
    const vf32 shifted = x + ROUNDING_MAGIC;
    const vf32 fraction = x - (shifted - ROUNDING_MAGIC);
    vf32 power = splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < QM_COUNT(coefficients); i++) {
        power = multiply_add(power, fraction, splat(coefficients[i]));
    }
    const vf32 whole_power = (vf32)(((vu32)shifted + 127) << 23);
    return (vf32)((vi32)(power * whole_power) & ~(x < -100.0F));
}

#endif
