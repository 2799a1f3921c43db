/* Every op's definition, by its kind. Each is a file in defs/. */
#ifndef QM_OP_KINDS_H
#define QM_OP_KINDS_H

#include "base/common.h"

#include <qmill/op.h>

typedef struct qm_op_def qm_op_def;

extern const qm_op_def qm_matmul_def, qm_matmul_id_def, qm_get_rows_def, qm_set_rows_def,
    qm_rms_norm_def, qm_rope_def, qm_attention_def, qm_swiglu_def, qm_add_def, qm_route_def,
    qm_mix_experts_def, qm_copy_def, qm_task_def, qm_convolve_def, qm_gate_def, qm_delta_rule_def;

static const qm_op_def *const qm_op_defs[] = {
    [QM_OP_MATMUL] = &qm_matmul_def,
    [QM_OP_MATMUL_ID] = &qm_matmul_id_def,
    [QM_OP_GET_ROWS] = &qm_get_rows_def,
    [QM_OP_SET_ROWS] = &qm_set_rows_def,
    [QM_OP_RMS_NORM] = &qm_rms_norm_def,
    [QM_OP_ROPE] = &qm_rope_def,
    [QM_OP_ATTENTION] = &qm_attention_def,
    [QM_OP_SWIGLU] = &qm_swiglu_def,
    [QM_OP_ADD] = &qm_add_def,
    [QM_OP_ROUTE] = &qm_route_def,
    [QM_OP_MIX_EXPERTS] = &qm_mix_experts_def,
    [QM_OP_COPY] = &qm_copy_def,
    [QM_OP_TASK] = &qm_task_def,
    [QM_OP_CONVOLVE] = &qm_convolve_def,
    [QM_OP_GATE] = &qm_gate_def,
    [QM_OP_DELTA_RULE] = &qm_delta_rule_def,
};

enum { QM_OP_KINDS = QM_COUNT(qm_op_defs) };

#endif
