#include "op/reference.h"

#include "format/half.h"
#include "op/def.h"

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
    __builtin_memset(out, 0, shape[0] * sizeof *out);
    qm_op_def_of(op->desc)->reference(op, at, out);
}
