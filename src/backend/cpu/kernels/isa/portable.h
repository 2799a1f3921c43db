/* The primitives in plain C, over 16-byte vectors, which the compiler maps to whatever the baseline
 * has: SSE2, NEON, or scalars. */
#include "format/half.h"

enum { NARROW_SUMS = true, GEMM_PANELS = 2, GEMM_NR = 2 };

#define SIGNED_DOT true

INLINE vf32 multiply_add(vf32 a, vf32 b, vf32 c) {
    return a * b + c;
}

INLINE vi32 greater_words(vi32 a, vi32 b) {
    return (vi32)choose(a > b, (vf32)a, (vf32)b);
}

INLINE vu32 swap_lanes(vu32 words, int distance) {
    return (vu32){words[distance], words[1 ^ distance], words[2 ^ distance], words[3 ^ distance]};
}

/* qm_half_to_float() on the low half of each word. */
INLINE vf32 widen_halves(vu32 words) {
    const vu32 magnitude = words & 0x7FFF;
    const vu32 exponent_gap = (112 + ((vu32)((vi32)magnitude >= 0x7C00) & 112)) << 23;
    const vf32 value = choose((vi32)magnitude < 0x0400, to_floats(magnitude) * 0x1p-24F,
                              (vf32)((magnitude << 13) + exponent_gap));
    return (vf32)((vu32)value | (words & 0x8000) << 16);
}

INLINE vf32 load_halves(const uint8_t *from) {
    uint16_t halves[LANES];
    __builtin_memcpy(halves, from, sizeof halves);
    return widen_halves((vu32){halves[0], halves[1], halves[2], halves[3]});
}

INLINE void store_halves(uint8_t *to, vf32 values) {
    uint16_t halves[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        halves[lane] = qm_float_to_half(values[lane]);
    }
    __builtin_memcpy(to, halves, sizeof halves);
}

INLINE void split_halves(vu32 words, vf32 *low, vf32 *high) {
    *low = widen_halves(words);
    *high = widen_halves(words >> 16);
}

INLINE vu32 load_bytes(const uint8_t *from) {
    return (vu32){from[0], from[1], from[2], from[3]};
}

INLINE void store_low_bytes(int8_t *to, vu32 words) {
    for (int lane = 0; lane < LANES; lane++) {
        to[lane] = (int8_t)words[lane];
    }
}

INLINE void load_transposed(const uint8_t *const rows[LANES], size_t offset, vu32 words[4]) {
    const vu32 a = load_words(rows[0] + offset);
    const vu32 b = load_words(rows[1] + offset);
    const vu32 c = load_words(rows[2] + offset);
    const vu32 d = load_words(rows[3] + offset);
    UNROLLED
    for (int word = 0; word < 4; word++) {
        words[word] = (vu32){a[word], b[word], c[word], d[word]};
    }
}

INLINE vu32 moved_byte(vu32 words, int from, int to) {
    return from == NO_BYTE ? (vu32){0} : (words >> 8 * from & 0xFF) << 8 * to;
}

INLINE vu32 pick_bytes(vu32 words, int b0, int b1, int b2, int b3) {
    return moved_byte(words, b0, 0) | moved_byte(words, b1, 1) | moved_byte(words, b2, 2) |
           moved_byte(words, b3, 3);
}

__attribute__((noinline, unused)) static vu32 look_up_bytes(const int8_t table[16], vu8 indices) {
    for (int i = 0; i < VECTOR_BYTES; i++) {
        indices[i] = (uint8_t)table[indices[i]];
    }
    return (vu32)indices;
}

INLINE vu32 look_up(const int8_t table[16], vu32 indices) {
    return look_up_bytes(table, (vu8)indices);
}

INLINE vu32 multiply_pairs(vu32 a, vu32 b) {
    const vi32 low = ((vi32)(a << 16) >> 16) * ((vi32)(b << 16) >> 16);
    const vi32 high = ((vi32)a >> 16) * ((vi32)b >> 16);
    return (vu32)low + (vu32)high;
}

INLINE vu16 even_bytes(vu32 words) {
    return (vu16)((vi16)((vu16)words << 8) >> 8);
}

INLINE vu16 odd_bytes(vu32 words) {
    return (vu16)((vi16)words >> 8);
}

INLINE vu32 dot_signed(vu32 partial, vu32 codes, vu32 x) {
    return (vu32)((vu16)partial + even_bytes(codes) * even_bytes(x) +
                  odd_bytes(codes) * odd_bytes(x));
}

INLINE vu32 dot(vu32 partial, vu32 codes, vu32 x) {
    return dot_signed(partial, codes, x);
}
