/* Operands' values, from their recipes. */
#ifndef QM_OP_CHECK_FILL_H
#define QM_OP_CHECK_FILL_H

#include "op/case.h"

/* Fills a contiguous operand. */
void qm_case_fill(const qm_case_operand *operand, uint64_t *random, uint8_t *data);

/* Fills one block of row `row` of quantized weights. */
void qm_case_fill_block(const qm_case_operand *weights, size_t row, uint64_t *random,
                        uint8_t *block);

typedef enum qm_case_scale_class {
    QM_CASE_ORDINARY,
    QM_CASE_SUBNORMAL,
    QM_CASE_ZERO,
    QM_CASE_HUGE,
    QM_CASE_SCALE_CLASSES,
} qm_case_scale_class;

static inline qm_case_scale_class qm_case_scale_class_of(const qm_case_operand *weights,
                                                         size_t row) {
    return weights->pattern == QM_CASE_EXTREME_SCALES ? row % QM_CASE_SCALE_CLASSES
                                                      : QM_CASE_ORDINARY;
}

#endif
