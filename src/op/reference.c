#include "op/reference.h"

#include "format/turbo.h"
#include "op/packing.h"

#include <math.h>
#include <string.h>

enum { CHUNK = QM_MAX_BLOCK_SIZE };

/* A row's place in dimensions 1 to 3. */
typedef struct place {
    size_t i1, i2, i3;
} place;

double qm_reference_element(qm_type type, const uint8_t *row, size_t index) {
    if (type == QM_TYPE_F16) {
        return qm_half_to_float(((const uint16_t *)row)[index]);
    }
    return type == QM_TYPE_I32 ? (double)((const int32_t *)row)[index]
                               : (double)((const float *)row)[index];
}

static double input(const qm_bound_op *op, size_t which, size_t i0, size_t i1, size_t i2,
                    size_t i3) {
    const qm_operand *operand = &op->desc->in[which];
    return qm_reference_element(operand->type, op->in[which] + qm_operand_at(operand, i1, i2, i3),
                                i0);
}

static void add_term(qm_exact *sum, double term) {
    sum->value += term;
    sum->magnitude += fabs(term);
}

static void round_activations(const qm_activation_format *format, const float *x, size_t count,
                              double *rounded) {
    float values[CHUNK];
    memcpy(values, x, count * sizeof *x);
    for (size_t i = 0; format->rotated && i < count; i += QM_TURBO_SIZE) {
        qm_turbo_rotate(values + i);
    }
    for (size_t i = 0; i < count; i++) {
        rounded[i] = values[i];
    }
    for (size_t first = 0; format->block_size != 0 && first < count; first += format->block_size) {
        float greatest = 0;
        for (size_t i = first; i < first + format->block_size; i++) {
            greatest =
                fabsf(values[i]) > greatest || isnan(values[i]) ? fabsf(values[i]) : greatest;
        }
        for (size_t i = first; i < first + format->block_size; i++) {
            const float code =
                greatest < QM_LEAST_ACTIVATION ? 0 : rintf(values[i] * (127 / greatest));
            rounded[i] = (double)code * (greatest / 127);
        }
    }
}

/* TurboQuant weights as the kernels see them: still rotated, with the codebook in bytes. */
static void read_rotated(const qm_operand *weights, const uint8_t *matrix, size_t row, size_t first,
                         size_t count, double *values) {
    const bool three_bits = weights->type == QM_TYPE_TQ3_1S;
    const size_t block_bytes = qm_turbo_block_bytes(weights->type);
    for (size_t done = 0; done < count; done += QM_TURBO_SIZE) {
        const size_t at = (first + done) / QM_TURBO_SIZE * block_bytes;
        float scales[2];
        uint8_t codes[QM_TURBO_SIZE];
        qm_turbo_unpack(weights->type, matrix + row * weights->stride[1] + at, scales, codes);
        for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
            const double level = three_bits ? qm_tq3_bytes[codes[i]] * (double)QM_TQ3_UNIT
                                            : qm_tq4_bytes[codes[i]] * (double)QM_TQ4_UNIT;
            values[done + i] = level * scales[i / 16];
        }
    }
}

static void read_weights(const qm_operand *weights, const uint8_t *matrix, size_t row, size_t first,
                         size_t count, double *values) {
    float decoded[CHUNK];
    qm_decode_weights(weights, matrix, row, first, count, decoded);
    for (size_t i = 0; i < count; i++) {
        values[i] = decoded[i];
    }
}

