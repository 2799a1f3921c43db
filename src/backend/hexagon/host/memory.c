/* Buffers that the host shares with the DSP. A buffer's region has the host's address. */
#include "backend/hexagon/host/hexagon.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

static const qm_driver *driver_of(const qm_buffer *buffer) {
    return &((const qm_hexagon *)buffer->device->state)->link.driver;
}

/* An arena that emptied during a program may hold the addresses that are needed. */
static qm_status create_shared(qm_hexagon *hexagon, size_t bytes, qm_shared *shared) {
    const qm_status status = qm_shared_create(hexagon, bytes, shared);
    if (status != QM_ERR_MEMORY || qm_in_task) {
        return status;
    }
    pthread_mutex_lock(&hexagon->call_lock);
    qm_arenas_trim(hexagon);
    pthread_mutex_unlock(&hexagon->call_lock);
    return qm_shared_create(hexagon, bytes, shared);
}

qm_status qm_hexagon_allocate(qm_buffer *buffer, size_t bytes) {
    qm_shared *shared = malloc(sizeof *shared);
    const qm_status status =
        shared ? create_shared(buffer->device->state, bytes, shared) : qm_out_of_memory();
    if (status != QM_OK) {
        free(shared);
        return status;
    }
    buffer->owner = shared;
    buffer->region = (qm_region){.address = shared->memory, .bytes = bytes};
    return QM_OK;
}

void qm_hexagon_release(qm_buffer *buffer) {
    qm_hexagon *hexagon = buffer->device->state;
    qm_shared_free(hexagon, buffer->owner);
    free(buffer->owner);
    if (pthread_mutex_trylock(&hexagon->call_lock) == 0) {
        qm_arenas_trim(hexagon);
        pthread_mutex_unlock(&hexagon->call_lock);
    }
}

qm_status qm_hexagon_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes) {
    memcpy(buffer->region.address + offset, data, bytes);
    driver_of(buffer)->flush(buffer->region.address + offset, bytes);
    return QM_OK;
}

qm_status qm_hexagon_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    if (buffer->packed.lanes != 0) {
        qm_packed_read_back(&buffer->packed, buffer->region.address, offset, bytes, data);
    } else {
        driver_of(buffer)->invalidate(buffer->region.address + offset, bytes);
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
    driver_of(buffer)->flush(buffer->region.address, buffer->region.bytes);
    if (flags & QM_WEIGHTS_MAPPED) {
        qm_system_release_mapped(data, plain_bytes);
    }
    return QM_OK;
}
