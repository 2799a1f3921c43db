#include "plan/planner.h"

#include "op/attention.h"
#include "plan/fusion.h"

const char *qm_guard(const qm_kernel *entry, const qm_op_desc *op, const qm_limits *limits,
                     qm_tiling *tiling) {
    const qm_operand *first = &op->in[QM_FIRST_INPUT];
    if (entry->unusable != NULL) {
        return entry->unusable;
    }
    if (first->lanes != 0 && entry->lanes != QM_EVERY_LAYOUT && entry->lanes != first->lanes) {
        return "the weights are packed for another kernel";
    }
    if (entry->depth_step != 0 && first->shape[0] % entry->depth_step != 0) {
        return "the row length is not a multiple of its step";
    }
    if (entry->alignment != 0 && !qm_operand_is_aligned(first, entry->alignment)) {
        return "the weights are not aligned as it needs";
    }
    if (entry->needs_whole_pages && qm_has_single_slots(op)) {
        return "the cache's pages are single slots";
    }
    *tiling =
        entry->schedule ? entry->schedule->cut(op, entry->code, limits) : (qm_tiling){.stages = 1};
    if (tiling->private_bytes > limits->private_bytes ||
        tiling->shared_bytes > limits->shared_bytes) {
        return "its smallest tile needs more scratch than there is";
    }
    return NULL;
}

static void note_rejection(qm_plan *plan, const qm_kernel *entry, const char *reason) {
    if (plan != NULL && plan->rejection_count < QM_MAX_REJECTIONS) {
        plan->rejections[plan->rejection_count++] = (qm_rejection){entry->name, reason};
    }
}

qm_status qm_plan_step(const qm_table *table, const qm_limits *limits, qm_step *step,
                       qm_plan *plan) {
    const qm_op_desc *op = &step->op;
    const size_t tokens = qm_op_batch(op);
    step->fallback = NULL;
    for (size_t i = table->starts[op->kind]; i < table->starts[op->kind + 1]; i++) {
        qm_kernel *entry = &table->entries[i];
        if (entry->type != QM_EVERY_TYPE && entry->type != op->in[QM_FIRST_INPUT].type) {
            continue;
        }
        if (tokens < entry->least_tokens && !entry->for_other_cpus) {
            note_rejection(plan, entry, "it is for larger batches");
            continue;
        }
        const char *unsuited = entry->declines ? entry->declines(op, entry->code) : NULL;
        if (unsuited != NULL) {
            note_rejection(plan, entry, unsuited);
            continue;
        }
        const char *reason = qm_guard(entry, op, limits, &step->tiling);
        if (reason == NULL) {
            step->kernel = entry;
            if (entry->slow && step->fallback == NULL) {
                step->fallback = "there is none for this type";
            }
            return QM_OK;
        }
        note_rejection(plan, entry, reason);
        if (!entry->for_other_cpus && step->fallback == NULL) {
            step->fallback = reason;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "no kernel can launch: %s",
                   step->fallback ? step->fallback : "the device has none for this op");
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
        .fusion = qm_fusion_name(tiling->fusion),
        .tiles = tiling->tiles,
        .barriers = tiling->barriers,
    };
    qm_step again = *step; /* a step does not keep its rejections */
    qm_plan_step(table, limits, &again, plan);
}
