/* Buffers that the host shares with the DSP. A buffer's region has the host's address. */
#include "backend/hexagon/host/hexagon.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static qm_status reserve(qm_hexagon *hexagon, size_t bytes, uint32_t *handle) {
    const size_t left = QM_DSP_MEMORY_BYTES - hexagon->footprint;
    if (bytes > left || qm_link_footprint(bytes) > left) {
        return QM_FAIL(
            QM_ERR_MEMORY,
            "%zu MiB do not fit in the DSP's 32-bit address space: %zu of %zu MiB are left",
            qm_div_up(bytes, 1 << 20), left >> 20, QM_DSP_MEMORY_BYTES >> 20);
    }
    const bool *free_handle = memchr(hexagon->handle_taken, false, QM_DSP_BUFFERS);
    if (free_handle == NULL) {
        return QM_FAIL(QM_ERR_LIMIT, "the DSP takes at most %d buffers", QM_DSP_BUFFERS);
    }
    *handle = (uint32_t)(free_handle - hexagon->handle_taken);
    hexagon->handle_taken[*handle] = true;
    hexagon->footprint += qm_link_footprint(bytes);
    return QM_OK;
}

static void give_back(qm_hexagon *hexagon, const qm_shared *shared) {
    pthread_mutex_lock(&hexagon->memory_lock);
    hexagon->handle_taken[shared->handle] = false;
    hexagon->footprint -= qm_link_footprint(shared->bytes);
    pthread_mutex_unlock(&hexagon->memory_lock);
}

qm_status qm_shared_create(qm_hexagon *hexagon, size_t bytes, qm_shared *shared) {
    *shared = (qm_shared){.bytes = bytes};
    pthread_mutex_lock(&hexagon->memory_lock);
    qm_status status = reserve(hexagon, bytes, &shared->handle);
    pthread_mutex_unlock(&hexagon->memory_lock);
    QM_TRY(status);
    const qm_dsp_request request = {QM_DSP_MAP, shared->handle, (uint32_t)bytes};
    status = qm_link_share(hexagon->link, &request, &shared->memory);
    if (status != QM_OK) {
        give_back(hexagon, shared);
    }
    return status;
}

/* A dead DSP needs no telling, and releasing must leave the caller's error text alone. */
void qm_shared_free(qm_hexagon *hexagon, qm_shared *shared) {
    if (shared->memory == NULL) {
        return;
    }
    char error[QM_ERROR_BYTES];
    memcpy(error, qm_last_error(), sizeof error);
    if (qm_link_send(hexagon->link, &(qm_dsp_request){QM_DSP_UNMAP, shared->handle}) != QM_OK) {
        qm_fail(QM_OK, "%s", error);
    }
    qm_link_unshare(shared->memory, shared->bytes);
    give_back(hexagon, shared);
    *shared = (qm_shared){0};
}

qm_status qm_hexagon_allocate(qm_buffer *buffer, size_t bytes) {
    qm_shared *shared = malloc(sizeof *shared);
    const qm_status status =
        shared ? qm_shared_create(buffer->device->state, bytes, shared) : qm_out_of_memory();
    if (status != QM_OK) {
        free(shared);
        return status;
    }
    buffer->owner = shared;
    buffer->region = (qm_region){.address = shared->memory, .bytes = bytes};
    return QM_OK;
}

void qm_hexagon_release(qm_buffer *buffer) {
    qm_shared_free(buffer->device->state, buffer->owner);
    free(buffer->owner);
}

qm_status qm_hexagon_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes) {
    memcpy(buffer->region.address + offset, data, bytes);
    qm_link_flush(buffer->region.address + offset, bytes);
    return QM_OK;
}

qm_status qm_hexagon_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    if (buffer->packed.lanes != 0) {
        qm_packed_read_back(&buffer->packed, buffer->region.address, offset, bytes, data);
    } else {
        qm_link_invalidate(buffer->region.address + offset, bytes);
        memcpy(data, buffer->region.address + offset, bytes);
    }
    return QM_OK;
}

static void pack(const qm_operand *weights, const uint8_t *plain, uint8_t *packed) {
    const qm_packing layout = qm_packing_of(weights);
    const size_t rows = weights->shape[1];
    const size_t row_bytes = qm_operand_row_bytes(weights);
    for (size_t matrix = 0; matrix < weights->shape[2] * weights->shape[3]; matrix++) {
        for (size_t row = 0; row < rows; row += layout.lanes) {
            qm_pack_panel(&layout, plain + (matrix * rows + row) * row_bytes, row_bytes, rows - row,
                          row_bytes, packed + matrix * layout.matrix_bytes + row * row_bytes);
        }
    }
}

qm_status qm_hexagon_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                                  uint32_t flags) {
    const size_t plain_bytes = qm_operand_span(shape);
    const qm_kernel *packer = qm_table_packer(&buffer->device->table, shape->type);
    qm_operand stored = *shape;
    if (packer != NULL && plain_bytes > 0 && !(flags & QM_WEIGHTS_IN_PLACE)) {
        stored.lanes = packer->lanes;
    }
    QM_TRY(qm_hexagon_allocate(buffer, qm_operand_span(&stored)));
    if (stored.lanes != 0) {
        buffer->packed = stored;
        pack(&stored, data, buffer->region.address);
    } else if (plain_bytes > 0) {
        memcpy(buffer->region.address, data, plain_bytes);
    }
    qm_link_flush(buffer->region.address, buffer->region.bytes);
    if (flags & QM_WEIGHTS_MAPPED) {
        qm_system_release_mapped(data, plain_bytes);
    }
    return QM_OK;
}
