/* Before its first use on a device, a kernel must agree with the reference on a small case. */
#include "backend/gpu/list.h"
#include "base/random.h"
#include "op/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The sweep's bound, and some room for a device whose division rounds an activation the other way.
 */
static const double tolerance = 1e-3;

enum { OUT = QM_GPU_INPUTS, OPERANDS, ROWS = 19, EXPERTS = 2, POSITIONS = 150, LENGTH = 72 };

/* Operand i lives in buffer i. */
typedef struct small_case {
    qm_gpu *gpu;
    qm_step step;
    uint8_t *data[OPERANDS];
    qm_buffer buffers[OPERANDS];
} small_case;

static qm_operand tensor(qm_type type, size_t columns, size_t rows, size_t slices) {
    const qm_tensor view = qm_tensor_view(NULL, 0, type, columns, rows, slices);
    return qm_operand_of(&view);
}

static qm_operand floats(size_t columns, size_t rows, size_t slices) {
    return tensor(QM_TYPE_F32, columns, rows, slices);
}

static qm_operand indices(size_t columns, size_t rows) {
    return tensor(QM_TYPE_I32, columns, rows, 1);
}

/* Ragged sizes, more than one batch, and more than one step of a tile. */
static qm_op_desc shape_case(const qm_step *step) {
    const uint32_t kind = step->op.kind;
    const qm_type type = step->op.in[0].type;
    const size_t depth = qm_round_up(288, qm_type_block_size(type));
    const size_t tokens = step->tiling.tile.tokens + 1;
    const qm_operand x = floats(LENGTH, 2, 3);
    const qm_operand cache = tensor(QM_TYPE_F16, LENGTH, POSITIONS, 2);
    switch (kind) {
    case QM_OP_MATMUL:
        return (qm_op_desc){.out = floats(ROWS, tokens, 1),
                            .in = {tensor(type, depth, ROWS, 1), floats(depth, tokens, 1)}};
    case QM_OP_MATMUL_ID:
        return (qm_op_desc){.out = floats(ROWS, 2, tokens),
                            .in = {tensor(type, depth, ROWS, EXPERTS), floats(depth, 1, tokens),
                                   indices(2, tokens)}};
    case QM_OP_GET_ROWS:
        return (qm_op_desc){.out = floats(depth, 3, 1),
                            .in = {tensor(type, depth, ROWS, 1), indices(3, 1)}};
    case QM_OP_SET_ROWS:
        return (qm_op_desc){.out = cache, .in = {x, indices(3, 1)}};
    case QM_OP_RMS_NORM:
        return (qm_op_desc){.out = floats(600, 2, 1), .in = {floats(600, 2, 1), floats(600, 1, 1)}};
    case QM_OP_ROPE:
        return (qm_op_desc){.out = x, .in = {x, indices(3, 1), floats(LENGTH / 3, 1, 1)}};
    case QM_OP_ATTENTION:
        return (qm_op_desc){.out = floats(LENGTH, 6, 3),
                            .in = {floats(LENGTH, 6, 3), cache, cache, indices(3, 1)}};
    case QM_OP_ROUTE:
        return (qm_op_desc){.out = indices(2, 3), .in = {floats(LENGTH, 3, 1)}};
    case QM_OP_MIX_EXPERTS:
        return (qm_op_desc){.out = floats(LENGTH, 3, 1), .in = {x, floats(5, 3, 1), indices(2, 3)}};
    case QM_OP_COPY:
        return (qm_op_desc){.out = x, .in = {x}};
    default:
        return (qm_op_desc){.out = x, .in = {x, x}};
    }
}

static qm_operand *operand_of(small_case *c, size_t i) {
    return i == OUT ? &c->step.op.out : &c->step.op.in[i];
}

/* Indices count down from the last, so that positions are distinct and deep. */
static qm_status fill(const qm_operand *operand, size_t bound, uint64_t *random, uint8_t *data) {
    const size_t count = qm_operand_elements(operand);
    if (operand->type == QM_TYPE_I32) {
        for (size_t i = 0; i < count; i++) {
            ((int32_t *)data)[i] = (int32_t)(bound - 1 - i * 7 % bound);
        }
        return QM_OK;
    }
    float *values = malloc(count * sizeof *values);
    if (values == NULL) {
        return qm_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = qm_random_signed(random);
    }
    const qm_status status = qm_encode_row(operand->type, values, count, data);
    free(values);
    return status;
}

static qm_status place_operands(small_case *c, bool packed) {
    const size_t bound = qm_gpu_indices_of(&c->step.op).count;
    uint64_t random = 1;
    for (uint32_t i = 0; i < OPERANDS; i++) {
        qm_operand *operand = operand_of(c, i);
        if (!operand->present) {
            continue;
        }
        operand->buffer = i;
        c->data[i] = calloc(1, qm_operand_span(operand));
        if (c->data[i] == NULL) {
            return qm_out_of_memory();
        }
        QM_TRY(i == OUT ? QM_OK : fill(operand, bound ? bound : POSITIONS, &random, c->data[i]));
        qm_buffer buffer = {.device = c->gpu->device};
        QM_TRY(qm_gpu_load_weights(&buffer, operand, c->data[i],
                                   i == 0 && packed ? 0 : QM_WEIGHTS_IN_PLACE));
        c->buffers[i] = buffer;
    }
    return QM_OK;
}

