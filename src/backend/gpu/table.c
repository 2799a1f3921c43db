/* An architecture's entries, and which of an entry's two programs a step takes. An entry's scratch
 * is the local memory of one work-group. */
#include "backend/gpu/gpu.h"
#include "op/attention.h"

#include <stdio.h>
#include <stdlib.h>

enum { FLOAT_TOKENS = 4, MANY_QUERIES = 128, FRAGMENT_QUERIES = 16 };

static const qm_gpu_tile vectors[] = {
    {2, {128, 8, 4, 1, .resident_groups = 4}},
    {0, {128, 8, 1, 2}},
};

bool qm_gpu_is_whole_quads(const qm_operand *operand) {
    return qm_operand_is_aligned(operand, 16) && qm_operand_row_bytes(operand) % 16 == 0;
}

static bool is_aligned_f16(const qm_operand *cache) {
    return cache->type == QM_TYPE_F16 && qm_gpu_is_whole_quads(cache);
}

static bool has_aligned_f16_cache(const qm_op_desc *attention) {
    return is_aligned_f16(&attention->in[QM_ATTENTION_KEYS]) &&
           is_aligned_f16(&attention->in[QM_ATTENTION_VALUES]);
}

size_t qm_gpu_layout_of(const qm_step *step) {
    const qm_op_desc *op = &step->op;
    bool best = false;
    if (op->kind == QM_OP_ATTENTION) {
        best = has_aligned_f16_cache(op);
    } else if (step->kernel->activations.block_size != 0) {
        best = op->in[QM_MATMUL_WEIGHTS].lanes != 0;
    } else if (qm_op_is_matmul(op->kind) && !step->kernel->slow) {
        best = qm_operand_is_aligned(&op->in[QM_MATMUL_WEIGHTS],
                                     qm_format_of(op->in[QM_MATMUL_WEIGHTS].type)->block_bytes);
    }
    return best ? QM_GPU_BEST_LAYOUT : QM_GPU_ANY_LAYOUT;
}

const qm_gpu_recipe *qm_gpu_recipe_of(const qm_step *step) {
    const qm_gpu_kernel *kernel = step->kernel->code;
    return &kernel->recipes[qm_gpu_layout_of(step)];
}

/* Gives the entry the next of the device's kernels. */
static qm_status add_entry(qm_gpu *gpu, qm_kernel *entry, qm_gpu_recipe any, qm_gpu_recipe best) {
    qm_gpu_kernel *kernel = &gpu->kernels[gpu->device->table.count];
    kernel->recipes[QM_GPU_ANY_LAYOUT] = any;
    kernel->recipes[QM_GPU_BEST_LAYOUT] = best;
    for (size_t i = 0; i < QM_GPU_LAYOUTS; i++) {
        atomic_init(&kernel->tested[i], false);
    }
    atomic_init(&kernel->was_refused, false);
    entry->code = kernel;
    entry->schedule = &qm_gpu_schedule;
    entry->lanes = QM_EVERY_LAYOUT;
    entry->bits_vary = true;
    return qm_table_add(&gpu->device->table, entry);
}

static const char *lacks_whole_quads(const qm_op_desc *op, const void *code) {
    (void)code;
    return qm_gpu_is_whole_quads(&op->in[QM_MATMUL_WEIGHTS]) ? NULL
                                                             : "it is for rows of whole 16 bytes";
}

/* A tile has two buffers if they fit. */
static qm_gpu_recipe product_recipe(const qm_gpu *gpu, qm_gpu_body body, qm_type type,
                                    const qm_gpu_tile *tile) {
    qm_gpu_recipe recipe = qm_gpu_recipe_for(body, gpu->arch);
    recipe.type = type;
    recipe.lanes = 1;
    recipe.shape = tile->shape;
    recipe.shape.buffers = 2;
    if (qm_gpu_local_bytes(&recipe) > gpu->device->limits.private_bytes) {
        recipe.shape.buffers = 1;
    }
    return recipe;
}

