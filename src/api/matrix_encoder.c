#include <qmill/encoder.h>

#include "api/feedback_plan.h"
#include "base/common.h"
#include "format/rotation.h"

#include <qmill/op.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 1024 /* that are worked on together */ };

struct qm_matrix_encoder {
    qm_device *device;
    const qm_encoder *encoder;
    size_t columns;
    size_t row_bytes;
    float *importance;     /* of each column, or NULL */
    qm_feedback_plan plan; /* if it has columns, it is used instead */
};

static qm_status check_moments(const qm_input_moments *moments) {
    if ((moments->squares == NULL) == (moments->products == NULL) || moments->columns == 0 ||
        moments->columns > UINT32_MAX) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "input moments need columns, and either squares or products");
    }
    for (size_t i = 0; i < moments->columns; i++) {
        const float square =
            moments->squares ? moments->squares[i] : moments->products[i * moments->columns + i];
        if (!(square >= 0 && square < INFINITY)) {
            return QM_FAIL(QM_ERR_DATA, "the mean square of input %zu is %g", i, square);
        }
    }
    return QM_OK;
}

static qm_status take_squares(qm_matrix_encoder *self, const float *squares) {
    self->importance = calloc(self->columns, sizeof *self->importance);
    QM_TRY(self->importance ? QM_OK : qm_out_of_memory());
    float greatest = 0x1p-100F;
    for (size_t i = 0; i < self->columns; i++) {
        greatest = fmaxf(greatest, squares[i]);
    }
    for (size_t i = 0; i < self->columns; i++) {
        self->importance[i] = fmaxf(squares[i] / greatest, QM_LEAST_IMPORTANCE);
    }
    return QM_OK;
}

static qm_status prepare(qm_matrix_encoder *self, qm_type type, const qm_input_moments *given) {
    qm_input_moments moments;
    QM_TRY(qm_read_sized(&moments, sizeof moments, given, "qm_input_moments"));
    QM_TRY(check_moments(&moments));
    self->columns = moments.columns;
    QM_TRY(qm_find_encoder(type, self->columns, &self->encoder));
    QM_TRY(qm_row_size(type, self->columns, &self->row_bytes));
    const qm_format *format = self->encoder->format;
    /* A rotation spreads a block's squares evenly over its values, so they are of no use to it. */
    if (format->block_size == 1 || (format->rotated && moments.squares != NULL)) {
        return QM_OK;
    }
    return moments.squares ? take_squares(self, moments.squares)
                           : qm_feedback_plan_make(&self->plan, self->device, format,
                                                   moments.products, self->columns);
}

qm_status qm_matrix_encoder_create(qm_device *device, qm_type type, const qm_input_moments *moments,
                                   qm_matrix_encoder **encoder) {
    QM_TRY(qm_check_pointer(device, "device"));
    QM_TRY(qm_check_pointer(encoder, "encoder"));
    qm_matrix_encoder *made = calloc(1, sizeof *made);
    QM_TRY(made ? QM_OK : qm_out_of_memory());
    made->device = device;
    const qm_status status = prepare(made, type, moments);
    if (status != QM_OK) {
        qm_matrix_encoder_release(made);
        return status;
    }
    *encoder = made;
    return QM_OK;
}

void qm_matrix_encoder_release(qm_matrix_encoder *encoder) {
    if (encoder != NULL) {
        qm_feedback_plan_release(&encoder->plan);
        free(encoder->importance);
        free(encoder);
    }
}

typedef struct batch {
    const qm_matrix_encoder *self;
    const float *values;
    size_t rows;
    uint8_t *encoded;

    /* With feedback: the weights by position, until their span is done, and then their errors. */
    qm_dense errors;
    qm_dense pulls;  /* what the errors so far add to the cost's terms in the span */
    qm_dense shifts; /* of the span's weights, which cancel that */
    size_t first;    /* the span's first position */
} batch;

static qm_status run_task(const batch *work, qm_task_fn task) {
    const qm_op op = {sizeof op,    QM_OP_TASK,         .label = "encoding",
                      .task = task, .arguments = &work, .argument_bytes = sizeof(void *)};
    return qm_op_run(work->self->device, &op);
}

static qm_status encode_rows(qm_worker *worker, const void *arguments) {
    const batch *work = *(const batch *const *)arguments;
    const qm_matrix_encoder *self = work->self;
    for (size_t row = 0; (row = qm_worker_count_up(worker, 0, 1)) < work->rows;) {
        const qm_values values = {work->values + row * self->columns, self->importance,
                                  self->columns};
        QM_TRY(qm_encode_values(self->encoder, values, work->encoded + row * self->row_bytes));
    }
    return QM_OK;
}

