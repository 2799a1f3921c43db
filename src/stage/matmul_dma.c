/* One tile of a matmul whose weights come into scratch by DMA. A piece is one panel over one pass
 * of the depth. While the kernel works on one piece, the next is on its way to the other buffer. */
#include "stage/matmul.h"

/* What stays the same for all the pieces of a tile. Blocks here are the format's, which may be
 * smaller than those of the qm_matmul_code. */
typedef struct route {
    const qm_matmul_tile *tile;
    qm_packing packing; /* of one block */
    size_t row_bytes;
    size_t first_block;
    size_t blocks; /* of the stage */
    size_t piece_blocks;
    size_t stride; /* of blocks that have arrived */
    uint8_t *buffers[2];
} route;

/* A buffer has one spare vector, so that a block's leading short field can lie just before its
 * first aligned word. */
static size_t buffer_bytes(size_t blocks, size_t block_bytes, size_t lanes) {
    return blocks * qm_arrival_stride(block_bytes, lanes) + 4 * lanes;
}

size_t qm_arrival_bytes(const qm_matmul_code *code, size_t depth) {
    const qm_format *format = qm_format_of(code->type);
    return buffer_bytes(depth / format->block_size, format->block_bytes, code->lanes);
}

static route route_of(const qm_matmul_tile *tile) {
    const qm_format *format = qm_format_of(tile->code->type);
    const qm_packing packing = {tile->code->lanes, format->block_size, format->block_bytes,
                                format->scale_at};
    const size_t short_bytes = qm_block_words_at(packing.scale_at, packing.block_bytes);
    uint8_t *buffer = tile->panels + (4 - short_bytes) * packing.lanes;
    const size_t piece_blocks = tile->kc / packing.block_size;
    return (route){
        .tile = tile,
        .packing = packing,
        .row_bytes = (size_t)tile->weights->shape[0] / packing.block_size * packing.block_bytes,
        .first_block = tile->first_element / packing.block_size,
        .blocks = tile->elements / packing.block_size,
        .piece_blocks = piece_blocks,
        .stride = qm_arrival_stride(packing.block_bytes, packing.lanes),
        .buffers = {buffer,
                    buffer + buffer_bytes(piece_blocks, packing.block_bytes, packing.lanes)},
    };
}

/* Starts the copy of the piece that begins at `block`. `panel` points to the stage's first block in
 * a packed panel. */
static inline void request_piece(const route *r, const uint8_t *panel, size_t block) {
    qm_arrivals *arrivals = r->tile->arrivals;
    const size_t bytes = r->packing.block_bytes * r->packing.lanes;
    const qm_copy_2d copy = {
        .to = r->buffers[arrivals->buffer],
        .to_stride = r->stride,
        .from = panel + block * bytes,
        .from_stride = bytes,
        .row_bytes = bytes,
        .rows = qm_min(r->piece_blocks, r->blocks - block),
    };
    arrivals->ticket = qm_worker_copy_start(arrivals->worker, &copy);
    arrivals->under_way = true;
}

static void request_next_piece(const route *r, const uint8_t *panel, size_t row, size_t block) {
    const qm_matmul_tile *tile = r->tile;
    if (block + r->piece_blocks < r->blocks) {
        request_piece(r, panel, block + r->piece_blocks);
        return;
    }
    if (row + r->packing.lanes < tile->rows) {
        request_piece(r, panel + r->packing.lanes * r->row_bytes, 0);
        return;
    }
    const qm_next_tile next = tile->claim_next(tile->claims);
    if (next.is_of_same_product) { /* another's buffers would lie elsewhere */
        request_piece(r, next.weights, 0);
    }
}

static const uint8_t *receive_piece(const route *r, size_t row, size_t block) {
    const qm_matmul_tile *tile = r->tile;
    const uint8_t *panel = tile->matrix + (tile->first_row + row) * r->row_bytes +
                           r->first_block * r->packing.block_bytes * r->packing.lanes;
    qm_arrivals *arrivals = tile->arrivals;
    if (!arrivals->under_way) {
        request_piece(r, panel, block);
    }
    const uint32_t ticket = arrivals->ticket;
    const uint8_t *piece = r->buffers[arrivals->buffer];
    arrivals->buffer ^= 1;
    arrivals->under_way = false;
    request_next_piece(r, panel, row, block);
    qm_worker_copy_wait(arrivals->worker, ticket);
    return piece;
}

/* No DMA engine transposes, so plain rows are packed by the worker. */
static const uint8_t *pack_piece(const route *r, size_t row, size_t block, size_t blocks) {
    const qm_matmul_tile *tile = r->tile;
    const size_t stride = tile->weights->stride[1];
    const size_t bytes = r->packing.block_bytes;
    const uint8_t *plain =
        tile->matrix + (tile->first_row + row) * stride + (r->first_block + block) * bytes;
    for (size_t i = 0; i < blocks; i++) {
        qm_pack_panel(&r->packing, plain + i * bytes, stride, tile->rows - row, bytes,
                      r->buffers[0] + i * r->stride);
    }
    return r->buffers[0];
}

void qm_matmul_tile_run_dma(const qm_matmul_tile *tile) {
    const route r = route_of(tile);
    const size_t piece_activations =
        tile->kc / tile->code->block_size * tile->code->activation_bytes;
    qm_kernel_call call = {
        .x = tile->x, .tokens = tile->tokens, .sums_per_token = tile->sums_per_token};
    for (size_t row = 0; row < tile->rows; row += r.packing.lanes) {
        call.sums = tile->sums + row;
        call.x_offset = 0;
        for (size_t block = 0; block < r.blocks; block += r.piece_blocks) {
            call.blocks = qm_min(r.piece_blocks, r.blocks - block);
            call.weights = tile->weights->lanes != 0 ? receive_piece(&r, row, block)
                                                     : pack_piece(&r, row, block, call.blocks);
            tile->code->gemv(&call);
            call.x_offset += piece_activations;
        }
    }
}
