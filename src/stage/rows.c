/* The schedule of the ops that work row by row, or token by token. */
#include "op/packing.h"
#include "stage/schedule.h"
#include "stage/vector_code.h"

enum { SOLO_ELEMENTS = 1 << 14, TILE_ELEMENTS = 1 << 13, TILES_PER_WORKER = 2 };

/* Runs one item: a row of the output, or for RoPE and cache stores, a token. */
typedef qm_status (*item_fn)(const qm_bound_op *op, const qm_vector_code *code, size_t item);

static const float *input_row(const qm_bound_op *op, size_t input, size_t row) {
    return (const float *)(op->in[input] + qm_operand_row(&op->desc->in[input], row));
}

static float *output_row(const qm_bound_op *op, size_t row) {
    return (float *)(op->out + qm_operand_row(&op->desc->out, row));
}

static qm_status get_row(const qm_bound_op *op, const qm_vector_code *code, size_t token) {
    (void)code;
    const qm_operand *table = &op->desc->in[QM_GET_ROWS_TABLE];
    const int32_t id = ((const int32_t *)op->in[QM_GET_ROWS_IDS])[token];
    QM_TRY(qm_check_index(QM_INDEX_ROW, id, table->shape[1]));
    qm_dequantize_weights(table, op->in[QM_GET_ROWS_TABLE], (size_t)id, 0, table->shape[0],
                          output_row(op, token));
    return QM_OK;
}

static qm_status set_rows(const qm_bound_op *op, const qm_vector_code *code, size_t token) {
    const qm_operand *x = &op->desc->in[QM_SET_ROWS_X];
    const qm_operand *cache = &op->desc->out;
    const int32_t slot = ((const int32_t *)op->in[QM_SET_ROWS_SLOTS])[token];
    const size_t page_size = cache->shape[1];
    QM_TRY(qm_check_index(QM_INDEX_SLOT, slot, page_size * cache->shape[3]));
    for (size_t head = 0; head < x->shape[1]; head++) {
        const uint8_t *from = op->in[QM_SET_ROWS_X] + qm_operand_at(x, head, token, 0);
        uint8_t *to = op->out + qm_operand_at(cache, slot % page_size, head, slot / page_size);
        code->to_cache((const float *)from, x->shape[0], cache->type, to);
    }
    return QM_OK;
}

static qm_status rms_norm(const qm_bound_op *op, const qm_vector_code *code, size_t row) {
    code->rms_norm(input_row(op, QM_NORM_X, row), input_row(op, QM_NORM_GAIN, 0), op->desc->epsilon,
                   op->desc->out.shape[0], output_row(op, row));
    return QM_OK;
}

static qm_status rope(const qm_bound_op *op, const qm_vector_code *code, size_t token) {
    const qm_op_desc *desc = op->desc;
    const size_t heads = desc->out.shape[1];
    const size_t all_pairs = desc->in[QM_ROPE_FREQUENCIES].shape[0];
    const size_t gap = desc->rope_style == QM_ROPE_HALVES ? all_pairs : 0;
    const float position = (float)((const int32_t *)op->in[QM_ROPE_POSITIONS])[token];
    const uint8_t *x = op->in[QM_ROPE_X] + token * desc->in[QM_ROPE_X].stride[2];
    uint8_t *out = op->out + token * desc->out.stride[2];
    for (size_t first = 0; first < all_pairs; first += QM_ROPE_PAIRS) {
        const size_t pairs = qm_min(QM_ROPE_PAIRS, all_pairs - first);
        const size_t at = gap ? first : 2 * first;
        qm_angles angles;
        code->angles(input_row(op, QM_ROPE_FREQUENCIES, 0) + first, pairs, position, desc->scale,
                     &angles);
        for (size_t head = 0; head < heads; head++) {
            code->rotate((const float *)(x + head * desc->in[QM_ROPE_X].stride[1]) + at, &angles,
                         pairs, gap, (float *)(out + head * desc->out.stride[1]) + at);
        }
    }
    const size_t turned_bytes = 2 * all_pairs * sizeof(float);
    for (size_t head = 0; head < heads && x != out; head++) {
        __builtin_memcpy(out + head * desc->out.stride[1] + turned_bytes,
                         x + head * desc->in[QM_ROPE_X].stride[1] + turned_bytes,
                         desc->out.shape[0] * sizeof(float) - turned_bytes);
    }
    return QM_OK;
}

