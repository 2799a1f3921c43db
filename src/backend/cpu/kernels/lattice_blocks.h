/* Formats with a lattice: IQ1, IQ2 and IQ3. format/lattice.h has the terms. A format states its
 * GREATEST_LEVEL in place of the constants below. */
#include "backend/cpu/kernels/panel.h"

#define STAGED true

enum {
    /* Unsigned codes are faster, if a group's sum cannot overflow with them. */
    IS_BIASED = !NARROW_SUMS || INT16_MAX / (2 * 127 * GREATEST_LEVEL) >= GROUP_SIZE / 4,
    CODE_BIAS = IS_BIASED ? GREATEST_LEVEL : 0,
    CODE_REACH = IS_BIASED ? GREATEST_LEVEL : 128,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 5,
};

#include "backend/cpu/kernels/super_blocks.h"

/* The word that has a series' number, and the bit at which that starts. */
typedef struct series_place {
    vu32 word;
    int bit;
} series_place;

INLINE series_place find_number(const uint8_t *block, qm_series series, int index) {
    const int bit = (int)qm_series_bit(series, index) - 8 * SHORT_BYTES;
    return (series_place){word_at(block, SHORT_BYTES + bit / 32 * 4), bit % 32};
}

/* A series' number, from bit `to` of the word. */
INLINE vu32 number_at(const uint8_t *block, qm_series series, int index, int to) {
    const series_place from = find_number(block, series, index);
    const vu32 moved = from.bit >= to ? from.word >> (from.bit - to) : from.word << (to - from.bit);
    return moved & ((1U << series.width) - 1) << to;
}

/* Numbers `first` and the next, from bit `to` of each half. */
INLINE vu32 two_numbers(const uint8_t *block, qm_series series, int first, int to) {
    const series_place from = find_number(block, series, first);
    if (series.width == 8) {
        return pick_bytes(from.word, from.bit / 8, NO_BYTE, from.bit / 8 + 1, NO_BYTE);
    }
    if (series.stride == 16 && series.run == 1) {
        return from.word & ((1U << series.width) - 1) * 0x00010001;
    }
    return number_at(block, series, first, to) | number_at(block, series, first + 1, 16 + to);
}

/* Points `first` and the next. */
INLINE vu32 two_points(const uint8_t *block, int first) {
    const qm_lattice *lattice = FORMAT.lattice;
    vu32 indices = two_numbers(block, lattice->low, first, 0);
    if (lattice->high.width != 0) {
        indices |= two_numbers(block, lattice->high, first, lattice->low.width);
    }
    return look_up_halves(lattice->points, (int)qm_lattice_point_count(lattice), indices);
}

/* A bit for each of 32 elements. */
INLINE vu32 flips_of_piece(const uint8_t *block, int piece) {
    static const int8_t last_bits[16] = {0,    -128, -128, 0,    -128, 0,    0,    -128,
                                         -128, 0,    0,    -128, 0,    -128, -128, 0};
    const qm_series series = FORMAT.lattice->flips;
    if (series.width == 8) {
        return find_number(block, series, 4 * piece).word;
    }
    vu32 flips = {0};
    UNROLLED
    for (int i = 0; i < 4; i++) {
        flips |= number_at(block, series, 4 * piece + i, 8 * i);
    }
    return series.width == 1 ? flips : flips | look_up(last_bits, bits(flips ^ flips >> 4, 0, 4));
}

/* Where eight elements share a flip, it is the lowest bit of their byte. */
INLINE vu32 flip_step(vu32 flips, int step) {
    const int octet = step / 2;
    return FORMAT.lattice->flips.width == 1 ? pick_bytes(flips << 3, octet, octet, octet, octet)
                                            : bit_step(flips, 3, step);
}

/* The numbers of a step, given the points that it and its neighbours come from. */
INLINE vu32 number_step(vu32 points, int step) {
    const bool is_long = FORMAT.lattice->point_size == 8;
    const int byte = 2 * (is_long ? step / 2 % 2 : step % 2);
    const vu32 twice = pick_bytes(points, byte, byte, byte + 1, byte + 1);
    const vu32 nibbles = (twice & 0x00FF00FF) | (twice >> 4 & 0xFF00FF00);
    return is_long ? bits(nibbles, 2 * (step % 2), 2) : bits(nibbles, 0, 3);
}

OUTLINED void stage_codes(const uint8_t *restrict block, vu32 *restrict codes) {
    const int lookup_steps = FORMAT.lattice->point_size / 2;
    UNROLLED_GROUPS
    for (int piece = 0; piece < BLOCK_SIZE / 32; piece++) {
        const vu32 flips = flips_of_piece(block, piece);
        vu32 points = {0};
        UNROLLED
        for (int step = 0; step < 8; step++) {
            if (step % lookup_steps == 0) {
                points = two_points(block, (8 * piece + step) / lookup_steps * 2);
            }
            codes[8 * piece + step] = look_up_biased(
                FORMAT.codebook->bytes, number_step(points, step) | flip_step(flips, step));
        }
    }
}

INLINE vf32 block_scale(const uint8_t *block) {
    const qm_series nibbles = FORMAT.lattice->scale;
    if (nibbles.width == 0) {
        return half_at(block, FORMAT.scale_at);
    }
    vu32 halves = {0};
    UNROLLED
    for (int i = 0; i < 4; i++) {
        halves |= number_at(block, nibbles, i, 4 * i);
    }
    vf32 scale;
    vf32 unused;
    split_halves(halves, &scale, &unused);
    return scale;
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    *scales = one_scale(block_scale(block) * FORMAT.lattice->unit);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        UNROLLED
        for (int byte = 0; byte < 4; byte++) {
            scales->group_scales[i] |=
                number_at(block, FORMAT.lattice->multipliers, 4 * i + byte, 8 * byte + 1);
        }
    }
}
