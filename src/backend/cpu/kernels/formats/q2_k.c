#include "format/layouts.h"

#define KERNEL_NAME qm_q2_k
#define FORMAT qm_format_q2_k

enum {
    TYPE = QM_TYPE_Q2_K,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 84,
    GROUP_SIZE = 16,
    CODE_BIAS = 0,
    CODE_REACH = 3,
    HAS_MINS = true,
    GEMM_LEAST_TOKENS = 9,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    split_halves(word_at(block, FORMAT.scale_at), &scales->scale, &scales->min_scale);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        scales->group_scales[i] = field_step(block, FORMAT.multipliers, i);
        scales->group_mins[i] = field_step(block, FORMAT.multipliers, GROUPS / 4 + i);
    }
}
