/* The stages of matmul and matmul_id. matmul.h explains the terms. */
#include "stage/matmul.h"

enum { SOLO_ACTIVATIONS = 1 << 14, ACTIVATIONS_PER_TILE = 1 << 13, RADIX = 256 };

/* How much of each strip of its first tile a worker prefetches. Worker 0 still has the previous op
 * to finish, while the others are idle. */
enum { BUSY_PREFETCH_BYTES = 384, IDLE_PREFETCH_BYTES = 8192 };

typedef struct stage {
    const qm_launch *launch;
    qm_matmul_path path;
    size_t sharing;
    size_t first_column;
    size_t columns;
    size_t first_element;
    size_t elements;

    /* These point into shared scratch. An entry of `sorted` has the index of a weight matrix in its
     * high 32 bits, and in its low ones a column, counted from `first_column`. */
    uint32_t *batch_count;
    qm_batch *batches;
    uint64_t *sorted;
    uint64_t *sorting_room;
    uint8_t *activations;
    size_t activation_stride;
} stage;

/* Where a column is in dimensions 1 to 3 of the output. */
typedef struct position {
    size_t i1, i2, i3;
} position;

/* A matmul's columns are numbered so that those of one weight matrix are consecutive. A matmul_id's
 * are numbered so that those of one row of x are. */
static position position_of(const stage *s, size_t column) {
    const qm_op_desc *op = s->launch->op.desc;
    if (op->kind == QM_OP_MATMUL_ID) {
        const size_t inputs = op->in[QM_MATMUL_X].shape[1];
        const size_t x_row = column / s->sharing;
        return (position){column % s->sharing * inputs + x_row % inputs, x_row / inputs, 0};
    }
    if (column < op->out.shape[1]) {
        return (position){column, 0, 0};
    }
    const uint64_t *matrices = op->in[QM_MATMUL_WEIGHTS].shape;
    const size_t repeats2 = op->out.shape[2] / matrices[2];
    const size_t repeats3 = op->out.shape[3] / matrices[3];
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an empty output has no columns */
    const size_t slice = column / op->out.shape[1];
    const size_t matrix = slice / (repeats2 * repeats3);
    return (position){
        .i1 = column % op->out.shape[1],
        .i2 = matrix % matrices[2] * repeats2 + slice % repeats2,
        .i3 = matrix / matrices[2] * repeats3 + slice / repeats2 % repeats3,
    };
}

/* A radix sort. It is stable, so each expert's tokens stay in order. */
static void sort_by_matrix(const stage *s, size_t matrices) {
    for (uint32_t shift = 32; shift < 64 && (matrices - 1) >> (shift - 32) != 0; shift += 8) {
        uint32_t starts[RADIX + 1] = {0};
        for (size_t i = 0; i < s->columns; i++) {
            starts[(s->sorted[i] >> shift) % RADIX + 1]++;
        }
        for (size_t digit = 0; digit < RADIX; digit++) {
            starts[digit + 1] += starts[digit];
        }
        for (size_t i = 0; i < s->columns; i++) {
            s->sorting_room[starts[(s->sorted[i] >> shift) % RADIX]++] = s->sorted[i];
        }
        __builtin_memcpy(s->sorted, s->sorting_room, s->columns * sizeof *s->sorted);
    }
}

static qm_status sort_columns(const stage *s) {
    const qm_bound_op *op = &s->launch->op;
    if (op->desc->kind == QM_OP_MATMUL) {
        const size_t per_matrix = qm_op_batch(op->desc);
        for (size_t i = 0; i < s->columns; i++) {
            s->sorted[i] = (uint64_t)((s->first_column + i) / per_matrix) << 32 | i;
        }
        return QM_OK;
    }
    const size_t experts = op->desc->in[QM_MATMUL_WEIGHTS].shape[2];
    for (size_t i = 0; i < s->columns; i++) {
        const position at = position_of(s, s->first_column + i);
        const int32_t id =
            ((const int32_t *)(op->in[QM_MATMUL_IDS] +
                               at.i2 * op->desc->in[QM_MATMUL_IDS].stride[1]))[at.i1];
        QM_TRY(qm_check_index(QM_INDEX_EXPERT, id, experts));
        s->sorted[i] = (uint64_t)id << 32 | i;
    }
    sort_by_matrix(s, experts);
    return QM_OK;
}

/* A matrix with more columns than a tile has tokens gets several batches, which keeps the tiles
 * alike in size. */
