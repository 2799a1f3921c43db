#include <qmill/format.h>

#define KERNEL_NAME qm_q3_k

enum {
    TYPE = QM_TYPE_Q3_K,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 110,
    GROUP_SIZE = 16,
    CODE_BIAS = 4,
    CODE_REACH = 4,
    HAS_MINS = false,
    PANEL_LEAST_TOKENS = 6,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return striped_step(block, 32, 32, 2, 0, step) | striped_step(block, 0, 32, 1, 2, step);
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    scales->scale = half_at(block, 108);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        const vu32 low = striped_step(block, 96, 8, 4, 0, i);
        const vu32 high = striped_step(block, 104, 4, 2, 4, i);
        scales->group_scales[i] = subtract_from_bytes(low | high, 32);
    }
}
