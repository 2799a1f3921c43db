/* An op that has no kernel yet runs as its reference, so that its definition alone makes it work.
 * That is slow, and the only schedule that allocates. */
#include "backend/cpu/cpu.h"
#include "op/def.h"

#include <stdlib.h>

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)op;
    (void)code;
    (void)limits;
    return (qm_tiling){.tile.rows = 1, .stages = 1, .tiles = 1, .solo = true};
}

static void store(const qm_bound_op *op, size_t operand, const qm_exact *exact) {
    const qm_operand *view = &op->desc->operands[operand];
    for (size_t row = 0; row < qm_operand_rows(view); row++) {
        uint8_t *to = op->operands[operand] + qm_operand_row(view, row);
        for (size_t i = 0; i < view->shape[0]; i++, exact++) {
            if (view->type == QM_TYPE_I32) {
                ((int32_t *)to)[i] = (int32_t)exact->value;
            } else {
                ((float *)to)[i] = (float)exact->value;
            }
        }
    }
}

/* A reference reads the operands as they were, so nothing is stored until all is computed. */
static qm_status run_reference(const qm_bound_op *op) {
    qm_exact *results[QM_OP_OPERANDS] = {0};
    bool complete = true;
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        if (qm_op_writes(op->desc, i)) {
            results[i] = qm_reference_operand(op, &(qm_activation_format){0}, i);
            complete &= results[i] != NULL;
        }
    }
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        if (complete && results[i] != NULL) {
            store(op, i, results[i]);
        }
        free(results[i]);
    }
    return complete ? QM_OK : qm_out_of_memory();
}

static qm_status describe(const qm_group *group, qm_phase *phase) {
    if (group->phase == 0) {
        *phase = (qm_phase){QM_PHASE_TILES, .solo = true};
    }
    return QM_OK;
}

static qm_status run(qm_worker *worker, const qm_group *group) {
    (void)worker;
    const qm_bound_op *op = &group->launches[0].op;
    const qm_op_def *def = qm_op_def_of(op->desc);
    QM_TRY(def->check_indices ? def->check_indices(op) : QM_OK);
    return run_reference(op);
}

const qm_schedule qm_reference_schedule = {cut, describe, run};
