/* The sweep's task copies its input, so the reference of a copy can judge it. */
#include "cli/check/case.h"

static qm_status copy_task(qm_worker *worker, const void *arguments) {
    const size_t count = *(const size_t *)arguments;
    const float *x = qm_worker_input(worker, QM_COPY_X);
    float *out = qm_worker_output(worker);
    for (size_t i = 0; (i = qm_worker_count_up(worker, 0, 1)) < count;) {
        out[i] = x[i];
    }
    return qm_worker_barrier(worker);
}

void check_task_cases(check_subject *subject) {
    static const size_t counts[] = {0, 1, 17, 4099};
    for (const size_t *count = counts; count < counts + QM_COUNT(counts); count++) {
        const qm_case c = {
            .op = {.kind = QM_OP_TASK,
                   .task = copy_task,
                   .arguments = count,
                   .argument_bytes = sizeof *count},
            .in[QM_COPY_X] = qm_case_floats(*count, 1, 1),
            .out = qm_case_floats(*count, 1, 1),
        };
        check_try(subject, &c, "copies %zu floats", *count);
    }
}
