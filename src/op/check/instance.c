#include "op/check/instance.h"

#include "op/check/fill.h"
#include "op/def.h"

#include <stdlib.h>
#include <string.h>

static qm_status make_operand(const qm_case *c, uint32_t i, uint64_t *random,
                              qm_case_instance *instance) {
    const qm_tensor view = qm_case_view(&c->operands[i]);
    qm_operand *operand = &instance->desc.operands[i];
    *operand = qm_operand_of(&view);
    operand->buffer = i;
    const size_t bytes = qm_operand_span(operand);
    const bool written = qm_op_writes(&instance->desc, i);
    uint8_t *data = malloc(bytes + 1);
    instance->op.operands[i] = data;
    instance->results[i] = written ? malloc(bytes + 1) : NULL;
    if (data == NULL || (written && instance->results[i] == NULL)) {
        return qm_out_of_memory();
    }
    if (i == QM_OUT) {
        memset(data, QM_CASE_POISON, bytes);
        return QM_OK;
    }
    qm_case_fill(&c->operands[i], random, data);
    return QM_OK;
}

qm_status qm_case_instantiate(const qm_case *c, uint64_t seed, qm_case_instance *instance) {
    *instance = (qm_case_instance){.desc = qm_op_desc_of(&c->op), .op.desc = &instance->desc};
    for (uint32_t i = 0; i < QM_OP_OPERANDS; i++) {
        QM_TRY(c->operands[i].present ? make_operand(c, i, &seed, instance) : QM_OK);
    }
    if (c->arrange != NULL) {
        c->arrange(c, &instance->op);
    }
    return QM_OK;
}

void qm_case_instance_free(qm_case_instance *instance) {
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        free(instance->op.operands[i]);
        free(instance->results[i]);
    }
}
