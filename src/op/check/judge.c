#include "op/check/judge.h"

#include <float.h>
#include <stdlib.h>

static const double underflow_floor = FLT_MIN;
static const double most_nmse = 2e-4;

static qm_status compare(const qm_operand *view, const qm_exact *exact, const uint8_t *result,
                         double tolerance) {
    for (size_t i = 0; i < qm_operand_elements(view); i++) {
        const double got = qm_reference_element(view->type, result, i);
        const double wanted = exact[i].value;
        const double allowed = tolerance * exact[i].magnitude + exact[i].rounding + underflow_floor;
        const bool right =
            isnan(wanted) ? isnan(got) : got == wanted || fabs(got - wanted) <= allowed;
        if (!right) {
            return QM_FAIL(QM_ERR_DEVICE, "element %zu of row %zu is %.9g, not %.9g within %.3g",
                           (size_t)(i % view->shape[0]), (size_t)(i / view->shape[0]), got, wanted,
                           allowed);
        }
    }
    return QM_OK;
}

qm_status qm_judge_elements(const qm_bound_op *op, const qm_activation_format *activations,
                            size_t operand, const uint8_t *result, double tolerance) {
    qm_exact *exact = qm_reference_operand(op, activations, operand);
    const qm_status status = exact ? compare(&op->desc->operands[operand], exact, result, tolerance)
                                   : qm_out_of_memory();
    free(exact);
    return status;
}

qm_status qm_judge_pooled_error(const qm_bound_op *op, const uint8_t *output) {
    qm_exact *exact = qm_reference_operand(op, &(qm_activation_format){0}, QM_OUT);
    if (exact == NULL) {
        return qm_out_of_memory();
    }
    double error = 0;
    double signal = 0;
    for (size_t i = 0; i < qm_operand_elements(&op->desc->out); i++) {
        error += pow(qm_reference_element(QM_TYPE_F32, output, i) - exact[i].value, 2);
        signal += pow(exact[i].value, 2);
    }
    free(exact);
    if (error <= most_nmse * signal) {
        return QM_OK;
    }
    return QM_FAIL(QM_ERR_DEVICE, "the NMSE is %.3g, above %g", error / signal, most_nmse);
}
