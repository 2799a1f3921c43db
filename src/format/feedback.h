/* Encoding with error feedback, as in GPTQ. Elements are rounded one at a time, and each one's
 * error moves those that are still to come, so that together they make up for it.
 *
 * The elements of a row are numbered by position, and are taken from the last position to the
 * first. A block's elements have consecutive positions, as do an octet's, in order, where there is
 * a lattice. In a rotated format, all values here are the rotated ones. */
#ifndef QM_FORMAT_FEEDBACK_H
#define QM_FORMAT_FEEDBACK_H

#include "format/encode.h"

enum { QM_SPAN = 256, QM_SPAN_ROWS = 4 * QM_LANES };

/* Up to QM_SPAN positions, which are whole blocks. */
typedef struct qm_feedback_span {
    size_t size;
    const uint32_t *columns; /* of each position */
    const float *importance; /* of its error, once the others have made up for what they can */
    const float *feedback;   /* [i * QM_SPAN + j]: position j < i loses this much of i's error */
} qm_feedback_span;

/* Encodes a span of up to QM_SPAN_ROWS rows. `values` has QM_SPAN for each row, and gets what they
 * decode to. */
qm_status qm_encode_span(const qm_encoder *encoder, const qm_feedback_span *span, float *values,
                         size_t rows, uint8_t *encoded, size_t row_bytes);

#endif
