/* Formats with blocks of 32 or 64 and a float scale for each group. Those with two groups are the
 * rotated ones, so their activations are rotated too. */
#include "backend/cpu/kernels/integer_dot.h"
#include "format/rotation.h"

enum { ROTATED = GROUPS == 2 };

#define ACTIVATION_FORMAT                                                                          \
    { BLOCK_SIZE, ROTATED, GROUP_SIZE, BIAS, HAS_MINS }

/* Gives each group's scale, then with HAS_MINS the offset that is added to every weight. */
INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]);

typedef struct activation_block {
    float scale;
    union {
        uint32_t starts[GROUPS];
        float sum; /* of the rounded activations, with HAS_MINS */
    };
    int8_t codes[BLOCK_SIZE];
} activation_block;

typedef struct unpacked_block {
    vf32 scales[GROUPS + HAS_MINS];
    vu32 codes[STEPS];
} unpacked_block;

/* The rotated formats unpack each eight codes as elements 0, 2, 4, 6 and then 1, 3, 5, 7, so the
 * activations are put in that order. */
INLINE void rotate_and_reorder(const float *x, float reordered[BLOCK_SIZE]) {
    float rotated[BLOCK_SIZE];
    __builtin_memcpy(rotated, x, sizeof rotated);
    qm_rotate(rotated);
    for (int first = 0; first < BLOCK_SIZE; first += 8) {
        UNROLLED
        for (int i = 0; i < 8; i++) {
            reordered[first + i / 2 + i % 2 * 4] = rotated[first + i];
        }
    }
}

INLINE void quantize_block(const float *x, activation_block *out) {
    float reordered[BLOCK_SIZE];
    if (ROTATED) {
        rotate_and_reorder(x, reordered);
        x = reordered;
    }
    vf32 factor;
    out->scale = find_scale(x, &factor);
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        const group_sums sums =
            quantize_group(x + g * GROUP_SIZE, factor, out->codes + g * GROUP_SIZE);
        if (HAS_MINS) {
            out->sum = out->scale * (float)(int32_t)(sums.even + sums.odd);
        } else {
            out->starts[g] = start_of(sums);
        }
    }
}

INLINE void unpack_block(const uint8_t *block, unpacked_block *out) {
    read_scales(block, out->scales);
    unpack_codes(block, out->codes);
}

INLINE vf32 scale_of(tile_shape shape, const uint8_t *block, int index) {
    if (shape.unpacked) {
        return ((const unpacked_block *)block)->scales[index];
    }
    vf32 scales[GROUPS + HAS_MINS];
    read_scales(block, scales);
    return scales[index];
}

/* `offset` counts only with HAS_MINS. */
INLINE vf32 add_group(vf32 scale, vf32 offset, const activation_block *x, vu32 total, vf32 sum) {
    sum = multiply_add(to_floats(total), scale * x->scale, sum);
    return HAS_MINS ? multiply_add(offset, splat(x->sum), sum) : sum;
}

INLINE void multiply_block(tile_shape shape, const tile_blocks *blocks,
                           const activation_block *const x[], vf32 sums[MOST_PANELS][MOST_TOKENS]) {
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        prefetch_part(shape, blocks, BLOCK_BYTES, g, GROUPS);
        group_operands group;
        group.first_step = g * GROUP_STEPS;
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            group.blocks[p] = blocks->at[p];
            group.unpacked[p] =
                shape.unpacked ? ((const unpacked_block *)blocks->at[p])->codes + g * GROUP_STEPS
                               : NULL;
            group.scales[p] = splat_word(NARROW_SUMS ? 0x00010001 : 1);
        }
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            group.x[t] = x[t]->codes + g * GROUP_SIZE;
            group.starts[t] = &x[t]->starts[g];
        }
        vu32 totals[MOST_PANELS][MOST_TOKENS];
        clear_totals(shape, totals);
        dot_group(shape, &group, totals);

        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            const vf32 scale = scale_of(shape, blocks->at[p], g);
            UNROLLED
            for (int t = 0; t < shape.tokens; t++) {
                sums[p][t] = add_group(scale, scale_of(shape, blocks->at[p], HAS_MINS), x[t],
                                       totals[p][t], sums[p][t]);
            }
        }
    }
}

#if defined(HAS_TMM) && !defined(NO_TMM_GEMM)
#include "backend/cpu/kernels/amx/small_blocks.h"
#endif
#include "backend/cpu/kernels/matmul_loops.h"
