/* Float weights, in blocks of a few elements, by float activations. A format states KERNEL_NAME,
 * FORMAT, TYPE and ELEMENT_BYTES. */
#include "backend/cpu/kernels/panel.h"

enum {
    BLOCK_SIZE = QM_FLOAT_BLOCK,
    BLOCK_BYTES = BLOCK_SIZE * ELEMENT_BYTES,
    RAGGED_ROWS = true,
    GROUPS = 1,
};

#define ACTIVATION_FORMAT                                                                          \
    { 0 }

/* Elements 2 * pair and 2 * pair + 1. */
INLINE void read_pair(const uint8_t *block, int pair, vf32 *first, vf32 *second);

typedef struct activation_block {
    float values[BLOCK_SIZE];
} activation_block;

typedef struct unpacked_block {
    vf32 values[BLOCK_SIZE];
} unpacked_block;

INLINE void quantize_block(const float *x, activation_block *out) {
    __builtin_memcpy(out->values, x, sizeof out->values);
}

INLINE void unpack_block(const uint8_t *block, unpacked_block *out) {
    UNROLLED
    for (int i = 0; i < BLOCK_SIZE; i += 2) {
        read_pair(block, i / 2, &out->values[i], &out->values[i + 1]);
    }
}

INLINE vf32 element_of(tile_shape shape, const uint8_t *block, int i) {
    if (shape.unpacked) {
        return ((const unpacked_block *)block)->values[i];
    }
    vf32 pair[2];
    read_pair(block, i / 2, &pair[0], &pair[1]);
    return pair[i % 2];
}

INLINE void multiply_block(tile_shape shape, const tile_blocks *blocks,
                           const activation_block *const x[], vf32 sums[MOST_PANELS][MOST_TOKENS]) {
    prefetch_part(shape, blocks, BLOCK_BYTES, 0, 1);
    UNROLLED
    for (int i = 0; i < BLOCK_SIZE; i++) {
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            UNROLLED
            for (int p = 0; p < shape.panels; p++) {
                sums[p][t] = multiply_add(element_of(shape, blocks->at[p], i),
                                          splat(x[t]->values[i]), sums[p][t]);
            }
        }
    }
}

#include "backend/cpu/kernels/matmul_loops.h"
