/* The arithmetic of cutting a matmul to fit caches, scratch and the team. */
#include "stage/matmul.h"

enum {
    SOLO_MULTIPLY_ADDS = 1 << 17, /* a few microseconds: no more than a dispatch would cost */
    SOLO_ACTIVATIONS = 1 << 14,
    AMX_KC = 2048, /* AMX unpacks nothing into scratch, so L1 does not limit its KC */
    DMA_TILE_ROWS = 256,
    DMA_TILE_TOKENS = 128,
    DMA_PIECE_DEPTH = 2048,
    DMA_TILES_PER_WORKER = 2, /* a DSP's threads all run at the same speed */
    TILES_PER_WORKER = 12,    /* so that the last tile keeps nobody waiting for long */
    LEAST_STAGE_COLUMNS = 32, /* fewer would read the weights too often: cut the depth instead */
};

/* A tile's rows, tokens and depth are multiples of these. */
static qm_tile steps_of(const qm_op_desc *op, const qm_matmul_code *code, qm_matmul_path path) {
    if (path == QM_PATH_DEQUANTIZING) {
        return (qm_tile){.rows = 1,
                         .tokens = 1,
                         .depth = qm_format_of(op->in[QM_MATMUL_WEIGHTS].type)->block_size};
    }
    return (qm_tile){
        .rows = code->lanes * QM_GEMV_PANELS,
        .tokens = path == QM_PATH_GEMM ? code->gemm.nr : QM_GEMV_NR,
        .depth = code->block_size,
    };
}

static size_t activation_bytes(const qm_matmul_code *code, size_t depth) {
    return code ? qm_div_up(depth, code->block_size) * code->activation_bytes
                : depth * sizeof(float);
}

/* Returns where the next `bytes` start, and moves `end` past them to the next cache line. */
static size_t place(size_t *end, size_t bytes) {
    const size_t start = *end;
    *end += qm_round_up(bytes, QM_CACHE_LINE);
    return start;
}

qm_stage_layout qm_matmul_stage_layout(const qm_op_desc *op, const qm_matmul_code *code,
                                       size_t columns, size_t depth) {
    /* A stage may begin in the middle of the columns that share a row. */
    const size_t sharing = qm_matmul_sharing(op);
    const size_t rows = qm_div_up(columns + sharing - 1, sharing);
    qm_stage_layout layout = {0};
    /* An odd number of cache lines puts the micro-kernel's tokens in different cache sets. */
    layout.activation_stride =
        (qm_div_up(activation_bytes(code, depth), QM_CACHE_LINE) | 1) * QM_CACHE_LINE;
    layout.batch_count = place(&layout.bytes, sizeof(uint32_t));
    layout.batches = place(&layout.bytes, columns * sizeof(qm_batch));
    layout.sorted = place(&layout.bytes, columns * sizeof(uint64_t));
    layout.sorting_room = place(&layout.bytes, columns * sizeof(uint64_t));
    layout.activations = place(&layout.bytes, rows * layout.activation_stride);
    return layout;
}

qm_tile_layout qm_matmul_tile_layout(const qm_op_desc *op, const qm_matmul_code *code,
                                     qm_matmul_path path, qm_tile tile) {
    const size_t tokens = qm_round_up(tile.tokens, 2);
    qm_tile_layout layout = {0};
    layout.sums = place(&layout.bytes, tokens * tile.rows * sizeof(float));
    if (path == QM_PATH_DMA) {
        layout.panels = place(&layout.bytes, 2 * qm_arrival_bytes(code, tile.depth));
    } else if (path != QM_PATH_DEQUANTIZING && op->in[QM_MATMUL_WEIGHTS].lanes == 0) {
        const size_t row_bytes = tile.depth / code->block_size * code->block_bytes;
        layout.panels = place(&layout.bytes, QM_GEMV_PANELS * code->lanes * row_bytes);
    }
    if (path == QM_PATH_GEMM) {
        layout.unpacked =
            place(&layout.bytes, tile.depth / code->block_size * code->gemm.unpacked_block_bytes);
    }
    layout.x = place(&layout.bytes, tokens * sizeof(void *));
    layout.out = place(&layout.bytes, tokens * sizeof(void *));
    return layout;
}

bool qm_matmul_prepares_solo(const qm_op_desc *op, const qm_tiling *tiling) {
    const uint64_t x_rows = qm_div_up(tiling->stage_columns, qm_max(1, qm_matmul_sharing(op)));
    return x_rows * tiling->stage_depth <= SOLO_ACTIVATIONS;
}

static size_t halved(size_t size, size_t step) {
    return qm_round_up(qm_div_up(size, 2), step);
}

