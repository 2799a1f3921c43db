#include "format/layouts.h"

#define KERNEL_NAME qm_tq1_0
#define FORMAT qm_format_tq1_0
#define STAGED true

enum {
    TYPE = QM_TYPE_TQ1_0,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 54,
    GROUP_SIZE = 32,
    CODE_BIAS = 1,
    CODE_REACH = 2,
    HAS_MINS = false,
    GEMM_LEAST_TOKENS = 6,
};

#include "backend/cpu/kernels/super_blocks.h"

/* The first digit of each byte's fraction. A comparison gives -1 where it holds. */
INLINE vu32 first_trits(vu8 fractions) {
    return (vu32)(-(fractions > 85) - (fractions > 170));
}

OUTLINED void stage_codes(const uint8_t *restrict block, vu32 *restrict codes) {
    vu8 fractions[BLOCK_BYTES / 4];
    UNROLLED_GROUPS
    for (int step = 0; step < STEPS; step++) {
        const qm_trit_place place = qm_trit_place_of(4 * step);
        vu8 *own = &fractions[place.byte / 4];
        *own = place.digit == 0 ? (vu8)word_at(block, place.byte) : *own + *own + *own;
        codes[step] = first_trits(*own);
    }
}

INLINE void read_scales(const uint8_t *block, stored_scales *scales) {
    *scales = one_scale(half_at(block, FORMAT.scale_at));
}
