/* How a matmul kernel rounds its activations. A kernel declares this, and the reference follows. */
#ifndef QM_OP_ACTIVATIONS_H
#define QM_OP_ACTIVATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* A block whose greatest magnitude is less than this counts as zero, since 127 divided by that
 * magnitude could overflow. */
#define QM_LEAST_ACTIVATION 0x1p-120F

/* Each block is stored as the scale m / 127, where m is its greatest magnitude, and the bytes
 * x * (127 / m), rounded to nearest even. All of that is in float. */
typedef struct qm_activation_format {
    uint32_t block_size; /* 0: the activations stay float */
    bool rotated;        /* for a rotated format: qm_rotate() comes before the rounding */

    /* These say which sums of the bytes a kernel stores beside them, to correct for the weights'
     * bias and offsets. They do not change the result. */
    uint32_t group_size;
    uint32_t code_bias;
    bool has_mins;
} qm_activation_format;

#endif
