/* A user task in two stages. It sums each column of a matrix, and then multiplies each row by those
 * sums. The task calls nothing but qmill, so this file also compiles, freestanding, to a module
 * for a DSP:
 *
 *     staged
 *     staged hexagon-sim staged-dsp.so
 */
#include <qmill/qmill.h>

enum { ROWS = 200, COLUMNS = 256, STRIP_COLUMNS = 16 };
enum { STRIP_COUNTER, ROW_COUNTER };

typedef struct shape {
    uint32_t rows;
    uint32_t columns; /* a multiple of STRIP_COLUMNS */
} shape;

/* Each worker claims strips of columns, and gathers them into its private scratch. */
static void sum_columns(qm_worker *worker, const shape *size, int32_t *sums) {
    const int32_t *matrix = qm_worker_input(worker, 0);
    int32_t *strip = qm_worker_private_scratch(worker, NULL);
    uint32_t first = 0;
    while ((first = qm_worker_count_up(worker, STRIP_COUNTER, STRIP_COLUMNS)) < size->columns) {
        const qm_copy_2d copy = {
            .to = strip,
            .to_stride = STRIP_COLUMNS * sizeof *strip,
            .from = matrix + first,
            .from_stride = size->columns * sizeof *matrix,
            .row_bytes = STRIP_COLUMNS * sizeof *strip,
            .rows = size->rows,
        };
        qm_worker_copy_wait(worker, qm_worker_copy_start(worker, &copy));
        for (uint32_t column = 0; column < STRIP_COLUMNS; column++) {
            int32_t sum = 0;
            for (uint32_t row = 0; row < size->rows; row++) {
                sum += strip[row * STRIP_COLUMNS + column];
            }
            sums[first + column] = sum;
        }
    }
}

static void multiply_rows(qm_worker *worker, const shape *size, const int32_t *sums) {
    const int32_t *matrix = qm_worker_input(worker, 0);
    int32_t *out = qm_worker_output(worker);
    uint32_t row = 0;
    while ((row = qm_worker_count_up(worker, ROW_COUNTER, 1)) < size->rows) {
        int32_t product = 0;
        for (uint32_t column = 0; column < size->columns; column++) {
            product += matrix[row * size->columns + column] * sums[column];
        }
        out[row] = product;
    }
}

QM_API qm_status staged_task(qm_worker *worker, const void *arguments);

qm_status staged_task(qm_worker *worker, const void *arguments) {
    const shape *size = arguments;
    size_t shared_bytes = 0;
    size_t private_bytes = 0;
    int32_t *sums = qm_worker_shared_scratch(worker, &shared_bytes);
    qm_worker_private_scratch(worker, &private_bytes);
    if (size->columns * sizeof(int32_t) > shared_bytes ||
        size->rows * sizeof(int32_t) * STRIP_COLUMNS > private_bytes) {
        return qm_fail(QM_ERR_LIMIT, "the matrix is too large for the scratchpad");
    }
    sum_columns(worker, size, sums);
    const qm_status status = qm_worker_barrier(worker); /* every row needs every worker's sums */
    if (status == QM_OK) {
        multiply_rows(worker, size, sums);
    }
    return status;
}

#if __STDC_HOSTED__ /* The rest runs on the host. */

#include <stdio.h>

static int32_t host_matrix[ROWS][COLUMNS];
static int32_t host_result[ROWS];

static qm_status run(qm_device *device, qm_buffer *buffer, const qm_module *module) {
    const qm_tensor in = qm_tensor_view(buffer, 0, QM_TYPE_I32, COLUMNS, ROWS, 1);
    const qm_tensor out = qm_tensor_view(buffer, sizeof host_matrix, QM_TYPE_I32, ROWS, 1, 1);
    const qm_op op = {
        .size = sizeof op,
        .kind = QM_OP_TASK,
        .in = {&in},
        .out = &out,
        .task = module ? NULL : staged_task,
        .module = module,
        .arguments = &(shape){ROWS, COLUMNS},
        .argument_bytes = sizeof(shape),
    };
    qm_status status = qm_buffer_write(buffer, in.offset, host_matrix, sizeof host_matrix);
    if (status == QM_OK) {
        status = qm_op_run(device, &op);
    }
    if (status == QM_OK) {
        status = qm_buffer_read(buffer, out.offset, host_result, sizeof host_result);
    }
    return status;
}

static int count_right_rows(void) {
    int32_t sums[COLUMNS] = {0};
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        sums[i % COLUMNS] += host_matrix[i / COLUMNS][i % COLUMNS];
    }
    int right = 0;
    for (int row = 0; row < ROWS; row++) {
        int32_t product = 0;
        for (int column = 0; column < COLUMNS; column++) {
            product += host_matrix[row][column] * sums[column];
        }
        right += product == host_result[row];
    }
    return right;
}

int main(int argc, char **argv) {
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        host_matrix[i / COLUMNS][i % COLUMNS] = i % 251 - 100;
    }
    qm_device *device = NULL;
    qm_buffer *buffer = NULL;
    const qm_module *module = NULL;
    const bool ran =
        qm_device_open(argc > 1 ? argv[1] : "cpu", NULL, &device) == QM_OK &&
        (argc < 3 || qm_module_load(device, argv[2], "staged_task", &module) == QM_OK) &&
        qm_buffer_create(device, sizeof host_matrix + sizeof host_result, &buffer) == QM_OK &&
        run(device, buffer, module) == QM_OK;
    qm_buffer_release(buffer);
    qm_device_close(device);
    if (!ran) {
        fprintf(stderr, "staged: %s\n", qm_last_error());
        return 1;
    }
    const int right = count_right_rows();
    printf("%d of %d rows are right\n", right, ROWS);
    return right == ROWS ? 0 : 1;
}

#endif
