#include "api/dense.h"

#include "base/common.h"

#include <qmill/op.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

qm_dense qm_dense_create(size_t rows, size_t columns) {
    return (qm_dense){calloc(rows, columns * sizeof(float)), rows, columns, columns};
}

static qm_status wrap(qm_device *device, qm_dense matrix, qm_tensor *tensor) {
    qm_buffer *buffer = NULL;
    const size_t count = (matrix.rows - 1) * matrix.stride + matrix.columns;
    QM_TRY(qm_buffer_wrap(device, matrix.at, count * sizeof(float), &buffer));
    *tensor = qm_tensor_view(buffer, 0, QM_TYPE_F32, matrix.stride, matrix.rows, 1);
    tensor->shape[0] = matrix.columns;
    return QM_OK;
}

qm_status qm_dense_multiply(qm_device *device, qm_dense out, qm_dense a, qm_dense b) {
    const qm_dense matrices[] = {out, b, a};
    qm_tensor tensors[QM_COUNT(matrices)] = {0};
    qm_status status = QM_OK;
    for (size_t i = 0; i < QM_COUNT(matrices) && status == QM_OK; i++) {
        status = wrap(device, matrices[i], &tensors[i]);
    }
    const qm_op op = {
        sizeof op, QM_OP_MATMUL, &tensors[0], {&tensors[1], &tensors[2]}, "calibration"};
    status = status == QM_OK ? qm_op_run(device, &op) : status;
    for (size_t i = 0; i < QM_COUNT(matrices); i++) {
        qm_buffer_release(tensors[i].buffer);
    }
    return status;
}

void qm_dense_mirror(qm_dense square) {
    enum { BAND = 16 }; /* rows that are read together, so that whole cache lines are written */
    for (size_t first = 0; first < square.rows; first += BAND) {
        const size_t end = qm_min(first + BAND, square.rows);
        for (size_t column = 0; column < end; column++) {
            for (size_t row = qm_max(first, column + 1); row < end; row++) {
                qm_dense_row(square, column)[row] = qm_dense_row(square, row)[column];
            }
        }
    }
}

static double dot(const float *a, const float *b, size_t count) {
    double sums[4] = {0};
    for (size_t i = 0; i < count; i++) {
        sums[i % 4] += (double)a[i] * b[i];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static qm_status factor_block(qm_dense block, qm_dense inverse) {
    for (size_t i = 0; i < block.rows; i++) {
        float *row = qm_dense_row(block, i);
        for (size_t j = 0; j < i; j++) {
            const float *above = qm_dense_row(block, j);
            row[j] = (float)((row[j] - dot(row, above, j)) / above[j]);
        }
        const double rest = row[i] - dot(row, row, i);
        if (!(rest > 0)) {
            return QM_FAIL(QM_ERR_DATA,
                           "the mean products of the inputs are not positive definite");
        }
        row[i] = (float)sqrt(rest);

        float *inverse_row = qm_dense_row(inverse, i);
        inverse_row[i] = 1 / row[i];
        for (size_t j = 0; j < i; j++) {
            const float share = row[j] / row[i];
            const float *earlier = qm_dense_row(inverse, j);
            for (size_t k = 0; k <= j; k++) {
                inverse_row[k] -= share * earlier[k];
            }
        }
    }
    return QM_OK;
}

/* Computes `size` columns of C from those before them. `room` has as many rows as the matrix. */
static qm_status factor_columns(qm_device *device, qm_dense square, qm_dense inverses, size_t first,
                                qm_dense room) {
    const size_t size = qm_min(inverses.columns, square.rows - first);
    const size_t rows = square.rows - first;
    const qm_dense columns = qm_dense_part(square, first, rows, first, size);
    const qm_dense reduced = qm_dense_part(room, 0, rows, 0, size);
    if (first > 0) {
        QM_TRY(qm_dense_multiply(device, reduced, qm_dense_part(square, first, rows, 0, first),
                                 qm_dense_part(square, first, size, 0, first)));
    }
    for (size_t i = 0; i < rows; i++) {
        float *own = qm_dense_row(columns, i);
        float *copy = qm_dense_row(reduced, i);
        for (size_t j = 0; j < size; j++) {
            own[j] = copy[j] = own[j] - copy[j];
        }
    }
    const qm_dense inverse = qm_dense_part(inverses, first, size, 0, size);
    QM_TRY(factor_block(qm_dense_part(columns, 0, size, 0, size), inverse));
    if (rows == size) {
        return QM_OK;
    }
    return qm_dense_multiply(device, qm_dense_part(columns, size, rows - size, 0, size),
                             qm_dense_part(reduced, size, rows - size, 0, size), inverse);
}

qm_status qm_dense_cholesky(qm_device *device, qm_dense square, qm_dense inverses) {
    const qm_dense room = qm_dense_create(square.rows, inverses.columns);
    qm_status status = room.at ? QM_OK : qm_out_of_memory();
    for (size_t first = 0; first < square.rows && status == QM_OK; first += inverses.columns) {
        status = factor_columns(device, square, inverses, first, room);
    }
    free(room.at);
    return status;
}
