/* Blocks of 256 on AMX, which cannot scale a group's sum by itself. So each code is multiplied by
 * its group's scale beforehand, and the product is cut into two bytes: a low and a high digit. Each
 * is a slice, and the two totals add up to exactly what the vector kernels get. */

enum {
    SPAN_BLOCKS = 1,
    JOB_BLOCKS = 1,
    TMM_DEPTH = 64,
    SLICE_DEPTH = BLOCK_SIZE,
    SLICES_SHARE_X = true,

    /* An unsigned code of five bits, times three bits of an unsigned scale, fits a byte. It is then
     * enough to cut the scale. */
    CUTS_SCALES = HAS_MINS && CODE_REACH < 32,
    DIGIT_BITS = CUTS_SCALES ? 3 : 8,
};

typedef block_scales tmm_scales;

typedef struct tmm_block {
    tmm_scales scales;
    vu32 digits[2][STEPS];
} tmm_block;

/* `scale` is in both halves of each word. */
INLINE void cut_scale(vu32 codes, vu32 scale, vu32 *low, vu32 *high) {
    *low = (vu32)((vu16)codes * (vu16)(scale & 0x00070007));
    *high = (vu32)((vu16)codes * ((vu16)scale >> DIGIT_BITS));
}

INLINE void cut_product(vu32 codes, vu32 scale, vu32 *low, vu32 *high) {
    const vu16 bias = (vu16)scale * BIAS;
    const vu32 even = (vu32)((vu16)multiply_bytes(codes, scale & 0x00FF00FF) - bias);
    const vu32 odd = (vu32)((vu16)multiply_bytes(codes, (vu32)((vu16)scale << 8)) - bias);
    transpose_bytes(even, odd, low, high);
}

INLINE void unpack_for_tmm(const uint8_t *block, uintptr_t ahead, tmm_block *out) {
    stored_scales stored;
    read_scales(block, &stored);
    out->scales = block_scales_of(&stored);
    vu32 staged[STEPS];
    block = readable_block(block, staged);
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        prefetch_lines(ahead, BLOCK_BYTES, g, 2 * GROUPS);
        const vu32 scale = group_scale(stored.group_scales[g / 4], g % 4, true);
        block = afresh(block);
        UNROLLED
        for (int step = g * GROUP_STEPS; step < (g + 1) * GROUP_STEPS; step++) {
            (CUTS_SCALES ? cut_scale : cut_product)(usable_codes(block, step), scale,
                                                    &out->digits[0][step], &out->digits[1][step]);
        }
    }
}

INLINE bool is_signed(int slice) {
    return slice == 1 && !CUTS_SCALES;
}

INLINE const vu32 *codes_of(const tmm_block *blocks, int slice) {
    return blocks->digits[slice];
}

INLINE size_t x_offset_of(int slice) {
    (void)slice;
    return offsetof(activation_block, codes);
}

INLINE vf32 add_job(const tmm_scales scales[JOB_BLOCKS], const activation_block *x, size_t blocks,
                    const vu32 totals[2], vf32 sum) {
    (void)blocks;
    return add_block(scales, x, totals[0] + (totals[1] << DIGIT_BITS), sum);
}

#include "backend/cpu/kernels/amx/gemm.h"
