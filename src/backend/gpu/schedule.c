/* How a GPU's kernels cut their ops, and which fusions they can do. With few tokens, a pass takes
 * as long as its chain of launches, so it pays to shorten that. */
#include "backend/gpu/gpu.h"
#include "op/attention.h"

enum {
    PADDED_LENGTH = QM_GPU_PADDING * QM_GPU_PIECE,
    ATTENTION_GROUPS_PER_UNIT = 4,
    MOST_SPLITS = 64,
    MOST_DEPTH_SPLITS = 8,
    LEAST_SPLIT_STEPS = 2,
};

/* An entry's two programs differ only in how they read, so either will do here. */
static const qm_gpu_recipe *recipe_of(const void *code) {
    return ((const qm_gpu_kernel *)code)->recipes;
}

size_t qm_gpu_count_batches(const qm_op_desc *op, size_t batch_tokens) {
    const qm_operand *out = &op->out;
    if (op->kind == QM_OP_MATMUL) {
        return qm_div_up(out->shape[1], batch_tokens) * out->shape[2] * out->shape[3];
    }
    const size_t tokens = qm_operand_rows(out);
    if (op->kind == QM_OP_ATTENTION) {
        return qm_div_up(tokens / qm_max(1, op->in[QM_ATTENTION_KEYS].shape[2]), batch_tokens);
    }
    /* Each expert that is used may leave one batch partly empty. */
    const size_t experts = qm_min(op->in[QM_MATMUL_WEIGHTS].shape[2], tokens);
    return qm_max(1, (tokens + experts * (batch_tokens - 1)) / batch_tokens);
}

/* The work-groups that share the positions of one query. Only the device knows the positions, so
 * this is chosen for a full cache. */
static uint32_t attention_splits(const qm_op_desc *op, const qm_gpu_shape *shape, uint32_t units) {
    const size_t kv_heads = op->in[QM_ATTENTION_KEYS].shape[2];
    const size_t groups = qm_gpu_count_batches(op, shape->tokens) * kv_heads;
    const size_t chunks = qm_div_up(qm_attention_capacity(op), QM_GPU_CHUNK);
    const size_t wanted = (size_t)ATTENTION_GROUPS_PER_UNIT * units / qm_max(1, groups);
    return (uint32_t)qm_clamp(wanted, 1, qm_min(chunks, MOST_SPLITS));
}

/* As many as it takes to give each unit the work-groups that it can hold. */
static uint32_t depth_splits(const qm_op_desc *op, const qm_gpu_shape *shape, size_t step,
                             uint32_t units) {
    const size_t tiles =
        qm_gpu_count_batches(op, shape->tokens) * qm_div_up(op->out.shape[0], shape->rows);
    const size_t wanted = units * qm_max(1, shape->resident_groups) / qm_max(1, tiles);
    const size_t most = op->in[QM_MATMUL_WEIGHTS].shape[0] / (LEAST_SPLIT_STEPS * step);
    return (uint32_t)qm_max(1, qm_min(wanted, qm_min(most, MOST_DEPTH_SPLITS)));
}

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    const qm_gpu_recipe *recipe = recipe_of(code);
    const qm_gpu_shape *shape = &recipe->shape;
    const uint32_t step = shape->step_pieces * QM_GPU_PIECE;
    qm_tiling tiling = {.stages = 1, .private_bytes = (uint32_t)qm_gpu_local_bytes(recipe)};
    switch (recipe->body) {
    case QM_GPU_GEMM:
    case QM_GPU_HALF_GEMM: {
        const uint32_t piece = recipe->body == QM_GPU_GEMM ? QM_GPU_PIECE : QM_GPU_PIECE / 2;
        tiling.tile = (qm_tile){shape->rows, shape->tokens, shape->step_pieces * piece};
        tiling.register_tile = (qm_tile){shape->crew_rows, shape->crew_tokens, piece};
        tiling.stages = depth_splits(op, shape, tiling.tile.depth, limits->threads);
        break;
    }
    case QM_GPU_GEMV:
        tiling.tile = (qm_tile){shape->rows, shape->tokens, shape->threads / shape->rows * step};
        tiling.register_tile = (qm_tile){1, shape->tokens, step};
        break;
    case QM_GPU_FLOAT_PRODUCT: {
        const uint32_t dequantized = qm_type_block_size(recipe->type) > 1 ? QM_GPU_PIECE : 1;
        tiling.tile = (qm_tile){shape->rows, shape->tokens, recipe->subgroup * dequantized};
        tiling.register_tile = (qm_tile){1, shape->tokens, dequantized};
        break;
    }
    case QM_GPU_ATTENTION:
    case QM_GPU_TILED_ATTENTION:
        tiling.tile = (qm_tile){QM_GPU_CHUNK, shape->tokens, (uint32_t)op->out.shape[0]};
        tiling.stages = attention_splits(op, shape, limits->threads);
        break;
    default:
        tiling.tile.rows = 1;
    }
    tiling.working_set_bytes = tiling.private_bytes;
    return tiling;
}

