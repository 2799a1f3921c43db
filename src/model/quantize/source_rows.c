/* Finding a source tensor's rows in the form in which a checkpoint stores them. */
#include "model/quantize/source.h"

#include <string.h>

enum { MXFP4_SIZE = 32, MXFP4_CODE_BYTES = MXFP4_SIZE / 2 };

/* 0 for a type that qmill does not know. */
static size_t block_bytes_of(qm_type type) {
    size_t bytes = 0;
    return qm_row_size(type, qm_type_block_size(type), &bytes) == QM_OK ? bytes : 0;
}

static size_t stored_index(const qm_stored_side *side, size_t index) {
    const qm_shuffle *shuffle = &side->shuffle;
    if (shuffle->groups == 0 || index < shuffle->first) {
        return index;
    }
    const size_t within =
        (index - shuffle->first) / shuffle->unit % (shuffle->groups * shuffle->members);
    const size_t stored = within % shuffle->groups * shuffle->members + within / shuffle->groups;
    return index - within * shuffle->unit + stored * shuffle->unit;
}

const uint8_t *qm_source_row_start(const qm_source_tensor *tensor, size_t row) {
    const size_t matrix = row / tensor->header.shape[1];
    const uint8_t *start = tensor->slices != NULL ? tensor->slices[matrix]
                                                  : (const uint8_t *)tensor->header.data +
                                                        matrix * tensor->matrix_step;
    return start + stored_index(&tensor->rows, row % tensor->header.shape[1]) * tensor->rows.step;
}

/* A checkpoint has the codes of neighbours in one byte, and a GGUF those that are 16 apart. There
 * is a scale for every 16 bytes of codes, in the same order. */
static void gather_mxfp4(const qm_source_tensor *tensor, const uint8_t *codes, uint8_t *to) {
    const uint8_t *scales =
        tensor->scales + (size_t)(codes - (const uint8_t *)tensor->header.data) / MXFP4_CODE_BYTES;
    for (size_t block = 0; block < tensor->header.shape[0] / MXFP4_SIZE; block++) {
        *to++ = scales[block];
        for (size_t i = 0; i < MXFP4_CODE_BYTES; i++) {
            const unsigned low = codes[i / 2] >> i % 2 * 4 & 0xF;
            const unsigned high = codes[(i + MXFP4_CODE_BYTES) / 2] >> i % 2 * 4 & 0xF;
            *to++ = (uint8_t)(low | high << 4);
        }
        codes += MXFP4_CODE_BYTES;
    }
}

const uint8_t *qm_source_row(const qm_source_tensor *tensor, size_t row, uint8_t *room) {
    const uint8_t *start = qm_source_row_start(tensor, row);
    if (tensor->scales != NULL) {
        gather_mxfp4(tensor, start, room);
        return room;
    }
    const qm_stored_side *columns = &tensor->columns;
    const size_t bytes = block_bytes_of(tensor->header.type);
    if (columns->step == bytes && columns->shuffle.groups == 0) {
        return start;
    }
    for (size_t i = 0; i < tensor->header.shape[0]; i++) {
        memcpy(room + i * bytes, start + stored_index(columns, i) * columns->step, bytes);
    }
    return room;
}

qm_source_tensor qm_source_tensor_of(const qm_gguf_tensor *header) {
    const size_t block_size = qm_type_block_size(header->type);
    const size_t block_bytes = block_bytes_of(header->type);
    const size_t row_bytes = block_size == 0 ? 0 : header->shape[0] / block_size * block_bytes;
    return (qm_source_tensor){
        .header = *header,
        .mapped = true,
        .columns.step = block_bytes,
        .rows.step = row_bytes,
        .matrix_step = row_bytes * header->shape[1],
    };
}
