/* The table of tensor types. Freestanding. */
#ifndef QM_FORMAT_FORMAT_H
#define QM_FORMAT_FORMAT_H

#include <qmill/format.h>

enum { QM_MAX_BLOCK_SIZE = 256, QM_MAX_BLOCK_BYTES = 210 }; /* among the supported types */

typedef void (*qm_decode_fn)(const uint8_t *blocks, size_t block_count, float *values);

typedef struct qm_format {
    const char *name;
    qm_type type;
    uint32_t block_size; /* elements */
    uint32_t block_bytes;
    uint32_t row_extra;  /* bytes that a row has beside its blocks; 0 in every supported type */
    qm_decode_fn decode; /* NULL for a type that can only be listed */
} qm_format;

/* NULL for an unknown id. */
const qm_format *qm_format_of(qm_type type);

/* The supported types one by one, then NULL. */
const qm_format *qm_format_at(size_t index);

/* Every type that has a name, the supported ones first, then NULL. */
const qm_format *qm_format_named_at(size_t index);

#endif
