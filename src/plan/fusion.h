/* Fusion: neighbouring steps of a program share work, or run side by side, wherever that leaves
 * every result as it was. The planner decides what the flow of data allows, for every back end,
 * and a kernel's schedule says what it is able to do. */
#ifndef QM_PLAN_FUSION_H
#define QM_PLAN_FUSION_H

#include "plan/planner.h"

/* Sets how the last of the steps is fused with the one before it. */
void qm_plan_fusion(qm_step *steps, size_t count, const qm_limits *limits,
                    const qm_region *regions);

/* Its name in a qm_plan; NULL for none. */
const char *qm_fusion_name(qm_fusion fusion);

/* Of an addition in a product's epilogue: the input that is not the product's output. */
const qm_operand *qm_fusion_addend(const qm_op_desc *product, const qm_op_desc *add);

#endif