static void matmul(const qm_bound_op *op, const qm_activation_format *format, place at,
                   qm_exact *out) {
    const qm_operand *weights = &op->desc->in[0];
    const qm_operand *x = &op->desc->in[1];
    size_t matrix_index = 0;
    if (op->desc->kind == QM_OP_MATMUL_ID) {
        matrix_index = (size_t)input(op, 2, at.i1, at.i2, 0, 0);
        at.i1 %= x->shape[1];
    } else {
        matrix_index = at.i2 / (x->shape[2] / weights->shape[2]) +
                       at.i3 / (x->shape[3] / weights->shape[3]) * weights->shape[2];
    }
    for (size_t first = 0; first < weights->shape[0]; first += CHUNK) {
        const uint8_t *matrix = op->in[0] + qm_matrix_offset(weights, matrix_index);
        const float *column = (const float *)(op->in[1] + qm_operand_at(x, at.i1, at.i2, at.i3));
        const size_t count = qm_min(CHUNK, weights->shape[0] - first);
        double activations[CHUNK];
        round_activations(format, column + first, count, activations);
        for (size_t row = 0; row < weights->shape[1]; row++) {
            double values[CHUNK];
            (format->rotated ? read_rotated : read_weights)(weights, matrix, row, first, count,
                                                            values);
            for (size_t i = 0; i < count; i++) {
                add_term(&out[row], values[i] * activations[i]);
            }
        }
    }
}

static void get_rows(const qm_bound_op *op, place at, qm_exact *out) {
    const qm_operand *table = &op->desc->in[0];
    for (size_t first = 0; first < table->shape[0]; first += CHUNK) {
        const size_t count = qm_min(CHUNK, table->shape[0] - first);
        double values[CHUNK];
        read_weights(table, op->in[0], (size_t)input(op, 1, at.i1, 0, 0, 0), first, count, values);
        for (size_t i = 0; i < count; i++) {
            out[first + i].value = values[i];
        }
    }
}

static void set_rows(const qm_bound_op *op, place at, qm_exact *out) {
    const qm_operand *cache = &op->desc->out;
    for (size_t i = 0; i < cache->shape[0]; i++) {
        out[i].value =
            qm_reference_element(QM_TYPE_F16, op->out + qm_operand_at(cache, at.i1, at.i2, 0), i);
    }
    for (size_t token = 0; token < op->desc->in[1].shape[0]; token++) {
        for (size_t i = 0; (size_t)input(op, 1, token, 0, 0, 0) == at.i1 && i < cache->shape[0];
             i++) {
            out[i].value =
                qm_half_to_float(qm_float_to_half((float)input(op, 0, i, at.i2, token, 0)));
        }
    }
}

static void rms_norm(const qm_bound_op *op, place at, qm_exact *out) {
    const size_t count = op->desc->out.shape[0];
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        squares += pow(input(op, 0, i, at.i1, at.i2, at.i3), 2);
    }
    const double rms = sqrt(squares / (double)count + op->desc->epsilon);
    for (size_t i = 0; i < count; i++) {
        add_term(&out[i], input(op, 0, i, at.i1, at.i2, at.i3) / rms * input(op, 1, i, 0, 0, 0));
    }
}

/* The angle is rounded to float, as in every other implementation. */
static void rope(const qm_bound_op *op, place at, qm_exact *out) {
    const size_t pairs = op->desc->in[2].shape[0];
    const bool halves = op->desc->rope_style == QM_ROPE_HALVES;
    for (size_t i = 0; i < pairs; i++) {
        const double angle = (float)input(op, 1, at.i2, 0, 0, 0) * (float)input(op, 2, i, 0, 0, 0);
        const size_t first = halves ? i : 2 * i;
        const size_t second = halves ? i + pairs : 2 * i + 1;
        const double a = op->desc->scale * input(op, 0, first, at.i1, at.i2, 0);
        const double b = op->desc->scale * input(op, 0, second, at.i1, at.i2, 0);
        out[first] = (qm_exact){a * cos(angle) - b * sin(angle), fabs(a) + fabs(b)};
        out[second] = (qm_exact){a * sin(angle) + b * cos(angle), fabs(a) + fabs(b)};
    }
    for (size_t i = 2 * pairs; i < op->desc->out.shape[0]; i++) {
        out[i].value = input(op, 0, i, at.i1, at.i2, 0);
    }
}

static double attention_score(const qm_bound_op *op, place at, size_t kv_head, size_t position) {
    double score = 0;
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        score += input(op, 0, i, at.i1, at.i2, 0) * input(op, 1, i, position, kv_head, 0);
    }
    return score * op->desc->scale;
}

