/* The families of encoders behind qm_encode_row(). Each takes a whole number of blocks, and returns
 * false if it meets a value that the format cannot hold. */
#ifndef QM_FORMAT_ENCODE_H
#define QM_FORMAT_ENCODE_H

#include "format/format.h"
#include "format/search.h"

typedef struct qm_encoder {
    const qm_format *format;
    qm_effort effort;
    bool (*encode)(const struct qm_encoder *encoder, const float *values, size_t count,
                   uint8_t *row);
} qm_encoder;

/* The levels that the format's codes stand for. */
void qm_grid_of_format(qm_grid *grid, const qm_format *format);

/* encode_scaled.c: blocks of one group with a binary16 scale, or with an exponent; and blocks of
 * many groups. */
bool qm_encode_single(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);
bool qm_encode_exponent(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);
bool qm_encode_grouped(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);

/* encode_rotated.c */
bool qm_encode_rotated(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);

#endif