/* A copy of the row whose two programs are both the one on trial. */
static qm_status launch_case(small_case *c, size_t layout) {
    const qm_gpu_kernel *kernel = c->step.kernel->code;
    const qm_gpu_kernel on_trial = {.recipes = {kernel->recipes[layout], kernel->recipes[layout]}};
    qm_kernel row = {.code = &on_trial};
    qm_step step = c->step;
    step.kernel = &row;
    step.op.in[0].lanes = c->buffers[0].packed.lanes;
    qm_buffer *buffers[OPERANDS];
    for (size_t i = 0; i < OPERANDS; i++) {
        buffers[i] = &c->buffers[i];
    }
    qm_gpu *gpu = c->gpu;
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_gpu_target target = {gpu, &gpu->side, gpu->side.queue};
    const qm_status status =
        qm_gpu_launch_step(&target, &step, &(qm_gpu_links){0}, buffers, 1, NULL);
    qm_gpu_unlock_side(gpu);
    return status;
}

static qm_status compare(const small_case *c, const uint8_t *output, qm_exact *exact) {
    const qm_operand *out = &c->step.op.out;
    const qm_bound_op op = {
        &c->step.op, c->data[OUT], {c->data[0], c->data[1], c->data[2], c->data[3]}};
    for (size_t row = 0; row < qm_operand_rows(out); row++) {
        qm_reference_row(&op, &c->step.kernel->activations, row, exact);
        for (size_t i = 0; i < out->shape[0]; i++) {
            const double got =
                qm_reference_element(out->type, output + qm_operand_row(out, row), i);
            if (!(fabs(got - exact[i].value) <= tolerance * exact[i].magnitude)) {
                return QM_FAIL(QM_ERR_UNSUPPORTED, "element %zu of row %zu is %g, not %g", i, row,
                               got, exact[i].value);
            }
        }
    }
    return QM_OK;
}

/* The read comes after the launches, on the same queue. */
static qm_status judge(small_case *c) {
    const qm_operand *out = &c->step.op.out;
    uint8_t *output = malloc(qm_operand_span(out));
    qm_exact *exact = malloc(out->shape[0] * sizeof *exact);
    qm_status status = output && exact
                           ? qm_gpu_read(&c->buffers[OUT], 0, output, qm_operand_span(out))
                           : qm_out_of_memory();
    if (status == QM_OK) {
        status = compare(c, output, exact);
    }
    free(output);
    free(exact);
    return status;
}

/* QM_ERR_UNSUPPORTED blames the kernel: a wrong result, or a program that does not build. */
static qm_status try_kernel(qm_gpu *gpu, const qm_step *step, size_t layout) {
    small_case c = {.gpu = gpu, .step = {.op = shape_case(step), .kernel = step->kernel}};
    c.step.op.kind = step->op.kind;
    c.step.op.scale = 0.5F;
    qm_status status = place_operands(&c, step->op.in[0].lanes != 0);
    if (status == QM_OK) {
        status = launch_case(&c, layout);
    }
    if (status == QM_OK) {
        status = judge(&c);
    }
    for (size_t i = 0; i < OPERANDS; i++) {
        if (c.buffers[i].device != NULL) {
            qm_gpu_release(&c.buffers[i]);
        }
        free(c.data[i]);
    }
    return status;
}

static void disable(const qm_device *device, qm_kernel *row) {
    char text[2 * QM_ERROR_BYTES];
    snprintf(text, sizeof text, "%s is disabled, as it fails its check on %s: %s", row->name,
             device->info.description, qm_last_error());
    const char *earlier = atomic_exchange(&row->unusable, "it failed its check on this device");
    if (earlier == NULL && device->options.log != NULL) {
        device->options.log(text, device->options.log_user);
    }
}

qm_status qm_gpu_ensure_trust(qm_gpu *gpu, qm_step *step) {
    qm_device *device = gpu->device;
    for (;;) {
        if (step->kernel->unusable == NULL) {
            qm_gpu_kernel *kernel = (qm_gpu_kernel *)step->kernel->code;
            const size_t layout = qm_gpu_layout_of(step);
            const qm_status status =
                atomic_load(&kernel->trusted[layout]) ? QM_OK : try_kernel(gpu, step, layout);
            if (status == QM_OK) {
                atomic_store(&kernel->trusted[layout], true);
            }
            if (status != QM_ERR_UNSUPPORTED) {
                return status;
            }
            disable(device, step->kernel);
        }
        QM_TRY(qm_plan_step(&device->table, &device->limits, step, NULL));
        if (step->kernel->slow && device->options.strict) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "only the slow kernel %s is left (strict mode)",
                           step->kernel->name);
        }
    }
}