static void cut_stages(const qm_op_desc *op, const qm_matmul_code *code, size_t block_size,
                       const qm_limits *limits, qm_tiling *tiling) {
    const size_t all_columns = qm_max(1, qm_operand_rows(&op->out));
    const size_t all_depth = qm_max(1, op->in[QM_MATMUL_WEIGHTS].shape[0]);
    size_t columns = qm_min(all_columns, limits->shared_bytes / sizeof(qm_batch));
    size_t depth = qm_round_up(all_depth, block_size);
    while (qm_matmul_stage_layout(op, code, columns, depth).bytes > limits->shared_bytes) {
        if (columns <= LEAST_STAGE_COLUMNS && depth > block_size) {
            depth = halved(depth, block_size);
        } else {
            columns = halved(columns, 1);
        }
    }
    tiling->stage_columns = (uint32_t)columns;
    tiling->stage_depth = (uint32_t)depth;
    tiling->stages =
        (uint32_t)qm_min(UINT32_MAX, qm_div_up(all_columns, columns) * qm_div_up(all_depth, depth));
    tiling->shared_bytes = (uint32_t)qm_matmul_stage_layout(op, code, columns, depth).bytes;
}

/* MR x KC unpacked weights stay in L1, while KC x NC activations and MC x NC sums stay in L2. */
static qm_tile gemm_tile_for_caches(const qm_operand *weights, const qm_matmul_code *code,
                                    const qm_limits *limits, size_t tokens) {
    const size_t unpacked = code->gemm.unpacked_block_bytes;
    const size_t kc_blocks =
        unpacked ? qm_max(1, limits->l1_bytes / 4 * code->gemm.l1_quarters / unpacked)
                 : AMX_KC / code->block_size;
    const size_t kc =
        qm_even_part(weights->shape[0], kc_blocks * code->block_size, code->block_size);
    /* Plain weights are taken row by row, through the whole depth of the activations. */
    const size_t swept = weights->lanes != 0 ? kc : qm_max(1, weights->shape[0]);
    const size_t most_tokens = limits->l2_bytes / 2 / qm_max(1, activation_bytes(code, swept));
    const size_t nc = qm_even_part(tokens, qm_max(most_tokens, QM_FEW_TOKENS), code->gemm.nr);
    const size_t mc = limits->l2_bytes / 8 / sizeof(float) / qm_max(nc, 128);
    return (qm_tile){(uint32_t)mc, (uint32_t)nc, (uint32_t)kc};
}

/* The tile that suits the caches. GEMV uses each weight once, so its tile only needs enough
 * contiguous memory for prefetching to take effect. */
static qm_tile tile_for_caches(const qm_op_desc *op, const qm_matmul_code *code,
                               qm_matmul_path path, const qm_limits *limits, size_t tokens) {
    const qm_operand *weights = &op->in[QM_MATMUL_WEIGHTS];
    if (path == QM_PATH_GEMM) {
        return gemm_tile_for_caches(weights, code, limits, tokens);
    }
    if (path == QM_PATH_DMA) {
        return (qm_tile){DMA_TILE_ROWS, DMA_TILE_TOKENS, DMA_PIECE_DEPTH};
    }
    qm_tile tile = {
        .rows = (uint32_t)(limits->gemv_tile_bytes / qm_max(1, qm_operand_row_bytes(weights))),
        .tokens = QM_FEW_TOKENS,
        .depth = INT32_MAX,
    };
    if (path == QM_PATH_GEMV && weights->lanes == 0) {
        /* The panels that are packed on the spot take a third of L1. */
        const size_t block_bytes = (size_t)QM_GEMV_PANELS * code->lanes * code->block_bytes;
        tile.depth = (uint32_t)(limits->l1_bytes / 3 / block_bytes * code->block_size);
    }
    return tile;
}

/* One side of the tile, in whole steps: the size that the op asks for, if any, or else an even part
 * of at most `chosen`. */
static uint32_t fit_side(size_t total, uint32_t chosen, uint32_t asked, uint32_t step) {
    if (asked != 0) {
        return (uint32_t)qm_round_up(qm_clamp(asked, 1, qm_max(1, total)), step);
    }
    return (uint32_t)qm_even_part(total, chosen, step);
}

/* In one stage. For matmul_id, it supposes that the tokens choose as many experts as they can. */
static size_t count_tiles(const qm_op_desc *op, const qm_tiling *tiling) {
    const uint64_t *shape = op->in[QM_MATMUL_WEIGHTS].shape;
    const size_t matrices = qm_min(tiling->stage_columns, shape[2] * shape[3]);
    const size_t batches = qm_max(matrices, qm_div_up(tiling->stage_columns, tiling->tile.tokens));
    return batches * qm_div_up(shape[1], tiling->tile.rows);
}

/* The rows of the narrowest call that the kernel takes. */
static size_t least_rows(const qm_matmul_code *code, qm_matmul_path path, qm_tile steps) {
    if (path == QM_PATH_GEMM) {
        return qm_gemm_rows(code);
    }
    return path == QM_PATH_GEMV ? code->lanes : steps.rows;
}

/* Shrinks the tile until every worker has enough tiles. Rows are halved first, since fewer tokens
 * would mean unpacking the weights more often. Rows below their step, and fewer tokens, are slower,
 * and are used only to give each worker two. */
