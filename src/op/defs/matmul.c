/* matmul and matmul_id, which differ in how a token picks its matrix. */
#include "format/dequantize.h"
#include "op/def.h"
#include "op/packing.h"

enum { CHUNK = QM_MAX_BLOCK_SIZE };

static qm_status check_broadcast(const qm_op_desc *op) {
    const uint64_t *weights = op->in[QM_MATMUL_WEIGHTS].shape;
    const uint64_t *x = op->in[QM_MATMUL_X].shape;
    return qm_require(qm_divides(weights[2], x[2]) && qm_divides(weights[3], x[3]),
                      "dimensions 2 and 3 of x must be multiples of those of the weights");
}

static qm_status check_slots(const qm_op_desc *op) {
    return qm_require(qm_divides(op->in[QM_MATMUL_X].shape[1], op->in[QM_MATMUL_IDS].shape[0]),
                      "the experts of a token must be a multiple of dimension 1 of x");
}

static qm_cost cost(const qm_bound_op *bound) {
    const qm_op_desc *op = bound->desc;
    const qm_operand *weights = &op->in[QM_MATMUL_WEIGHTS];
    const uint64_t matrix_bytes = weights->shape[1] * qm_operand_row_bytes(weights);
    /* No more matrices are read than there are tokens to read them for. */
    const uint64_t weight_bytes =
        qm_min(qm_operand_bytes(weights), qm_operand_rows(&op->out) * matrix_bytes);
    return (qm_cost){
        .bytes = weight_bytes + qm_operand_bytes(&op->in[QM_MATMUL_X]) +
                 qm_operand_bytes(&op->in[QM_MATMUL_IDS]) + qm_operand_bytes(&op->out),
        .multiply_adds = qm_operand_elements(&op->out) * weights->shape[0],
    };
}

static void round_activations(const qm_activation_format *format, const float *x, size_t count,
                              double *rounded) {
    float values[CHUNK];
    __builtin_memcpy(values, x, count * sizeof *x);
    for (size_t i = 0; format->rotated && i < count; i += QM_ROTATION_SIZE) {
        qm_rotate(values + i);
    }
    for (size_t i = 0; i < count; i++) {
        rounded[i] = values[i];
    }
    for (size_t first = 0; format->block_size != 0 && first < count; first += format->block_size) {
        float greatest = 0;
        for (size_t i = first; i < first + format->block_size; i++) {
            greatest = fabsf(values[i]) > greatest || __builtin_isnan(values[i]) ? fabsf(values[i])
                                                                                 : greatest;
        }
        for (size_t i = first; i < first + format->block_size; i++) {
            const float code =
                greatest < QM_LEAST_ACTIVATION ? 0 : rintf(values[i] * (127 / greatest));
            rounded[i] = (double)code * (greatest / 127);
        }
    }
}

/* Plain weights of a rotated format as integer kernels see them: not rotated back, and with the
 * codebook rounded to bytes. */
static void read_rotated(const qm_operand *weights, const uint8_t *matrix, size_t row, size_t first,
                         size_t count, double *values) {
    const qm_format *format = qm_format_of(weights->type);
    const qm_codebook *codebook = format->codebook;
    const uint8_t *block =
        matrix + row * weights->stride[1] + first / format->block_size * format->block_bytes;
    for (size_t done = 0; done < count; done += format->block_size, block += format->block_bytes) {
        float scales[QM_MAX_GROUPS] = {0};
        float offsets[QM_MAX_GROUPS];
        int8_t codes[QM_MAX_BLOCK_SIZE];
        qm_read_groups(format, block, scales, offsets);
        qm_field_read(format->codes, block, format->block_size, codes);
        for (size_t i = 0; i < format->block_size; i++) {
            const double level = codebook->bytes[codes[i]] * (double)codebook->unit;
            values[done + i] = level * scales[i * format->groups / format->block_size];
        }
    }
}

static void read_weights(const qm_operand *weights, const uint8_t *matrix, size_t row, size_t first,
                         size_t count, double *values) {
    float dequantized[CHUNK];
    qm_dequantize_weights(weights, matrix, row, first, count, dequantized);
    for (size_t i = 0; i < count; i++) {
        values[i] = dequantized[i];
    }
}

