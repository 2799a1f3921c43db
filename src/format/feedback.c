/* A block's scales come from its usual encoder, and then its codes are chosen again. */
#include "format/feedback.h"

#include "base/common.h"
#include "format/dequantize.h"

#include <string.h>

enum { VECTORS = QM_SPAN_ROWS / QM_LANES };

/* A number for each row. */
typedef union by_row {
    qm_lanes lanes[VECTORS];
    float at[QM_SPAN_ROWS];
} by_row;

typedef struct work {
    const qm_encoder *encoder;
    const qm_feedback_span *span;
    qm_grid grid;
    by_row values[QM_SPAN];

    /* Of the block in hand. */
    uint8_t blocks[QM_SPAN_ROWS * QM_MAX_BLOCK_BYTES];
    by_row scales[QM_MAX_GROUPS];
    by_row offsets[QM_MAX_GROUPS];
    int8_t codes[QM_SPAN_ROWS][QM_MAX_BLOCK_SIZE];
} work;

static size_t element_at(const work *w, size_t position) {
    return w->span->columns[position] % w->encoder->format->block_size;
}

static size_t group_at(const work *w, size_t position) {
    return element_at(w, position) / qm_format_group_size(w->encoder->format);
}

static uint8_t *block_of(work *w, size_t row) {
    return w->blocks + row * w->encoder->format->block_bytes;
}

/* The rows' blocks are encoded as if they were one row. */
static qm_status choose_scales(work *w, size_t first) {
    const qm_format *format = w->encoder->format;
    const size_t size = format->block_size;
    float values[QM_SPAN_ROWS * QM_MAX_BLOCK_SIZE];
    float importance[QM_SPAN_ROWS * QM_MAX_BLOCK_SIZE];
    for (size_t position = first; position < first + size; position++) {
        const size_t element = element_at(w, position);
        for (size_t row = 0; row < QM_SPAN_ROWS; row++) {
            values[row * size + element] = w->values[position].at[row];
            importance[row * size + element] = w->span->importance[position];
        }
    }
    for (size_t row = 0; format->rotated && row < QM_SPAN_ROWS; row++) {
        float rotated[QM_ROTATION_SIZE];
        memcpy(rotated, values + row * size, sizeof rotated);
        qm_rotate_back(rotated, values + row * size);
    }
    QM_TRY(qm_encode_values(w->encoder, (qm_values){values, importance, QM_SPAN_ROWS * size},
                            w->blocks));
    for (size_t row = 0; row < QM_SPAN_ROWS; row++) {
        float scales[QM_MAX_GROUPS];
        float offsets[QM_MAX_GROUPS];
        qm_read_groups(format, block_of(w, row), scales, offsets);
        for (size_t group = 0; group < format->groups; group++) {
            w->scales[group].at[row] = scales[group];
            w->offsets[group].at[row] = offsets[group];
        }
    }
    return QM_OK;
}

/* Fixes the values at a position, and passes their errors on. */
static void commit_position(work *w, size_t position, const by_row *decoded) {
    const float *feedback = w->span->feedback + position * QM_SPAN;
    qm_lanes errors[VECTORS];
    for (size_t v = 0; v < VECTORS; v++) {
        errors[v] = w->values[position].lanes[v] - decoded->lanes[v];
    }
    w->values[position] = *decoded;
    for (size_t later = 0; later < position; later++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) {
            w->values[later].lanes[v] -= feedback[later] * errors[v];
        }
    }
}

static void round_element(work *w, size_t position) {
    const size_t group = group_at(w, position);
    const size_t element = element_at(w, position);
    by_row decoded;
    for (size_t v = 0; v < VECTORS; v++) {
        const qm_lanes scale = w->scales[group].lanes[v];
        const qm_lanes offset = w->offsets[group].lanes[v];
        qm_int_lanes codes;
        const qm_lanes levels = qm_grid_round(
            &w->grid, qm_lanes_divide(w->values[position].lanes[v] - offset, scale), &codes);
        decoded.lanes[v] = scale * levels + offset;
        for (size_t lane = 0; lane < QM_LANES; lane++) {
            w->codes[v * QM_LANES + lane][element] = (int8_t)codes[lane];
        }
    }
    commit_position(w, position, &decoded);
}

static void replace_codes(work *w) {
    const qm_format *format = w->encoder->format;
    int8_t greatest[QM_MAX_BLOCK_SIZE];
    uint8_t code_bits[QM_MAX_BLOCK_BYTES] = {0};
    memset(greatest, (int)qm_field_values(format->codes) - 1 - format->codes.bias, sizeof greatest);
    qm_field_write(&format->codes, greatest, format->block_size, code_bits);
    for (size_t row = 0; row < QM_SPAN_ROWS; row++) {
        uint8_t *block = block_of(w, row);
        for (size_t i = 0; i < format->block_bytes; i++) {
            block[i] &= (uint8_t)~code_bits[i];
        }
        qm_field_write(&format->codes, w->codes[row], format->block_size, block);
    }
}

static void round_octet(work *w, size_t first) {
    by_row decoded[QM_OCTET];
    for (size_t row = 0; row < QM_SPAN_ROWS; row++) {
        const float scale = w->scales[group_at(w, first)].at[row];
        float values[QM_OCTET];
        float levels[QM_OCTET];
        for (size_t i = 0; i < QM_OCTET; i++) {
            values[i] = w->values[first + i].at[row];
        }
        qm_encode_octet(w->encoder->format,
                        (qm_values){values, w->span->importance + first, QM_OCTET}, scale,
                        block_of(w, row), element_at(w, first) / QM_OCTET, levels);
        for (size_t i = 0; i < QM_OCTET; i++) {
            decoded[i].at[row] = scale * levels[i];
        }
    }
    for (size_t i = QM_OCTET; i-- > 0;) {
        commit_position(w, first + i, &decoded[i]);
    }
}

static void round_block(work *w, size_t first) {
    const qm_format *format = w->encoder->format;
    if (format->lattice != NULL) {
        for (size_t octet = format->block_size / QM_OCTET; octet-- > 0;) {
            round_octet(w, first + octet * QM_OCTET);
        }
        return;
    }
    for (size_t i = format->block_size; i-- > 0;) {
        round_element(w, first + i);
    }
    replace_codes(w);
}

qm_status qm_encode_span(const qm_encoder *encoder, const qm_feedback_span *span, float *values,
                         size_t rows, uint8_t *encoded, size_t row_bytes) {
    const qm_format *format = encoder->format;
    work w = {encoder, span};
    if (format->lattice == NULL) {
        qm_grid_of_format(&w.grid, format);
    }
    for (size_t i = 0; i < rows * span->size; i++) {
        w.values[i / rows].at[i % rows] = values[i % rows * QM_SPAN + i / rows];
    }
    for (size_t block = span->size / format->block_size; block-- > 0;) {
        const size_t first = block * format->block_size;
        QM_TRY(choose_scales(&w, first));
        round_block(&w, first);
        uint8_t *to = encoded + span->columns[first] / format->block_size * format->block_bytes;
        for (size_t row = 0; row < rows; row++) {
            memcpy(to + row * row_bytes, block_of(&w, row), format->block_bytes);
        }
    }
    for (size_t i = 0; i < rows * span->size; i++) {
        values[i % rows * QM_SPAN + i / rows] = w.values[i / rows].at[i % rows];
    }
    return QM_OK;
}
