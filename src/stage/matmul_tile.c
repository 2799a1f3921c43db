/* The loops inside one tile of a matmul. They hand panels to a kernel, packing them first if the
 * weights are plain, and tell it what to prefetch. */
#include "stage/matmul.h"

/* One pass over a tile: up to KC elements of the depth. Blocks count from the stage's first. */
typedef struct pass {
    size_t first_block;
    size_t blocks;
    size_t plain_offset; /* where it starts in a plain row */
    size_t plain_bytes;
} pass;

/* A tile, with the sizes that its loops derive from it. */
typedef struct walk {
    const qm_matmul_tile *tile;
    const qm_matmul_code *code;
    bool packed;
    size_t row_stride; /* if packed, a panel's bytes divided by its rows */
    size_t blocks;
    size_t kc_blocks;
    size_t stage_offset;
    size_t stage_bytes;
} walk;

static walk walk_of(const qm_matmul_tile *tile) {
    const qm_matmul_code *code = tile->code;
    const qm_operand *weights = tile->weights;
    const size_t packed_row_bytes =
        qm_div_up(weights->shape[0], code->block_size) * code->block_bytes;
    return (walk){
        .tile = tile,
        .code = code,
        .packed = weights->lanes != 0,
        .row_stride = weights->lanes != 0 ? packed_row_bytes : weights->stride[1],
        .blocks = qm_div_up(tile->elements, code->block_size),
        .kc_blocks = tile->kc / code->block_size,
        .stage_offset = tile->first_element / code->block_size * code->block_bytes,
        .stage_bytes = (size_t)((uint64_t)tile->elements * code->block_bytes / code->block_size),
    };
}

static pass pass_at(const walk *w, size_t first_block) {
    const size_t blocks = qm_min(w->kc_blocks, w->blocks - first_block);
    const size_t skipped = first_block * w->code->block_bytes;
    return (pass){
        .first_block = first_block,
        .blocks = blocks,
        .plain_offset = w->stage_offset + skipped,
        .plain_bytes = qm_min(blocks * w->code->block_bytes, w->stage_bytes - skipped),
    };
}

/* Where a pass starts in a plain row of the tile, or in the panel that starts with that row. */
static const uint8_t *weights_at(const walk *w, size_t row, const pass *p) {
    const size_t offset = w->packed ? p->plain_offset * w->code->lanes : p->plain_offset;
    return w->tile->matrix + (w->tile->first_row + row) * w->row_stride + offset;
}

/* A call for `panels` consecutive panels from `row` on. Weights that are read in place are packed
 * into scratch for it. */
static qm_kernel_call call_for(const walk *w, size_t row, size_t panels, const pass *p) {
    const qm_matmul_tile *tile = w->tile;
    const size_t lanes = w->code->lanes;
    qm_kernel_call call = {
        .weights = w->packed ? weights_at(w, row, p) : tile->panels,
        .panel_stride = lanes * (w->packed ? w->row_stride : p->blocks * w->code->block_bytes),
        .panels = panels,
        .blocks = p->blocks,
        .x = tile->x,
        .x_offset = p->first_block * w->code->activation_bytes,
        .x_stride = tile->x_stride,
        .tokens = tile->tokens,
        .sums = tile->sums + row,
        .sums_per_token = tile->sums_per_token,
        .sums_per_panel = lanes,
    };
    for (size_t i = 0; i < panels && !w->packed; i++) {
        const size_t first = qm_min(row + i * lanes, tile->rows - 1);
        w->code->pack(weights_at(w, first, p), w->row_stride, tile->rows - first, p->plain_bytes,
                      tile->panels + i * call.panel_stride);
    }
    return call;
}

/* The panels in one call of GEMV. Only the tiles of a large team have fewer than the most. */
static size_t gemv_panels(const walk *w) {
    return qm_min(QM_GEMV_PANELS, w->tile->sums_per_token / w->code->lanes);
}

/* The tile's rows are cut into four strips, each contiguous in memory, and a call takes one panel
 * from each. Near the end, prefetching moves on to the strips of the worker's next tile, so that
 * memory is never idle. */
static void gemv_packed(const walk *w) {
    const size_t lanes = w->code->lanes;
    const size_t panel_block_bytes = lanes * w->code->block_bytes;
    const size_t panels_per_strip = qm_div_up(w->tile->rows, lanes * QM_GEMV_PANELS);
    const size_t strip_blocks = panels_per_strip * w->blocks;
    const size_t lead = qm_min(w->code->gemv_lead(w->tile->tokens), strip_blocks);
    const size_t turning_point = strip_blocks - lead;
    for (size_t done = 0; done < strip_blocks;) {
        const pass p = pass_at(w, done % w->blocks);
        qm_kernel_call call = call_for(w, done / w->blocks * lanes, gemv_panels(w), &p);
        call.panel_stride *= panels_per_strip;
        call.sums_per_panel *= panels_per_strip;
        if (done < turning_point) {
            call.blocks = qm_min(call.blocks, turning_point - done);
            call.ahead = (uintptr_t)call.weights + lead * panel_block_bytes;
            call.ahead_stride = call.panel_stride;
        } else {
            const qm_next_tile next = w->tile->claim_next(w->tile->claims);
            call.ahead = (uintptr_t)(next.weights ? next.weights : call.weights) +
                         (done - turning_point) * panel_block_bytes;
            call.ahead_stride = next.panel_bytes * qm_div_up(next.panels, QM_GEMV_PANELS);
        }
        w->code->gemv(&call);
        done += call.blocks;
    }
}

