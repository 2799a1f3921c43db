#include "model/calibrate/inputs.h"

#include "base/common.h"
#include "model/grow.h"

#include <qmill/matmul.h>

#include <math.h>
#include <stdlib.h>

enum { BAND = 256 /* rows of the products that are computed at a time */ };

qm_status qm_inputs_append(qm_inputs_list *list, qm_inputs item) {
    qm_inputs *items = qm_grow(list->items, &list->room, list->count + 1, sizeof *items);
    QM_TRY(items ? QM_OK : qm_out_of_memory());
    list->items = items;
    if (!item.is_borrowed) {
        item.counts = calloc(item.matrices, sizeof(float));
        item.sums = calloc(item.matrices * item.columns,
                           (item.has_products ? item.columns : 1) * sizeof(float));
    }
    items[list->count++] = item;
    return item.counts && item.sums ? QM_OK : qm_out_of_memory();
}

void qm_inputs_clear(qm_inputs_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        if (!list->items[i].is_borrowed) {
            free(list->items[i].counts);
            free(list->items[i].sums);
        }
    }
    free(list->items);
    *list = (qm_inputs_list){0};
}

/* The rows are summed apart first, since they are small beside the sum of a long text. */
static void add_squares(float *restrict sums, size_t columns, const float *restrict rows,
                        size_t count) {
    for (size_t first = 0; first < columns; first += BAND) {
        const size_t size = qm_min(BAND, columns - first);
        float own[BAND] = {0};
        for (size_t row = 0; row < count; row++) {
            const float *x = rows + row * columns + first;
            for (size_t i = 0; i < size; i++) {
                own[i] += x[i] * x[i];
            }
        }
        for (size_t i = 0; i < size; i++) {
            sums[first + i] += own[i];
        }
    }
}

static void transpose(const float *rows, size_t count, size_t columns, float *transposed) {
    enum { SIDE = QM_CACHE_LINE / sizeof(float) };
    for (size_t first = 0; first < columns; first += SIDE) {
        for (size_t row = 0; row < count; row++) {
            for (size_t i = first; i < qm_min(first + SIDE, columns); i++) {
                transposed[i * count + row] = rows[row * columns + i];
            }
        }
    }
}

static qm_status add_products(float *sums, size_t columns, qm_device *device,
                              const float *transposed, size_t count, float *band) {
    for (size_t first = 0; first < columns; first += BAND) {
        const size_t end = qm_min(first + BAND, columns);
        const qm_product product = {
            sizeof product, QM_TYPE_F32, transposed,     transposed + first * count,
            band,           .rows = end, .depth = count, .tokens = end - first};
        QM_TRY(qm_matmul(device, &product));
        for (size_t i = first; i < end; i++) {
            for (size_t j = 0; j <= i; j++) {
                sums[i * columns + j] += band[(i - first) * end + j];
            }
        }
    }
    return QM_OK;
}

qm_status qm_inputs_add(qm_inputs *inputs, qm_device *device, size_t matrix, const float *rows,
                        size_t count) {
    float *sums = qm_inputs_sums(inputs, matrix);
    inputs->counts[matrix] += (float)count;
    if (count == 0) {
        return QM_OK;
    }
    if (!inputs->has_products) {
        add_squares(sums, inputs->columns, rows, count);
        return QM_OK;
    }
    float *transposed = reallocarray(NULL, inputs->columns, (count + BAND) * sizeof(float));
    QM_TRY(transposed ? QM_OK : qm_out_of_memory());
    transpose(rows, count, inputs->columns, transposed);
    const qm_status status = add_products(sums, inputs->columns, device, transposed, count,
                                          transposed + inputs->columns * count);
    free(transposed);
    return status;
}

bool qm_inputs_are_finite(const qm_inputs *inputs) {
    const size_t step = inputs->has_products ? inputs->columns + 1 : 1;
    for (size_t matrix = 0; matrix < inputs->matrices; matrix++) {
        for (size_t i = 0; i < inputs->columns; i++) {
            if (!isfinite(qm_inputs_sums(inputs, matrix)[i * step])) {
                return false;
            }
        }
    }
    return true;
}

void qm_inputs_warn_of_idle_experts(const qm_inputs *inputs, const qm_warnings *warnings) {
    size_t idle = 0;
    for (size_t i = 0; i < inputs->matrices; i++) {
        idle += inputs->counts[i] == 0;
    }
    if (idle > 0 && !inputs->is_borrowed) {
        qm_warn(warnings,
                "no token reached %zu of the %zu experts of '%s', which are not calibrated: "
                "try a longer or more varied text",
                idle, inputs->matrices, inputs->name.text);
    }
}
