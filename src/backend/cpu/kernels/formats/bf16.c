#include "format/layouts.h"

#define KERNEL_NAME qm_bf16
#define FORMAT qm_format_bf16

enum { TYPE = QM_TYPE_BF16, ELEMENT_BYTES = 2, GEMM_LEAST_TOKENS = 32 };

#include "backend/cpu/kernels/float_blocks.h"

INLINE void read_pair(const uint8_t *block, int pair, vf32 *first, vf32 *second) {
    *first = (vf32)(word_at(block, 4 * pair) << 16);
    *second = (vf32)(word_at(block, 4 * pair) & 0xFFFF0000);
}