/* With one token, packing rows into scratch first gains nothing, so this multiplies them where they
 * are. Returns how many rows it has done. */
static size_t gemv_plain_rows(const walk *w) {
    const qm_matmul_tile *tile = w->tile;
    const size_t lanes = w->code->lanes;
    if (tile->tokens > 1 || tile->elements % w->code->block_size != 0) {
        return 0;
    }
    const pass first = pass_at(w, 0);
    size_t row = 0;
    for (; row + lanes <= tile->rows; row += lanes) {
        const uint8_t *weights = weights_at(w, row, &first);
        w->code->gemv_plain(&(qm_kernel_call){
            .weights = weights,
            .panel_stride = w->row_stride,
            .blocks = w->blocks,
            .x = tile->x,
            .sums = tile->sums + row,
            .ahead = (uintptr_t)weights + lanes * w->row_stride,
        });
    }
    return row;
}

/* While the kernel works on these rows, it prefetches as many bytes of the next ones. */
static void gemv_in_place(const walk *w) {
    const size_t lanes = w->code->lanes;
    const size_t rows = lanes * gemv_panels(w);
    for (size_t row = gemv_plain_rows(w); row < w->tile->rows; row += rows) {
        const pass first = pass_at(w, 0);
        const uintptr_t next_rows = (uintptr_t)weights_at(w, row, &first) + rows * w->row_stride;
        for (size_t block = 0; block < w->blocks; block += w->kc_blocks) {
            const pass p = pass_at(w, block);
            qm_kernel_call call = call_for(w, row, gemv_panels(w), &p);
            call.ahead = next_rows + block * w->code->block_bytes * lanes;
            call.ahead_stride = lanes * w->row_stride;
            w->code->gemv(&call);
        }
    }
}

/* Where in a tile one call of GEMM starts. */
typedef struct corner {
    size_t row;
    size_t block;
} corner;

/* Moves to the next call, and returns false after the last. With packed weights and many tokens, a
 * pass goes down all the rows, so that its activations stay in L2. Otherwise reading the weights
 * limits the speed, so they are read in the order in which they lie. */
static bool advance(const walk *w, corner *at) {
    const size_t rows = qm_gemm_rows(w->code);
    if (w->packed && w->tile->tokens > QM_FEW_TOKENS) {
        at->row += rows;
        if (at->row >= w->tile->rows) {
            *at = (corner){0, at->block + w->kc_blocks};
        }
    } else {
        at->block += w->kc_blocks;
        if (at->block >= w->blocks) {
            *at = (corner){at->row + rows, 0};
        }
    }
    return at->row < w->tile->rows && at->block < w->blocks;
}

/* Each call prefetches the packed weights of the next, or its share of the next plain rows. */
static void gemm_tile(const walk *w) {
    const qm_matmul_code *code = w->code;
    corner next = {0};
    for (bool more = true; more;) {
        const corner at = next;
        const pass p = pass_at(w, at.block);
        qm_kernel_call call = call_for(w, at.row, code->gemm.panels, &p);
        call.ahead_stride = code->lanes * w->row_stride;
        more = advance(w, &next);
        if (!w->packed) {
            call.ahead = (uintptr_t)weights_at(w, at.row, &p) +
                         code->gemm.panels * call.ahead_stride + (code->lanes - 1) * p.plain_offset;
        } else if (more) {
            const pass later = pass_at(w, next.block);
            call.ahead = (uintptr_t)weights_at(w, next.row, &later);
        } else {
            const qm_next_tile tile = w->tile->claim_next(w->tile->claims);
            call.ahead = (uintptr_t)(tile.weights ? tile.weights : call.weights);
            call.ahead_stride = tile.panel_bytes;
        }
        code->gemm.run(&call, w->tile->unpacked);
    }
}

static void dequantize_and_multiply(const qm_matmul_tile *tile) {
    for (size_t row = 0; row < tile->rows; row++) {
        for (size_t done = 0; done < tile->elements; done += QM_MAX_BLOCK_SIZE) {
            float weights[QM_MAX_BLOCK_SIZE];
            const size_t count = qm_min(QM_MAX_BLOCK_SIZE, tile->elements - done);
            qm_dequantize_weights(tile->weights, tile->matrix, tile->first_row + row,
                                  tile->first_element + done, count, weights);
            for (size_t t = 0; t < tile->tokens; t++) {
                const float *x = (const float *)tile->x[t] + done;
                float sum = tile->sums[t * tile->sums_per_token + row];
                for (size_t i = 0; i < count; i++) {
                    sum += weights[i] * x[i];
                }
                tile->sums[t * tile->sums_per_token + row] = sum;
            }
        }
    }
}

void qm_matmul_tile_run(const qm_matmul_tile *tile, qm_matmul_path path) {
    if (tile->elements == 0) {
        return;
    }
    if (path == QM_PATH_DEQUANTIZING) {
        dequantize_and_multiply(tile);
        return;
    }
    if (path == QM_PATH_DMA) {
        qm_matmul_tile_run_dma(tile);
        return;
    }
    const walk w = walk_of(tile);
    if (path == QM_PATH_GEMM) {
        gemm_tile(&w);
    } else if (w.packed) {
        gemv_packed(&w);
    } else {
        gemv_in_place(&w);
    }
}
