/* TQ3_1S and TQ4_1S, which store each 32 weights rotated. Freestanding.
 *
 * A block is two binary16 scales, one for each half of the rotated values, then a little-endian
 * bit stream of 32 codes into qm_tq3_values or qm_tq4_values. The rotation R is orthogonal, so a
 * kernel can rotate the activations instead of decoding the weights: (R^T u) . x = u . (R x). */
#ifndef QM_FORMAT_TURBO_H
#define QM_FORMAT_TURBO_H

#include "format/codebooks.h"

#include <qmill/format.h>

enum { QM_TURBO_SIZE = 32, QM_TURBO_CODES_AT = 4 };

/* Bits in a code. */
static inline unsigned qm_turbo_width(qm_type type) {
    return type == QM_TYPE_TQ3_1S ? 3 : 4;
}

static inline size_t qm_turbo_block_bytes(qm_type type) {
    return QM_TURBO_CODES_AT + QM_TURBO_SIZE * qm_turbo_width(type) / 8;
}

static inline const float *qm_turbo_codebook(qm_type type) {
    return type == QM_TYPE_TQ3_1S ? qm_tq3_values : qm_tq4_values;
}

/* Applies R in place: the signs, five butterfly stages at rising distances, then the norm. */
void qm_turbo_rotate(float block[32]);

/* Rotated value j is qm_turbo_codebook(type)[codes[j]] * scales[j / 16]. */
void qm_turbo_unpack(qm_type type, const uint8_t *block, float scales[2], uint8_t codes[32]);

#endif
