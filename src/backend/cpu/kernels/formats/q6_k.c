#include "format/layouts.h"

#define KERNEL_NAME qm_q6_k
#define FORMAT qm_format_q6_k

enum {
    TYPE = QM_TYPE_Q6_K,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 210,
    GROUP_SIZE = 16,
    CODE_BIAS = 32,
    CODE_REACH = 32,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 6,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    scales->scale = half_at(block, FORMAT.scale_at);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        scales->group_scales[i] = field_step(block, FORMAT.multipliers, i);
    }
}
