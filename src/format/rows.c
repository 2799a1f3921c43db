/* The public functions of qmill/format.h, except those that need the table of encoders. */
#include "format/rows.h"

#include "base/common.h"

#include <stdio.h>
#include <strings.h>

const char *qm_type_name(qm_type type) {
    const qm_format *format = qm_format_of(type);
    return format != NULL ? format->name : NULL;
}

qm_status qm_type_from_name(const char *name, qm_type *type) {
    if (name == NULL || type == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_type_from_name: an argument is null");
    }
    for (size_t i = 0; qm_format_named_at(i) != NULL; i++) {
        if (strcasecmp(qm_format_named_at(i)->name, name) == 0) {
            *type = qm_format_named_at(i)->type;
            return QM_OK;
        }
    }
    char choices[QM_ERROR_BYTES] = "";
    size_t used = 0;
    for (size_t i = 0; qm_format_at(i) != NULL && used < sizeof choices; i++) {
        used += snprintf(choices + used, sizeof choices - used, " %s", qm_format_at(i)->name);
    }
    return QM_FAIL(QM_ERR_ARGUMENT, "unknown type '%.64s'; the types are%s", name, choices);
}

bool qm_type_readable(qm_type type) {
    const qm_format *format = qm_format_of(type);
    return format != NULL && format->dequantize != NULL;
}

size_t qm_type_block_size(qm_type type) {
    const qm_format *format = qm_format_of(type);
    return format != NULL ? format->block_size : 0;
}

qm_status qm_row_size(qm_type type, size_t count, size_t *bytes) {
    const qm_format *format = qm_format_of(type);
    if (bytes == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_row_size: bytes is null");
    }
    if (format == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "unknown tensor type %u", (unsigned)type);
    }
    if (count % format->block_size != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "a row of %zu elements is not a multiple of %u, the block size of %s", count,
                       (unsigned)format->block_size, format->name);
    }
    if (__builtin_mul_overflow(count / format->block_size, format->block_bytes, bytes) ||
        __builtin_add_overflow(*bytes, format->row_extra, bytes)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a row of %zu elements is too large", count);
    }
    return QM_OK;
}

qm_status qm_find_row_format(qm_type type, size_t count, const qm_format **format) {
    *format = qm_format_of(type);
    if (*format != NULL && (*format)->dequantize == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "type %s is not supported", (*format)->name);
    }
    size_t bytes = 0;
    return qm_row_size(type, count, &bytes);
}

qm_status qm_check_row_pointers(size_t count, const void *row, const float *values) {
    if (count > 0 && (row == NULL || values == NULL)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the row or its values are null");
    }
    return QM_OK;
}

qm_status qm_decode_row(qm_type type, const void *row, size_t count, float *values) {
    const qm_format *format = NULL;
    QM_TRY(qm_find_row_format(type, count, &format));
    QM_TRY(qm_check_row_pointers(count, row, values));
    if (count > 0) {
        format->dequantize(row, count / format->block_size, values);
    }
    return QM_OK;
}
