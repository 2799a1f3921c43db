/* An op's reference computes it once more, as plainly as possible and in double precision. */
#ifndef QM_OP_REFERENCE_H
#define QM_OP_REFERENCE_H

#include "op/activations.h"
#include "op/op.h"

#if __STDC_HOSTED__
#include <math.h>
#else
/* A DSP compiles the references with their definitions, but links none of them. */
double cos(double), erf(double), exp(double), fabs(double), fmax(double, double), log(double),
    log1p(double), sin(double), sqrt(double), tanh(double);
float fabsf(float), rintf(float);
#endif

/* An element of the output, and the sum of the magnitudes of the terms that made it, which is what
 * a float kernel's rounding error grows with. */
typedef struct qm_exact {
    double value;
    double magnitude;
    double rounding; /* a further error that rounding to integers may make */
} qm_exact;

static inline void qm_exact_add(qm_exact *sum, double term) {
    sum->value += term;
    sum->magnitude += fabs(term);
}

/* The row that a reference is asked for. */
typedef struct qm_reference_place {
    size_t operand;
    size_t i1, i2, i3;
    const qm_activation_format *activations; /* how a matmul is to round them */
} qm_reference_place;

/* Computes a row of an operand that a valid op writes. The op's indices must be in range, its
 * weights plain, and all its operands as they were before it ran. */
void qm_reference_row(const qm_bound_op *op, const qm_activation_format *activations,
                      size_t operand, size_t row, qm_exact *out);

/* The same for all its rows, to be freed; NULL if memory ran out. */
qm_exact *qm_reference_operand(const qm_bound_op *op, const qm_activation_format *activations,
                               size_t operand);

/* Element `index` of a row of F32, F16, I32 or Q8_0. */
double qm_reference_element(qm_type type, const uint8_t *row, size_t index);

/* An element of an operand, by its place in the four dimensions. */
static inline double qm_reference_at(const qm_bound_op *op, size_t operand, size_t i0, size_t i1,
                                     size_t i2, size_t i3) {
    const qm_operand *view = &op->desc->operands[operand];
    return qm_reference_element(view->type, op->operands[operand] + qm_operand_at(view, i1, i2, i3),
                                i0);
}

/* Element i0 of the operand's row that has the same place as the row asked for. */
static inline double qm_reference_beside(const qm_bound_op *op, size_t operand, size_t i0,
                                         qm_reference_place at) {
    return qm_reference_at(op, operand, i0, at.i1, at.i2, at.i3);
}

static inline size_t qm_reference_index(const qm_bound_op *op, size_t operand, size_t i0,
                                        size_t i1) {
    return (size_t)qm_reference_at(op, operand, i0, i1, 0, 0);
}

#endif
