#include "format/layouts.h"

#define KERNEL_NAME qm_iq4_xs
#define FORMAT qm_format_iq4_xs

enum {
    TYPE = QM_TYPE_IQ4_XS,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 136,
    GROUP_SIZE = 32,
    CODE_BIAS = 0,
    CODE_REACH = 128,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 6,
};

#include "backend/cpu/kernels/super_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return look_up(FORMAT.codebook->bytes, field_step(block, FORMAT.codes, step));
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    /* The scale, then two high bits for each group. */
    const vu32 first_word = word_at(block, FORMAT.scale_at);
    vf32 unused;
    split_halves(first_word, &scales->scale, &unused);
    UNROLLED
    for (int i = 0; i < GROUPS / 4; i++) {
        const vu32 lows = word_at(block, FORMAT.multipliers.low.at);
        const vu32 nibbles = pick_bytes(lows, 2 * i, 2 * i, 2 * i + 1, 2 * i + 1);
        const vu32 low = (nibbles & 0x000F000F) | (nibbles >> 4 & 0x0F000F00);
        const vu32 pairs = pick_bytes(first_word, 2 + i, 2 + i, 2 + i, 2 + i);
        const vu32 high = (pairs << 4 & 0x30) | (pairs << 2 & 0x3000) | (pairs & 0x300000) |
                          (pairs >> 2 & 0x30000000);
        scales->group_scales[i] = subtract_from_bytes(low | high, FORMAT.multipliers.bias);
    }
}
