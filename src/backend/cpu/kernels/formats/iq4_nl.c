#include "format/layouts.h"

#define KERNEL_NAME qm_iq4_nl
#define FORMAT qm_format_iq4_nl

enum {
    TYPE = QM_TYPE_IQ4_NL,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 18,
    GROUP_SIZE = 32,
    CODE_BIAS = 0,
    CODE_REACH = 128,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 17,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return look_up(FORMAT.codebook->bytes, field_step(block, FORMAT.codes, step));
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    scales[0] = half_at(block, FORMAT.scale_at);
}
