#include "format/layouts.h"

#define KERNEL_NAME qm_f16
#define FORMAT qm_format_f16

enum { TYPE = QM_TYPE_F16, ELEMENT_BYTES = 2, GEMM_LEAST_TOKENS = 10 };

#include "backend/cpu/kernels/float_blocks.h"

INLINE void read_pair(const uint8_t *block, int pair, vf32 *first, vf32 *second) {
    split_halves(word_at(block, 4 * pair), first, second);
}