static void attention(const qm_bound_op *op, place at, qm_exact *out) {
    const size_t kv_head = at.i1 / (op->desc->out.shape[1] / op->desc->in[1].shape[2]);
    const size_t depth = (size_t)input(op, 3, at.i2, 0, 0, 0) + 1;
    double greatest = -INFINITY;
    for (size_t position = 0; position < depth; position++) {
        greatest = fmax(greatest, attention_score(op, at, kv_head, position));
    }
    double total = 0;
    for (size_t position = 0; position < depth; position++) {
        const double weight = exp(attention_score(op, at, kv_head, position) - greatest);
        total += weight;
        for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
            add_term(&out[i], weight * input(op, 2, i, position, kv_head, 0));
        }
    }
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        out[i] = (qm_exact){out[i].value / total, out[i].magnitude / total};
    }
}

/* An expert's slot is the number of experts that beat it. */
static void route(const qm_bound_op *op, place at, qm_exact *out) {
    const size_t experts = op->desc->in[0].shape[0];
    for (size_t expert = 0; expert < experts; expert++) {
        const double logit = input(op, 0, expert, at.i1, 0, 0);
        size_t slot = 0;
        for (size_t other = 0; other < experts; other++) {
            const double rival = input(op, 0, other, at.i1, 0, 0);
            slot += rival > logit || (rival == logit && other < expert);
        }
        if (slot < op->desc->out.shape[0]) {
            out[slot].value = (double)expert;
        }
    }
}

static void mix_experts(const qm_bound_op *op, place at, qm_exact *out) {
    const size_t used = op->desc->in[2].shape[0];
    for (size_t slot = 0; slot < used; slot++) {
        const double logit = input(op, 1, (size_t)input(op, 2, slot, at.i1, 0, 0), at.i1, 0, 0);
        double total = 0;
        for (size_t other = 0; other < used; other++) {
            total +=
                exp(input(op, 1, (size_t)input(op, 2, other, at.i1, 0, 0), at.i1, 0, 0) - logit);
        }
        for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
            add_term(&out[i], input(op, 0, i, slot, at.i1, 0) / total);
        }
    }
}

static void elementwise(const qm_bound_op *op, place at, qm_exact *out) {
    const place b_at = qm_operand_rows(&op->desc->in[1]) == 1 ? (place){0} : at;
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        const double a = input(op, 0, i, at.i1, at.i2, at.i3);
        if (op->desc->kind == QM_OP_COPY) {
            out[i].value = a;
        } else if (op->desc->kind == QM_OP_ADD) {
            add_term(&out[i], a);
            add_term(&out[i], input(op, 1, i, b_at.i1, b_at.i2, b_at.i3));
        } else {
            add_term(&out[i], a / (1 + exp(-a)) * input(op, 1, i, at.i1, at.i2, at.i3));
        }
    }
}

void qm_reference_row(const qm_bound_op *op, const qm_activation_format *activations, size_t row,
                      qm_exact *out) {
    static void (*const references[QM_OP_KINDS])(const qm_bound_op *, place, qm_exact *) = {
        [QM_OP_GET_ROWS] = get_rows,       [QM_OP_SET_ROWS] = set_rows,
        [QM_OP_RMS_NORM] = rms_norm,       [QM_OP_ROPE] = rope,
        [QM_OP_ATTENTION] = attention,     [QM_OP_SWIGLU] = elementwise,
        [QM_OP_ADD] = elementwise,         [QM_OP_ROUTE] = route,
        [QM_OP_MIX_EXPERTS] = mix_experts, [QM_OP_COPY] = elementwise,
    };
    const uint64_t *shape = op->desc->out.shape;
    const place at = {row % shape[1], row / shape[1] % shape[2], row / shape[1] / shape[2]};
    memset(out, 0, shape[0] * sizeof *out);
    if (qm_op_is_matmul(op->desc->kind)) {
        matmul(op, activations, at, out);
    } else {
        references[op->desc->kind](op, at, out);
    }
}
