#include "model/quantize/convert.h"

#include "base/mapped_file.h"

#include <qmill/op.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE = 1024,             /* elements held as floats at once: whole blocks of every type */
    WORKER_SHARE = 1 << 20,   /* elements in a batch: a fraction of a second, so Ctrl-C is prompt */
    LARGEST_BATCH = 16 << 20, /* elements: bounds the memory, however many workers there are */
};

typedef struct batch {
    const qm_conversion *conversion;
    size_t rows;
    uint8_t *gathered; /* a stored row for each worker */
    float *values;     /* all the rows, for the conversion's encoder */
    uint8_t *encoded;
    qm_energy *energies; /* one for each row, so that the sum does not depend on the threads */
} batch;

qm_status qm_conversion_init(qm_conversion *conversion, const qm_source_tensor *source,
                             qm_type type) {
    const qm_gguf_tensor *header = &source->header;
    const char *type_name = qm_type_name(header->type);
    if (type_name == NULL || (type != header->type && !qm_type_readable(header->type))) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "tensor '%s' has type %s (id %u), which qmill cannot decode: start from an "
                       "F16 or BF16 file",
                       header->name, type_name ? type_name : "unknown", header->type);
    }
    const size_t elements =
        header->shape[0] * header->shape[1] * header->shape[2] * header->shape[3];
    const size_t row_length = header->shape[0];
    *conversion = (qm_conversion){
        .source = source,
        .type = type,
        .rows = elements == 0 ? 0 : elements / row_length,
        .row_length = row_length,
    };
    QM_TRY(qm_row_size(header->type, row_length, &conversion->source_row_bytes));
    return qm_row_size(type, row_length, &conversion->row_bytes);
}

static qm_energy measure(const float *values, const float *decoded, size_t count) {
    qm_energy energy = {0};
    for (size_t i = 0; i < count; i++) {
        const double error = (double)decoded[i] - values[i];
        energy.values += (double)values[i] * values[i];
        energy.errors += error * error;
    }
    return energy;
}

static void add_energy(qm_energy *sum, qm_energy more) {
    sum->values += more.values;
    sum->errors += more.errors;
}

/* Dequantizing finds a block's bad scale too, since that spoils the block's values. Types that
 * qmill cannot read pass unchecked. */
static qm_status check_finite(qm_type type, const uint8_t *row, size_t length) {
    if (!qm_type_readable(type)) {
        return QM_OK;
    }
    for (size_t done = 0; done < length; done += PIECE) {
        const size_t count = qm_min(PIECE, length - done);
        size_t offset = 0;
        float values[PIECE];
        QM_TRY(qm_row_size(type, done, &offset));
        QM_TRY(qm_decode_row(type, row + offset, count, values));
        bool finite = true;
        for (size_t i = 0; i < count; i++) {
            finite &= isfinite(values[i]) != 0;
        }
        if (!finite) {
            return QM_FAIL(QM_ERR_DATA, "a value is not finite: the source holds NaN or infinity");
        }
    }
    return QM_OK;
}

/* If the conversion has an encoder, that has filled `to` already, and the row is only measured. */
static qm_status convert_row(const qm_conversion *conversion, const uint8_t *from, uint8_t *to,
                             qm_energy *energy) {
    const qm_type source_type = conversion->source->header.type;
    if (source_type == conversion->type) {
        memcpy(to, from, conversion->row_bytes);
        return check_finite(source_type, to, conversion->row_length);
    }
    for (size_t done = 0; done < conversion->row_length; done += PIECE) {
        const size_t count = qm_min(PIECE, conversion->row_length - done);
        size_t from_offset = 0;
        size_t to_offset = 0;
        QM_TRY(qm_row_size(source_type, done, &from_offset));
        QM_TRY(qm_row_size(conversion->type, done, &to_offset));

        float values[PIECE];
        float decoded[PIECE];
        QM_TRY(qm_decode_row(source_type, from + from_offset, count, values));
        QM_TRY(conversion->encoder
                   ? QM_OK
                   : qm_encode_row(conversion->type, values, count, to + to_offset));
        QM_TRY(qm_decode_row(conversion->type, to + to_offset, count, decoded));
        add_energy(energy, measure(values, decoded, count));
    }
    if (!isfinite(energy->errors)) {
        return QM_FAIL(QM_ERR_DATA, "a value is not finite, or is too large for %s",
                       qm_type_name(conversion->type));
    }
    return QM_OK;
}

static qm_status convert_rows(qm_worker *worker, const void *arguments) {
    const batch *work = arguments;
    const qm_conversion *conversion = work->conversion;
    uint8_t *room = work->gathered + qm_worker_index(worker) * conversion->source_row_bytes;
    for (;;) {
        const size_t row = qm_worker_count_up(worker, 0, 1);
        if (row >= work->rows) {
            return QM_OK;
        }
        qm_energy energy = {0};
        QM_TRY(convert_row(conversion,
                           qm_source_row(conversion->source, conversion->rows_done + row, room),
                           work->encoded + row * conversion->row_bytes, &energy));
        work->energies[row] = energy;
    }
}