/* Some elements of one row. */
typedef struct row_part {
    size_t row;
    size_t first;
    size_t count;
} row_part;

static qm_status add_part(const qm_bound_op *op, const qm_vector_code *code, row_part part) {
    const qm_operand *ids = &op->desc->in[QM_ADD_IDS];
    const size_t b_rows = qm_operand_rows(&op->desc->in[QM_ADD_B]);
    size_t b_row = b_rows == 1 ? 0 : part.row;
    if (ids->present) {
        const uint8_t *of_token = op->in[QM_ADD_IDS] + part.row / ids->shape[0] * ids->stride[1];
        const int32_t id = ((const int32_t *)of_token)[part.row % ids->shape[0]];
        QM_TRY(qm_check_index(QM_INDEX_ROW, id, b_rows));
        b_row = (size_t)id;
    }
    code->add(input_row(op, QM_ADD_A, part.row) + part.first,
              input_row(op, QM_ADD_B, b_row) + part.first, part.count,
              output_row(op, part.row) + part.first);
    return QM_OK;
}

static qm_status gate_part(const qm_bound_op *op, const qm_vector_code *code, row_part part) {
    const qm_op_desc *desc = op->desc;
    const qm_operand *y = &desc->in[QM_GATE_Y];
    const bool is_swiglu = desc->kind == QM_OP_SWIGLU;
    qm_gate_call call = {
        .activation = is_swiglu ? QM_ACTIVATION_SILU : desc->activation,
        .scale = is_swiglu ? 1 : desc->scale,
        .soft_cap = desc->soft_cap,
        .every_y = 1,
        .x = input_row(op, QM_GATE_X, part.row) + part.first,
        .count = part.count,
        .out = output_row(op, part.row) + part.first,
    };
    if (y->present) {
        const float *row = input_row(op, QM_GATE_Y, qm_operand_rows(y) == 1 ? 0 : part.row);
        if (y->shape[0] == 1) {
            call.every_y = row[0];
        } else {
            call.y = row + part.first;
        }
    }
    code->gate(&call);
    return QM_OK;
}

static qm_status run_part(const qm_bound_op *op, const qm_vector_code *code, row_part part) {
    return (op->desc->kind == QM_OP_ADD ? add_part : gate_part)(op, code, part);
}

qm_status qm_run_elementwise(const qm_launch *launch, size_t row, size_t first, size_t count) {
    return run_part(&launch->op, launch->code, (row_part){row, first, count});
}

static qm_status elementwise(const qm_bound_op *op, const qm_vector_code *code, size_t row) {
    return run_part(op, code, (row_part){row, 0, op->desc->out.shape[0]});
}

/* An insertion sort that keeps the best few. Whatever the logits, NaNs too, the ids are valid. */
static qm_status route(const qm_bound_op *op, const qm_vector_code *code, size_t token) {
    (void)code;
    const float *logits = input_row(op, QM_ROUTE_LOGITS, token);
    int32_t *ids = (int32_t *)(op->out + qm_operand_row(&op->desc->out, token));
    const size_t used = op->desc->out.shape[0];
    for (size_t expert = 0; expert < op->desc->in[QM_ROUTE_LOGITS].shape[0]; expert++) {
        size_t slot = qm_min(expert, used);
        for (; slot > 0 && logits[expert] > logits[ids[slot - 1]]; slot--) {
            if (slot < used) {
                ids[slot] = ids[slot - 1];
            }
        }
        if (slot < used) {
            ids[slot] = (int32_t)expert;
        }
    }
    return QM_OK;
}

