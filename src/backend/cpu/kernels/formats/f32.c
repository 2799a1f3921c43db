#include "format/layouts.h"

#define KERNEL_NAME qm_f32
#define FORMAT qm_format_f32

enum { TYPE = QM_TYPE_F32, ELEMENT_BYTES = 4, GEMM_LEAST_TOKENS = 48 };

#include "backend/cpu/kernels/float_blocks.h"

INLINE void read_pair(const uint8_t *block, int pair, vf32 *first, vf32 *second) {
    *first = (vf32)word_at(block, 8 * pair);
    *second = (vf32)word_at(block, 8 * pair + 4);
}