static qm_status make_batches(const stage *s) {
    QM_TRY(sort_columns(s));
    uint32_t count = 0;
    for (uint32_t i = 0; i < s->columns; i++) {
        const uint32_t matrix = (uint32_t)(s->sorted[i] >> 32);
        if (count == 0 || s->batches[count - 1].matrix != matrix ||
            s->batches[count - 1].count == s->launch->tiling->tile.tokens) {
            s->batches[count++] = (qm_batch){.matrix = matrix, .first = i};
        }
        s->batches[count - 1].count++;
    }
    *s->batch_count = count;
    return QM_OK;
}

static uint8_t *activations_of(const stage *s, size_t column) {
    const size_t row = s->sharing == 1 ? column - s->first_column
                                       : column / s->sharing - s->first_column / s->sharing;
    return s->activations + row * s->activation_stride;
}

static void quantize_row(const stage *s, size_t x_row) {
    const qm_bound_op *op = &s->launch->op;
    const qm_matmul_code *code = s->launch->code;
    const size_t column = x_row * s->sharing;
    const position at = position_of(s, column);
    const float *x = (const float *)(op->in[QM_MATMUL_X] + qm_operand_at(&op->desc->in[QM_MATMUL_X],
                                                                         at.i1, at.i2, at.i3));
    if (code != NULL) {
        code->quantize(&code->activations, x + s->first_element, s->elements,
                       activations_of(s, column));
    } else {
        __builtin_memcpy(activations_of(s, column), x + s->first_element, s->elements * sizeof *x);
    }
}

static qm_status prepare(qm_worker *worker, const stage *s) {
    const size_t first_row = s->first_column / s->sharing;
    const size_t rows = (s->first_column + s->columns - 1) / s->sharing + 1 - first_row;
    const size_t rows_per_tile = qm_div_up(ACTIVATIONS_PER_TILE, qm_max(1, s->elements));
    QM_TRY(
        qm_phase_begin(worker, s->launch->tiling->solo || rows * s->elements <= SOLO_ACTIVATIONS));
    for (size_t tile = 0; qm_phase_claim(worker, qm_div_up(rows, rows_per_tile), &tile);) {
        if (tile == 0) {
            QM_TRY(make_batches(s));
        }
        const size_t end = qm_min(rows, (tile + 1) * rows_per_tile);
        for (size_t row = tile * rows_per_tile; row < end && s->elements > 0; row++) {
            quantize_row(s, first_row + row);
        }
    }
    return QM_OK;
}

/* The planner chose GEMM for the average expert's number of tokens. An expert with too few takes
 * GEMV instead. */
static qm_matmul_path path_for(const stage *s, const qm_batch *batch) {
    const qm_matmul_code *code = s->launch->code;
    const bool sparse = s->path == QM_PATH_GEMM && s->launch->op.desc->kind == QM_OP_MATMUL_ID &&
                        batch->count < code->gemm_least_tokens;
    return sparse ? QM_PATH_GEMV : s->path;
}

/* Computes a tile's sums in scratch, then copies them to the output. If an earlier stage covered
 * part of the depth, the sums start from what it left in the output. */
static void run_tile(const stage *s, const qm_batch *batch, qm_matmul_tile *tile, float **out) {
    const qm_bound_op *op = &s->launch->op;
    const size_t row_bytes = tile->rows * sizeof(float);
    tile->matrix = op->in[QM_MATMUL_WEIGHTS] + qm_matrix_offset(tile->weights, batch->matrix);
    tile->tokens = batch->count;
    __builtin_memset(tile->sums, 0,
                     qm_round_up(batch->count, 2) * tile->sums_per_token * sizeof(float));
    for (size_t t = 0; t < batch->count; t++) {
        const size_t column = s->first_column + (uint32_t)s->sorted[batch->first + t];
        const position at = position_of(s, column);
        tile->x[t] = activations_of(s, column);
        out[t] = (float *)(op->out + qm_operand_at(&op->desc->out, at.i1, at.i2, at.i3)) +
                 tile->first_row;
        if (s->first_element > 0) {
            __builtin_memcpy(tile->sums + t * tile->sums_per_token, out[t], row_bytes);
        }
    }
    if (batch->count % 2 != 0) {
        tile->x[batch->count] = tile->x[batch->count - 1];
    }
    qm_matmul_tile_run(tile, path_for(s, batch));
    for (size_t t = 0; t < batch->count; t++) {
        __builtin_memcpy(out[t], tile->sums + t * tile->sums_per_token, row_bytes);
    }
}

