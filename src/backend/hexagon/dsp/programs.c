/* Checking, planning and running the host's programs. */
#include "backend/hexagon/dsp/dsp.h"
#include "op/def.h"
#include "op/validate.h"
#include "plan/fusion.h"

static qm_status reserve(qm_dsp_slot *slot, uint64_t bytes) {
    if (slot->memory != NULL && bytes <= slot->capacity) {
        return QM_OK;
    }
    qm_port_free(slot->memory);
    slot->capacity = bytes <= INT32_MAX ? (size_t)bytes + 1 : 0;
    slot->memory = slot->capacity > 0 ? qm_port_allocate(slot->capacity) : NULL;
    return slot->memory ? QM_OK : QM_FAIL(QM_ERR_MEMORY, "the DSP has no room for the program");
}

/* The host may not choose how weights are laid out, or make the kernels misread them. */
static qm_status check_layouts(const qm_op_desc *op) {
    const qm_operand *first = &op->in[QM_FIRST_INPUT];
    const qm_format *format = qm_format_of(first->type);
    if (first->lanes != 0 && (first->lanes != QM_HVX_LANES || !format || format->block_size == 1)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the weights are not packed as the DSP packs them");
    }
    /* What an op does not use must be empty, since planning compares it. */
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        if (!op->in[i].present && (op->in[i].lanes != 0 || op->in[i].type != 0)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "an operand is described, but not present");
        }
    }
    return QM_OK;
}

static qm_status find_code(qm_dsp *dsp, uint32_t kernel, qm_step *step) {
    const qm_op_desc *op = &step->op;
    qm_kernel *entry = kernel < QM_DSP_ENTRIES ? &dsp->table.entries[kernel] : NULL;
    if (entry == NULL || entry->op != op->kind ||
        (entry->type != QM_EVERY_TYPE && entry->type != op->in[QM_FIRST_INPUT].type)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "kernel %u is not one for this op", kernel);
    }
    const char *reason = qm_guard(entry, op, &dsp->limits, &step->tiling);
    if (reason != NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s cannot launch: %s", entry->name, reason);
    }
    step->kernel = entry;
    if (op->kind == QM_OP_TASK) {
        if (step->module == 0 || step->module > dsp->module_count) {
            return QM_FAIL(QM_ERR_ARGUMENT, "the DSP has no module %u", step->module);
        }
        step->task = dsp->modules[step->module - 1];
        step->tiling.solo = op->is_grid && qm_grid_is_solo(&op->grid);
    }
    return QM_OK;
}

/* Only the copy is checked and used, since the host could change the original meanwhile. */
static qm_status take_step(qm_dsp *dsp, const qm_dsp_slot *slot, const qm_dsp_step *sent,
                           qm_step *step) {
    *step = (qm_step){.op = sent->op, .module = sent->module};
    __builtin_memcpy(step->label, sent->label, sizeof step->label - 1);
    QM_TRY(check_layouts(&step->op));
    QM_TRY(qm_validate_op(&step->op));
    QM_TRY(qm_validate_memory(&step->op, slot->routine.regions, slot->region_count));
    return find_code(dsp, sent->kernel, step);
}

qm_status qm_dsp_define(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot) {
    slot->defined = false;
    qm_region parcel;
    QM_TRY(qm_dsp_find_buffer(dsp, request->span, sizeof(qm_dsp_program), &parcel));
    const qm_dsp_program *program = (const qm_dsp_program *)parcel.address;
    const uint64_t step_count = ((const volatile qm_dsp_program *)program)->step_count;
    const uint64_t buffer_count = ((const volatile qm_dsp_program *)program)->buffer_count;
    QM_TRY(qm_dsp_find_buffer(dsp, request->span,
                              sizeof *program + step_count * sizeof(qm_dsp_step) +
                                  buffer_count * sizeof(qm_dsp_span),
                              &parcel));
    QM_TRY(reserve(slot, step_count * sizeof(qm_step) + buffer_count * sizeof(qm_region)));

    qm_step *steps = slot->memory;
    qm_region *regions = (qm_region *)&steps[step_count];
    const qm_dsp_span *spans = (const qm_dsp_span *)&program->steps[step_count];
    slot->routine = (qm_routine){steps, (size_t)step_count, regions};
    slot->region_count = (size_t)buffer_count;
    for (size_t i = 0; i < slot->region_count; i++) {
        QM_TRY(qm_dsp_find_buffer(dsp, spans[i], 0, &regions[i]));
    }
    for (size_t i = 0; i < slot->routine.count; i++) {
        const qm_status status = take_step(dsp, slot, &program->steps[i], &steps[i]);
        QM_TRY(status == QM_OK ? QM_OK : qm_step_fail(&steps[i], status));
        qm_plan_fusion(steps, i + 1, &dsp->limits, regions);
    }
    slot->defined = true;
    return QM_OK;
}

