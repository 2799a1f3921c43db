#include <qmill/format.h>

#define KERNEL_NAME qm_q2_k

enum {
    TYPE = QM_TYPE_Q2_K,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 84,
    GROUP_SIZE = 16,
    CODE_BIAS = 0,
    CODE_REACH = 3,
    HAS_MINS = true,
    PANEL_LEAST_TOKENS = 9,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return striped_step(block, 16, 32, 2, 0, step);
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    split_halves(word_at(block, 80), &scales->scale, &scales->min_scale);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        scales->group_scales[i] = bits(word_at(block, 4 * i), 0, 4);
        scales->group_mins[i] = bits(word_at(block, 4 * i), 4, 4);
    }
}
