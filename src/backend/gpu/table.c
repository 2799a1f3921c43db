/* An architecture's rows. A row's scratch is the local memory of one work-group. */
#include "backend/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

enum { FLOAT_TOKENS = 4, MANY_QUERIES = 128 };

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)limits;
    const qm_gpu_recipe *recipe = ((const qm_gpu_kernel *)code)->recipes;
    const qm_gpu_shape *shape = &recipe->shape;
    const uint32_t step = shape->step_pieces * QM_GPU_PIECE;
    qm_tiling tiling = {.stages = 1, .private_bytes = (uint32_t)qm_gpu_local_bytes(recipe)};
    switch (recipe->entry) {
    case QM_GPU_TILE_PRODUCT:
        tiling.tile = (qm_tile){shape->rows, shape->tokens, step};
        tiling.register_tile = (qm_tile){shape->crew_rows, shape->crew_tokens, QM_GPU_PIECE};
        break;
    case QM_GPU_VECTOR_PRODUCT:
        tiling.tile = (qm_tile){shape->rows, shape->tokens, shape->threads / shape->rows * step};
        tiling.register_tile = (qm_tile){1, shape->tokens, step};
        break;
    case QM_GPU_FLOAT_PRODUCT: {
        const uint32_t decoded = qm_type_block_size(recipe->type) > 1 ? QM_GPU_PIECE : 1;
        tiling.tile = (qm_tile){shape->rows, shape->tokens, recipe->subgroup * decoded};
        tiling.register_tile = (qm_tile){1, shape->tokens, decoded};
        break;
    }
    case QM_GPU_ATTENTION:
        tiling.tile = (qm_tile){shape->threads, shape->tokens, (uint32_t)op->out.shape[0]};
        break;
    default:
        tiling.tile.rows = 1;
    }
    tiling.working_set_bytes = tiling.private_bytes;
    return tiling;
}

/* The workspace holds the quantized activations and, for matmul_id, the batches of each expert. */
static bool can_follow(const qm_launch *first, const qm_launch *next) {
    const qm_op_desc *a = first->op.desc;
    const qm_op_desc *b = next->op.desc;
    const bool same_batches =
        qm_operands_equal(&a->in[QM_MATMUL_IDS], &b->in[QM_MATMUL_IDS]) &&
        a->in[QM_MATMUL_WEIGHTS].shape[2] == b->in[QM_MATMUL_WEIGHTS].shape[2] &&
        first->tiling->tile.tokens == next->tiling->tile.tokens;
    return a->kind == b->kind && qm_operands_equal(&a->in[QM_MATMUL_X], &b->in[QM_MATMUL_X]) &&
           qm_format_of(a->in[QM_MATMUL_WEIGHTS].type)->rotated ==
               qm_format_of(b->in[QM_MATMUL_WEIGHTS].type)->rotated &&
           (a->kind == QM_OP_MATMUL || same_batches);
}

static const qm_schedule integer_schedule = {.cut = cut, .can_follow = can_follow};
static const qm_schedule float_schedule = {.cut = cut};

/* Gives the row the next of the device's kernels. */
static qm_status add_row(qm_gpu *gpu, qm_kernel *row, qm_gpu_recipe any, qm_gpu_recipe best) {
    qm_gpu_kernel *kernel = &gpu->kernels[gpu->device->table.count];
    kernel->recipes[QM_GPU_ANY_LAYOUT] = any;
    kernel->recipes[QM_GPU_BEST_LAYOUT] = best;
    for (size_t i = 0; i < QM_GPU_LAYOUTS; i++) {
        atomic_init(&kernel->tested[i], false);
    }
    row->code = kernel;
    row->schedule = qm_gpu_is_integer_product(&any) ? &integer_schedule : &float_schedule;
    row->lanes = QM_EVERY_LAYOUT;
    row->bits_vary = true;
    return qm_table_add(&gpu->device->table, row);
}

static qm_status add_integer_product(qm_gpu *gpu, qm_op_kind op, const qm_format *format,
                                     const qm_gpu_product *product) {
    const uint32_t bytes = format->block_bytes;
    qm_kernel row = {
        .op = op,
        .type = format->type,
        .least_tokens = product->least_tokens,
        .alignment = (uint32_t)qm_min(4, bytes & -bytes), /* which contiguous blocks have */
        .activations = {.block_size = QM_GPU_PIECE, .rotated = format->rotated},
    };
    snprintf(row.name, sizeof row.name, "%s/%s/%s/%s", gpu->arch->name, qm_op_name(op),
             format->name, product->name);
    const qm_gpu_recipe plain = {product->entry, format->type, 1, row.alignment, 0, product->shape};
    qm_gpu_recipe packed = plain;
    packed.lanes = gpu->arch->lanes;
    packed.alignment = 4;
    return add_row(gpu, &row, plain, packed);
}

