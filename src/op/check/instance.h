/* A case with values: its operands, contiguous and in host memory. */
#ifndef QM_OP_CHECK_INSTANCE_H
#define QM_OP_CHECK_INSTANCE_H

#include "op/case.h"

/* Outputs start as this byte: a huge, finite number in every type. */
enum { QM_CASE_POISON = 0x7B };

typedef struct qm_case_instance {
    qm_op_desc desc; /* operand i names buffer i */
    qm_bound_op op;
    uint8_t *results[QM_OP_OPERANDS]; /* room for each operand that the op writes */
} qm_case_instance;

/* Free the instance after a failure too. It must not be moved. */
qm_status qm_case_instantiate(const qm_case *c, uint64_t seed, qm_case_instance *instance);
void qm_case_instance_free(qm_case_instance *instance);

#endif