static qm_status decode_rows(qm_worker *worker, const void *arguments) {
    const batch *work = arguments;
    const qm_conversion *conversion = work->conversion;
    uint8_t *room = work->gathered + qm_worker_index(worker) * conversion->source_row_bytes;
    for (size_t row = 0; (row = qm_worker_count_up(worker, 0, 1)) < work->rows;) {
        const uint8_t *stored =
            qm_source_row(conversion->source, conversion->rows_done + row, room);
        QM_TRY(qm_decode_row(conversion->source->header.type, stored, conversion->row_length,
                             work->values + row * conversion->row_length));
    }
    return QM_OK;
}

/* Releases the mapped pages of the rows just read, which would otherwise stay resident until the
 * whole model is done. With reordered rows the range's ends are inexact; at worst, a page is read
 * again. */
static void drop_pages(const qm_conversion *conversion, size_t rows) {
    const uint8_t *first = qm_source_row_start(conversion->source, conversion->rows_done);
    const uint8_t *last = qm_source_row_start(conversion->source, conversion->rows_done + rows - 1);
    if (conversion->source->mapped && first <= last) {
        const qm_source_tensor *source = conversion->source;
        const size_t blocks = conversion->row_length / qm_type_block_size(source->header.type);
        last += (blocks - 1) * source->columns.step;
        qm_drop_mapped_pages(first, (size_t)(last - first) + 1);
    }
}

static qm_status run_task(const batch *work, qm_device *device, qm_task_fn task) {
    const qm_op op = {
        .size = sizeof op,
        .kind = QM_OP_TASK,
        .label = work->conversion->source->header.name,
        .task = task,
        .arguments = work,
        .argument_bytes = sizeof *work,
    };
    return qm_op_run(device, &op);
}

static qm_status naming_tensor(const qm_conversion *conversion, qm_status status) {
    return status == QM_OK
               ? QM_OK
               : qm_fail(status, "%s: %s", conversion->source->header.name, qm_last_error());
}

static qm_status run_batch(qm_conversion *conversion, const batch *work, qm_device *device,
                           qm_gguf_writer *writer) {
    if (conversion->encoder != NULL) {
        QM_TRY(run_task(work, device, decode_rows));
        QM_TRY(naming_tensor(conversion, qm_matrix_encoder_run(conversion->encoder, work->values,
                                                               work->rows, work->encoded)));
    }
    QM_TRY(run_task(work, device, convert_rows));
    QM_TRY(qm_gguf_writer_write(writer, work->encoded, work->rows * conversion->row_bytes));
    for (size_t row = 0; row < work->rows; row++) {
        add_energy(&conversion->energy, work->energies[row]);
    }
    drop_pages(conversion, work->rows);
    conversion->rows_done += work->rows;
    return QM_OK;
}

/* A batch stays within one matrix, so that it reads one range of one file. */
static size_t next_batch_rows(const qm_conversion *conversion, size_t workers) {
    const size_t elements = qm_min(workers * WORKER_SHARE, LARGEST_BATCH);
    const qm_source_tensor *source = conversion->source;
    const size_t span =
        source->slices || conversion->inputs ? source->header.shape[1] : conversion->rows;
    return qm_clamp(elements / conversion->row_length, 1, span - conversion->rows_done % span);
}

static qm_status start_matrix(qm_conversion *conversion, qm_device *device, size_t matrix) {
    const qm_inputs *inputs = conversion->inputs;
    qm_matrix_encoder_release(conversion->encoder);
    conversion->encoder = NULL;
    if (inputs->counts[matrix] == 0) {
        return QM_OK;
    }
    const float *sums = qm_inputs_sums(inputs, matrix);
    const qm_input_moments moments = {sizeof moments, inputs->columns,
                                      inputs->has_products ? NULL : sums,
                                      inputs->has_products ? sums : NULL};
    return naming_tensor(conversion, qm_matrix_encoder_create(device, conversion->type, &moments,
                                                              &conversion->encoder));
}

qm_status qm_conversion_step(qm_conversion *conversion, qm_device *device, qm_gguf_writer *writer) {
    const size_t matrix_rows = conversion->source->header.shape[1];
    if (conversion->inputs != NULL && conversion->rows_done % matrix_rows == 0) {
        QM_TRY(start_matrix(conversion, device, conversion->rows_done / matrix_rows));
    }
    const size_t workers = qm_device_get_info(device)->threads;
    const size_t rows = next_batch_rows(conversion, workers);
    const batch work = {
        .conversion = conversion,
        .rows = rows,
        .gathered = malloc(workers * conversion->source_row_bytes),
        .values = malloc(conversion->encoder ? rows * conversion->row_length * sizeof(float) : 1),
        .encoded = malloc(rows * conversion->row_bytes),
        .energies = calloc(rows, sizeof(qm_energy)),
    };
    const qm_status status = work.gathered && work.values && work.encoded && work.energies
                                 ? run_batch(conversion, &work, device, writer)
                                 : qm_out_of_memory();
    free(work.gathered);
    free(work.values);
    free(work.encoded);
    free(work.energies);
    return status;
}