/* For a quantized type this is the last resort, and for a float type the only row. */
static qm_status add_decoding_row(qm_gpu *gpu, qm_op_kind op, const qm_format *format) {
    const bool lookup = op == QM_OP_GET_ROWS;
    qm_kernel row = {.op = op, .type = format->type, .slow = !lookup && format->block_size > 1};
    snprintf(row.name, sizeof row.name, "%s/%s/%s%s", row.slow ? "generic" : gpu->arch->name,
             qm_op_name(op), format->name, lookup ? "" : "/float");
    qm_gpu_recipe any =
        qm_gpu_recipe_for(lookup ? QM_GPU_GET_ROWS : QM_GPU_FLOAT_PRODUCT, gpu->arch->subgroup);
    any.type = format->type;
    if (!lookup) {
        any.shape.rows = any.shape.threads / any.subgroup;
        any.shape.tokens = FLOAT_TOKENS;
    }
    qm_gpu_recipe best = any;
    if (!lookup && !row.slow) {
        best.lanes = 1;
        best.alignment = format->block_bytes;
    }
    return add_row(gpu, &row, any, best);
}

static qm_status add_rows_for_type(qm_gpu *gpu, const qm_format *format) {
    for (qm_op_kind op = QM_OP_MATMUL; op <= QM_OP_MATMUL_ID; op++) {
        const qm_gpu_product *product = gpu->arch->products;
        for (; format->block_size > 1 && product->name != NULL; product++) {
            QM_TRY(add_integer_product(gpu, op, format, product));
        }
        QM_TRY(add_decoding_row(gpu, op, format));
    }
    return add_decoding_row(gpu, QM_OP_GET_ROWS, format);
}

static qm_status add_attention(qm_gpu *gpu, uint32_t queries, uint32_t least_queries) {
    qm_kernel row = {.op = QM_OP_ATTENTION, .type = QM_EVERY_TYPE, .least_tokens = least_queries};
    snprintf(row.name, sizeof row.name, "%s/attention/queries%u", gpu->arch->name, queries);
    qm_gpu_recipe any = qm_gpu_recipe_for(QM_GPU_ATTENTION, gpu->arch->subgroup);
    any.shape.tokens = queries;
    qm_gpu_recipe aligned = any;
    aligned.alignment = 16;
    return add_row(gpu, &row, any, aligned);
}

static qm_status add_other_ops(qm_gpu *gpu) {
    static const struct {
        qm_op_kind op;
        qm_gpu_entry entry;
    } others[] = {
        {QM_OP_SET_ROWS, QM_GPU_SET_ROWS}, {QM_OP_RMS_NORM, QM_GPU_RMS_NORM},
        {QM_OP_ROPE, QM_GPU_ROPE},         {QM_OP_SWIGLU, QM_GPU_SWIGLU},
        {QM_OP_ADD, QM_GPU_ADD},           {QM_OP_ROUTE, QM_GPU_ROUTE},
        {QM_OP_COPY, QM_GPU_COPY},         {QM_OP_MIX_EXPERTS, QM_GPU_MIX_EXPERTS},
    };
    for (size_t i = 0; i < QM_COUNT(others); i++) {
        qm_kernel row = {.op = others[i].op, .type = QM_EVERY_TYPE};
        snprintf(row.name, sizeof row.name, "%s/%s", gpu->arch->name, qm_op_name(row.op));
        const qm_gpu_recipe recipe = qm_gpu_recipe_for(others[i].entry, gpu->arch->subgroup);
        QM_TRY(add_row(gpu, &row, recipe, recipe));
    }
    const qm_kernel task = {"generic/task", QM_OP_TASK, QM_EVERY_TYPE,
                            .unusable = "a GPU cannot run the host's functions"};
    return qm_table_add(&gpu->device->table, &task);
}

static size_t most_rows(const qm_gpu_arch *arch) {
    size_t products = 1;
    for (const qm_gpu_product *product = arch->products; product->name != NULL; product++) {
        products++;
    }
    size_t rows = QM_OP_KINDS;
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        rows += 2 * products + 1;
    }
    return rows;
}

qm_status qm_gpu_make_table(qm_gpu *gpu) {
    gpu->kernels = calloc(most_rows(gpu->arch), sizeof *gpu->kernels);
    if (gpu->kernels == NULL) {
        return qm_out_of_memory();
    }
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        QM_TRY(add_rows_for_type(gpu, qm_format_at(i)));
    }
    QM_TRY(add_attention(gpu, 8, MANY_QUERIES));
    QM_TRY(add_attention(gpu, 4, 0));
    return add_other_ops(gpu);
}
