/* Typed access to metadata values. */
#include "base/common.h"
#include "gguf/container.h"

#include <string.h>

static qm_status check_element(const qm_gguf_entry *entry, size_t index, const void *value) {
    if (entry == NULL || value == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the metadata entry or the place for its value is null");
    }
    if (index >= entry->count) {
        return QM_FAIL(QM_ERR_DATA, "%s has %zu values, so none at index %zu", entry->key,
                       entry->count, index);
    }
    return QM_OK;
}

typedef union number {
    uint8_t u8;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
} number;

static number number_at(const qm_gguf_entry *entry, size_t index) {
    const size_t bytes = qm_gguf_number_bytes(entry->type);
    number element = {.u64 = 0};
    memcpy(&element, (const uint8_t *)entry->values + index * bytes, bytes);
    return element;
}

qm_status qm_gguf_entry_int(const qm_gguf_entry *entry, size_t index, int64_t *value) {
    QM_TRY(check_element(entry, index, value));
    const number element = number_at(entry, index);
    switch (entry->type) {
    case QM_GGUF_BOOL:
        *value = element.u8 != 0;
        return QM_OK;
    case QM_GGUF_I8:
        *value = (int64_t)element.i8;
        return QM_OK;
    case QM_GGUF_I16:
        *value = element.i16;
        return QM_OK;
    case QM_GGUF_I32:
        *value = element.i32;
        return QM_OK;
    case QM_GGUF_I64:
        *value = element.i64;
        return QM_OK;
    case QM_GGUF_U8:
    case QM_GGUF_U16:
    case QM_GGUF_U32:
    case QM_GGUF_U64:
        if (element.u64 > INT64_MAX) {
            return QM_FAIL(QM_ERR_DATA, "%s is too large", entry->key);
        }
        *value = element.i64;
        return QM_OK;
    default:
        return QM_FAIL(QM_ERR_DATA, "%s is not an integer", entry->key);
    }
}

qm_status qm_gguf_entry_float(const qm_gguf_entry *entry, size_t index, double *value) {
    QM_TRY(check_element(entry, index, value));
    const number element = number_at(entry, index);
    int64_t integer = 0;
    if (entry->type == QM_GGUF_F32) {
        *value = element.f32;
    } else if (entry->type == QM_GGUF_F64) {
        *value = element.f64;
    } else if (entry->type == QM_GGUF_U64) {
        *value = (double)element.u64;
    } else if (qm_gguf_entry_int(entry, index, &integer) == QM_OK) {
        *value = (double)integer;
    } else {
        return QM_FAIL(QM_ERR_DATA, "%s is not a number", entry->key);
    }
    return QM_OK;
}

qm_status qm_gguf_entry_string(const qm_gguf_entry *entry, size_t index, qm_string *value) {
    QM_TRY(check_element(entry, index, value));
    if (entry->type != QM_GGUF_STRING) {
        return QM_FAIL(QM_ERR_DATA, "%s is not a string", entry->key);
    }
    *value = ((const qm_string *)entry->values)[index];
    return QM_OK;
}