/* A worker's progress in claiming the tiles of a stage, which are numbered batch by batch. */
typedef struct claims {
    qm_worker *worker;
    const stage *stage;
    size_t row_tiles;
    bool early;            /* the next tile has been claimed already */
    const qm_batch *batch; /* of the latest claim; NULL once there are no more */
    size_t first_row;
} claims;

static void claim(claims *c) {
    size_t index = 0;
    const bool found = qm_phase_claim(c->worker, *c->stage->batch_count * c->row_tiles, &index);
    c->batch = found ? &c->stage->batches[index / c->row_tiles] : NULL;
    c->first_row = index % c->row_tiles * c->stage->launch->tiling->tile.rows;
}

static const uint8_t *packed_rows(const stage *s, size_t matrix, size_t first_row) {
    const qm_packing packing = qm_packing_of(&s->launch->op.desc->in[QM_MATMUL_WEIGHTS]);
    const size_t first_byte = s->first_element / packing.block_size * packing.block_bytes;
    return s->launch->op.in[QM_MATMUL_WEIGHTS] + matrix * packing.matrix_bytes +
           first_row / packing.lanes * packing.panel_bytes + first_byte * packing.lanes;
}

static const uint8_t *claim_early(void *argument) {
    claims *c = argument;
    claim(c);
    c->early = true;
    return c->batch ? packed_rows(c->stage, c->batch->matrix, c->first_row) : NULL;
}

static bool next_tile(claims *c) {
    if (!c->early) {
        claim(c);
    }
    c->early = false;
    return c->batch != NULL;
}

static void multiply(qm_worker *worker, const stage *s) {
    const qm_op_desc *op = s->launch->op.desc;
    const qm_tile size = s->launch->tiling->tile;
    const qm_tile_layout layout = qm_matmul_tile_layout(op, s->launch->code, s->path, size);
    const size_t rows = op->in[QM_MATMUL_WEIGHTS].shape[1];
    claims c = {.worker = worker, .stage = s, .row_tiles = qm_div_up(rows, size.rows)};
    uint8_t *scratch = worker->private_scratch;
    qm_matmul_tile tile = {
        .weights = &op->in[QM_MATMUL_WEIGHTS],
        .code = s->launch->code,
        .first_element = s->first_element,
        .elements = s->elements,
        .kc = size.depth,
        .x = (const uint8_t **)(scratch + layout.x),
        .sums = (float *)(scratch + layout.sums),
        .sums_per_token = size.rows,
        .panels = scratch + layout.panels,
        .unpacked = scratch + layout.unpacked,
        .arrivals = &(qm_arrivals){.worker = worker},
        .claim_next = claim_early,
        .claims = &c,
    };
    while (next_tile(&c)) {
        tile.first_row = c.first_row;
        tile.rows = qm_min(size.rows, rows - c.first_row);
        run_tile(s, c.batch, &tile, (float **)(scratch + layout.out));
    }
}

/* A worker knows its first tile before the phase begins. Memory is idle while worker 0 finishes the
 * small ops before this one, so this prefetches the start of each of that tile's strips (see
 * gemv_packed()). */
static void prefetch_first_tile(const qm_worker *worker, const stage *s) {
    const qm_op_desc *op = s->launch->op.desc;
    const size_t tile_rows = s->launch->tiling->tile.rows;
    const size_t first_row = qm_phase_held_tile(worker) * tile_rows;
    if (op->kind != QM_OP_MATMUL || op->in[QM_MATMUL_WEIGHTS].lanes == 0 ||
        s->path != QM_PATH_GEMV || first_row + tile_rows > op->in[QM_MATMUL_WEIGHTS].shape[1]) {
        return;
    }
    const size_t strip_bytes =
        tile_rows / QM_GEMV_PANELS * qm_operand_row_bytes(&op->in[QM_MATMUL_WEIGHTS]);
    const size_t bytes =
        qm_min(strip_bytes, worker->index == 0 ? BUSY_PREFETCH_BYTES : IDLE_PREFETCH_BYTES);
    const uint8_t *weights = packed_rows(s, 0, first_row);
    for (size_t at = 0; at < bytes; at += QM_CACHE_LINE) {
        for (size_t strip = 0; strip < QM_GEMV_PANELS; strip++) {
            __builtin_prefetch(weights + strip * strip_bytes + at);
        }
    }
}

