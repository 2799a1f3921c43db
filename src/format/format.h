/* What qmill knows about a tensor type, and the table of types. Freestanding.
 *
 * A quantized block holds a code for each element. The code's level q is the code minus a bias, or
 * the entry that it selects from a codebook. The elements form equal groups, each with one scale:
 *
 *     without multipliers:   y = d * q + m               with a d for each group
 *     with multipliers:      y = (d * s) * q - (m * o)   with integers s and o for each group
 *
 * The offset m is optional. In a rotated format, y is the weights after qm_rotate().
 * Formats whose codes are the points of a lattice differ: see lattice.h. */
#ifndef QM_FORMAT_FORMAT_H
#define QM_FORMAT_FORMAT_H

#include "format/codebooks.h"
#include "format/lattice.h"

#include <qmill/format.h>

/* The largest among the readable types. */
enum { QM_MAX_BLOCK_SIZE = 256, QM_MAX_BLOCK_BYTES = 210, QM_MAX_GROUPS = 16 };

/* Blocks need no alignment, and must not overlap the values. */
typedef void qm_dequantizer(const uint8_t *blocks, size_t block_count, float *values);

typedef enum qm_scale_kind {
    QM_SCALE_HALF,     /* a binary16 */
    QM_SCALE_EXPONENT, /* a byte, for qm_exponent_scale() */
    QM_SCALE_E4M3,     /* a byte, for qm_e4m3_scale() */
} qm_scale_kind;

typedef struct qm_format {
    const char *name;
    qm_type type;
    uint32_t block_size; /* elements */
    uint32_t block_bytes;
    uint32_t row_extra;         /* bytes that a row has beside its blocks; 0 in a readable type */
    qm_dequantizer *dequantize; /* NULL for a type that is known only by name and size */

    /* The layout of a quantized block. Positions are in bytes from the block's start. */
    uint8_t groups;
    uint8_t scale_at;     /* of d; without multipliers, the other groups' follow it */
    uint8_t offset_at;    /* of m, a binary16; 0 in a format without offsets */
    uint8_t scale_kind;   /* a qm_scale_kind */
    bool base_three;      /* the codes have no planes, but are read by qm_trit_read() */
    bool rotated;         /* a block of 32 with a codebook and no offset; see rotation.h */
    qm_field multipliers; /* every s, then every o; a width of 6 means qm_six_bit_read() */
    qm_field codes;
    const qm_codebook *codebook; /* or NULL */
    const qm_lattice *lattice;   /* or NULL; it takes the place of the two fields */
} qm_format;

static inline bool qm_format_has_offset(const qm_format *format) {
    return format->offset_at != 0;
}

static inline bool qm_format_has_multipliers(const qm_format *format) {
    return format->multipliers.low.width != 0;
}

static inline size_t qm_format_multiplier_count(const qm_format *format) {
    return qm_format_has_offset(format) ? 2U * format->groups : format->groups;
}

/* How many scales d a block stores. */
static inline size_t qm_format_scale_count(const qm_format *format) {
    return qm_format_has_multipliers(format) || format->lattice != NULL ? 1 : format->groups;
}

static inline size_t qm_format_group_size(const qm_format *format) {
    return format->block_size / format->groups;
}

/* Integer kernels take every level as a signed byte. This is what one step of that byte is worth.
 */
static inline float qm_format_level_unit(const qm_format *format) {
    return format->codebook != NULL ? format->codebook->unit : 1;
}

/* NULL for an unknown id. */
const qm_format *qm_format_of(qm_type type);

/* The readable types one by one, then NULL. */
const qm_format *qm_format_at(size_t index);

/* Every type that has a name, the readable ones first, then NULL. */
const qm_format *qm_format_named_at(size_t index);

#endif
