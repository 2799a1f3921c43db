/* The schedules of the recurrent ops. A tile takes some columns through all the tokens, in order.
 * Columns do not affect each other, so neither the tiles nor the batch change a bit. */
#include "op/recurrence.h"
#include "stage/schedule.h"
#include "stage/vector_code.h"

enum {
    SOLO_ELEMENTS = 1 << 15,
    CONVOLUTION_COLUMNS = 1024,
    DELTA_COLUMNS = 64, /* with the usual 128 rows, this much of a state stays in L1 */
};

static qm_tiling cut_into(size_t columns, size_t tiles, size_t elements, const qm_limits *limits) {
    const bool solo = limits->threads == 1 || tiles <= 1 || elements <= SOLO_ELEMENTS;
    return (qm_tiling){
        .tile = {.rows = (uint32_t)columns},
        .stages = 1,
        .tiles = (uint32_t)tiles,
        .barriers = !solo,
        .solo = solo,
    };
}

/* The slots are checked first, so that a bad one leaves every state as it was. */
static qm_status describe(const qm_group *group, qm_phase *phase) {
    const qm_launch *launch = &group->launches[0];
    if (group->phase == 0) {
        QM_TRY(qm_op_def_of(launch->op.desc)->check_indices(&launch->op));
        *phase = (qm_phase){QM_PHASE_TILES, launch->tiling->solo, launch->tiling->tiles};
    }
    return QM_OK;
}

static float *floats_at(const qm_bound_op *op, size_t operand, size_t i1, size_t i2, size_t i3) {
    const qm_operand *view = &op->desc->operands[operand];
    return (float *)(op->operands[operand] + qm_operand_at(view, i1, i2, i3));
}

static size_t row_stride(const qm_bound_op *op, size_t operand) {
    return op->desc->operands[operand].stride[1] / sizeof(float);
}

static qm_tiling cut_convolution(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)code;
    const size_t channels = op->out.shape[0];
    const size_t most = qm_min(CONVOLUTION_COLUMNS, channels / limits->threads);
    const size_t columns = qm_even_part(channels, most, QM_MOST_LANES);
    return cut_into(columns, qm_div_up(channels, columns), qm_operand_elements(&op->out), limits);
}

static void convolve_columns(const qm_launch *launch, size_t first, size_t count) {
    const qm_bound_op *op = &launch->op;
    const qm_vector_code *code = launch->code;
    for (size_t token = 0; token < op->desc->out.shape[1]; token++) {
        const qm_state_move move = qm_state_move_of(op, QM_CONVOLVE_SLOTS, token);
        const size_t stride = row_stride(op, QM_CONVOLVE_STATE);
        code->convolve(&(qm_convolution_call){
            .state = {floats_at(op, QM_CONVOLVE_STATE, 0, move.from, 0) + first, stride,
                      floats_at(op, QM_CONVOLVE_STATE, 0, move.to, 0) + first, stride,
                      op->desc->in[QM_CONVOLVE_STATE].shape[1], count},
            .x = floats_at(op, QM_CONVOLVE_X, token, 0, 0) + first,
            .taps = floats_at(op, QM_CONVOLVE_TAPS, 0, 0, 0) + first,
            .tap_stride = row_stride(op, QM_CONVOLVE_TAPS),
            .out = floats_at(op, QM_OUT, token, 0, 0) + first,
        });
    }
}

static qm_status run_convolution(qm_worker *worker, const qm_group *group) {
    const qm_launch *launch = &group->launches[0];
    const size_t columns = launch->tiling->tile.rows;
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        const size_t first = tile * columns;
        convolve_columns(launch, first, qm_min(columns, launch->op.desc->out.shape[0] - first));
    }
    return QM_OK;
}

/* With few tokens the time goes into memory, which is fastest in whole rows. With many, a tile's
 * part of the state moves to scratch, where its rows do not crowd the same sets of L1. */
static qm_tiling cut_delta(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    enum { FEW_TOKENS = 4 };
    (void)code;
    const size_t size = qm_max(1, op->out.shape[0]);
    const size_t key_size = op->in[QM_DELTA_KEYS].shape[0];
    const size_t columns = op->out.shape[2] <= FEW_TOKENS ? size : qm_min(size, DELTA_COLUMNS);
    qm_tiling tiling = cut_into(columns, qm_div_up(size, columns) * op->out.shape[1],
                                qm_operand_elements(&op->out) * key_size, limits);
    const size_t bytes = columns * key_size * sizeof(float);
    if (op->out.shape[2] > FEW_TOKENS && bytes <= limits->private_bytes) {
        tiling.private_bytes = tiling.working_set_bytes = (uint32_t)bytes;
    }
    return tiling;
}

/* Whether the next token overwrites this token's state, which then need not be stored. */
static bool is_handed_on(const qm_bound_op *op, size_t token) {
    if (token + 1 == op->desc->out.shape[2]) {
        return false;
    }
    const qm_state_move next = qm_state_move_of(op, QM_DELTA_SLOTS, token + 1);
    return next.from == next.to && next.from == qm_state_move_of(op, QM_DELTA_SLOTS, token).to;
}

static void update_columns(const qm_launch *launch, size_t head, size_t first, size_t count,
                           float *scratch) {
    const qm_bound_op *op = &launch->op;
    const qm_vector_code *code = launch->code;
    const qm_operand *keys = &op->desc->in[QM_DELTA_KEYS];
    const size_t key_head = head % keys->shape[1];
    const size_t stride = row_stride(op, QM_DELTA_STATE);
    bool from_scratch = false;
    for (size_t token = 0; token < op->desc->out.shape[2]; token++) {
        const qm_state_move move = qm_state_move_of(op, QM_DELTA_SLOTS, token);
        const bool to_scratch = scratch != NULL && is_handed_on(op, token);
        const float *from = floats_at(op, QM_DELTA_STATE, 0, head, move.from) + first;
        float *to = floats_at(op, QM_DELTA_STATE, 0, head, move.to) + first;
        code->delta_rule(&(qm_delta_call){
            .state = {from_scratch ? scratch : from, from_scratch ? count : stride,
                      to_scratch ? scratch : to, to_scratch ? count : stride, keys->shape[0],
                      count},
            .query = floats_at(op, QM_DELTA_QUERIES, key_head, token, 0),
            .key = floats_at(op, QM_DELTA_KEYS, key_head, token, 0),
            .value = floats_at(op, QM_DELTA_VALUES, head, token, 0) + first,
            .log_decay = floats_at(op, QM_DELTA_GATES, token, 0, 0)[head],
            .rate = floats_at(op, QM_DELTA_GATES, token, 1, 0)[head],
            .scale = op->desc->scale,
            .out = floats_at(op, QM_OUT, head, token, 0) + first,
        });
        from_scratch = to_scratch;
    }
}

static qm_status run_delta(qm_worker *worker, const qm_group *group) {
    const qm_launch *launch = &group->launches[0];
    const size_t size = launch->op.desc->out.shape[0];
    const size_t columns = launch->tiling->tile.rows;
    const size_t tiles_in_head = qm_div_up(size, columns);
    float *scratch = launch->tiling->private_bytes > 0 ? (float *)worker->private_scratch : NULL;
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        const size_t first = tile % tiles_in_head * columns;
        update_columns(launch, tile / tiles_in_head, first, qm_min(columns, size - first), scratch);
    }
    return QM_OK;
}

const qm_schedule qm_convolution_schedule = {cut_convolution, describe, run_convolution};
const qm_schedule qm_delta_schedule = {cut_delta, describe, run_delta};