static qm_status run_stage(qm_worker *worker, const stage *s) {
    const qm_tiling *tiling = s->launch->tiling;
    if (tiling->fusion == QM_FUSION_SHARED_INPUT) {
        qm_phase_begin_beside(worker, tiling->solo);
    } else {
        prefetch_first_tile(worker, s);
        QM_TRY(prepare(worker, s));
        QM_TRY(qm_phase_begin(worker, tiling->solo));
    }
    if (!qm_phase_sits_out(worker)) {
        multiply(worker, s);
    }
    return QM_OK;
}

static qm_status run(qm_worker *worker, const qm_launch *launch, qm_matmul_path path) {
    const qm_op_desc *op = launch->op.desc;
    const qm_tiling *tiling = launch->tiling;
    const qm_stage_layout layout =
        qm_matmul_stage_layout(op, launch->code, tiling->stage_columns, tiling->stage_depth);
    uint8_t *scratch = worker->shared_scratch;
    stage s = {
        .launch = launch,
        .path = path,
        .sharing = qm_matmul_sharing(op),
        .batch_count = (uint32_t *)(scratch + layout.batch_count),
        .batches = (qm_batch *)(scratch + layout.batches),
        .sorted = (uint64_t *)(scratch + layout.columns),
        .sorting_room = (uint64_t *)(scratch + layout.sorting_room),
        .activations = scratch + layout.activations,
        .activation_stride = layout.activation_stride,
    };
    const size_t columns = qm_operand_rows(&op->out);
    const size_t depth = op->in[QM_MATMUL_WEIGHTS].shape[0];
    for (; s.first_column < columns; s.first_column += s.columns) {
        s.columns = qm_min(tiling->stage_columns, columns - s.first_column);
        s.first_element = 0;
        do { /* runs once even for empty rows, to write their zero products */
            s.elements = qm_min(tiling->stage_depth, depth - s.first_element);
            QM_TRY(run_stage(worker, &s));
            s.first_element += s.elements;
        } while (s.first_element < depth);
    }
    return QM_OK;
}

static bool same_activations(const qm_matmul_code *a, const qm_matmul_code *b) {
    const qm_activation_format *x = &a->activations;
    const qm_activation_format *y = &b->activations;
    return a->lanes == b->lanes && a->activation_bytes == b->activation_bytes &&
           x->block_size == y->block_size && x->rotated == y->rotated &&
           x->group_size == y->group_size && x->code_bias == y->code_bias &&
           x->has_mins == y->has_mins;
}

/* Whether `next` would put in shared scratch just what `first` leaves there. */
static bool can_fuse(qm_fusion fusion, const qm_launch *first, const qm_launch *next) {
    const qm_op_desc *a = first->op.desc;
    const qm_op_desc *b = next->op.desc;
    return fusion == QM_FUSION_SHARED_INPUT && same_activations(first->code, next->code) &&
           a->in[QM_MATMUL_WEIGHTS].shape[2] == b->in[QM_MATMUL_WEIGHTS].shape[2] &&
           a->in[QM_MATMUL_WEIGHTS].shape[3] == b->in[QM_MATMUL_WEIGHTS].shape[3] &&
           first->tiling->stages == 1 && next->tiling->stages == 1 &&
           first->tiling->tile.tokens == next->tiling->tile.tokens;
}

static qm_tiling cut_gemv(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_GEMV, limits);
}

static qm_tiling cut_gemm(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_GEMM, limits);
}

static qm_tiling cut_dma(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_DMA, limits);
}

static qm_tiling cut_dequantizing(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_DEQUANTIZING, limits);
}

static qm_status run_gemv(qm_worker *worker, const qm_launch *launch) {
    return run(worker, launch, QM_PATH_GEMV);
}

static qm_status run_gemm(qm_worker *worker, const qm_launch *launch) {
    return run(worker, launch, QM_PATH_GEMM);
}

static qm_status run_dma(qm_worker *worker, const qm_launch *launch) {
    return run(worker, launch, QM_PATH_DMA);
}

static qm_status run_dequantizing(qm_worker *worker, const qm_launch *launch) {
    return run(worker, launch, QM_PATH_DEQUANTIZING);
}

const qm_schedule qm_gemv_schedule = {cut_gemv, run_gemv, can_fuse};
const qm_schedule qm_gemm_schedule = {cut_gemm, run_gemm, can_fuse};
const qm_schedule qm_dma_schedule = {cut_dma, run_dma, can_fuse};
const qm_schedule qm_dequantizing_schedule = {cut_dequantizing, run_dequantizing, NULL};
