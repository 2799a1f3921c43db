/* One stage of one product: its columns, their batches and their quantized activations. matmul.h
 * explains the terms. */
#include "stage/matmul.h"

enum { ACTIVATIONS_PER_TILE = 1 << 13, RADIX = 256 };

bool qm_stage_find(const qm_launch *launch, uint8_t *shared_scratch, size_t index,
                   qm_stage *stage) {
    const qm_op_desc *op = launch->op.desc;
    const qm_tiling *tiling = launch->tiling;
    const size_t columns = qm_operand_rows(&op->out);
    const size_t depth = op->in[QM_MATMUL_WEIGHTS].shape[0];
    /* Even empty rows have a stage, which writes their zero products. */
    const size_t depth_stages = qm_div_up(qm_max(1, depth), tiling->stage_depth);
    const size_t first_column = index / depth_stages * tiling->stage_columns;
    const size_t first_element = index % depth_stages * tiling->stage_depth;
    if (first_column >= columns) {
        return false;
    }
    const qm_stage_layout layout =
        qm_matmul_stage_layout(op, launch->code, tiling->stage_columns, tiling->stage_depth);
    uint8_t *scratch = shared_scratch + tiling->shared_offset;
    *stage = (qm_stage){
        .launch = launch,
        .sharing = qm_matmul_sharing(op),
        .first_column = first_column,
        .columns = qm_min(tiling->stage_columns, columns - first_column),
        .first_element = first_element,
        .elements = qm_min(tiling->stage_depth, depth - first_element),
        .batch_count = (uint32_t *)(scratch + layout.batch_count),
        .batches = (qm_batch *)(scratch + layout.batches),
        .sorted = (uint64_t *)(scratch + layout.sorted),
        .sorting_room = (uint64_t *)(scratch + layout.sorting_room),
        .activations = scratch + layout.activations,
        .activation_stride = layout.activation_stride,
    };
    return true;
}

/* Where a column is in dimensions 1 to 3 of the output. */
typedef struct position {
    size_t i1, i2, i3;
} position;

/* A matmul's columns are numbered so that those of one weight matrix are consecutive. A matmul_id's
 * are numbered so that those of one row of x are. */
static position position_of(const qm_stage *s, size_t column) {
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
static void sort_by_matrix(const qm_stage *s, size_t matrices) {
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

static qm_status sort_columns(const qm_stage *s) {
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
        const uint8_t *of_token =
            op->in[QM_MATMUL_IDS] + at.i2 * op->desc->in[QM_MATMUL_IDS].stride[1];
        const int32_t id = ((const int32_t *)of_token)[at.i1];
        QM_TRY(qm_check_index(QM_INDEX_EXPERT, id, experts));
        s->sorted[i] = (uint64_t)id << 32 | i;
    }
    sort_by_matrix(s, experts);
    return QM_OK;
}

/* A matrix with more columns than a tile has tokens gets several batches, which keeps the tiles
 * alike in size. */
static qm_status make_batches(const qm_stage *s) {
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

static uint8_t *activations_of(const qm_stage *s, size_t column) {
    const size_t row = s->sharing == 1 ? column - s->first_column
                                       : column / s->sharing - s->first_column / s->sharing;
    return s->activations + row * s->activation_stride;
}

static void quantize_row(const qm_stage *s, size_t x_row) {
    const qm_bound_op *op = &s->launch->op;
    const qm_matmul_code *code = s->launch->code;
    const size_t column = x_row * s->sharing;
    const position at = position_of(s, column);
    const size_t offset = qm_operand_at(&op->desc->in[QM_MATMUL_X], at.i1, at.i2, at.i3);
    const float *x = (const float *)(op->in[QM_MATMUL_X] + offset);
    if (code != NULL) {
        code->quantize(&code->activations, x + s->first_element, s->elements,
                       activations_of(s, column));
    } else {
        __builtin_memcpy(activations_of(s, column), x + s->first_element, s->elements * sizeof *x);
    }
}

static size_t x_rows_of(const qm_stage *s) {
    return (s->first_column + s->columns - 1) / s->sharing + 1 - s->first_column / s->sharing;
}

static size_t x_rows_per_tile(const qm_stage *s) {
    return qm_div_up(ACTIVATIONS_PER_TILE, qm_max(1, s->elements));
}

size_t qm_stage_preparing_tiles(const qm_stage *stage) {
    return qm_div_up(x_rows_of(stage), x_rows_per_tile(stage));
}

qm_status qm_stage_prepare(const qm_stage *stage, size_t tile) {
    QM_TRY(tile == 0 ? make_batches(stage) : QM_OK);
    const size_t per_tile = x_rows_per_tile(stage);
    const size_t end = qm_min(x_rows_of(stage), (tile + 1) * per_tile);
    for (size_t row = tile * per_tile; row < end && stage->elements > 0; row++) {
        quantize_row(stage, stage->first_column / stage->sharing + row);
    }
    return QM_OK;
}

qm_column qm_stage_column(const qm_stage *stage, const qm_batch *batch, size_t token) {
    const qm_bound_op *op = &stage->launch->op;
    const qm_operand *out = &op->desc->out;
    const size_t column = stage->first_column + (uint32_t)stage->sorted[batch->first + token];
    const position at = position_of(stage, column);
    return (qm_column){
        .activations = activations_of(stage, column),
        .out = (float *)(op->out + qm_operand_at(out, at.i1, at.i2, at.i3)),
        .out_row = (at.i3 * out->shape[2] + at.i2) * out->shape[1] + at.i1,
    };
}
