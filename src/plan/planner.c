#include "plan/planner.h"

const char *qm_guard(const qm_kernel *row, const qm_op_desc *op, const qm_limits *limits,
                     qm_tiling *tiling) {
    const qm_operand *first = &op->in[QM_FIRST_INPUT];
    if (row->unusable != NULL) {
        return row->unusable;
    }
    if (first->lanes != 0 && row->lanes != QM_EVERY_LAYOUT && row->lanes != first->lanes) {
        return "the weights are packed for another kernel";
    }
    if (row->depth_step != 0 && first->shape[0] % row->depth_step != 0) {
        return "the row length is not a multiple of its step";
    }
    if (row->alignment != 0 && !qm_operand_is_aligned(first, row->alignment)) {
        return "the weights are not aligned as it needs";
    }
    *tiling = row->schedule ? row->schedule->cut(op, row->code, limits) : (qm_tiling){.stages = 1};
    if (tiling->private_bytes > limits->private_bytes ||
        tiling->shared_bytes > limits->shared_bytes) {
        return "its smallest tile needs more scratch than there is";
    }
    return NULL;
}

static void note_rejection(qm_plan *plan, const qm_kernel *row, const char *reason) {
    if (plan != NULL && plan->rejection_count < QM_MAX_REJECTIONS) {
        plan->rejections[plan->rejection_count++] = (qm_rejection){row->name, reason};
    }
}

qm_status qm_plan_step(const qm_table *table, const qm_limits *limits, qm_step *step,
                       qm_plan *plan) {
    const qm_op_desc *op = &step->op;
    const size_t tokens = qm_op_batch(op);
    step->fallback = NULL;
    for (size_t i = table->starts[op->kind]; i < table->starts[op->kind + 1]; i++) {
        qm_kernel *row = &table->rows[i];
        if (row->type != QM_EVERY_TYPE && row->type != op->in[QM_FIRST_INPUT].type) {
            continue;
        }
        if (tokens < row->least_tokens && !row->for_other_cpus) {
            note_rejection(plan, row, "it is for larger batches");
            continue;
        }
        const char *reason = qm_guard(row, op, limits, &step->tiling);
        if (reason == NULL) {
            step->kernel = row;
            if (row->slow && step->fallback == NULL) {
                step->fallback = "there is none for this type";
            }
            return QM_OK;
        }
        note_rejection(plan, row, reason);
        if (!row->for_other_cpus && step->fallback == NULL) {
            step->fallback = reason;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "no kernel can launch: %s",
                   step->fallback ? step->fallback : "the device has none for this op");
}

static qm_launch launch_of(const qm_step *step) {
    return (qm_launch){.op.desc = &step->op, .code = step->kernel->code, .tiling = &step->tiling};
}

void qm_plan_sharing(qm_step *steps, size_t count, const qm_region *regions) {
    if (count < 2) {
        return;
    }
    qm_step *next = &steps[count - 1];
    const qm_step *before = next - 1;
    const qm_schedule *schedule = next->kernel->schedule;
    const qm_launch launches[2] = {launch_of(before), launch_of(next)};
    /* An empty op leaves nothing behind, and only worker 0 has seen what a solo op left. */
    if (schedule == NULL || schedule != before->kernel->schedule || schedule->can_follow == NULL ||
        qm_operand_elements(&before->op.out) == 0 || (before->tiling.solo && !next->tiling.solo) ||
        !schedule->can_follow(&launches[0], &launches[1])) {
        return;
    }
    for (const qm_step *other = before;; other--) {
        if (qm_ops_conflict(&other->op, &next->op, regions)) {
            return;
        }
        if (!other->tiling.follows) {
            break;
        }
    }
    next->tiling.follows = true;
    next->tiling.solo = before->tiling.solo;
}

void qm_plan_describe(const qm_table *table, const qm_limits *limits, const qm_step *step,
                      qm_plan *plan) {
    const qm_tiling *tiling = &step->tiling;
    const qm_operand *first = &step->op.in[QM_FIRST_INPUT];
    const qm_cost cost = qm_op_cost(&(qm_bound_op){.desc = &step->op});
    *plan = (qm_plan){
        .op = (qm_op_kind)step->op.kind,
        .label = step->label,
        .kernel = step->kernel->name,
        .fallback = step->fallback != NULL,
        .threads = tiling->solo ? 1 : limits->threads,
        .tile = tiling->tile,
        .register_tile = tiling->register_tile,
        .blocks_per_row =
            first->present ? first->shape[0] / qm_format_of(first->type)->block_size : 0,
        .stages = tiling->stages,
        .shared_bytes = tiling->shared_bytes,
        .private_bytes = tiling->private_bytes,
        .working_set_bytes = tiling->working_set_bytes,
        .bytes = cost.bytes,
        .operations = 2 * cost.multiply_adds,
        .intensity = cost.bytes ? 2 * (double)cost.multiply_adds / (double)cost.bytes : 0,
    };
    qm_step again = *step; /* a step does not keep its rejections */
    qm_plan_step(table, limits, &again, plan);
}
