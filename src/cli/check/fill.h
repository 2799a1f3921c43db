/* Operands' values, from their recipes. */
#ifndef QM_CLI_CHECK_FILL_H
#define QM_CLI_CHECK_FILL_H

#include "cli/check/case.h"

/* Fills a contiguous operand. */
qm_status check_fill(const check_operand *operand, uint64_t *random, uint8_t *data);

/* Fills one block of row `row` of quantized weights. */
qm_status check_fill_block(const check_operand *weights, size_t row, uint64_t *random,
                           uint8_t *block);

typedef enum check_scale_class {
    CHECK_ORDINARY,
    CHECK_SUBNORMAL,
    CHECK_ZERO,
    CHECK_HUGE,
    CHECK_SCALE_CLASSES,
} check_scale_class;

static inline check_scale_class check_scale_class_of(const check_operand *weights, size_t row) {
    return weights->pattern == CHECK_EXTREME_SCALES ? row % CHECK_SCALE_CLASSES : CHECK_ORDINARY;
}

#endif
