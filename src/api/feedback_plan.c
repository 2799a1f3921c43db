#include "api/feedback_plan.h"

#include "base/common.h"
#include "format/rotation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What is added to each square, as shares of itself and of their median. The mean would not do for
 * that: in some layers, one column has nearly all of the sum. */
#define OWN_DAMPING 0.01F
#define COMMON_DAMPING 0.01F

typedef struct ranked {
    float key;
    uint32_t column;
} ranked;

static int compare_ranked(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->column > b->column) - (a->column < b->column);
}

/* Sorts `count` runs of `size` columns, from `first` on, by their greatest squares. */
static void rank_runs(qm_dense products, size_t first, size_t count, size_t size, ranked *runs) {
    for (size_t run = 0; run < count; run++) {
        runs[run] = (ranked){0, (uint32_t)(first + run * size)};
        for (size_t i = runs[run].column; i < runs[run].column + size; i++) {
            runs[run].key = fmaxf(runs[run].key, qm_dense_row(products, i)[i]);
        }
    }
    qsort(runs, count, sizeof *runs, compare_ranked);
}

static void order_columns(const qm_format *format, qm_dense products, ranked *blocks,
                          uint32_t *columns) {
    const size_t size = format->block_size;
    const size_t unit = format->lattice ? QM_OCTET : 1;
    rank_runs(products, 0, products.rows / size, size, blocks);
    for (size_t block = 0; block < products.rows / size; block++) {
        ranked units[QM_MAX_BLOCK_SIZE];
        rank_runs(products, blocks[block].column, size / unit, unit, units);
        for (size_t i = 0; i < size; i++) {
            *columns++ = (uint32_t)(units[i / unit].column + i % unit);
        }
    }
}

/* Makes the whole of R H R^T, from the lower triangle of H. */
static void rotate_products(const float *products, qm_dense rotated) {
    const size_t count = rotated.rows;
    memcpy(rotated.at, products, count * count * sizeof *products);
    qm_dense_mirror(rotated);
    for (size_t i = 0; i < count * count; i += QM_ROTATION_SIZE) {
        qm_rotate(rotated.at + i);
    }
    for (size_t first = 0; first < count; first += QM_ROTATION_SIZE) {
        for (size_t column = 0; column < first + QM_ROTATION_SIZE; column++) {
            float values[QM_ROTATION_SIZE];
            for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
                values[i] = qm_dense_row(rotated, first + i)[column];
            }
            qm_rotate(values);
            for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
                qm_dense_row(rotated, first + i)[column] = values[i];
            }
        }
    }
}

/* Fills the factor's lower triangle with the damped products, by position, and at most about 1. */
static qm_status arrange(qm_feedback_plan *plan, const qm_format *format, qm_dense products) {
    const size_t count = products.rows;
    ranked *ranks = calloc(count, sizeof *ranks);
    QM_TRY(ranks ? QM_OK : qm_out_of_memory());
    rank_runs(products, 0, count, 1, ranks);
    const float scale = ranks[count - 1].key > 0x1p-100F ? 1 / ranks[count - 1].key : 0;
    const float common = fmaxf(COMMON_DAMPING * ranks[count / 2].key * scale, QM_LEAST_IMPORTANCE);
    order_columns(format, products, ranks, plan->columns);
    free(ranks);
    for (size_t i = 0; i < count; i++) {
        float *row = qm_dense_row(plan->factor, i);
        for (size_t j = 0; j <= i; j++) {
            const size_t later = qm_max(plan->columns[i], plan->columns[j]);
            row[j] =
                scale * qm_dense_row(products, later)[qm_min(plan->columns[i], plan->columns[j])];
        }
        row[i] += OWN_DAMPING * row[i] + common;
    }
    return QM_OK;
}

/* The feedback starts as the inverses of C's blocks. */
static void finish(qm_feedback_plan *plan) {
    qm_dense_mirror(plan->factor);
    for (size_t position = 0; position < plan->factor.rows; position++) {
        const size_t own = position % QM_SPAN;
        const float diagonal = qm_dense_row(plan->factor, position)[position];
        float *feedback = qm_dense_row(plan->feedback, position);
        plan->importance[position] = diagonal * diagonal;
        for (size_t j = 0; j <= own; j++) {
            qm_dense_row(plan->solvers, position - own + j)[own] = feedback[j];
            feedback[j] *= diagonal;
        }
    }
}

qm_status qm_feedback_plan_make(qm_feedback_plan *plan, qm_device *device, const qm_format *format,
                                const float *products, size_t columns) {
    *plan = (qm_feedback_plan){
        .columns = calloc(columns, sizeof *plan->columns),
        .importance = calloc(columns, sizeof *plan->importance),
        .factor = qm_dense_create(columns, columns),
        .solvers = qm_dense_create(columns, QM_SPAN),
        .feedback = qm_dense_create(columns, QM_SPAN),
    };
    if (!plan->columns || !plan->importance || !plan->factor.at || !plan->solvers.at ||
        !plan->feedback.at) {
        return qm_out_of_memory();
    }
    if (format->rotated) {
        const qm_dense rotated = qm_dense_create(columns, columns);
        QM_TRY(rotated.at ? QM_OK : qm_out_of_memory());
        rotate_products(products, rotated);
        const qm_status status = arrange(plan, format, rotated);
        free(rotated.at);
        QM_TRY(status);
    } else {
        QM_TRY(arrange(plan, format, (qm_dense){(float *)products, columns, columns, columns}));
    }
    QM_TRY(qm_dense_cholesky(device, plan->factor, plan->feedback));
    finish(plan);
    return QM_OK;
}

void qm_feedback_plan_release(qm_feedback_plan *plan) {
    free(plan->columns);
    free(plan->importance);
    free(plan->factor.at);
    free(plan->solvers.at);
    free(plan->feedback.at);
}
