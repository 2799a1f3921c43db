#include "cli/check/placement.h"

#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LEAST_CAPACITY = 1 << 20 };

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void check_slot_clear(check_slot *slot) {
    qm_buffer_release(slot->tensor.buffer);
    slot->tensor.buffer = NULL;
}

void check_slot_free(check_slot *slot) {
    check_slot_clear(slot);
    if (slot->pages != NULL) {
        munmap(slot->pages, slot->capacity + page_bytes());
    }
    *slot = (check_slot){0};
}

static qm_status reserve(check_slot *slot, size_t bytes) {
    if (slot->pages == NULL || bytes > slot->capacity) {
        check_slot_free(slot);
        const size_t capacity = qm_round_up(qm_max(bytes, LEAST_CAPACITY), page_bytes());
        uint8_t *pages = mmap(NULL, capacity + page_bytes(), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) {
            return qm_out_of_memory();
        }
        slot->pages = pages;
        slot->capacity = capacity;
        if (mprotect(pages + capacity, page_bytes(), PROT_NONE) != 0) {
            return QM_FAIL(QM_ERR_MEMORY, "cannot make a guard page");
        }
    }
    slot->start = slot->pages + slot->capacity - bytes;
    slot->bytes = bytes;
    return QM_OK;
}

static qm_tensor arrange(qm_tensor view, check_arrangement arrangement) {
    size_t gap = 0;
    if (arrangement == CHECK_STRIDED || arrangement == CHECK_UNALIGNED) {
        gap = arrangement == CHECK_STRIDED ? 3 * qm_format_of(view.type)->block_bytes : 1;
    }
    size_t stride = view.stride[1];
    for (size_t i = 1; i < QM_MAX_DIMS; i++) {
        const size_t d = arrangement == CHECK_PERMUTED ? QM_MAX_DIMS - i : i;
        view.stride[d] = stride + gap;
        stride = view.stride[d] * view.shape[d];
    }
    view.offset = gap;
    return view;
}

static qm_status lay_out(check_slot *slot, const qm_tensor *view, const uint8_t *data,
                         check_arrangement arrangement, uint8_t gap_byte) {
    const qm_tensor arranged = arrange(*view, arrangement);
    const qm_operand operand = qm_operand_of(&arranged);
    QM_TRY(reserve(slot, operand.offset + qm_operand_span(&operand)));
    slot->tensor = arranged;
    slot->gap_byte = gap_byte;
    memset(slot->start, gap_byte, slot->bytes);
    const size_t row_bytes = qm_operand_row_bytes(&operand);
    for (size_t row = 0; row_bytes > 0 && row < qm_operand_rows(&operand); row++) {
        memcpy(slot->start + operand.offset + qm_operand_row(&operand, row), data + row * row_bytes,
               row_bytes);
    }
    return QM_OK;
}

qm_status check_slot_place(check_slot *slot, qm_device *device, const qm_tensor *view,
                           const uint8_t *data, check_arrangement arrangement, uint8_t gap_byte) {
    QM_TRY(lay_out(slot, view, data, arrangement, gap_byte));
    if (device->backend->uses_host_memory) {
        return qm_buffer_wrap(device, slot->start, slot->bytes, &slot->tensor.buffer);
    }
    QM_TRY(qm_buffer_create(device, slot->bytes, &slot->tensor.buffer));
    return qm_buffer_write(slot->tensor.buffer, 0, slot->start, slot->bytes);
}

qm_status check_slot_load_weights(check_slot *slot, qm_device *device, const qm_tensor *view,
                                  const uint8_t *data) {
    QM_TRY(lay_out(slot, view, data, CHECK_CONTIGUOUS, 0));
    qm_gguf_tensor source = {.type = view->type, .data = slot->start, .bytes = slot->bytes};
    memcpy(source.shape, view->shape, sizeof source.shape);
    QM_TRY(qm_weights_load(device, &source, 0, &slot->tensor));

    uint8_t *read_back = malloc(slot->bytes + 1);
    if (read_back == NULL) {
        return qm_out_of_memory();
    }
    qm_status status = qm_buffer_read(slot->tensor.buffer, 0, read_back, slot->bytes);
    if (status == QM_OK && memcmp(read_back, data, slot->bytes) != 0) {
        status = QM_FAIL(QM_ERR_DEVICE, "the weights read back as other bytes");
    }
    free(read_back);
    return status;
}

qm_status check_slot_collect(check_slot *slot, uint8_t *data) {
    QM_TRY(qm_buffer_read(slot->tensor.buffer, 0, slot->start, slot->bytes));
    const qm_operand operand = qm_operand_of(&slot->tensor);
    const size_t row_bytes = qm_operand_row_bytes(&operand);
    for (size_t row = 0; row_bytes > 0 && row < qm_operand_rows(&operand); row++) {
        uint8_t *placed = slot->start + operand.offset + qm_operand_row(&operand, row);
        memcpy(data + row * row_bytes, placed, row_bytes);
        memset(placed, slot->gap_byte, row_bytes);
    }
    for (size_t i = 0; i < slot->bytes; i++) {
        if (slot->start[i] != slot->gap_byte) {
            return QM_FAIL(QM_ERR_DEVICE, "byte %zu was written, outside the output's rows", i);
        }
    }
    return QM_OK;
}
