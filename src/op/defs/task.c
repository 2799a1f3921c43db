/* A task's operands mean what the task likes, so it has no reference and no cases. */
#include "op/def.h"

const qm_op_def qm_task_def = {
    .name = "task",
    .in = {{"input 0", QM_ANY_TYPE, .optional = true},
           {"input 1", QM_ANY_TYPE, .optional = true},
           {"input 2", QM_ANY_TYPE, .optional = true},
           {"input 3", QM_ANY_TYPE, .optional = true},
           {"input 4", QM_ANY_TYPE, .optional = true},
           {"input 5", QM_ANY_TYPE, .optional = true}},
    .out = {"out", QM_ANY_TYPE, .optional = true},
    .may_overlap = true,
};
