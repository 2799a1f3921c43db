/* The checks that qm_encode_row() and qm_decode_row() share. */
#ifndef QM_FORMAT_ROWS_H
#define QM_FORMAT_ROWS_H

#include "format/format.h"

/* Fails for a type that cannot be read, or whose blocks do not make a row of `count`. */
qm_status qm_find_row_format(qm_type type, size_t count, const qm_format **format);

/* They may be NULL only for an empty row. */
qm_status qm_check_row_pointers(size_t count, const void *row, const float *values);

#endif
