/* Reading the fields of one block of a packed panel. Offsets are those of the plain block. */
#ifndef QM_KERNELS_PANEL_H
#define QM_KERNELS_PANEL_H

#include "backend/cpu/kernels/vector.h"
#include "stage/matmul_code.h"

/* The micro-kernel's shape: MR is `panels * LANES`, and NR is `tokens`. It is always a compile-time
 * constant. */
typedef struct tile_shape {
    int panels;
    int tokens;
    bool unpacked; /* GEMM: its weights have been unpacked already */
} tile_shape;

enum { MOST_PANELS = 4, MOST_TOKENS = 8 };

/* One block of each of a register tile's panels, and what to prefetch for each meanwhile. */
typedef struct tile_blocks {
    const uint8_t *at[MOST_PANELS];
    uintptr_t ahead[MOST_PANELS];
} tile_blocks;

INLINE void prefetch(uintptr_t address) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address need not be valid */
    __builtin_prefetch((const void *)address, 0, PREFETCH_LOCALITY);
}

/* Prefetches one of `parts` equal shares of a panel's block. Prefetches must be spread through the
 * arithmetic: a burst of them stalls the core, and then leaves memory idle. */
INLINE void prefetch_lines(uintptr_t block, int block_bytes, int part, int parts) {
    const int lines = (LANES * block_bytes + QM_CACHE_LINE - 1) / QM_CACHE_LINE;
    UNROLLED
    for (int line = part * lines / parts; line < (part + 1) * lines / parts; line++) {
        prefetch(block + line * QM_CACHE_LINE);
    }
}

/* The same for each panel of GEMV's register tile. */
INLINE void prefetch_part(tile_shape shape, const tile_blocks *blocks, int block_bytes, int part,
                          int parts) {
    if (shape.unpacked) {
        return;
    }
    UNROLLED
    for (int p = 0; p < shape.panels; p++) {
        prefetch_lines(blocks->ahead[p], block_bytes, part, parts);
    }
}

INLINE vu32 word_at(const uint8_t *block, size_t offset) {
    return load_words(block + offset * LANES);
}

/* The block's short field, as binary16. */
INLINE vf32 half_at(const uint8_t *block, size_t offset) {
    return load_halves(block + offset * LANES);
}

/* In each byte, the `width` bits from bit `from`, moved to bit `to`. */
INLINE vu32 moved_bits(vu32 words, int from, int width, int to) {
    const vu32 moved = from >= to ? words >> (from - to) : words << (to - from);
    return moved & (0x01010101U * (((1U << width) - 1) << to));
}

INLINE vu32 bits(vu32 words, int from, int width) {
    return moved_bits(words, from, width, 0);
}

INLINE vu32 subtract_from_bytes(vu32 words, uint8_t amount) {
    return (vu32)((vu8)words - amount);
}

/* Kernels go through a block in steps of four elements. Each function below gives the four numbers
 * of one step, in a byte each. */

/* A word has one bit for each of 32 elements. Gives that bit as bit `to`, 3 or 4, of the element's
 * byte. Each 16-bit multiplication moves two of the bits to two bytes. */
INLINE vu32 bit_step(vu32 word, int to, int step) {
    const vu32 nibbles = bits(word, 4 * (step % 2), 4);
    const vu32 twice = pick_bytes(nibbles, step / 2, NO_BYTE, step / 2, NO_BYTE);
    return (vu32)((vu16)twice * (vu16)splat_word(0x01020408U << (to - 3))) & 0x01010101U << to;
}

/* A plane whose run is a multiple of 4. Gives its bits from bit `to` of each byte. */
INLINE vu32 plane_step(const uint8_t *block, qm_plane plane, int to, int step) {
    if (plane.width == 8) {
        return word_at(block, plane.at + 4 * step);
    }
    const int stripe = 4 * step / plane.run;
    const int per_byte = 8 / plane.width;
    const size_t offset = (size_t)plane.at + stripe / per_byte * plane.run + 4 * step % plane.run;
    return moved_bits(word_at(block, offset), stripe % per_byte * plane.width, plane.width, to);
}

/* A field as it is stored, with its bias. A high plane with a run of 1 must be a fifth bit. */
INLINE vu32 field_step(const uint8_t *block, qm_field field, int step) {
    const vu32 low = plane_step(block, field.low, 0, step);
    if (field.high.width == 0) {
        return low;
    }
    return low | (field.high.run == 1 ? bit_step(word_at(block, field.high.at), 4, step)
                                      : plane_step(block, field.high, field.low.width, step));
}

#endif