static qm_status add_product(qm_gpu *gpu, qm_op_kind op, const qm_format *format, qm_gpu_body body,
                             const qm_gpu_tile *tile) {
    qm_kernel entry = {
        .op = op,
        .type = format->type,
        .least_tokens = tile->least_tokens,
        .is_tuned = body != QM_GPU_GEMV && tile[1].shape.threads == 0,
    };
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s/%s%u", gpu->arch->name, qm_op_name(op),
             format->name, body == QM_GPU_GEMV ? "vector" : "tile", tile->shape.tokens);
    qm_gpu_recipe plain = product_recipe(gpu, body, format->type, tile);
    if (body == QM_GPU_HALF_GEMM) {
        entry.declines = lacks_whole_quads;
        entry.depth_step = 8;
        entry.roundoff = format->type == QM_TYPE_BF16 ? 0x1p-8F : 0x1p-11F;
        return add_entry(gpu, &entry, plain, plain);
    }
    const uint32_t bytes = format->block_bytes;
    entry.alignment = (uint32_t)qm_min(4, bytes & -bytes); /* which contiguous blocks have */
    entry.activations = (qm_activation_format){QM_GPU_PIECE, .rotated = format->rotated};
    plain.alignment = entry.alignment;
    qm_gpu_recipe packed = plain;
    packed.lanes = QM_GPU_LANES;
    packed.alignment = 4;
    return add_entry(gpu, &entry, plain, packed);
}

static qm_status add_rounding_products(qm_gpu *gpu, qm_op_kind op, const qm_format *format) {
    const bool is_quantized = format->block_size > 1;
    const qm_gpu_tile *tile = gpu->arch->products;
    for (; format->type != QM_TYPE_F32 && tile->shape.threads != 0; tile++) {
        QM_TRY(add_product(gpu, op, format, is_quantized ? QM_GPU_GEMM : QM_GPU_HALF_GEMM, tile));
    }
    for (size_t i = 0; is_quantized && i < QM_COUNT(vectors); i++) {
        QM_TRY(add_product(gpu, op, format, QM_GPU_GEMV, &vectors[i]));
    }
    return QM_OK;
}

/* This is a float type's entry for few tokens, and a quantized type's last resort. */
static qm_status add_float_product(qm_gpu *gpu, qm_op_kind op, const qm_format *format) {
    qm_kernel entry = {.op = op, .type = format->type, .slow = format->block_size > 1};
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s/float",
             entry.slow ? "generic" : gpu->arch->name, qm_op_name(op), format->name);
    qm_gpu_recipe any = qm_gpu_recipe_for(QM_GPU_FLOAT_PRODUCT, gpu->arch);
    any.type = format->type;
    any.shape.rows = any.shape.threads / any.subgroup;
    any.shape.tokens = FLOAT_TOKENS;
    qm_gpu_recipe best = any;
    if (!entry.slow) {
        best.lanes = 1;
        best.alignment = format->block_bytes;
    }
    return add_entry(gpu, &entry, any, best);
}

static qm_status add_lookup(qm_gpu *gpu, const qm_format *format) {
    qm_kernel entry = {.op = QM_OP_GET_ROWS, .type = format->type};
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s", gpu->arch->name, qm_op_name(entry.op),
             format->name);
    qm_gpu_recipe recipe = qm_gpu_recipe_for(QM_GPU_GET_ROWS, gpu->arch);
    recipe.type = format->type;
    return add_entry(gpu, &entry, recipe, recipe);
}

static qm_status add_entries_for_type(qm_gpu *gpu, const qm_format *format) {
    for (qm_op_kind op = QM_OP_MATMUL; op <= QM_OP_MATMUL_ID; op++) {
        QM_TRY(add_rounding_products(gpu, op, format));
        QM_TRY(add_float_product(gpu, op, format));
    }
    return add_lookup(gpu, format);
}

/* Each sequence costs a whole tile, so a batch of many that generate is better left to others. */
static const char *does_not_suit_tiles(const qm_op_desc *op, const void *code) {
    const qm_gpu_shape *shape = &((const qm_gpu_kernel *)code)->recipes[0].shape;
    const qm_operand *keys = &op->in[QM_ATTENTION_KEYS];
    const size_t sequences = qm_attention_sequences(op);
    if (!has_aligned_f16_cache(op)) {
        return "it is for an aligned F16 cache";
    }
    if (qm_max(keys->shape[0], op->out.shape[0]) > (size_t)shape->step_pieces * QM_GPU_PIECE) {
        return "it is for shorter heads";
    }
    if (sequences > 1 &&
        qm_operand_rows(&op->out) < FRAGMENT_QUERIES * keys->shape[2] * sequences) {
        return "it is for more tokens in each sequence";
    }
    return NULL;
}

