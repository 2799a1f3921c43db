#include "op/validate.h"
#include "runtime/device.h"

#include <stdlib.h>

static qm_status new_buffer(qm_device *device, qm_buffer **buffer) {
    QM_TRY(qm_device_check(device));
    *buffer = calloc(1, sizeof **buffer);
    if (*buffer == NULL) {
        return qm_out_of_memory();
    }
    (*buffer)->device = device;
    (*buffer)->references = 1;
    return QM_OK;
}

/* Gives a new buffer to the user if the back end could fill it in. */
static qm_status hand_over(qm_buffer *made, qm_status status, qm_buffer **buffer) {
    if (status != QM_OK) {
        free(made);
        return status;
    }
    qm_device_hold(made->device);
    *buffer = made;
    return QM_OK;
}

qm_status qm_buffer_create(qm_device *device, size_t bytes, qm_buffer **buffer) {
    qm_buffer *made = NULL;
    QM_TRY(qm_check_pointer(buffer, "buffer"));
    QM_TRY(new_buffer(device, &made));
    return hand_over(made, device->backend->allocate(made, bytes), buffer);
}

qm_status qm_buffer_borrow(qm_device *device, void *memory, size_t bytes, qm_buffer *buffer) {
    QM_TRY(bytes > 0 ? qm_check_pointer(memory, "memory") : QM_OK);
    if (!device->backend->uses_host_memory) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "%s cannot use host memory: create a buffer and write to it",
                       device->info.name);
    }
    *buffer = (qm_buffer){.device = device, .references = 1};
    return device->backend->wrap(buffer, memory, bytes);
}

qm_status qm_buffer_wrap(qm_device *device, void *memory, size_t bytes, qm_buffer **buffer) {
    qm_buffer *made = NULL;
    QM_TRY(qm_check_pointer(buffer, "buffer"));
    QM_TRY(new_buffer(device, &made));
    return hand_over(made, qm_buffer_borrow(device, memory, bytes, made), buffer);
}

void qm_buffer_hold(qm_buffer *buffer) {
    atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

void qm_buffer_drop(qm_buffer *buffer) {
    if (atomic_fetch_sub(&buffer->references, 1) == 1) {
        buffer->device->backend->release(buffer);
        free(buffer);
    }
}

void qm_buffer_release(qm_buffer *buffer) {
    if (buffer != NULL && !qm_device_is_inherited(buffer->device)) {
        qm_device *device = buffer->device;
        qm_buffer_drop(buffer);
        qm_device_drop(device);
    }
}

static qm_status check_range(const qm_buffer *buffer, size_t offset, const void *data,
                             size_t bytes) {
    QM_TRY(qm_device_check(buffer ? buffer->device : NULL));
    const qm_operand *packed = &buffer->packed;
    const size_t size = packed->lanes ? qm_operand_row_bytes(packed) * qm_operand_rows(packed)
                                      : buffer->region.bytes;
    if (offset > size || bytes > size - offset) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%zu bytes from offset %zu do not fit in a buffer of %zu",
                       bytes, offset, size);
    }
    return bytes > 0 ? qm_check_pointer(data, "data") : QM_OK;
}

qm_status qm_buffer_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes) {
    QM_TRY(check_range(buffer, offset, data, bytes));
    if (buffer->region.read_only) {
        return QM_FAIL(QM_ERR_ARGUMENT, "weights are read-only");
    }
    return bytes > 0 ? buffer->device->backend->write(buffer, offset, data, bytes) : QM_OK;
}

qm_status qm_buffer_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes) {
    QM_TRY(check_range(buffer, offset, data, bytes));
    return bytes > 0 ? buffer->device->backend->read(buffer, offset, data, bytes) : QM_OK;
}

qm_tensor qm_tensor_view(qm_buffer *buffer, uint64_t offset, qm_type type, uint64_t columns,
                         uint64_t rows, uint64_t slices) {
    const qm_format *format = qm_format_of(type);
    const uint64_t block_bytes = format ? format->block_bytes : 0;
    const uint64_t row_bytes = format ? columns / format->block_size * block_bytes : 0;
    return (qm_tensor){
        .buffer = buffer,
        .offset = offset,
        .type = type,
        .shape = {columns, rows, slices, 1},
        .stride = {block_bytes, row_bytes, rows * row_bytes, slices * rows * row_bytes},
    };
}

qm_status qm_weights_load(qm_device *device, const qm_gguf_tensor *source, uint32_t flags,
                          qm_tensor *weights) {
    QM_TRY(qm_check_pointer(source, "source"));
    QM_TRY(qm_check_pointer(weights, "weights"));
    const char *name = source->name ? source->name : "the tensor";
    qm_tensor view =
        qm_tensor_view(NULL, 0, source->type, source->shape[0], source->shape[1], source->shape[2]);
    view.shape[3] = source->shape[3];
    const qm_operand shape = qm_operand_of(&view);
    QM_TRY(qm_validate_shape(&shape, name));
    if (!qm_type_readable(source->type)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s is of type %s, which qmill cannot compute with",
                       name, qm_type_name(source->type));
    }
    const size_t bytes = qm_operand_span(&shape);
    if (source->bytes < bytes || (source->data == NULL && bytes > 0)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s needs %zu bytes of data", name, bytes);
    }

    qm_buffer *made = NULL;
    QM_TRY(new_buffer(device, &made));
    const qm_status status = device->backend->load_weights(made, &shape, source->data, flags);
    made->region.read_only = true;
    QM_TRY(hand_over(made, status, &view.buffer));
    *weights = view;
    return QM_OK;
}
