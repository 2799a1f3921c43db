#include "op/reference.h"

#include "format/half.h"
#include "op/def.h"

#include <stdlib.h>
#include <string.h>

double qm_reference_element(qm_type type, const uint8_t *row, size_t index) {
    if (type == QM_TYPE_Q8_0) {
        const uint8_t *block = row + index / QM_Q8_0_SIZE * QM_Q8_0_BYTES;
        const int8_t *codes = (const int8_t *)block + QM_Q8_0_CODES_AT;
        return (double)qm_half_to_float(*(const uint16_t *)block) * codes[index % QM_Q8_0_SIZE];
    }
    if (type == QM_TYPE_F16) {
        return qm_half_to_float(((const uint16_t *)row)[index]);
    }
    return type == QM_TYPE_I32 ? (double)((const int32_t *)row)[index]
                               : (double)((const float *)row)[index];
}

void qm_reference_row(const qm_bound_op *op, const qm_activation_format *activations,
                      size_t operand, size_t row, qm_exact *out) {
    const uint64_t *shape = op->desc->operands[operand].shape;
    const size_t slice = row / shape[1];
    const qm_reference_place at = {operand, row % shape[1], slice % shape[2], slice / shape[2],
                                   activations};
    memset(out, 0, shape[0] * sizeof *out);
    qm_op_def_of(op->desc)->reference(op, at, out);
}

qm_exact *qm_reference_operand(const qm_bound_op *op, const qm_activation_format *activations,
                               size_t operand) {
    const qm_operand *view = &op->desc->operands[operand];
    qm_exact *exact = calloc(qm_operand_elements(view) + 1, sizeof *exact);
    for (size_t row = 0; exact != NULL && row < qm_operand_rows(view); row++) {
        qm_reference_row(op, activations, operand, row, exact + row * view->shape[0]);
    }
    return exact;
}
