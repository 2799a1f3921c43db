/* Formats with blocks of 256 and an integer scale for each group. A block is summed in integers,
 * and converted to float once. */
#include "backend/cpu/kernels/integer_dot.h"

#define ACTIVATION_FORMAT                                                                          \
    { BLOCK_SIZE, false, GROUP_SIZE, BIAS, HAS_MINS }

/* A weight is scale * group scale * (code - bias) - min_scale * group min. The groups' numbers are
 * bytes, four to a word: unsigned with HAS_MINS, and otherwise signed. */
typedef struct stored_scales {
    vf32 scale;
    vf32 min_scale;
    vu32 group_scales[GROUPS / 4];
    vu32 group_mins[GROUPS / 4];
} stored_scales;

INLINE void read_scales(const uint8_t *block, stored_scales *scales);

INLINE stored_scales one_scale(vf32 scale) {
    stored_scales scales = {scale};
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        scales.group_scales[i] = splat_word(0x01010101);
    }
    return scales;
}

/* Codes that take long to decode are staged: one function, which is not inlined, writes those of a
 * whole block to the stack. Such a format defines STAGED, and stage_codes() for read_codes(). */
#if defined(STAGED)
OUTLINED void stage_codes(const uint8_t *restrict block, vu32 *restrict codes);

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return ((const vu32 *)block)[step];
}

INLINE const uint8_t *readable_block(const uint8_t *block, vu32 room[STEPS]) {
    stage_codes(block, room);
    return (const uint8_t *)room;
}
#else
#define STAGED false

INLINE const uint8_t *readable_block(const uint8_t *block, vu32 room[STEPS]) {
    (void)room;
    return block;
}
#endif

typedef struct activation_block {
    float scale;
    union {
        uint32_t starts[BIAS != 0 ? GROUPS : 1];
        uint32_t sum_pairs[GROUPS / 2]; /* with HAS_MINS, each group's sum in 16 bits */
    };
    int8_t codes[BLOCK_SIZE];
} activation_block;

/* What turns a block's integer total into its part of the sum. */
typedef struct block_scales {
    vf32 scale;
    vf32 min_scale;
    vu32 min_pairs[HAS_MINS ? GROUPS / 2 : 1];
} block_scales;

typedef struct usable_scales {
    block_scales block;
    vu32 groups[GROUPS];
} usable_scales;

typedef struct unpacked_block {
    usable_scales scales;
    vu32 codes[STEPS];
} unpacked_block;

INLINE void quantize_block(const float *x, activation_block *out) {
    vf32 factor;
    out->scale = find_scale(x, &factor);
    for (int g = 0; g < GROUPS; g++) {
        const group_sums sums =
            quantize_group(x + g * GROUP_SIZE, factor, out->codes + g * GROUP_SIZE);
        if (HAS_MINS) {
            const uint16_t sum = (uint16_t)(sums.even + sums.odd);
            __builtin_memcpy((uint8_t *)out->sum_pairs + g * sizeof sum, &sum, sizeof sum);
        } else {
            out->starts[BIAS != 0 ? g : 0] = start_of(sums);
        }
    }
}

/* Extends one byte of each word to 32 bits, or to 16 in each half. */
INLINE vu32 group_scale(vu32 bytes, int byte, bool in_halves) {
    if (HAS_MINS) {
        return pick_bytes(bytes, byte, NO_BYTE, in_halves ? byte : NO_BYTE, NO_BYTE);
    }
    const vu32 raised = pick_bytes(bytes, NO_BYTE, byte, NO_BYTE, byte);
    return in_halves ? (vu32)((vi16)raised >> 8) : (vu32)((vi32)raised >> 24);
}

INLINE block_scales block_scales_of(const stored_scales *stored) {
    block_scales scales = {stored->scale};
    if (HAS_MINS) {
        scales.min_scale = -stored->min_scale;
        UNROLLED
        for (int g = 0; g < GROUPS; g += 2) {
            scales.min_pairs[g / 2] =
                pick_bytes(stored->group_mins[g / 4], g % 4, NO_BYTE, g % 4 + 1, NO_BYTE);
        }
    }
    return scales;
}

