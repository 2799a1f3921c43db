/* Buffers. Weights are packed as rows in lanes, so neighbouring threads load adjacent words. */
#include "backend/gpu/gpu.h"
#include "base/system.h"
#include "op/packing.h"

#include <stdlib.h>

enum { ADDRESS_STEP = 256, STAGING_BYTES = 4 << 20 };

static qm_gpu *gpu_of(const qm_buffer *buffer) {
    return buffer->device->state;
}

/* OpenCL does not tell addresses, and the runtime needs them only to find overlaps and misaligned
 * views. So each buffer gets a range of made-up ones. */
static qm_status reserve(qm_buffer *buffer, size_t bytes) {
    qm_gpu *gpu = gpu_of(buffer);
    const qm_gpu_properties *properties = &gpu->properties;
    if (bytes > properties->memory_bytes) {
        return QM_FAIL(
            QM_ERR_MEMORY, "out of device memory: %zu MiB are wanted, and %s has %zu MiB",
            qm_div_up(bytes, 1 << 20), properties->description, properties->memory_bytes >> 20);
    }
    const qm_status status = gpu->driver->allocate(gpu->context, qm_max(1, bytes), &buffer->owner);
    if (status != QM_OK) {
        return qm_fail(status, "cannot allocate %zu bytes on %s: %s", bytes,
                       properties->description, qm_last_error());
    }
    const uintptr_t address =
        atomic_fetch_add(&gpu->next_address, qm_round_up(bytes, ADDRESS_STEP));
    buffer->region.address = (uint8_t *)address; /* NOLINT(performance-no-int-to-ptr) */
    buffer->region.bytes = bytes;
    return QM_OK;
}

void qm_gpu_release(qm_buffer *buffer) {
    gpu_of(buffer)->driver->release(gpu_of(buffer)->context, buffer->owner);
}

static qm_status keep_if_filled(qm_buffer *buffer, qm_status status) {
    if (status != QM_OK) {
        qm_gpu_release(buffer);
    }
    return status;
}

static qm_status clear(qm_buffer *buffer) {
    qm_gpu *gpu = gpu_of(buffer);
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_status status =
        gpu->driver->clear(gpu->context, gpu->side.queue, buffer->owner, buffer->region.bytes);
    qm_gpu_unlock_side(gpu);
    return status;
}

qm_status qm_gpu_allocate(qm_buffer *buffer, size_t bytes) {
    QM_TRY(reserve(buffer, bytes));
    return keep_if_filled(buffer, bytes > 0 ? clear(buffer) : QM_OK);
}

qm_status qm_gpu_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes) {
    qm_gpu *gpu = gpu_of(buffer);
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_status status =
        gpu->driver->write(gpu->context, gpu->side.queue, buffer->owner, offset, data, bytes);
    qm_gpu_unlock_side(gpu);
    return status;
}

static qm_status read_as_stored(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    qm_gpu *gpu = gpu_of(buffer);
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_status status =
        gpu->driver->read(gpu->context, gpu->side.queue, buffer->owner, offset, data, bytes);
    qm_gpu_unlock_side(gpu);
    return status;
}

static qm_status read_packed(qm_buffer *buffer, size_t offset, uint8_t *data, size_t bytes,
                             uint8_t *panel) {
    const qm_operand *weights = &buffer->packed;
    const qm_packing layout = qm_packing_of(weights);
    const size_t row_bytes = qm_operand_row_bytes(weights);
    size_t held = SIZE_MAX;
    for (size_t done = 0; done < bytes;) {
        const size_t matrix = (offset + done) / row_bytes / weights->shape[1];
        const size_t row = (offset + done) / row_bytes % weights->shape[1];
        const size_t at = matrix * layout.matrix_bytes + row / layout.lanes * layout.panel_bytes;
        QM_TRY(at == held ? QM_OK : read_as_stored(buffer, at, panel, layout.panel_bytes));
        held = at;
        const size_t first = (offset + done) % row_bytes;
        const size_t count = qm_min(bytes - done, row_bytes - first);
        qm_packed_read(&layout, panel, row % layout.lanes, first, count, data + done);
        done += count;
    }
    return QM_OK;
}

qm_status qm_gpu_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    if (buffer->packed.lanes == 0) {
        return read_as_stored(buffer, offset, data, bytes);
    }
    uint8_t *panel = malloc(qm_packing_of(&buffer->packed).panel_bytes);
    const qm_status status =
        panel ? read_packed(buffer, offset, data, bytes, panel) : qm_out_of_memory();
    free(panel);
    return status;
}

/* `staging` has room for `step` rows, which make whole panels. */
static qm_status pack_and_upload(qm_buffer *buffer, const uint8_t *data, uint8_t *staging,
                                 size_t step) {
    const qm_operand *weights = &buffer->packed;
    const qm_packing layout = qm_packing_of(weights);
    const size_t row_bytes = qm_operand_row_bytes(weights);
    const size_t rows = weights->shape[1];
    for (size_t matrix = 0; matrix < weights->shape[2] * weights->shape[3]; matrix++) {
        for (size_t first = 0; first < rows; first += step) {
            const size_t count = qm_min(step, rows - first);
            const uint8_t *plain = data + (matrix * rows + first) * row_bytes;
            for (size_t i = 0; i < count; i += layout.lanes) {
                qm_pack_panel(&layout, plain + i * row_bytes, row_bytes, count - i, row_bytes,
                              staging + i * row_bytes);
            }
            QM_TRY(qm_gpu_write(buffer, matrix * layout.matrix_bytes + first * row_bytes, staging,
                                qm_round_up(count, layout.lanes) * row_bytes));
        }
    }
    return QM_OK;
}

static qm_status upload(qm_buffer *buffer, const qm_operand *shape, const void *data) {
    if (buffer->region.bytes == 0 || gpu_of(buffer)->driver == &qm_absent_driver) {
        return QM_OK;
    }
    const size_t lanes = buffer->packed.lanes;
    if (lanes == 0) {
        return qm_gpu_write(buffer, 0, data, buffer->region.bytes);
    }
    const size_t row_bytes = qm_operand_row_bytes(shape);
    const size_t step = qm_round_up(qm_clamp(STAGING_BYTES / row_bytes, 1, shape->shape[1]), lanes);
    uint8_t *staging = calloc(step, row_bytes);
    const qm_status status =
        staging ? pack_and_upload(buffer, data, staging, step) : qm_out_of_memory();
    free(staging);
    return status;
}

qm_status qm_gpu_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                              uint32_t flags) {
    qm_operand stored = *shape;
    if (qm_type_block_size(shape->type) > 1 && !(flags & QM_WEIGHTS_IN_PLACE) &&
        !buffer->device->options.no_repack) {
        stored.lanes = QM_GPU_LANES;
        buffer->packed = stored;
    }
    QM_TRY(reserve(buffer, qm_operand_span(&stored)));
    QM_TRY(keep_if_filled(buffer, upload(buffer, shape, data)));
    if (flags & QM_WEIGHTS_MAPPED) {
        qm_system_release_mapped(data, qm_operand_span(shape));
    }
    return QM_OK;
}
