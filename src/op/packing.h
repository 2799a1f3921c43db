/* The packed layout of weights, "rows in lanes".
 *
 * `lanes` consecutive rows make a panel, stored block by block. A block is cut into 4-byte words
 * and at most one shorter field, and each piece lies beside the same piece of the other rows: what
 * a row has at offset o, w bytes wide, the panel has at o * lanes + lane * w. So one vector load
 * gives the same four bytes of every row. Nothing is added or lost, and packing is reversible.
 *
 * A matrix is padded to a whole number of QM_GEMV_PANELS panels. The float types are given
 * blocks of QM_FLOAT_BLOCK elements, the last of which is filled up with zeros. */
#ifndef QM_OP_PACKING_H
#define QM_OP_PACKING_H

#include "op/op.h"

enum { QM_GEMV_PANELS = 4, QM_FLOAT_BLOCK = 8 };

/* Where a block's words start. The short field is the scale, which either leads or ends a block. */
static inline size_t qm_block_words_at(size_t scale_at, size_t block_bytes) {
    return scale_at == 0 ? block_bytes % 4 : 0;
}

static inline size_t qm_block_short_field_at(size_t scale_at, size_t block_bytes) {
    return scale_at == 0 ? 0 : block_bytes / 4 * 4;
}

typedef struct qm_packing {
    size_t lanes;
    size_t block_size;
    size_t block_bytes;
    size_t scale_at;
    size_t panel_bytes;
    size_t matrix_bytes;
    size_t bytes;
} qm_packing;

qm_packing qm_packing_of(const qm_operand *weights);

/* The offset of a matrix of plain or packed weights, counting through dimensions 2 and 3. */
size_t qm_matrix_offset(const qm_operand *weights, size_t matrix);

/* Packs `bytes` from each of the first `rows` rows into one panel, in plain C. Lanes beyond `rows`
 * repeat the last. Only for quantized types. */
void qm_pack_panel(const qm_packing *layout, const uint8_t *plain, size_t stride, size_t rows,
                   size_t bytes, uint8_t *panel);

/* Copies out any range of the plain bytes that a packed tensor was made from. */
void qm_packed_read_back(const qm_operand *weights, const uint8_t *packed, size_t offset,
                         size_t bytes, uint8_t *plain);

/* Copies bytes [first, first + count) of a row of a packed matrix out in their plain order. */
void qm_packed_read(const qm_packing *layout, const uint8_t *matrix, size_t row, size_t first,
                    size_t count, uint8_t *plain);

/* Dequantizes elements [first, first + count) of a row of a plain or packed matrix. Both numbers
 * are whole blocks. */
void qm_dequantize_weights(const qm_operand *weights, const uint8_t *matrix, size_t row,
                           size_t first, size_t count, float *values);

#endif
