#include "tasks.h"

qm_status report_team(qm_worker *worker, const void *arguments) {
    (void)arguments;
    ((uint32_t *)qm_worker_output(worker))[qm_worker_index(worker)] = qm_worker_count(worker);
    return qm_worker_barrier(worker);
}

qm_status peek_at_copy(qm_worker *worker, const void *arguments) {
    (void)arguments;
    if (qm_worker_index(worker) != 0) {
        return QM_OK;
    }
    const size_t bytes = TASK_WORDS * sizeof(uint32_t);
    uint8_t *out = qm_worker_output(worker);
    void *vtcm = qm_worker_private_scratch(worker, NULL);
    const qm_copy_2d copy = {
        .to = vtcm, .from = qm_worker_input(worker, 0), .row_bytes = bytes, .rows = 1};
    const uint32_t ticket = qm_worker_copy_start(worker, &copy);
    __builtin_memcpy(out, vtcm, bytes);
    qm_worker_copy_wait(worker, ticket);
    __builtin_memcpy(out + bytes, vtcm, bytes);
    return QM_OK;
}

qm_status count_copied_words(qm_worker *worker, const void *arguments) {
    const strided_copy *c = arguments;
    if (qm_worker_index(worker) != 0) {
        return QM_OK;
    }
    uint32_t *vtcm = qm_worker_shared_scratch(worker, NULL);
    const qm_copy_2d copy = {.to = vtcm,
                             .to_stride = c->words * sizeof *vtcm,
                             .from = qm_worker_input(worker, 0),
                             .from_stride = c->stride * sizeof *vtcm,
                             .row_bytes = c->words * sizeof *vtcm,
                             .rows = c->rows};
    qm_worker_copy_wait(worker, qm_worker_copy_start(worker, &copy));
    uint32_t right = 0;
    for (uint32_t row = 0; row < c->rows; row++) {
        for (uint32_t i = 0; i < c->words; i++) {
            right += *vtcm++ == row * c->stride + i;
        }
    }
    *(uint32_t *)qm_worker_output(worker) = right;
    return QM_OK;
}

qm_status divide_floats(qm_worker *worker, const void *arguments) {
    const uint32_t count = *(const uint32_t *)arguments;
    const float *a = qm_worker_input(worker, 0);
    float *out = qm_worker_output(worker);
    for (uint32_t i = qm_worker_index(worker); i < count; i += qm_worker_count(worker)) {
        out[i] = a[i] / a[count + i];
        out[count + i] = __builtin_sqrtf(a[i]);
    }
    return QM_OK;
}

qm_status fail_alone(qm_worker *worker, const void *arguments) {
    (void)arguments;
    if (qm_worker_index(worker) == 2) {
        return qm_fail(QM_ERR_LIMIT, "worker %u of %zu %s at %lld", qm_worker_index(worker),
                       (size_t)qm_worker_count(worker), "gave up", -12345678901LL);
    }
    return qm_worker_barrier(worker);
}

qm_status meet_forever(qm_worker *worker, const void *arguments) {
    (void)arguments;
    qm_status status = QM_OK;
    while (status == QM_OK) {
        status = qm_worker_barrier(worker);
    }
    return status;
}

qm_status spin_forever(qm_worker *worker, const void *arguments) {
    (void)arguments;
    volatile uint32_t *started = qm_worker_output(worker);
    while (qm_worker_index(worker) == 0) {
        *started = 1;
    }
    return QM_OK;
}

qm_status write_past_output(qm_worker *worker, const void *arguments) {
    ((volatile uint8_t *)qm_worker_output(worker))[*(const uint32_t *)arguments] = 1;
    return QM_OK;
}
