/* The families of encoders behind qm_encode_row(). Each takes a whole number of blocks, and returns
 * false if it meets a value that the format cannot hold. */
#ifndef QM_FORMAT_ENCODE_H
#define QM_FORMAT_ENCODE_H

#include "format/format.h"
#include "format/search.h"

typedef bool qm_encode_fn(const qm_format *format, const qm_effort *effort, qm_values values,
                          uint8_t *row);

typedef struct qm_encoder {
    const qm_format *format;
    qm_encode_fn *encode;
    qm_effort effort;
    qm_effort calibrated_effort; /* for values that come with their importance */
} qm_encoder;

/* Fails for a type that has no encoder, or whose blocks do not make a row of `count`. */
qm_status qm_find_encoder(qm_type type, size_t count, const qm_encoder **encoder);

qm_status qm_encode_values(const qm_encoder *encoder, qm_values values, uint8_t *row);

/* The levels that the format's codes stand for. */
void qm_grid_of_format(qm_grid *grid, const qm_format *format);

/* encode_scaled.c: blocks of one group with a binary16 scale, or with an exponent; and blocks of
 * many groups. */
qm_encode_fn qm_encode_single;
qm_encode_fn qm_encode_exponent;
qm_encode_fn qm_encode_grouped;

/* encode_rotated.c. Any importance is that of the rotated values. */
qm_encode_fn qm_encode_rotated;

/* encode_lattice.c */
qm_encode_fn qm_encode_lattice;

/* Encodes eight values of a block anew, at their group's scale, and gives their levels. */
void qm_encode_octet(const qm_format *format, qm_values values, float scale, uint8_t *block,
                     size_t index, float levels[QM_OCTET]);

#endif