static qm_status add_tiled_attention(qm_gpu *gpu, const qm_gpu_tile *tile) {
    qm_kernel entry = {.op = QM_OP_ATTENTION,
                       .type = QM_EVERY_TYPE,
                       .least_tokens = tile->least_tokens,
                       .declines = does_not_suit_tiles,
                       .needs_whole_pages = true,
                       .roundoff = 0x1p-11F};
    snprintf(entry.name, sizeof entry.name, "%s/attention/head%u", gpu->arch->name,
             tile->shape.step_pieces * QM_GPU_PIECE);
    qm_gpu_recipe recipe = qm_gpu_recipe_for(QM_GPU_TILED_ATTENTION, gpu->arch);
    recipe.shape = tile->shape;
    return add_entry(gpu, &entry, recipe, recipe);
}

static qm_status add_attention(qm_gpu *gpu, uint32_t queries, uint32_t least_queries) {
    qm_kernel entry = {.op = QM_OP_ATTENTION,
                       .type = QM_EVERY_TYPE,
                       .least_tokens = least_queries,
                       .needs_whole_pages = true};
    snprintf(entry.name, sizeof entry.name, "%s/attention/queries%u", gpu->arch->name, queries);
    qm_gpu_recipe any = qm_gpu_recipe_for(QM_GPU_ATTENTION, gpu->arch);
    any.shape.tokens = queries;
    qm_gpu_recipe aligned = any;
    aligned.alignment = 16;
    return add_entry(gpu, &entry, any, aligned);
}

static qm_status add_other_ops(qm_gpu *gpu) {
    static const struct {
        qm_op_kind op;
        qm_gpu_body body;
    } others[] = {
        {QM_OP_SET_ROWS, QM_GPU_SET_ROWS},
        {QM_OP_RMS_NORM, QM_GPU_RMS_NORM},
        {QM_OP_ROPE, QM_GPU_ROPE},
        {QM_OP_SWIGLU, QM_GPU_SWIGLU},
        {QM_OP_ADD, QM_GPU_ADD},
        {QM_OP_ROUTE, QM_GPU_ROUTE},
        {QM_OP_COPY, QM_GPU_COPY},
        {QM_OP_MIX_EXPERTS, QM_GPU_MIX_EXPERTS},
        {QM_OP_GATE, QM_GPU_GATE},
        {QM_OP_CONVOLVE, QM_GPU_CONVOLVE},
        {QM_OP_DELTA_RULE, QM_GPU_DELTA_RULE},
    };
    for (size_t i = 0; i < QM_COUNT(others); i++) {
        qm_kernel entry = {.op = others[i].op, .type = QM_EVERY_TYPE};
        snprintf(entry.name, sizeof entry.name, "%s/%s", gpu->arch->name, qm_op_name(entry.op));
        const qm_gpu_recipe recipe = qm_gpu_recipe_for(others[i].body, gpu->arch);
        QM_TRY(add_entry(gpu, &entry, recipe, recipe));
    }
    const qm_kernel task = {"generic/task", QM_OP_TASK, QM_EVERY_TYPE,
                            .unusable = "a GPU cannot run the host's functions"};
    return qm_table_add(&gpu->device->table, &task);
}

static size_t count_tiles(const qm_gpu_tile *tiles) {
    size_t count = 0;
    while (tiles != NULL && tiles[count].shape.threads != 0) {
        count++;
    }
    return count;
}

/* A type has at most these products for each of two ops, and a lookup. */
static size_t most_entries(const qm_gpu_arch *arch) {
    const size_t products = count_tiles(arch->products) + QM_COUNT(vectors) + 1;
    size_t entries = QM_OP_KINDS + count_tiles(arch->attention);
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        entries += 2 * products + 1;
    }
    return entries;
}

qm_status qm_gpu_make_table(qm_gpu *gpu) {
    gpu->kernels = calloc(most_entries(gpu->arch), sizeof *gpu->kernels);
    if (gpu->kernels == NULL) {
        return qm_out_of_memory();
    }
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        QM_TRY(add_entries_for_type(gpu, qm_format_at(i)));
    }
    for (size_t i = 0; i < count_tiles(gpu->arch->attention); i++) {
        QM_TRY(add_tiled_attention(gpu, &gpu->arch->attention[i]));
    }
    QM_TRY(add_attention(gpu, 8, MANY_QUERIES));
    QM_TRY(add_attention(gpu, 4, 0));
    return add_other_ops(gpu);
}
