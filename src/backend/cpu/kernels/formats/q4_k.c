#include "format/layouts.h"

#define KERNEL_NAME qm_q4_k
#define FORMAT qm_format_q4_k

enum {
    TYPE = QM_TYPE_Q4_K,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 144,
    GROUP_SIZE = 32,
    CODE_BIAS = 0,
    CODE_REACH = 15,
    HAS_MINS = true,
    GEMM_LEAST_TOKENS = 9,
};

#include "backend/cpu/kernels/super_blocks.h"

#include "backend/cpu/kernels/formats/k_scales.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return field_step(block, FORMAT.codes, step);
}
