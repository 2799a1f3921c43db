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
        .blocks = p->blocks,
        .x = tile->x,
        .x_offset = p->first_block * w->code->activation_bytes,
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

static void gemv_all_tokens(const walk *w, qm_kernel_call *call) {
    for (size_t left = call->tokens;; left -= QM_GEMV_NR) {
        call->tokens = qm_min(left, QM_GEMV_NR);
        w->code->gemv(call);
        if (left <= QM_GEMV_NR) {
            return;
        }
        call->x += QM_GEMV_NR;
        call->sums += QM_GEMV_NR * call->sums_per_token;
    }
}

/* Multiplies the call's first `blocks` blocks, prefetching from `ahead` on, and advances the call
 * past them. */
static void gemv_blocks(const walk *w, qm_kernel_call *call, size_t blocks, uintptr_t ahead) {
    qm_kernel_call part = *call;
    part.blocks = blocks;
    part.ahead = ahead;
    gemv_all_tokens(w, &part);
    call->weights += blocks * w->code->lanes * w->code->block_bytes;
    call->x_offset += blocks * w->code->activation_bytes;
    call->blocks -= blocks;
}

/* The tile's rows are cut into four strips, each contiguous in memory, and a call takes one panel
 * from each. Near the end, prefetching moves on to the strips of the worker's next tile, so that
 * memory is never idle. */
static void gemv_packed(const walk *w) {
    const size_t lanes = w->code->lanes;
    const size_t panels_per_strip = qm_div_up(w->tile->rows, lanes * QM_GEMV_PANELS);
    const size_t lead_blocks = w->code->gemv_lead_blocks;
    const size_t lead_bytes = lead_blocks * lanes * w->code->block_bytes;
    for (size_t panel = 0; panel < panels_per_strip; panel++) {
        for (size_t block = 0; block < w->blocks; block += w->kc_blocks) {
            const pass p = pass_at(w, block);
            qm_kernel_call call = call_for(w, panel * lanes, QM_GEMV_PANELS, &p);
            call.panel_stride *= panels_per_strip;
            call.sums_per_panel *= panels_per_strip;
            call.ahead_stride = call.panel_stride;
            const bool last = panel + 1 == panels_per_strip && block + p.blocks == w->blocks;
            const size_t final_blocks = last ? qm_min(lead_blocks, p.blocks) : 0;
            gemv_blocks(w, &call, p.blocks - final_blocks, (uintptr_t)call.weights + lead_bytes);
            if (last) {
                const uint8_t *next = w->tile->claim_next(w->tile->claims);
                gemv_blocks(w, &call, final_blocks, (uintptr_t)(next ? next : call.weights));
            }
        }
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
    const size_t rows = lanes * QM_GEMV_PANELS;
    for (size_t row = gemv_plain_rows(w); row < w->tile->rows; row += rows) {
        const pass first = pass_at(w, 0);
        const uintptr_t next_rows = (uintptr_t)weights_at(w, row, &first) + rows * w->row_stride;
        for (size_t block = 0; block < w->blocks; block += w->kc_blocks) {
            const pass p = pass_at(w, block);
            qm_kernel_call call = call_for(w, row, QM_GEMV_PANELS, &p);
            call.ahead = next_rows + block * w->code->block_bytes * lanes;
            call.ahead_stride = lanes * w->row_stride;
            gemv_all_tokens(w, &call);
        }
    }
}

/* The weights that GEMM unpacks after those at `row` and `block`. */
static qm_prefetcher next_weights(const walk *w, size_t row, size_t block) {
    const size_t lanes = w->code->lanes;
    const size_t rows = lanes * w->code->gemm_panels;
    row += rows;
    if (row >= w->tile->rows) {
        row = 0;
        block += w->kc_blocks;
    }
    if (block >= w->blocks) {
        return (qm_prefetcher){0};
    }
    const pass p = pass_at(w, block);
    const size_t together = w->packed ? lanes : 1;
    return (qm_prefetcher){
        .row = weights_at(w, row, &p),
        .stride = together * w->row_stride,
        .rows = qm_div_up(qm_min(rows, w->tile->rows - row), together),
        .row_bytes = together * p.plain_bytes,
    };
}

static void gemm_tile(const walk *w) {
    const qm_matmul_code *code = w->code;
    for (size_t block = 0; block < w->blocks; block += w->kc_blocks) {
        const pass p = pass_at(w, block);
        for (size_t row = 0; row < w->tile->rows; row += code->lanes * code->gemm_panels) {
            const qm_kernel_call call = call_for(w, row, code->gemm_panels, &p);
            qm_prefetcher ahead = next_weights(w, row, block);
            code->unpack(&call, w->tile->unpacked);
            code->gemm(&call, w->tile->unpacked, &ahead);
        }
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