static void split_for_team(const qm_op_desc *op, const qm_matmul_code *code,
                           const qm_limits *limits, qm_tiling *tiling) {
    const qm_matmul_path path = tiling->variant;
    const qm_tile steps = steps_of(op, code, path);
    const size_t wanted = path == QM_PATH_DMA ? DMA_TILES_PER_WORKER : TILES_PER_WORKER;
    qm_tile *tile = &tiling->tile;
    for (;;) {
        const size_t per_worker = count_tiles(op, tiling) / limits->threads;
        if (op->tile.rows == 0 && tile->rows > steps.rows && per_worker < wanted) {
            tile->rows = (uint32_t)halved(tile->rows, steps.rows);
        } else if (op->tile.tokens == 0 && tile->tokens > QM_FEW_TOKENS && per_worker < 2) {
            tile->tokens = (uint32_t)halved(tile->tokens, steps.tokens);
        } else if (op->tile.rows == 0 && tile->rows > least_rows(code, path, steps) &&
                   per_worker < 2) {
            tile->rows /= 2;
        } else {
            return;
        }
    }
}

/* Halves whichever side takes the most private scratch, until the tile fits. */
static void fit_scratch(const qm_op_desc *op, const qm_matmul_code *code, qm_matmul_path path,
                        const qm_limits *limits, qm_tile *tile) {
    const qm_tile steps = steps_of(op, code, path);
    for (;;) {
        const size_t bytes = qm_matmul_tile_layout(op, code, path, *tile).bytes;
        const qm_tile shallow = {tile->rows, tile->tokens, steps.depth};
        const bool narrowest = tile->rows <= steps.rows && tile->tokens <= steps.tokens;
        if (bytes <= limits->private_bytes || (narrowest && tile->depth <= steps.depth)) {
            return; /* if it still does not fit, the planner's guard rejects the kernel */
        }
        if (narrowest || 2 * qm_matmul_tile_layout(op, code, path, shallow).bytes <= bytes) {
            tile->depth = (uint32_t)halved(tile->depth, steps.depth);
        } else if (tile->rows > steps.rows) {
            tile->rows = (uint32_t)halved(tile->rows, steps.rows);
        } else {
            tile->tokens = (uint32_t)halved(tile->tokens, steps.tokens);
        }
    }
}

static size_t working_set(const qm_op_desc *op, const qm_matmul_code *code, qm_tile tile) {
    const qm_format *format = qm_format_of(op->in[QM_MATMUL_WEIGHTS].type);
    const size_t weight_bytes = qm_div_up(tile.depth, format->block_size) * format->block_bytes;
    return tile.rows * weight_bytes +
           tile.tokens * (activation_bytes(code, tile.depth) + tile.rows * sizeof(float));
}

qm_tiling qm_matmul_cut(const qm_op_desc *op, const qm_matmul_code *code, qm_matmul_path path,
                        const qm_limits *limits) {
    const qm_tile steps = steps_of(op, code, path);
    qm_tiling tiling = {.register_tile = steps, .variant = path};
    tiling.solo = limits->threads == 1 ||
                  qm_op_cost(&(qm_bound_op){.desc = op}).multiply_adds < SOLO_MULTIPLY_ADDS;
    cut_stages(op, code, steps.depth, limits, &tiling);

    /* Any one expert may get every token. */
    const size_t most_tokens = op->kind == QM_OP_MATMUL_ID ? op->out.shape[2] : qm_op_batch(op);
    const size_t tokens = qm_clamp(most_tokens, 1, tiling.stage_columns);
    const qm_tile ideal = tile_for_caches(op, code, path, limits, tokens);
    tiling.tile = (qm_tile){
        .rows = fit_side(op->in[QM_MATMUL_WEIGHTS].shape[1], ideal.rows, op->tile.rows, steps.rows),
        .tokens = fit_side(tokens, ideal.tokens, op->tile.tokens, steps.tokens),
        .depth = fit_side(tiling.stage_depth, ideal.depth, op->tile.depth, steps.depth),
    };
    tiling.tile.tokens = (uint32_t)qm_min(tiling.tile.tokens, tokens);
    if (!tiling.solo) {
        split_for_team(op, code, limits, &tiling);
    }
    fit_scratch(op, code, path, limits, &tiling.tile);

    tiling.register_tile.tokens = (uint32_t)qm_min(steps.tokens, tokens);
    tiling.register_tile.rows =
        (uint32_t)qm_min(tiling.tile.rows, path == QM_PATH_GEMM ? qm_gemm_rows(code) : steps.rows);
    tiling.tiles = (uint32_t)qm_min(UINT32_MAX, count_tiles(op, &tiling));
    if (!tiling.solo) {
        tiling.barriers = tiling.stages * (qm_matmul_prepares_solo(op, &tiling) ? 1 : 2);
    }
    tiling.private_bytes = (uint32_t)qm_matmul_tile_layout(op, code, path, tiling.tile).bytes;
    tiling.working_set_bytes = (uint32_t)qm_min(UINT32_MAX, working_set(op, code, tiling.tile));
    return tiling;
}
