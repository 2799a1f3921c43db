#include "format/layouts.h"

#define KERNEL_NAME qm_tq3_1s
#define FORMAT qm_format_tq3_1s

enum {
    TYPE = QM_TYPE_TQ3_1S,
    BLOCK_SIZE = 32,
    BLOCK_BYTES = 16,
    GROUP_SIZE = 16,
    CODE_BIAS = 0,
    CODE_REACH = 128,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 7,
};

#include "backend/cpu/kernels/small_blocks.h"

/* Three bytes hold eight codes. They are spread to four in each half of a word, and then to two in
 * each byte. Even steps take the lower of those two, and odd steps the upper. */
INLINE vu32 read_codes(const uint8_t *block, int step) {
    const int at = 3 * (step / 2);
    vu32 eight_codes = word_at(block, FORMAT.codes.low.at + at / 4 * 4) >> 8 * (at % 4);
    if (at % 4 > 1) {
        eight_codes |= word_at(block, FORMAT.codes.low.at + at / 4 * 4 + 4) << 8 * (4 - at % 4);
    }
    const vu32 fours = (eight_codes & 0xFFF) | (eight_codes << 4 & 0x0FFF0000);
    const vu32 twos = (fours & 0x003F003F) | (fours << 2 & 0x3F003F00);
    return look_up(FORMAT.codebook->bytes, bits(twos, 3 * (step % 2), 3));
}

INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    split_halves(word_at(block, FORMAT.scale_at), &scales[0], &scales[1]);
    scales[0] *= FORMAT.codebook->unit;
    scales[1] *= FORMAT.codebook->unit;
}
