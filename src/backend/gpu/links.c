#include "backend/gpu/launches.h"

enum { PADDED_LENGTH = QM_GPU_PADDING * QM_GPU_PIECE };

static const qm_gpu_recipe *recipe_of(const qm_step *step) {
    return ((const qm_gpu_kernel *)step->kernel->code)->recipes;
}

static bool is_vector_product(const qm_step *step) {
    return recipe_of(step)->entry == QM_GPU_VECTOR_PRODUCT &&
           qm_operand_elements(&step->op.out) > 0;
}

static bool can_add(const qm_step *product, const qm_op_desc *add, const qm_region *regions) {
    const qm_op_desc *op = &product->op;
    if (op->kind != QM_OP_MATMUL || !is_vector_product(product) || product->tiling.follows ||
        add->kind != QM_OP_ADD) {
        return false;
    }
    const bool is_first = qm_operands_equal(&op->out, &add->in[0]);
    const qm_operand *term = &add->in[is_first];
    const bool has_all_rows = qm_operand_rows(&op->out) == qm_operand_rows(&add->out);
    return qm_operands_equal(&op->out, &add->in[!is_first]) && has_all_rows &&
           !qm_operands_overlap(&op->out, term, regions) &&
           !qm_operands_overlap(&op->in[0], &add->out, regions);
}

static bool is_contiguous(const qm_operand *operand) {
    uint64_t bytes = qm_operand_row_bytes(operand);
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        if (operand->shape[d] > 1 && operand->stride[d] != bytes) {
            return false;
        }
        bytes *= operand->shape[d];
    }
    return true;
}

/* Whether each work-group of the step's last launch writes a run of whole pieces. */
static bool writes_pieces(const qm_gpu *gpu, const qm_step *step) {
    switch (step->op.kind) {
    case QM_OP_RMS_NORM:
        return step->op.out.shape[0] % QM_GPU_PIECE == 0;
    case QM_OP_ATTENTION:
        return qm_gpu_attention_splits(gpu, &step->op, recipe_of(step)) > 1;
    default:
        return step->op.kind == QM_OP_SWIGLU;
    }
}

/* The product must need nothing else in the workspace, and no padding or rotation. */
static bool can_quantize(const qm_gpu *gpu, const qm_step *step, const qm_step *product) {
    const qm_operand *out = &step->op.out;
    const qm_operand *x = &product->op.in[1];
    if (!is_vector_product(product) || product->kernel->activations.rotated ||
        (product->op.kind == QM_OP_MATMUL_ID && recipe_of(product)->shape.tokens > 1)) {
        return false;
    }
    return x->buffer == out->buffer && x->offset == out->offset && x->offset % 16 == 0 &&
           qm_operand_elements(x) == qm_operand_elements(out) && qm_operand_elements(x) > 0 &&
           x->shape[0] % PADDED_LENGTH == 0 && is_contiguous(x) && is_contiguous(out) &&
           writes_pieces(gpu, step);
}

static bool is_light(const qm_op_desc *op) {
    return (op->kind == QM_OP_ROPE || op->kind == QM_OP_SET_ROWS) &&
           qm_operand_elements(&op->out) > 0 && qm_operand_elements(&op->in[0]) > 0;
}

/* Step i may start once the step `first` has, which waited for all before it. */
static bool can_overlap(const qm_routine *routine, size_t first, size_t i) {
    const qm_op_desc *op = &routine->steps[i].op;
    for (const qm_step *other = &routine->steps[first]; other < &routine->steps[i]; other++) {
        if (!is_light(&other->op) || qm_ops_conflict(&other->op, op, routine->regions)) {
            return false;
        }
    }
    return is_light(op);
}

qm_gpu_links qm_gpu_link(const qm_gpu *gpu, const qm_routine *routine, size_t i,
                         const qm_gpu_links *before) {
    const qm_step *step = &routine->steps[i];
    qm_gpu_links links = {
        .is_done = before->addition != NULL,
        .is_quantized = before->product != NULL,
        .overlapped = before->next_overlaps ? before->overlapped + 1 : 0,
    };
    if (i + 1 < routine->count) {
        const qm_step *next = step + 1;
        links.addition = can_add(step, &next->op, routine->regions) ? &next->op : NULL;
        links.product = can_quantize(gpu, step, next) ? &next->op : NULL;
        links.next_overlaps = can_overlap(routine, i - links.overlapped, i + 1);
    }
    return links;
}
