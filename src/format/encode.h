/* The families of encoders behind qm_encode_row(). Each takes a whole number of blocks, and returns
 * false if it meets a value that the format cannot hold. */
#ifndef QM_FORMAT_ENCODE_H
#define QM_FORMAT_ENCODE_H

#include "format/layouts.h"
#include "format/search.h"

#include <qmill/format.h>

typedef struct qm_encoder {
    qm_type type;
    qm_effort effort;
    bool (*encode)(const struct qm_encoder *encoder, const float *values, size_t count,
                   uint8_t *row);
} qm_encoder;

/* encode_scaled.c: blocks of one group with a binary16 scale, or with an exponent; and blocks of
 * many groups. */
bool qm_encode_single(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);
bool qm_encode_exponent(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);
bool qm_encode_grouped(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);

/* encode_turbo.c */
bool qm_encode_turbo(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row);

#endif