/* Multiplies one of the matrices by the row of x that is at `at`. */
static void multiply(const qm_bound_op *op, size_t matrix_index, qm_reference_place at,
                     qm_exact *out) {
    const qm_operand *weights = &op->desc->in[QM_MATMUL_WEIGHTS];
    const size_t x_at = qm_operand_at(&op->desc->in[QM_MATMUL_X], at.i1, at.i2, at.i3);
    for (size_t first = 0; first < weights->shape[0]; first += CHUNK) {
        const uint8_t *matrix = op->in[QM_MATMUL_WEIGHTS] + qm_matrix_offset(weights, matrix_index);
        const float *x = (const float *)(op->in[QM_MATMUL_X] + x_at);
        const size_t count = qm_min(CHUNK, weights->shape[0] - first);
        double activations[CHUNK];
        round_activations(at.activations, x + first, count, activations);
        for (size_t row = 0; row < weights->shape[1]; row++) {
            double values[CHUNK];
            if (at.activations->rotated) {
                read_rotated(weights, matrix, row, first, count, values);
            } else {
                read_weights(weights, matrix, row, first, count, values);
            }
            for (size_t i = 0; i < count; i++) {
                qm_exact_add(&out[row], values[i] * activations[i]);
            }
        }
    }
}

static void matmul(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const uint64_t *weights = op->desc->in[QM_MATMUL_WEIGHTS].shape;
    const uint64_t *x = op->desc->in[QM_MATMUL_X].shape;
    multiply(op, at.i2 / (x[2] / weights[2]) + at.i3 / (x[3] / weights[3]) * weights[2], at, out);
}

static void matmul_id(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t expert = qm_reference_index(op, QM_MATMUL_IDS, at.i1, at.i2);
    at.i1 %= op->desc->in[QM_MATMUL_X].shape[1];
    multiply(op, expert, at, out);
}

/* The size is that of the weights, but its slices are the tokens. */
static size_t matmul_cases(qm_case_size size, qm_case *cases) {
    cases[0] = (qm_case){
        .in[QM_MATMUL_WEIGHTS] = qm_case_tensor(size.weight_type, size.length, size.rows, 1),
        .in[QM_MATMUL_X] = qm_case_floats(size.length, size.slices, 1),
        .out = qm_case_floats(size.rows, size.slices, 1),
    };
    return 1;
}

static size_t matmul_id_cases(qm_case_size size, qm_case *cases) {
    enum { EXPERTS = 2, USED = 2 };
    cases[0] = (qm_case){
        .in[QM_MATMUL_WEIGHTS] = qm_case_tensor(size.weight_type, size.length, size.rows, EXPERTS),
        .in[QM_MATMUL_X] = qm_case_floats(size.length, 1, size.slices),
        .in[QM_MATMUL_IDS] = qm_case_indices(USED, size.slices, QM_CASE_ANY_INDEX, EXPERTS),
        .out = qm_case_floats(size.rows, USED, size.slices),
    };
    return 1;
}

const qm_op_def qm_matmul_def = {
    .name = "matmul",
    .in[QM_MATMUL_WEIGHTS] = {"weights", QM_WEIGHT_TYPES, "KMAB"},
    .in[QM_MATMUL_X] = {"x", QM_TYPE_F32, "KNCD"},
    .out = {"out", QM_TYPE_F32, "MNCD"},
    .check = check_broadcast,
    .cost = cost,
    .reference = QM_HOST_ONLY(matmul),
    .cases = QM_HOST_ONLY(matmul_cases),
    .self_test_size = {288, 19, 2},
};

const qm_op_def qm_matmul_id_def = {
    .name = "matmul_id",
    .in[QM_MATMUL_WEIGHTS] = {"experts", QM_WEIGHT_TYPES, "KMX"},
    .in[QM_MATMUL_X] = {"x", QM_TYPE_F32, "KBT"},
    .in[QM_MATMUL_IDS] = {"ids", QM_TYPE_I32, "UT", .is_index = true},
    .out = {"out", QM_TYPE_F32, "MUT"},
    .check = check_slots,
    .cost = cost,
    .reference = QM_HOST_ONLY(matmul_id),
    .cases = QM_HOST_ONLY(matmul_id_cases),
    .self_test_size = {288, 19, 2},
};
