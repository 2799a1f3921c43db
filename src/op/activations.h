/* How a matmul kernel rounds its activations. A kernel declares this, and the reference follows. */
#ifndef QM_OP_ACTIVATIONS_H
#define QM_OP_ACTIVATIONS_H

#include <stdbool.h>
#include <stdint.h>

/* A block whose greatest magnitude is below this counts as zero: 127 divided by it could overflow.
 */
#define QM_LEAST_ACTIVATION 0x1p-120F

/* Each block is stored as the scale m / 127, where m is its greatest magnitude, and the bytes
 * x * (127 / m), rounded to nearest even. All of that is in float. */
typedef struct qm_activation_format {
    uint32_t block_size; /* 0: the activations stay float */
    bool rotated;        /* TurboQuant: rotated first, and multiplied by a codebook of bytes */

    /* The sums that are stored with the bytes. They do not change the result. */
    uint32_t group_size;
    uint32_t code_bias;
    bool has_mins;
} qm_activation_format;

/* TurboQuant's levels as signed bytes, each round(level / unit). */
static const int8_t qm_tq3_bytes[16] = {-127, -82, -47, -16, 15, 46, 81, 127};
static const int8_t qm_tq4_bytes[16] = {-127, -96, -75, -58, -44, -31, -18, -6,
                                        6,    18,  31,  44,  58,  75,  96,  127};
#define QM_TQ3_UNIT (1.996684F / 127)
#define QM_TQ4_UNIT (2.732590F / 127)

#endif
