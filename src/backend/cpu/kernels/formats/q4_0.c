#include "format/layouts.h"

#define KERNEL_NAME qm_q4_0
#define FORMAT qm_format_q4_0

enum {
    TYPE = QM_TYPE_Q4_0,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 18,
    GROUP_SIZE = 32,
    CODE_BIAS = 8,
    CODE_REACH = 8,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 33,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    scales[0] = half_at(block, FORMAT.scale_at);
}
