/* Test cases: ops, with recipes for their operands. */
#ifndef QM_OP_CASE_H
#define QM_OP_CASE_H

#include "op/op.h"

typedef enum qm_case_pattern {
    QM_CASE_UNIFORM, /* within `magnitude` of zero; quantized weights get random codes */

    /* Weights. */
    QM_CASE_EXTREME_CODES,  /* 32 rows go through every combination of extremes and signs */
    QM_CASE_EXTREME_SCALES, /* rows take turns: ordinary, subnormal, zero, huge */

    /* Floats. */
    QM_CASE_MAGNITUDES,    /* rows take turns: 1, 1e6, 1e-20, zero */
    QM_CASE_SIGNS,         /* every element rounds to 127 or -127, in a pattern for each row */
    QM_CASE_ROTATED_SIGNS, /* the same, once TurboQuant has rotated it */
    QM_CASE_ONE_NAN,       /* somewhere in row 1 */
    QM_CASE_NAN_TAIL,      /* NaN from index `limit` of dimension 1 on */
    QM_CASE_TIES,          /* a few values, often repeated */

    /* Indices below `limit`. */
    QM_CASE_ANY_INDEX,
    QM_CASE_SKEWED_INDEX, /* nine in ten are the last one */
    QM_CASE_RISING_INDEX, /* consecutive, up to the last one */
    QM_CASE_HIGH_INDEX,   /* one of them is `limit` itself */
    QM_CASE_NEGATIVE_INDEX,
} qm_case_pattern;

typedef struct qm_case_operand {
    bool present;
    qm_type type;
    uint64_t shape[QM_MAX_DIMS];
    qm_case_pattern pattern;
    float magnitude;
    size_t limit;
} qm_case_operand;

typedef struct qm_case {
    qm_op op; /* its kind and parameters, without tensors */
    union {
        struct {
            qm_case_operand in[QM_OP_INPUTS];
            qm_case_operand out;
        };
        qm_case_operand operands[QM_OP_OPERANDS];
    };
    const char *name; /* what sets it apart from the op's other cases of its size; optional */
    bool pooled;      /* also bound the error against activations that were not rounded */
    bool must_fail;   /* an index is out of range */

    /* Optional: rewrites the operands that the recipes made, where they must fit each other. */
    void (*arrange)(const struct qm_case *c, const qm_bound_op *op);
    size_t setting; /* for `arrange` */
} qm_case;

/* The shape and the values of the operand that an op mainly works on. */
typedef struct qm_case_size {
    size_t length;
    size_t rows;
    size_t slices;
    qm_case_pattern pattern;
    qm_type weight_type; /* for an op that takes weights */
} qm_case_size;

enum { QM_MOST_CASES = 8 };

static inline qm_case_operand qm_case_tensor(qm_type type, size_t columns, size_t rows,
                                             size_t slices) {
    return (qm_case_operand){
        .present = true, .type = type, .shape = {columns, rows, slices, 1}, .magnitude = 1};
}

static inline qm_case_operand qm_case_floats(size_t columns, size_t rows, size_t slices) {
    return qm_case_tensor(QM_TYPE_F32, columns, rows, slices);
}

static inline qm_case_operand qm_case_main_operand(qm_case_size size) {
    qm_case_operand x = qm_case_floats(size.length, size.rows, size.slices);
    x.pattern = size.pattern;
    return x;
}

static inline qm_case_operand qm_case_indices(size_t columns, size_t rows, qm_case_pattern pattern,
                                              size_t limit) {
    qm_case_operand indices = qm_case_tensor(QM_TYPE_I32, columns, rows, 1);
    indices.pattern = pattern;
    indices.limit = limit;
    return indices;
}

/* A contiguous view of an operand, with no buffer. */
static inline qm_tensor qm_case_view(const qm_case_operand *operand) {
    const uint64_t *shape = operand->shape;
    qm_tensor view = qm_tensor_view(NULL, 0, operand->type, shape[0], shape[1], shape[2]);
    view.shape[3] = shape[3];
    return view;
}

#endif