INLINE void unpack_scales(const uint8_t *block, usable_scales *out) {
    stored_scales stored;
    read_scales(block, &stored);
    out->block = block_scales_of(&stored);
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        out->groups[g] = group_scale(stored.group_scales[g / 4], g % 4, NARROW_SUMS);
    }
}

INLINE void unpack_block(const uint8_t *block, unpacked_block *out) {
    unpack_scales(block, &out->scales);
    unpack_codes(readable_block(block, out->codes), out->codes);
}

INLINE void multiply_group(tile_shape shape, const tile_blocks *blocks,
                           const usable_scales *const scales[], const activation_block *const x[],
                           int g, vu32 totals[MOST_PANELS][MOST_TOKENS]) {
    prefetch_part(shape, blocks, BLOCK_BYTES, g, GROUPS);
    group_operands group;
    group.first_step = g * GROUP_STEPS;
    UNROLLED
    for (int p = 0; p < shape.panels; p++) {
        group.blocks[p] = shape.unpacked ? NULL : afresh(blocks->at[p]);
        group.unpacked[p] = shape.unpacked
                                ? ((const unpacked_block *)blocks->at[p])->codes + g * GROUP_STEPS
                                : NULL;
        group.scales[p] = scales[p]->groups[g];
    }
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        group.x[t] = x[t]->codes + g * GROUP_SIZE;
        group.starts[t] = &x[t]->starts[BIAS != 0 ? g : 0];
    }
    dot_group(shape, &group, totals);
}

INLINE vf32 add_block(const block_scales *scales, const activation_block *x, vu32 total, vf32 sum) {
    vf32 block_sum = to_floats(total) * scales->scale;
    if (HAS_MINS) {
        vu32 offsets = {0};
        UNROLLED
        for (int pair = 0; pair < GROUPS / 2; pair++) {
            offsets = dot_pairs_splat(offsets, scales->min_pairs[pair], &x->sum_pairs[pair]);
        }
        block_sum = multiply_add(to_floats(offsets), scales->min_scale, block_sum);
    }
    return multiply_add(block_sum, splat(x->scale), sum);
}

INLINE void multiply_block(tile_shape shape, const tile_blocks *blocks,
                           const activation_block *const x[], vf32 sums[MOST_PANELS][MOST_TOKENS]) {
    usable_scales own_scales[MOST_PANELS];
    const usable_scales *scales[MOST_PANELS];
    UNROLLED
    for (int p = 0; p < shape.panels; p++) {
        scales[p] =
            shape.unpacked ? &((const unpacked_block *)blocks->at[p])->scales : &own_scales[p];
        if (!shape.unpacked) {
            unpack_scales(blocks->at[p], &own_scales[p]);
        }
    }
    vu32 staged[STEPS];
    tile_blocks readable;
    if (STAGED && !shape.unpacked) { /* the tile then has one panel */
        readable = (tile_blocks){{readable_block(blocks->at[0], staged)}, {blocks->ahead[0]}};
        blocks = &readable;
    }
    vu32 totals[MOST_PANELS][MOST_TOKENS];
    clear_totals(shape, totals);
    if (shape.unpacked) { /* not unrolled, so that it fits the micro-op cache */
        for (int g = 0; g < GROUPS; g++) {
            multiply_group(shape, blocks, scales, x, g, totals);
        }
    } else {
        UNROLLED_GROUPS
        for (int g = 0; g < GROUPS; g++) {
            multiply_group(shape, blocks, scales, x, g, totals);
        }
    }
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            sums[p][t] = add_block(&scales[p]->block, x[t], totals[p][t], sums[p][t]);
        }
    }
}

#if defined(HAS_TMM)
#include "backend/cpu/kernels/amx/super_blocks.h"
#endif
#include "backend/cpu/kernels/matmul_loops.h"
