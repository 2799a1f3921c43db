/* An architecture's entries. An entry's scratch is the local memory of one work-group. */
#include "backend/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

enum { FLOAT_TOKENS = 4, MANY_QUERIES = 128 };

/* Gives the entry the next of the device's kernels. */
static qm_status add_entry(qm_gpu *gpu, qm_kernel *entry, qm_gpu_recipe any, qm_gpu_recipe best) {
    qm_gpu_kernel *kernel = &gpu->kernels[gpu->device->table.count];
    kernel->recipes[QM_GPU_ANY_LAYOUT] = any;
    kernel->recipes[QM_GPU_BEST_LAYOUT] = best;
    for (size_t i = 0; i < QM_GPU_LAYOUTS; i++) {
        atomic_init(&kernel->tested[i], false);
    }
    entry->code = kernel;
    entry->schedule = &qm_gpu_schedule;
    entry->lanes = QM_EVERY_LAYOUT;
    entry->bits_vary = true;
    return qm_table_add(&gpu->device->table, entry);
}

static qm_status add_integer_product(qm_gpu *gpu, qm_op_kind op, const qm_format *format,
                                     const qm_gpu_product *product) {
    const uint32_t bytes = format->block_bytes;
    qm_kernel entry = {
        .op = op,
        .type = format->type,
        .least_tokens = product->least_tokens,
        .alignment =
            (uint32_t)qm_min(4, bytes & -bytes), /* contiguous blocks are this well aligned */
        .activations = {.block_size = QM_GPU_PIECE, .rotated = format->rotated},
    };
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s/%s", gpu->arch->name, qm_op_name(op),
             format->name, product->name);
    const qm_gpu_recipe plain = {product->body, format->type, 1, entry.alignment, 0,
                                 product->shape};
    qm_gpu_recipe packed = plain;
    packed.lanes = gpu->arch->lanes;
    packed.alignment = 4;
    return add_entry(gpu, &entry, plain, packed);
}

/* For a quantized type this is the last resort, and for a float type the only entry. */
static qm_status add_dequantizing_entry(qm_gpu *gpu, qm_op_kind op, const qm_format *format) {
    const bool lookup = op == QM_OP_GET_ROWS;
    qm_kernel entry = {.op = op, .type = format->type, .slow = !lookup && format->block_size > 1};
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s%s", entry.slow ? "generic" : gpu->arch->name,
             qm_op_name(op), format->name, lookup ? "" : "/float");
    qm_gpu_recipe any =
        qm_gpu_recipe_for(lookup ? QM_GPU_GET_ROWS : QM_GPU_FLOAT_PRODUCT, gpu->arch->subgroup);
    any.type = format->type;
    if (!lookup) {
        any.shape.rows = any.shape.threads / any.subgroup;
        any.shape.tokens = FLOAT_TOKENS;
    }
    qm_gpu_recipe best = any;
    if (!lookup && !entry.slow) {
        best.lanes = 1;
        best.alignment = format->block_bytes;
    }
    return add_entry(gpu, &entry, any, best);
}

static qm_status add_entries_for_type(qm_gpu *gpu, const qm_format *format) {
    for (qm_op_kind op = QM_OP_MATMUL; op <= QM_OP_MATMUL_ID; op++) {
        const qm_gpu_product *product = gpu->arch->products;
        for (; format->block_size > 1 && product->name != NULL; product++) {
            QM_TRY(add_integer_product(gpu, op, format, product));
        }
        QM_TRY(add_dequantizing_entry(gpu, op, format));
    }
    return add_dequantizing_entry(gpu, QM_OP_GET_ROWS, format);
}

static qm_status add_attention(qm_gpu *gpu, uint32_t queries, uint32_t least_queries) {
    qm_kernel entry = {.op = QM_OP_ATTENTION,
                       .type = QM_EVERY_TYPE,
                       .least_tokens = least_queries,
                       .needs_whole_pages = true};
    snprintf(entry.name, sizeof entry.name, "%s/attention/queries%u", gpu->arch->name, queries);
    qm_gpu_recipe any = qm_gpu_recipe_for(QM_GPU_ATTENTION, gpu->arch->subgroup);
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
        const qm_gpu_recipe recipe = qm_gpu_recipe_for(others[i].body, gpu->arch->subgroup);
        QM_TRY(add_entry(gpu, &entry, recipe, recipe));
    }
    const qm_kernel task = {"generic/task", QM_OP_TASK, QM_EVERY_TYPE,
                            .unusable = "a GPU cannot run the host's functions"};
    return qm_table_add(&gpu->device->table, &task);
}

static size_t most_entries(const qm_gpu_arch *arch) {
    size_t products = 1;
    for (const qm_gpu_product *product = arch->products; product->name != NULL; product++) {
        products++;
    }
    size_t entries = QM_OP_KINDS;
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
    QM_TRY(add_attention(gpu, 8, MANY_QUERIES));
    QM_TRY(add_attention(gpu, 4, 0));
    return add_other_ops(gpu);
}
