#include "plan/fusion.h"

const char *qm_fusion_name(qm_fusion fusion) {
    static const char *const names[QM_FUSIONS] = {
        [QM_FUSION_SHARED_INPUT] = "shared input",
        [QM_FUSION_ADD_EPILOGUE] = "add epilogue",
        [QM_FUSION_QUANTIZE_EPILOGUE] = "quantize epilogue",
        [QM_FUSION_CONCURRENT] = "concurrent",
        [QM_FUSION_TILE_EPILOGUE] = "tile epilogue",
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

/* Whether a step could start while those since the last wait are still running. */
static bool is_independent(const qm_step *step, const qm_region *regions) {
    const qm_step *other = step - 1;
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
    if (product->kind != QM_OP_MATMUL || add->kind != QM_OP_ADD || add->in[QM_ADD_IDS].present ||
        runs_beside_previous(before)) {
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

/* Whether two products' tiles cover the same places in their outputs. */
static bool have_same_tiles(const qm_step *a, const qm_step *b) {
    const uint64_t *a_shape = a->op.in[QM_MATMUL_WEIGHTS].shape;
    const uint64_t *b_shape = b->op.in[QM_MATMUL_WEIGHTS].shape;
    return has_same_input(&a->op, &b->op) && a_shape[1] == b_shape[1] && a_shape[2] == b_shape[2] &&
           a_shape[3] == b_shape[3] && a->tiling.tile.rows == b->tiling.tile.rows &&
           a->tiling.tile.tokens == b->tiling.tile.tokens;
}

/* Whether an elementwise op shares with an earlier step only what both use in the same place. */
static bool meets_only_in_place(const qm_op_desc *op, const qm_op_desc *earlier,
                                const qm_region *regions) {
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        for (size_t j = 0; j < QM_OP_OPERANDS; j++) {
            const qm_operand *ours = &op->operands[i];
            const qm_operand *theirs = &earlier->operands[j];
            const bool in_place = qm_operands_equal(ours, theirs) &&
                                  (j == QM_OUT || qm_is_elementwise(earlier->kind));
            if ((i == QM_OUT || j == QM_OUT) && !in_place &&
                qm_operands_overlap(ours, theirs, regions)) {
                return false;
            }
        }
    }
    return true;
}

static const qm_step *head_of_group(const qm_step *step) {
    while (step->tiling.fusion != QM_FUSION_NONE) {
        step--;
    }
    return step;
}

static bool can_follow_each_tile(const qm_step *step, const qm_region *regions) {
    const qm_step *head = head_of_group(step - 1);
    bool can = step->op.out.shape[0] == head->op.out.shape[0] &&
               qm_operand_rows(&step->op.out) == qm_operand_rows(&head->op.out);
    for (const qm_step *earlier = head; earlier < step; earlier++) {
        can = can && meets_only_in_place(&step->op, &earlier->op, regions) &&
              (earlier->tiling.fusion == QM_FUSION_TILE_EPILOGUE || have_same_tiles(head, earlier));
    }
    return can;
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
    case QM_FUSION_TILE_EPILOGUE:
        return can_follow_each_tile(step, regions);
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

/* Where a fused step's shared scratch would start. */
static size_t shared_offset_for(qm_fusion fusion, const qm_tiling *before) {
    return before->shared_offset + (fusion == QM_FUSION_CONCURRENT ? before->shared_bytes : 0);
}

static qm_fusion choose_fusion(const qm_step *step, const qm_limits *limits,
                               const qm_region *regions) {
    /* After a tile epilogue only another can follow, which is up to the products' schedule. */
    const bool after_epilogue = step[-1].tiling.fusion == QM_FUSION_TILE_EPILOGUE;
    const qm_step *asked = after_epilogue ? head_of_group(step - 1) : step - 1;
    const qm_schedule *schedule = asked->kernel->schedule;
    const qm_launch first = launch_of(asked);
    const qm_launch next = launch_of(step);
    qm_fusion fusion = after_epilogue ? QM_FUSION_TILE_EPILOGUE : QM_FUSION_NONE + 1;
    for (; schedule->can_fuse != NULL && fusion < QM_FUSIONS; fusion++) {
        const size_t shared_bytes =
            shared_offset_for(fusion, &step[-1].tiling) + step->tiling.shared_bytes;
        if (shared_bytes <= limits->shared_bytes && schedule->can_fuse(fusion, &first, &next) &&
            keeps_results(fusion, step, regions)) {
            return fusion;
        }
    }
    return QM_FUSION_NONE;
}

/* On a team, the step becomes part of the phases of its group's head, which pass the barriers. */
static void join_group(qm_step *head, qm_step *step) {
    step->tiling.shared_offset = (uint32_t)shared_offset_for(step->tiling.fusion, &step[-1].tiling);
    const bool is_epilogue = step->tiling.fusion == QM_FUSION_TILE_EPILOGUE;
    const bool solo = head->tiling.solo && (is_epilogue || step->tiling.solo);
    if (head->tiling.solo && !solo) {
        head->tiling.barriers = step->tiling.barriers;
    }
    step->tiling.barriers = 0;
    for (qm_step *member = head; member <= step; member++) {
        member->tiling.solo = solo;
        if (is_epilogue && member > head) { /* each of the head's tiles now includes this one's */
            member->tiling.tiles = 0;
        }
    }
}

void qm_plan_fusion(qm_step *steps, size_t count, const qm_limits *limits,
                    const qm_region *regions) {
    if (count < 2 || !can_take_part(&steps[count - 2]) || !can_take_part(&steps[count - 1])) {
        return;
    }
    qm_step *step = &steps[count - 1];
    if (step->kernel->schedule->run == NULL) { /* a GPU's ops stay launches of their own */
        step->tiling.fusion = choose_fusion(step, limits, regions);
        return;
    }
    qm_step *head = &steps[head_of_group(step - 1) - steps];
    if (step - head < QM_MOST_OPS_IN_PHASE) {
        step->tiling.fusion = choose_fusion(step, limits, regions);
    }
    if (step->tiling.fusion != QM_FUSION_NONE) {
        join_group(head, step);
    }
}
