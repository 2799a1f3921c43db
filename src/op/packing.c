#include "op/packing.h"

qm_packing qm_packing_of(const qm_operand *weights) {
    const qm_format *format = qm_format_of(weights->type);
    const size_t grouped = format->block_size == 1 ? QM_FLOAT_BLOCK : 1;
    qm_packing layout = {
        .lanes = weights->lanes,
        .block_size = format->block_size * grouped,
        .block_bytes = format->block_bytes * grouped,
        .scale_at = format->scale_at,
    };
    const size_t blocks = qm_div_up(weights->shape[0], layout.block_size);
    const size_t panels = qm_div_up(weights->shape[1], layout.lanes);
    layout.panel_bytes = blocks * layout.block_bytes * layout.lanes;
    layout.matrix_bytes = qm_round_up(panels, QM_GEMV_PANELS) * layout.panel_bytes;
    layout.bytes = layout.matrix_bytes * weights->shape[2] * weights->shape[3];
    return layout;
}

size_t qm_matrix_offset(const qm_operand *weights, size_t matrix) {
    if (matrix == 0) {
        return 0;
    }
    if (weights->lanes != 0) {
        return matrix * qm_packing_of(weights).matrix_bytes;
    }
    return qm_operand_at(weights, 0, matrix % weights->shape[2], matrix / weights->shape[2]);
}

void qm_pack_panel(const qm_packing *layout, const uint8_t *plain, size_t stride, size_t rows,
                   size_t bytes, uint8_t *panel) {
    const size_t lanes = layout->lanes;
    const size_t block_bytes = layout->block_bytes;
    const size_t short_bytes = block_bytes % 4;
    const size_t short_at = qm_block_short_field_at(layout->scale_at, block_bytes);
    const size_t words_at = qm_block_words_at(layout->scale_at, block_bytes);
    for (size_t start = 0; start < bytes; start += block_bytes) {
        uint8_t *packed = panel + start * lanes;
        for (size_t lane = 0; lane < lanes; lane++) {
            const uint8_t *block = plain + qm_min(lane, rows - 1) * stride + start;
            for (size_t i = 0; i < short_bytes; i++) {
                packed[short_at * lanes + lane * short_bytes + i] = block[short_at + i];
            }
            for (size_t at = words_at; at + 4 <= block_bytes; at += 4) {
                __builtin_memcpy(packed + at * lanes + lane * 4, block + at, 4);
            }
        }
    }
}

static void read_block(const qm_packing *layout, const uint8_t *packed, size_t lane,
                       uint8_t *plain) {
    const size_t short_bytes = layout->block_bytes % 4;
    const size_t short_at = qm_block_short_field_at(layout->scale_at, layout->block_bytes);
    for (size_t i = 0; i < short_bytes; i++) {
        plain[short_at + i] = packed[short_at * layout->lanes + lane * short_bytes + i];
    }
    const size_t words_at = qm_block_words_at(layout->scale_at, layout->block_bytes);
    for (size_t at = words_at; at + 4 <= layout->block_bytes; at += 4) {
        __builtin_memcpy(plain + at, packed + at * layout->lanes + lane * 4, 4);
    }
}

void qm_packed_read(const qm_packing *layout, const uint8_t *matrix, size_t row, size_t first,
                    size_t count, uint8_t *plain) {
    const uint8_t *panel = matrix + row / layout->lanes * layout->panel_bytes;
    const size_t lane = row % layout->lanes;
    size_t skipped = first % layout->block_bytes;
    for (size_t at = first - skipped; count > 0; at += layout->block_bytes) {
        uint8_t block[QM_MAX_BLOCK_BYTES];
        read_block(layout, panel + at * layout->lanes, lane, block);
        const size_t taken = qm_min(count, layout->block_bytes - skipped);
        __builtin_memcpy(plain, block + skipped, taken);
        plain += taken;
        count -= taken;
        skipped = 0;
    }
}

void qm_packed_read_back(const qm_operand *weights, const uint8_t *packed, size_t offset,
                         size_t bytes, uint8_t *plain) {
    const qm_packing layout = qm_packing_of(weights);
    const size_t row_bytes = qm_operand_row_bytes(weights);
    for (size_t done = 0; done < bytes;) {
        const size_t row = (offset + done) / row_bytes;
        const size_t first = (offset + done) % row_bytes;
        const size_t count = qm_min(bytes - done, row_bytes - first);
        const uint8_t *matrix = packed + row / weights->shape[1] * layout.matrix_bytes;
        qm_packed_read(&layout, matrix, row % weights->shape[1], first, count, plain + done);
        done += count;
    }
}

void qm_dequantize_weights(const qm_operand *weights, const uint8_t *matrix, size_t row,
                           size_t first, size_t count, float *values) {
    const qm_format *format = qm_format_of(weights->type);
    size_t at = first / format->block_size * format->block_bytes;
    if (weights->lanes == 0) {
        format->dequantize(matrix + row * weights->stride[1] + at, count / format->block_size,
                           values);
        return;
    }
    const qm_packing layout = qm_packing_of(weights);
    for (size_t done = 0; done < count; done += QM_MAX_BLOCK_SIZE) {
        uint8_t plain[QM_MAX_BLOCK_SIZE * sizeof(float)];
        const size_t blocks = qm_min(count - done, QM_MAX_BLOCK_SIZE) / format->block_size;
        qm_packed_read(&layout, matrix, row, at, blocks * format->block_bytes, plain);
        format->dequantize(plain, blocks, values + done);
        at += blocks * format->block_bytes;
    }
}
