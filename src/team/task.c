/* What a user task can ask of its worker. The barrier is in barrier.c. */
#include "team/team.h"

uint32_t qm_worker_index(const qm_worker *worker) {
    return worker->index;
}

uint32_t qm_worker_count(const qm_worker *worker) {
    return worker->count;
}

const void *qm_worker_input(const qm_worker *worker, uint32_t index) {
    return index < QM_OP_INPUTS ? worker->inputs[index] : NULL;
}

void *qm_worker_output(const qm_worker *worker) {
    return worker->output;
}

uint32_t qm_worker_count_up(qm_worker *worker, uint32_t counter, uint32_t step) {
    if (counter >= QM_TASK_COUNTERS) {
        qm_team_fail(worker->team, qm_fail(QM_ERR_ARGUMENT, "there is no counter %u", counter));
        return UINT32_MAX;
    }
    return atomic_fetch_add(&worker->team->counters[counter], step);
}

void *qm_worker_shared_scratch(const qm_worker *worker, size_t *bytes) {
    if (bytes != NULL) {
        *bytes = worker->team->scratch.shared_bytes;
    }
    return worker->shared_scratch;
}

void *qm_worker_private_scratch(const qm_worker *worker, size_t *bytes) {
    if (bytes != NULL) {
        *bytes = worker->team->scratch.private_bytes;
    }
    return worker->private_scratch;
}

static bool lands_in(const qm_copy_2d *copy, const uint8_t *scratch, size_t bytes) {
    const size_t offset = (uintptr_t)copy->to - (uintptr_t)scratch;
    size_t last_row = 0;
    return offset <= bytes && copy->row_bytes <= bytes - offset &&
           !__builtin_mul_overflow(copy->rows - 1, copy->to_stride, &last_row) &&
           last_row <= bytes - offset - copy->row_bytes;
}

uint32_t qm_worker_copy_start(qm_worker *worker, const qm_copy_2d *copy) {
    const qm_scratchpad *scratch = &worker->team->scratch;
    if (copy->rows == 0 || copy->row_bytes == 0) {
        return worker->copies;
    }
    if (!lands_in(copy, worker->private_scratch, scratch->private_bytes) &&
        !lands_in(copy, worker->shared_scratch, scratch->shared_bytes)) {
        qm_team_fail(worker->team, qm_fail(QM_ERR_ARGUMENT, "a copy does not fit in scratch"));
        return worker->copies;
    }
    qm_platform_copy_start(worker->index, ++worker->copies, copy);
    return worker->copies;
}

void qm_worker_copy_wait(qm_worker *worker, uint32_t ticket) {
    qm_platform_copy_wait(worker->index, ticket);
}