static bool is_gemv(const qm_launch *launch) {
    return recipe_of(launch->code)->body == QM_GPU_GEMV;
}

qm_gpu_body qm_gpu_rounding_of(const qm_gpu_recipe *product) {
    if (qm_gpu_is_integer_product(product)) {
        return qm_format_of(product->type)->rotated ? QM_GPU_ROTATE_AND_QUANTIZE : QM_GPU_QUANTIZE;
    }
    if (product->body == QM_GPU_HALF_GEMM) {
        return product->type == QM_TYPE_BF16 ? QM_GPU_ROUND_TO_BF16 : QM_GPU_ROUND_TO_F16;
    }
    return QM_GPU_BODIES;
}

/* The workspace holds the rounded activations and, for matmul_id, the batches of each expert. A
 * product that is split needs the rest of it for itself. */
static bool can_share_input(const qm_launch *first, const qm_launch *next) {
    const qm_gpu_recipe *a = recipe_of(first->code);
    const qm_gpu_recipe *b = recipe_of(next->code);
    const bool same_batches = first->op.desc->in[QM_MATMUL_WEIGHTS].shape[2] ==
                                  next->op.desc->in[QM_MATMUL_WEIGHTS].shape[2] &&
                              a->shape.tokens == b->shape.tokens;
    return qm_gpu_rounding_of(a) != QM_GPU_BODIES &&
           qm_gpu_rounding_of(a) == qm_gpu_rounding_of(b) && first->tiling->stages == 1 &&
           next->tiling->stages == 1 && (next->op.desc->kind == QM_OP_MATMUL || same_batches);
}

/* Whether each work-group of the op's last launch writes a run of whole pieces. */
static bool writes_whole_pieces(const qm_launch *launch) {
    const qm_op_desc *op = launch->op.desc;
    switch (op->kind) {
    case QM_OP_RMS_NORM:
        return op->out.shape[0] % QM_GPU_PIECE == 0;
    case QM_OP_ATTENTION:
        return launch->tiling->stages > 1;
    default:
        return op->kind == QM_OP_SWIGLU || op->kind == QM_OP_GATE;
    }
}

/* The product must need nothing else in the workspace, and no padding or rotation. */
static bool takes_plain_pieces(const qm_launch *product) {
    const qm_gpu_recipe *recipe = recipe_of(product->code);
    const qm_op_desc *op = product->op.desc;
    const qm_operand *x = &op->in[QM_MATMUL_X];
    return is_gemv(product) && !qm_format_of(recipe->type)->rotated &&
           (op->kind == QM_OP_MATMUL || recipe->shape.tokens == 1) && x->offset % 16 == 0 &&
           x->shape[0] % PADDED_LENGTH == 0;
}

/* A launch that is over too soon to fill the device, and uses no workspace. */
static bool is_light(const qm_launch *launch) {
    const qm_op_desc *op = launch->op.desc;
    return (op->kind == QM_OP_ROPE || op->kind == QM_OP_SET_ROWS) &&
           qm_operand_elements(&op->in[QM_FIRST_INPUT]) > 0;
}

static bool can_fuse(qm_fusion fusion, const qm_launch *first, const qm_launch *next) {
    switch (fusion) {
    case QM_FUSION_SHARED_INPUT:
        return can_share_input(first, next);
    case QM_FUSION_ADD_EPILOGUE:
        return is_gemv(first);
    case QM_FUSION_QUANTIZE_EPILOGUE:
        return writes_whole_pieces(first) && takes_plain_pieces(next);
    case QM_FUSION_CONCURRENT:
        return is_light(first) && is_light(next);
    default:
        return false;
    }
}

const qm_schedule qm_gpu_schedule = {.cut = cut, .can_fuse = can_fuse};
