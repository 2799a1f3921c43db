/* Blocks of 32 on AMX. Each group has a float scale, so each is a slice. */

enum {
    SPAN_BLOCKS = 8,
    JOB_BLOCKS = 2 / GROUPS,
    TMM_DEPTH = GROUP_SIZE,
    SLICE_DEPTH = GROUP_SIZE,
    SLICES_SHARE_X = false,
};

typedef struct tmm_scales {
    vf32 of[GROUPS + HAS_MINS];
} tmm_scales;

typedef struct tmm_block {
    tmm_scales scales;
    vu32 codes[STEPS];
} tmm_block;

INLINE void unpack_for_tmm(const uint8_t *block, uintptr_t ahead, tmm_block *out) {
    prefetch_lines(ahead, BLOCK_BYTES, 0, 2);
    read_scales(block, out->scales.of);
    UNROLLED
    for (int step = 0; step < STEPS; step++) {
        out->codes[step] = subtract_from_bytes(read_codes(block, step), CODE_BIAS);
    }
}

INLINE bool is_signed(int slice) {
    (void)slice;
    return true;
}

INLINE const vu32 *codes_of(const tmm_block *blocks, int slice) {
    return blocks[slice / GROUPS].codes + slice % GROUPS * GROUP_STEPS;
}

INLINE size_t x_offset_of(int slice) {
    return slice / GROUPS * sizeof(activation_block) + offsetof(activation_block, codes) +
           slice % GROUPS * GROUP_SIZE;
}

INLINE vf32 add_job(const tmm_scales scales[JOB_BLOCKS], const activation_block *x, size_t blocks,
                    const vu32 totals[2], vf32 sum) {
    UNROLLED
    for (size_t slice = 0; slice < 2; slice++) {
        const size_t block = slice / GROUPS;
        if (block == 0 || block < blocks) {
            sum = add_group(scales[block].of[slice % GROUPS], scales[block].of[HAS_MINS], &x[block],
                            totals[slice], sum);
        }
    }
    return sum;
}

#include "backend/cpu/kernels/amx/gemm.h"
