#include "format/layouts.h"

#define KERNEL_NAME qm_q5_0
#define FORMAT qm_format_q5_0

enum {
    TYPE = QM_TYPE_Q5_0,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 22,
    GROUP_SIZE = 32,
    CODE_BIAS = 16,
    CODE_REACH = 16,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 7,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    scales[0] = half_at(block, FORMAT.scale_at);
}