static qm_status arrange_rows(qm_worker *worker, const void *arguments) {
    const batch *work = *(const batch *const *)arguments;
    const qm_format *format = work->self->encoder->format;
    const uint32_t *columns = work->self->plan.columns;
    const size_t size = format->block_size;
    for (size_t row = 0; (row = qm_worker_count_up(worker, 0, 1)) < work->rows;) {
        for (size_t first = 0; first < work->self->columns; first += size) {
            const size_t start = qm_round_down(columns[first], size);
            float block[QM_MAX_BLOCK_SIZE];
            memcpy(block, work->values + row * work->self->columns + start, size * sizeof *block);
            if (format->rotated) {
                qm_rotate(block);
            }
            for (size_t position = first; position < first + size; position++) {
                qm_dense_row(work->errors, row)[position] = block[columns[position] - start];
            }
        }
    }
    return QM_OK;
}

static qm_feedback_span span_of(const batch *work) {
    const qm_feedback_plan *plan = &work->self->plan;
    return (qm_feedback_span){qm_min(QM_SPAN, work->self->columns - work->first),
                              plan->columns + work->first, plan->importance + work->first,
                              qm_dense_row(plan->feedback, work->first)};
}

static qm_status encode_spans(qm_worker *worker, const void *arguments) {
    const batch *work = *(const batch *const *)arguments;
    const qm_feedback_span span = span_of(work);
    for (size_t first = 0; (first = qm_worker_count_up(worker, 0, QM_SPAN_ROWS)) < work->rows;) {
        const size_t rows = qm_min(QM_SPAN_ROWS, work->rows - first);
        const qm_dense weights = qm_dense_part(work->errors, first, rows, work->first, span.size);
        float *values = qm_dense_row(work->shifts, first);
        for (size_t row = 0; row < rows; row++) {
            for (size_t i = 0; i < span.size; i++) {
                values[row * QM_SPAN + i] += qm_dense_row(weights, row)[i];
            }
        }
        QM_TRY(qm_encode_span(work->self->encoder, &span, values, rows,
                              work->encoded + first * work->self->row_bytes,
                              work->self->row_bytes));
        for (size_t row = 0; row < rows; row++) {
            for (size_t i = 0; i < span.size; i++) {
                qm_dense_row(weights, row)[i] -= values[row * QM_SPAN + i];
            }
        }
    }
    return QM_OK;
}

static qm_status find_shifts(const batch *work) {
    const qm_feedback_plan *plan = &work->self->plan;
    const size_t end = work->first + QM_SPAN;
    if (end >= work->self->columns) {
        return QM_OK;
    }
    const size_t done = work->self->columns - end;
    QM_TRY(qm_dense_multiply(work->self->device, work->pulls,
                             qm_dense_part(work->errors, 0, work->rows, end, done),
                             qm_dense_part(plan->factor, work->first, QM_SPAN, end, done)));
    return qm_dense_multiply(work->self->device, work->shifts, work->pulls,
                             qm_dense_part(plan->solvers, work->first, QM_SPAN, 0, QM_SPAN));
}

static qm_status encode_with_feedback(batch *work) {
    work->errors = qm_dense_create(work->rows, work->self->columns);
    work->pulls = qm_dense_create(work->rows, QM_SPAN);
    work->shifts = qm_dense_create(work->rows, QM_SPAN);
    qm_status status = work->errors.at && work->pulls.at && work->shifts.at
                           ? run_task(work, arrange_rows)
                           : qm_out_of_memory();
    for (size_t span = qm_div_up(work->self->columns, QM_SPAN); span-- > 0 && status == QM_OK;) {
        work->first = span * QM_SPAN;
        status = find_shifts(work);
        status = status == QM_OK ? run_task(work, encode_spans) : status;
    }
    free(work->errors.at);
    free(work->pulls.at);
    free(work->shifts.at);
    return status;
}

qm_status qm_matrix_encoder_run(qm_matrix_encoder *encoder, const float *values, size_t rows,
                                void *encoded) {
    QM_TRY(qm_check_pointer(encoder, "encoder"));
    QM_TRY(qm_check_pointer(values, "values"));
    QM_TRY(qm_check_pointer(encoded, "encoded"));
    for (size_t first = 0; first < rows; first += MOST_ROWS) {
        batch work = {encoder, values + first * encoder->columns, qm_min(MOST_ROWS, rows - first),
                      (uint8_t *)encoded + first * encoder->row_bytes};
        QM_TRY(encoder->plan.columns ? encode_with_feedback(&work) : run_task(&work, encode_rows));
    }
    return QM_OK;
}