static bool uses_memory(const qm_dsp_slot *slot, const qm_region *memory) {
    for (size_t i = 0; i < slot->region_count; i++) {
        const qm_region *own = &slot->routine.regions[i];
        if (own->address < memory->address + memory->bytes &&
            memory->address < own->address + own->bytes) {
            return true;
        }
    }
    return false;
}

void qm_dsp_forget_users(qm_dsp *dsp, const qm_region *memory) {
    for (qm_dsp_slot *slot = dsp->slots; slot < dsp->slots + QM_DSP_PROGRAMS; slot++) {
        slot->defined = slot->defined && !uses_memory(slot, memory);
    }
}

typedef struct run {
    qm_execution execution;
    qm_dsp *dsp;
    uint8_t *vtcm;
} run;

/* Worker 0 is the server, which counts all its own packets. */
static void count_packets(qm_work *work, const qm_worker *worker, uint64_t before) {
    if (worker->index != 0) {
        ((run *)work)->dsp->counters[QM_DSP_WORKER_PACKETS + worker->index] +=
            qm_port_packets() - before;
    }
}

static qm_status next_counted(qm_work *work, qm_worker *worker, qm_phase *phase) {
    const uint64_t before = qm_port_packets();
    const qm_status status = qm_execution_next(work, worker, phase);
    count_packets(work, worker, before);
    return status;
}

/* Scalar loads from VTCM are slow, and atomics there invalid. So it holds only tasks' scratch, and
 * the weights and sums of HVX's products. The stages' shared scratch stays in cached memory. */
static void place_scratch(const run *r, qm_worker *worker) {
    const qm_step *step = &r->execution.routine.steps[r->execution.first_step];
    const qm_scratchpad *cached = &worker->team->scratch;
    const bool in_vtcm = step->op.kind == QM_OP_TASK || step->kernel->schedule == &qm_dma_schedule;
    worker->shared_scratch = in_vtcm ? r->vtcm : cached->memory;
    worker->private_scratch =
        worker->shared_scratch + cached->shared_bytes + worker->index * cached->private_bytes;
}

static qm_status run_counted(qm_work *work, qm_worker *worker) {
    const uint64_t before = qm_port_packets();
    place_scratch((run *)work, worker);
    const qm_status status = qm_execution_run(work, worker);
    qm_port_finish_copies(worker->index);
    count_packets(work, worker, before);
    return status;
}

qm_status qm_dsp_run(qm_dsp *dsp, const qm_dsp_request *request, qm_dsp_slot *slot) {
    if (!slot->defined) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the DSP has no program in slot %u", request->slot);
    }
    qm_routine routine = slot->routine;
    const size_t timing_bytes = qm_timing_count(&routine, dsp->pool.team.size) * sizeof(qm_timing);
    if (request->timed) {
        qm_region parcel;
        QM_TRY(qm_dsp_find_buffer(dsp, request->span, timing_bytes, &parcel));
        if (uses_memory(slot, &parcel)) { /* timings could overwrite a checked index */
            return QM_FAIL(QM_ERR_ARGUMENT, "timings cannot go to a buffer that the program uses");
        }
        routine.timings = (qm_timing *)parcel.address;
    }
    run r = {.dsp = dsp};
    QM_TRY(qm_dsp_hold_scratch(dsp, &r.vtcm));
    qm_execution_init(&r.execution, &routine, &dsp->stop);
    r.execution.work.next = next_counted;
    r.execution.work.run = run_counted;
    const qm_status status = qm_pool_run(&dsp->pool, &r.execution.work);
    dsp->counters[QM_DSP_ROUND_TRIPS]++;
    QM_TRY(qm_hmx_status());
    return status;
}
