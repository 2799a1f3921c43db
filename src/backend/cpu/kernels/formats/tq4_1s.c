#include "format/layouts.h"

#define KERNEL_NAME qm_tq4_1s
#define FORMAT qm_format_tq4_1s

enum {
    TYPE = QM_TYPE_TQ4_1S,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 20,
    GROUP_SIZE = 16,
    CODE_BIAS = 0,
    CODE_REACH = 128,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 13,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    const vu32 eight_codes = word_at(block, FORMAT.codes.low.at + step / 2 * 4);
    return look_up(FORMAT.codebook->bytes, bits(eight_codes, 4 * (step % 2), 4));
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    split_halves(word_at(block, FORMAT.scale_at), &scales[0], &scales[1]);
    scales[0] *= FORMAT.codebook->unit;
    scales[1] *= FORMAT.codebook->unit;
}