static qm_status mix_experts(const qm_bound_op *op, const qm_vector_code *code, size_t token) {
    const qm_op_desc *desc = op->desc;
    const float *logits = input_row(op, QM_MIX_LOGITS, token);
    const int32_t *ids =
        (const int32_t *)(op->in[QM_MIX_IDS] + qm_operand_row(&desc->in[QM_MIX_IDS], token));
    const size_t used = desc->in[QM_MIX_IDS].shape[0];
    float greatest = -__builtin_inff();
    for (size_t slot = 0; slot < used; slot++) {
        QM_TRY(qm_check_index(QM_INDEX_EXPERT, ids[slot], desc->in[QM_MIX_LOGITS].shape[0]));
        greatest = logits[ids[slot]] > greatest ? logits[ids[slot]] : greatest;
    }
    float total = 0;
    for (size_t slot = 0; slot < used; slot++) {
        total += code->exp(logits[ids[slot]] - greatest);
    }
    float *out = output_row(op, token);
    __builtin_memset(out, 0, desc->out.shape[0] * sizeof *out);
    for (size_t slot = 0; slot < used; slot++) {
        const float weight = code->exp(logits[ids[slot]] - greatest) / total;
        code->add_scaled(input_row(op, QM_MIX_X, token * used + slot), weight, desc->out.shape[0],
                         out);
    }
    return QM_OK;
}

static qm_status copy(const qm_bound_op *op, const qm_vector_code *code, size_t row) {
    (void)code;
    __builtin_memcpy(op->out + qm_operand_row(&op->desc->out, row),
                     op->in[QM_COPY_X] + qm_operand_row(&op->desc->in[QM_COPY_X], row),
                     qm_operand_row_bytes(&op->desc->out));
    return QM_OK;
}

static const item_fn item_functions[QM_OP_KINDS] = {
    [QM_OP_GET_ROWS] = get_row, [QM_OP_SET_ROWS] = set_rows,       [QM_OP_RMS_NORM] = rms_norm,
    [QM_OP_ROPE] = rope,        [QM_OP_SWIGLU] = elementwise,      [QM_OP_ADD] = elementwise,
    [QM_OP_ROUTE] = route,      [QM_OP_MIX_EXPERTS] = mix_experts, [QM_OP_COPY] = copy,
    [QM_OP_GATE] = elementwise,
};

static size_t item_count(const qm_op_desc *op) {
    const bool by_token = op->kind == QM_OP_ROPE || op->kind == QM_OP_SET_ROWS;
    return by_token ? op->in[QM_FIRST_INPUT].shape[2] : qm_operand_rows(&op->out);
}

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)code;
    const size_t items = qm_max(1, item_count(op));
    const size_t elements =
        qm_operand_elements(op->kind == QM_OP_GET_ROWS ? &op->out : &op->in[QM_FIRST_INPUT]);
    const size_t per_item = qm_max(1, elements / items);
    const size_t for_team = items / (TILES_PER_WORKER * limits->threads);
    const size_t per_tile = qm_even_part(items, qm_min(TILE_ELEMENTS / per_item, for_team), 1);
    const bool solo = limits->threads == 1 || items == 1 || elements <= SOLO_ELEMENTS;
    return (qm_tiling){
        .tile = {.rows = (uint32_t)per_tile},
        .stages = 1,
        .tiles = (uint32_t)qm_div_up(items, per_tile),
        .barriers = !solo,
        .solo = solo,
    };
}

static qm_status describe(const qm_group *group, qm_phase *phase) {
    const qm_launch *launch = &group->launches[0];
    if (group->phase == 0) {
        *phase = (qm_phase){QM_PHASE_TILES, launch->tiling->solo,
                            qm_div_up(item_count(launch->op.desc), launch->tiling->tile.rows)};
    }
    return QM_OK;
}

static qm_status run(qm_worker *worker, const qm_group *group) {
    const qm_launch *launch = &group->launches[0];
    const item_fn run_item = item_functions[launch->op.desc->kind];
    const size_t items = item_count(launch->op.desc);
    const size_t per_tile = launch->tiling->tile.rows;
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        for (size_t item = tile * per_tile; item < qm_min(items, (tile + 1) * per_tile); item++) {
            QM_TRY(run_item(&launch->op, launch->code, item));
        }
    }
    return QM_OK;
}

const qm_schedule *qm_vector_schedule_of(qm_op_kind kind) {
    static const qm_schedule by_rows = {cut, describe, run};
    switch (kind) {
    case QM_OP_ATTENTION:
        return &qm_attention_schedule;
    case QM_OP_CONVOLVE:
        return &qm_convolution_schedule;
    case QM_OP_DELTA_RULE:
        return &qm_delta_schedule;
    default:
        return item_functions[kind] != NULL ? &by_rows : NULL;
    }
}
