/* Linear algebra on matrices of floats in the host's memory, with the products on a CPU device. */
#ifndef QM_API_DENSE_H
#define QM_API_DENSE_H

#include <qmill/device.h>

/* A view, row by row. */
typedef struct qm_dense {
    float *at;
    size_t rows;
    size_t columns;
    size_t stride;
} qm_dense;

static inline float *qm_dense_row(qm_dense matrix, size_t row) {
    return matrix.at + row * matrix.stride;
}

static inline qm_dense qm_dense_part(qm_dense matrix, size_t first_row, size_t rows,
                                     size_t first_column, size_t columns) {
    return (qm_dense){qm_dense_row(matrix, first_row) + first_column, rows, columns, matrix.stride};
}

/* Zeroed and contiguous. Free `at`, which is NULL if memory ran out. */
qm_dense qm_dense_create(size_t rows, size_t columns);

/* out = a times the transpose of b. */
qm_status qm_dense_multiply(qm_device *device, qm_dense out, qm_dense a, qm_dense b);

/* Copies the lower triangle of a square matrix to its upper one. */
void qm_dense_mirror(qm_dense square);

/* Replaces the lower triangle of a positive definite matrix by C, where C times its transpose is
 * the matrix. The inverse of each `inverses.columns` rows' block on C's diagonal goes to the same
 * rows of `inverses`, which starts as zeros. */
qm_status qm_dense_cholesky(qm_device *device, qm_dense square, qm_dense inverses);

#endif
