/* Buffers in host memory. A buffer's `owner` is NULL for the user's memory, the slab for packed
 * weights, and otherwise the buffer's own pages. */
#include "backend/cpu/cpu.h"
#include "base/pages.h"
#include "op/packing.h"

#include <string.h>

qm_status qm_cpu_allocate(qm_buffer *buffer, size_t bytes) {
    buffer->owner = qm_pages_allocate(bytes);
    if (buffer->owner == NULL) {
        return QM_FAIL(QM_ERR_MEMORY, "out of memory for a buffer of %zu bytes", bytes);
    }
    return qm_cpu_wrap(buffer, buffer->owner, bytes);
}

qm_status qm_cpu_wrap(qm_buffer *buffer, void *memory, size_t bytes) {
    buffer->region = (qm_region){.address = memory, .bytes = bytes};
    return QM_OK;
}

void qm_cpu_release(qm_buffer *buffer) {
    if (buffer->packed.lanes != 0) {
        qm_slab_give_back(buffer->device, buffer->owner, buffer->region.bytes);
    } else {
        qm_pages_free(buffer->owner, buffer->region.bytes);
    }
}

qm_status qm_cpu_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes) {
    memmove(buffer->region.address + offset, data, bytes);
    return QM_OK;
}

qm_status qm_cpu_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    if (buffer->packed.lanes != 0) {
        qm_packed_read_back(&buffer->packed, buffer->region.address, offset, bytes, data);
    } else {
        memmove(data, buffer->region.address + offset, bytes);
    }
    return QM_OK;
}
