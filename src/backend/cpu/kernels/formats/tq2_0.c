#include "format/layouts.h"

#define KERNEL_NAME qm_tq2_0
#define FORMAT qm_format_tq2_0

enum {
    TYPE = QM_TYPE_TQ2_0,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 66,
    GROUP_SIZE = 32,
    CODE_BIAS = 1,
    CODE_REACH = 2,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 6,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    *scales = one_scale(half_at(block, FORMAT.scale_at));
}
