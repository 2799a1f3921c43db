/* The cases of the sweep: ops, with recipes for their operands. */
#ifndef QM_CLI_CHECK_CASE_H
#define QM_CLI_CHECK_CASE_H

#include "plan/table.h"

#include <qmill/plan.h>

typedef enum check_pattern {
    CHECK_UNIFORM, /* within `magnitude` of zero; quantized weights get random codes */

    /* Weights. */
    CHECK_EXTREME_CODES,  /* 32 rows go through every combination of extremes and signs */
    CHECK_EXTREME_SCALES, /* rows take turns: ordinary, subnormal, zero, huge */

    /* Floats. */
    CHECK_MAGNITUDES,    /* rows take turns: 1, 1e6, 1e-20, zero */
    CHECK_SIGNS,         /* every element rounds to 127 or -127, in a pattern for each row */
    CHECK_ROTATED_SIGNS, /* the same, once TurboQuant has rotated it */
    CHECK_ONE_NAN,       /* somewhere in row 1 */
    CHECK_NAN_TAIL,      /* NaN from index `limit` of dimension 1 on */
    CHECK_TIES,          /* a few values, often repeated */

    /* Indices below `limit`. */
    CHECK_ANY_INDEX,
    CHECK_SKEWED_INDEX, /* nine in ten are the last one */
    CHECK_RISING_INDEX, /* consecutive, up to the last one */
    CHECK_HIGH_INDEX,   /* one of them is `limit` itself */
    CHECK_NEGATIVE_INDEX,
} check_pattern;

typedef struct check_operand {
    bool present;
    qm_type type;
    uint64_t shape[QM_MAX_DIMS];
    check_pattern pattern;
    float magnitude;
    size_t limit;
} check_operand;

typedef struct check_case {
    qm_op op; /* its kind and parameters, without tensors */
    check_operand out;
    check_operand in[QM_OP_INPUTS];
    bool in_place;  /* the op may also write over its first input */
    bool pooled;    /* also bound the error against activations that were not rounded */
    bool must_fail; /* an index is out of range */
} check_case;

static inline check_operand check_tensor(qm_type type, size_t columns, size_t rows, size_t slices) {
    return (check_operand){
        .present = true, .type = type, .shape = {columns, rows, slices, 1}, .magnitude = 1};
}

static inline check_operand check_floats(size_t columns, size_t rows, size_t slices) {
    return check_tensor(QM_TYPE_F32, columns, rows, slices);
}

static inline check_operand check_indices(size_t columns, size_t rows, check_pattern pattern,
                                          size_t limit) {
    check_operand indices = check_tensor(QM_TYPE_I32, columns, rows, 1);
    indices.pattern = pattern;
    indices.limit = limit;
    return indices;
}

/* A contiguous view of an operand, with no buffer. */
static inline qm_tensor check_view(const check_operand *operand) {
    const uint64_t *shape = operand->shape;
    qm_tensor view = qm_tensor_view(NULL, 0, operand->type, shape[0], shape[1], shape[2]);
    view.shape[3] = shape[3];
    return view;
}

/* The table row that cases are being made for. */
typedef struct check_subject check_subject;

/* How the row would run a case. Its tile sides are at least 1. */
qm_plan check_probe(const check_subject *subject, const check_case *c);

/* Runs a case and reports it, under a name that is unique within the row. */
void check_try(check_subject *subject, const check_case *c, const char *name, ...)
    __attribute__((format(printf, 3, 4)));

/* Each tries every case for a row. */
void check_matmul_cases(check_subject *subject, const qm_kernel *row, qm_type type);
void check_lookup_cases(check_subject *subject, qm_type type);
void check_attention_cases(check_subject *subject);
void check_row_op_cases(check_subject *subject, qm_op_kind kind);

#endif
