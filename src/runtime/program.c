#include "runtime/program.h"

#include "plan/fusion.h"

#include <stdlib.h>

qm_status qm_program_create(qm_device *device, qm_program **program) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(program, "program"));
    qm_program *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->device = device;
    made->limits = &device->limits;
    made->references = 1;
    made->serial = atomic_fetch_add(&device->programs_made, 1) + 1;
    qm_device_hold(device);
    *program = made;
    return QM_OK;
}

static qm_status make_room(qm_program *program) {
    if (program->step_count == program->step_capacity) {
        const size_t capacity = qm_max(8, 2 * program->step_capacity);
        qm_step *steps = realloc(program->steps, capacity * sizeof *steps);
        if (steps == NULL) {
            return qm_out_of_memory();
        }
        program->steps = steps;
        program->step_capacity = capacity;
    }
    qm_bindings *bindings = &program->bindings;
    if (bindings->count + QM_OP_OPERANDS > program->binding_capacity) {
        const size_t capacity = 2 * (bindings->count + QM_OP_OPERANDS);
        qm_buffer **buffers = realloc(bindings->buffers, capacity * sizeof(void *));
        bindings->buffers = buffers ? buffers : bindings->buffers;
        qm_region *regions = realloc(bindings->regions, capacity * sizeof *regions);
        bindings->regions = regions ? regions : bindings->regions;
        if (buffers == NULL || regions == NULL) {
            return qm_out_of_memory();
        }
        program->binding_capacity = capacity;
    }
    return QM_OK;
}

qm_status qm_program_add(qm_program *program, const qm_op *op) {
    QM_TRY(qm_device_check(program ? program->device : NULL));
    if (atomic_load(&program->submitted)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a program takes no more ops once it has been submitted");
    }
    QM_TRY(make_room(program));
    qm_device *device = program->device;
    qm_bindings bindings = program->bindings;
    QM_TRY(
        qm_step_make(device, program->limits, op, &bindings, &program->steps[program->step_count]));
    for (; program->bindings.count < bindings.count; program->bindings.count++) {
        qm_buffer_hold(bindings.buffers[program->bindings.count]);
    }
    qm_plan_fusion(program->steps, ++program->step_count, program->limits, bindings.regions);
    return QM_OK;
}

void qm_program_drop(qm_program *program) {
    if (atomic_fetch_sub(&program->references, 1) != 1) {
        return;
    }
    for (size_t i = 0; i < program->bindings.count; i++) {
        qm_buffer_drop(program->bindings.buffers[i]);
    }
    free(program->bindings.buffers);
    free(program->bindings.regions);
    free(program->steps);
    free(program->job);
    free(program);
}

void qm_program_release(qm_program *program) {
    if (program != NULL && !qm_device_is_inherited(program->device)) {
        qm_device *device = program->device;
        qm_program_drop(program);
        qm_device_drop(device);
    }
}

size_t qm_program_length(const qm_program *program) {
    return program ? program->step_count : 0;
}

qm_status qm_program_explain(const qm_program *program, size_t index, qm_plan *plan) {
    if (index >= qm_program_length(program)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the program has no op %zu", index);
    }
    const qm_device *device = program->device;
    qm_plan ours;
    qm_plan_describe(&device->table, program->limits, &program->steps[index], &ours);
    return qm_write_sized(plan, &ours, sizeof ours, "qm_plan");
}
