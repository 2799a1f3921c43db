#include "op/validate.h"
#include "runtime/launch.h"
#include "runtime/queue.h"

#include <stdio.h>
#include <string.h>

static uint32_t bind(qm_bindings *bindings, qm_buffer *buffer) {
    for (size_t i = bindings->count; i-- > 0;) {
        if (bindings->buffers[i] == buffer) {
            return (uint32_t)i;
        }
    }
    bindings->buffers[bindings->count] = buffer;
    bindings->regions[bindings->count] = buffer->region;
    return (uint32_t)bindings->count++;
}

static qm_status describe_operand(const qm_device *device, const qm_tensor *tensor,
                                  qm_bindings *bindings, qm_operand *operand) {
    if (tensor == NULL) {
        return QM_OK;
    }
    *operand = qm_operand_of(tensor);
    qm_buffer *buffer = tensor->buffer;
    if (buffer == NULL) {
        return bindings ? QM_FAIL(QM_ERR_ARGUMENT, "a tensor has no buffer") : QM_OK;
    }
    if (buffer->device != device) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a tensor's buffer belongs to another device");
    }
    if (buffer->packed.lanes != 0) {
        if (!qm_operands_equal(operand, &buffer->packed)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "packed weights can only be used whole: to take views "
                                            "of them, load them with QM_WEIGHTS_IN_PLACE");
        }
        operand->lanes = buffer->packed.lanes;
    }
    operand->buffer = bindings ? bind(bindings, buffer) : 0;
    return QM_OK;
}

static qm_status find_task(const qm_device *device, const qm_op *op, qm_step *step) {
    if (op->module != NULL) {
        if (op->module->device != device) {
            return QM_FAIL(QM_ERR_ARGUMENT, "the module belongs to another device");
        }
        step->task = op->module->task;
        step->module = op->module->handle;
        return QM_OK;
    }
    if (op->task == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the function is null");
    }
    if (!device->backend->runs_host_functions) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s cannot run a function of the host%s",
                       device->info.name,
                       device->backend->load_module ? ": load it with qm_module_load()" : "");
    }
    step->task = op->task;
    return QM_OK;
}

static qm_status describe_task(const qm_device *device, const qm_op *op, qm_step *step) {
    QM_TRY(find_task(device, op, step));
    if (op->argument_bytes > QM_TASK_MAX_ARGUMENT_BYTES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the arguments take %zu bytes, and the limit is %d",
                       op->argument_bytes, QM_TASK_MAX_ARGUMENT_BYTES);
    }
    if (op->argument_bytes > 0) {
        QM_TRY(qm_check_pointer(op->arguments, "arguments"));
        memcpy(step->op.arguments, op->arguments, op->argument_bytes);
    }
    step->op.argument_bytes = (uint32_t)op->argument_bytes;
    return QM_OK;
}

static qm_status describe(const qm_device *device, const qm_op *op, qm_bindings *bindings,
                          qm_step *step) {
    qm_op_desc *desc = &step->op;
    *desc = qm_op_desc_of(op);
    if (op->label != NULL) {
        memcpy(step->label, op->label, strnlen(op->label, sizeof step->label - 1));
    }
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        QM_TRY(describe_operand(device, op->in[i], bindings, &desc->in[i]));
    }
    QM_TRY(describe_operand(device, op->out, bindings, &desc->out));
    return op->kind == QM_OP_TASK ? describe_task(device, op, step) : QM_OK;
}

static qm_status report_slow_fallback(const qm_device *device, const qm_step *step) {
    const qm_type type = step->op.in[QM_FIRST_INPUT].type;
    char text[QM_ERROR_BYTES];
    snprintf(text, sizeof text, "%s %s falls back to the slow kernel %s; of the better one: %s",
             qm_type_name(type), qm_op_name(step->kernel->op), step->kernel->name, step->fallback);
    if (device->options.strict) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s (strict mode)", text);
    }
    const uint64_t bit = (uint64_t)1 << (type % 64);
    if (device->options.log != NULL && !(atomic_fetch_or(&step->kernel->warned_types, bit) & bit)) {
        device->options.log(text, device->options.log_user);
    }
    return QM_OK;
}

static qm_status make(qm_device *device, const qm_limits *limits, const qm_op *op,
                      qm_bindings *bindings, qm_step *step) {
    QM_TRY(describe(device, op, bindings, step));
    QM_TRY(qm_validate_op(&step->op));
    if (bindings != NULL) {
        QM_TRY(qm_validate_memory(&step->op, bindings->regions, bindings->count));
    }
    QM_TRY(qm_plan_step(&device->table, limits, step, NULL));
    return bindings != NULL && step->kernel->slow ? report_slow_fallback(device, step) : QM_OK;
}

qm_status qm_step_make(qm_device *device, const qm_limits *limits, const qm_op *op,
                       qm_bindings *bindings, qm_step *step) {
    qm_op ours;
    QM_TRY(qm_check_pointer(op, "op"));
    QM_TRY(qm_read_sized(&ours, sizeof ours, op, "qm_op"));
    memset(step, 0, sizeof *step);
    const qm_status status = make(device, limits, &ours, bindings, step);
    return status == QM_OK ? QM_OK : qm_step_fail(step, status);
}

static qm_status describe_grid(const qm_queue *queue, const qm_grid_launch *launch,
                               qm_bindings *bindings, qm_grid *grid) {
    *grid = launch->grid;
    for (uint32_t i = 0; i < grid->parameters + QM_GRID_EXTRAS; i++) {
        qm_buffer *buffer = launch->buffers[i];
        if (buffer != NULL && (buffer->device != queue->device || buffer->packed.lanes != 0)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "argument %u is packed weights or another device's", i);
        }
        grid->buffers[i] = buffer ? (uint8_t)bind(bindings, buffer) : QM_NO_BUFFER;
    }
    /* Queues run side by side, so each has its own part of the workspace. */
    grid->values[grid->parameters + QM_GRID_WORKSPACE] =
        qm_grid_workspace_bytes(&grid->needs) * queue->device->limits.threads * queue->position;
    return qm_validate_grid(grid, bindings->regions, bindings->count);
}

qm_status qm_step_make_grid(const qm_queue *queue, const qm_grid_launch *launch,
                            qm_bindings *bindings, qm_step *step) {
    const qm_op op = {sizeof op, QM_OP_TASK, .label = launch->label, .module = launch->module};
    QM_TRY(qm_step_make(queue->device, &queue->device->limits, &op, bindings, step));
    step->op.is_grid = true;
    step->tiling.solo = qm_grid_is_solo(&launch->grid);
    const qm_status status = describe_grid(queue, launch, bindings, &step->op.grid);
    return status == QM_OK ? QM_OK : qm_step_fail(step, status);
}

qm_status qm_op_explain(qm_device *device, const qm_op *op, qm_plan *plan) {
    QM_TRY(qm_device_check(device));
    qm_step step;
    QM_TRY(qm_step_make(device, &device->limits, op, NULL, &step));
    qm_plan ours;
    qm_plan_describe(&device->table, &device->limits, &step, &ours);
    ours.label = step.label[0] != '\0' ? op->label : "";
    return qm_write_sized(plan, &ours, sizeof ours, "qm_plan");
}
