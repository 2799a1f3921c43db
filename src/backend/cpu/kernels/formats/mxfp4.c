#include "format/layouts.h"

#define KERNEL_NAME qm_mxfp4
#define FORMAT qm_format_mxfp4

enum {
    TYPE = QM_TYPE_MXFP4,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 17,
    GROUP_SIZE = 32,
    CODE_BIAS = 12,
    CODE_REACH = 12,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 17,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return look_up_biased(FORMAT.codebook->bytes, field_step(block, FORMAT.codes, step));
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    /* 2^(exponent - 128), of which the least two are subnormal. */
    const vu32 exponent = load_bytes(block);
    scales[0] =
        choose((vi32)exponent < 2, (vf32)((exponent + 1) << 21), (vf32)((exponent - 1) << 23));
}
