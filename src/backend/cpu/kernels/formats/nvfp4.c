#include "format/layouts.h"

#define KERNEL_NAME qm_nvfp4
#define FORMAT qm_format_nvfp4
#define NO_TMM_GEMM /* a job of AMX has only two scales */

enum {
    TYPE = QM_TYPE_NVFP4,
    BLOCK_SIZE = 64,
    BLOCK_BYTES = 36,
    GROUP_SIZE = 16,
    CODE_BIAS = 12,
    CODE_REACH = 12,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 17,
};

#include "backend/cpu/kernels/small_blocks.h"

INLINE vu32 read_codes(const uint8_t *block, int step) {
    return look_up_biased(FORMAT.codebook->bytes, field_step(block, FORMAT.codes, step));
}

/* As qm_e4m3_scale(). */
INLINE void read_scales(const uint8_t *block, vf32 scales[GROUPS + HAS_MINS]) {
    const vu8 stored = (vu8)word_at(block, FORMAT.scale_at);
    const vu32 numbers = (vu32)(stored & 0x7F & (vu8)(stored != 0x7F));
    UNROLLED
    for (int g = 0; g < GROUPS; g++) {
        const vu32 number = pick_bytes(numbers, g, NO_BYTE, NO_BYTE, NO_BYTE);
        scales[g] = choose((vi32)number < 8, to_floats(number) * 0x1p-10F,
                           (vf32)((number << 20) + ((127U - 8) << 23)));
    }
}
