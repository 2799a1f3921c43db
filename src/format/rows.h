#ifndef QM_FORMAT_ROWS_H
#define QM_FORMAT_ROWS_H

#include "format/format.h"

/* Checks the arguments of qm_encode_row() or qm_decode_row(), and finds the type's format. */
qm_status qm_check_row(qm_type type, size_t count, const void *row, const float *values,
                       const qm_format **format);

#endif
