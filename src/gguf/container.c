#include "gguf/container.h"

#include "base/common.h"

size_t qm_gguf_number_bytes(uint32_t type) {
    static const uint8_t bytes[] = {
        [QM_GGUF_U8] = 1,  [QM_GGUF_I8] = 1,  [QM_GGUF_BOOL] = 1, [QM_GGUF_U16] = 2,
        [QM_GGUF_I16] = 2, [QM_GGUF_U32] = 4, [QM_GGUF_I32] = 4,  [QM_GGUF_F32] = 4,
        [QM_GGUF_U64] = 8, [QM_GGUF_I64] = 8, [QM_GGUF_F64] = 8,
    };
    return type < QM_COUNT(bytes) ? bytes[type] : 0;
}

qm_status qm_gguf_alignment(const qm_gguf_entry *entry, size_t *alignment) {
    int64_t value = QM_GGUF_DEFAULT_ALIGNMENT;
    if (entry != NULL) {
        QM_TRY(qm_gguf_entry_int(entry, 0, &value));
    }
    if (value < 1 || value > UINT32_MAX || (value & (value - 1)) != 0) {
        return QM_FAIL(QM_ERR_DATA, "%s is %lld, which is not a 32-bit power of two",
                       QM_GGUF_ALIGNMENT_KEY, (long long)value);
    }
    *alignment = (size_t)value;
    return QM_OK;
}

qm_status qm_gguf_tensor_bytes(const qm_gguf_tensor *tensor, qm_type type, size_t *bytes) {
    /* Empty extents are left out, so that no product of extents can overflow for a caller. */
    ptrdiff_t elements = 1;
    bool overflow = false;
    for (size_t i = 0; i < QM_MAX_DIMS; i++) {
        overflow |=
            tensor->shape[i] > 0 && __builtin_mul_overflow(elements, tensor->shape[i], &elements);
    }
    if (!overflow) {
        const qm_status status = qm_row_size(type, (size_t)tensor->shape[0], bytes);
        if (status != QM_OK) {
            return QM_FAIL(status, "tensor '%s': %s", tensor->name, qm_last_error());
        }
        for (size_t i = 1; i < QM_MAX_DIMS; i++) {
            overflow |= __builtin_mul_overflow(*bytes, tensor->shape[i], bytes);
        }
    }
    if (overflow || *bytes > PTRDIFF_MAX) {
        return QM_FAIL(QM_ERR_ARGUMENT, "tensor '%s' is too large", tensor->name);
    }
    return QM_OK;
}
