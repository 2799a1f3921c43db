/* Times the loops of kernels/peaks.cl. */
#include "backend/gpu/list.h"

enum { GROUPS_PER_UNIT = 64, FRAGMENT_MULTIPLY_ADDS = 16 * 16 * QM_GPU_PIECE };

/* The first launch wakes the device up, and the second is timed. */
static qm_status time_launch(qm_gpu *gpu, const qm_gpu_launch *launch, qm_gpu_event *events[2],
                             uint64_t *nanoseconds) {
    const qm_gpu_driver *driver = gpu->driver;
    for (size_t i = 0; i < 2; i++) {
        QM_TRY(qm_gpu_event_take(gpu, true, &events[i]));
        QM_TRY(driver->launch(gpu->context, gpu->side.queue, launch, NULL));
        QM_TRY(driver->mark(gpu->context, gpu->side.queue, NULL, events[i]->handle));
    }
    QM_TRY(driver->wait(gpu->context, events[1]->handle));
    return driver->elapsed(gpu->context, events[0]->handle, events[1]->handle, nanoseconds);
}

qm_status qm_gpu_measure_peak(qm_gpu *gpu, qm_gpu_body loop, qm_buffer *memory, double *rate) {
    const qm_gpu_recipe recipe = qm_gpu_recipe_for(loop, gpu->arch);
    qm_gpu_launch launch = {
        .groups = GROUPS_PER_UNIT * gpu->properties.units,
        .threads = recipe.shape.threads,
        .local_bytes = (uint32_t)qm_gpu_local_bytes(&recipe),
        .memory[QM_GPU_OUT] = memory->owner,
        .arguments = {.scale = 0.5F, .step = UINT32_MAX}, /* see keep() */
    };
    size_t work_per_thread = QM_GPU_ARITHMETIC_ROUNDS;
    if (loop == QM_GPU_READ_PEAK) {
        work_per_thread = 16 * QM_GPU_READ_ROUNDS;
        launch.groups = (uint32_t)(memory->region.bytes / work_per_thread / launch.threads);
    } else if (loop == QM_GPU_INTEGER_PEAK) {
        work_per_thread *= FRAGMENT_MULTIPLY_ADDS / qm_gpu_crew(recipe.unit);
        launch.groups /= 8;
    }
    QM_TRY(qm_gpu_function(gpu, &recipe, &launch.function));
    QM_TRY(qm_gpu_lock_side(gpu));
    qm_gpu_event *events[2] = {NULL, NULL};
    uint64_t nanoseconds = 0;
    const qm_status status = time_launch(gpu, &launch, events, &nanoseconds);
    qm_gpu_unlock_side(gpu);
    qm_gpu_event_drop(gpu, events[0]);
    qm_gpu_event_drop(gpu, events[1]);
    *rate = 1e9 * (double)work_per_thread * launch.threads * launch.groups /
            (double)qm_max(1, nanoseconds);
    return status;
}
