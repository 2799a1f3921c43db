#include "plan/fusion.h"

const char *qm_fusion_name(qm_fusion fusion) {
    static const char *const names[QM_FUSIONS] = {
        [QM_FUSION_SHARED_INPUT] = "shared input",
        [QM_FUSION_ADD_EPILOGUE] = "add epilogue",
        [QM_FUSION_QUANTIZE_EPILOGUE] = "quantize epilogue",
        [QM_FUSION_CONCURRENT] = "concurrent",
    };
    return names[fusion];
}

const qm_operand *qm_fusion_addend(const qm_op_desc *product, const qm_op_desc *add) {
    const bool product_is_a = qm_operands_equal(&product->out, &add->in[QM_ADD_A]);
    return &add->in[product_is_a ? QM_ADD_B : QM_ADD_A];
}

static bool runs_beside_previous(const qm_step *step) {
    return step->tiling.fusion == QM_FUSION_SHARED_INPUT ||
           step->tiling.fusion == QM_FUSION_CONCURRENT;
}

/* Whether a step could start while those since the last wait are still running. Only worker 0 has
 * waited for what came before a solo step, so the team cannot join that one. */
static bool is_independent(const qm_step *step, const qm_region *regions) {
    const qm_step *other = step - 1;
    if (other->tiling.solo && !step->tiling.solo) {
        return false;
    }
    for (; !qm_ops_conflict(&other->op, &step->op, regions); other--) {
        if (!runs_beside_previous(other)) {
            return true;
        }
    }
    return false;
}

static bool has_same_input(const qm_op_desc *first, const qm_op_desc *next) {
    return qm_op_is_matmul(first->kind) && first->kind == next->kind &&
           qm_operands_equal(&first->in[QM_MATMUL_X], &next->in[QM_MATMUL_X]) &&
           qm_operands_equal(&first->in[QM_MATMUL_IDS], &next->in[QM_MATMUL_IDS]);
}

/* The sums are written while the product still reads its inputs, and writes its other rows. */
static bool adds_to_product(const qm_step *before, const qm_op_desc *add,
                            const qm_region *regions) {
    const qm_op_desc *product = &before->op;
    if (product->kind != QM_OP_MATMUL || add->kind != QM_OP_ADD || runs_beside_previous(before)) {
        return false;
    }
    const bool takes_product = qm_operands_equal(&product->out, &add->in[QM_ADD_A]) ||
                               qm_operands_equal(&product->out, &add->in[QM_ADD_B]);
    return takes_product && qm_operand_rows(&product->out) == qm_operand_rows(&add->out) &&
           !qm_operands_overlap(&product->out, qm_fusion_addend(product, add), regions) &&
           !qm_operands_overlap(&product->in[QM_MATMUL_WEIGHTS], &add->out, regions) &&
           !qm_operands_overlap(&product->in[QM_MATMUL_X], &add->out, regions);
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

/* The two may cut the same floats into rows differently, as attention's heads make one row. */
static bool feeds_product(const qm_op_desc *first, const qm_op_desc *product) {
    const qm_operand *out = &first->out;
    const qm_operand *x = &product->in[QM_MATMUL_X];
    return qm_op_is_matmul(product->kind) && x->buffer == out->buffer && x->offset == out->offset &&
           x->type == out->type && qm_operand_elements(x) == qm_operand_elements(out) &&
           is_contiguous(x) && is_contiguous(out);
}

static bool keeps_results(qm_fusion fusion, const qm_step *step, const qm_region *regions) {
    const qm_step *before = step - 1;
    switch (fusion) {
    case QM_FUSION_SHARED_INPUT:
        return has_same_input(&before->op, &step->op) && is_independent(step, regions);
    case QM_FUSION_ADD_EPILOGUE:
        return adds_to_product(before, &step->op, regions);
    case QM_FUSION_QUANTIZE_EPILOGUE:
        return feeds_product(&before->op, &step->op);
    default:
        return is_independent(step, regions);
    }
}

static qm_launch launch_of(const qm_step *step) {
    return (qm_launch){.op.desc = &step->op, .code = step->kernel->code, .tiling = &step->tiling};
}

/* An empty op is never launched, so it can neither give nor take. */
static bool can_take_part(const qm_step *step) {
    return step->kernel->schedule != NULL && qm_operand_elements(&step->op.out) > 0;
}

void qm_plan_fusion(qm_step *steps, size_t count, const qm_region *regions) {
    if (count < 2 || !can_take_part(&steps[count - 2]) || !can_take_part(&steps[count - 1])) {
        return;
    }
    qm_step *step = &steps[count - 1];
    const qm_step *before = step - 1;
    const qm_schedule *schedule = step->kernel->schedule;
    if (schedule != before->kernel->schedule || schedule->can_fuse == NULL) {
        return;
    }
    const qm_launch first = launch_of(before);
    const qm_launch next = launch_of(step);
    for (qm_fusion fusion = QM_FUSION_NONE + 1; fusion < QM_FUSIONS; fusion++) {
        if (schedule->can_fuse(fusion, &first, &next) && keeps_results(fusion, step, regions)) {
            step->tiling.fusion = fusion;
            step->tiling.solo = before->tiling.solo;
            return;
        }
    }
}
