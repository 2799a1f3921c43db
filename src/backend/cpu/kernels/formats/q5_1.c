#include "format/layouts.h"

#define KERNEL_NAME qm_q5_1
#define FORMAT qm_format_q5_1

enum {
    TYPE = QM_TYPE_Q5_1,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 24,
    GROUP_SIZE = 32,
    CODE_BIAS = 0,
    CODE_REACH = 31,
    HAS_MINS = true,
    GEMM_LEAST_TOKENS = 9,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    split_halves(word_at(block, FORMAT.scale_at), &scales[0], &scales[1]);
}
