#include "backend/gpu/gpu.h"
#include "runtime/queue.h"

enum { FAULT_BYTES = (QM_QUEUE_DEPTH + 1) * sizeof(qm_gpu_fault), LEAST_WORKSPACE_BYTES = 4096 };

qm_status qm_gpu_channel_open(qm_gpu *gpu, uint32_t index, qm_gpu_channel *channel) {
    const qm_gpu_driver *driver = gpu->driver;
    *channel = (qm_gpu_channel){0};
    QM_TRY(driver->queue_create(gpu->context, index, &channel->queue));
    qm_status status = driver->allocate(gpu->context, FAULT_BYTES, &channel->faults);
    if (status == QM_OK) {
        status = driver->clear(gpu->context, channel->queue, channel->faults, FAULT_BYTES);
    }
    if (status != QM_OK) {
        qm_gpu_channel_close(gpu, channel);
    }
    return status;
}

void qm_gpu_channel_close(qm_gpu *gpu, qm_gpu_channel *channel) {
    if (channel->queue != NULL) {
        gpu->driver->queue_destroy(gpu->context, channel->queue);
    }
    if (channel->faults != NULL) {
        gpu->driver->release(gpu->context, channel->faults);
    }
    for (size_t i = 0; i < channel->workspace_count; i++) {
        gpu->driver->release(gpu->context, channel->workspaces[i]);
    }
    *channel = (qm_gpu_channel){0};
}

static qm_status add_workspace(qm_gpu *gpu, qm_gpu_channel *channel, size_t bytes) {
    if (channel->workspace_count == QM_COUNT(channel->workspaces)) {
        return QM_FAIL(QM_ERR_MEMORY, "it has grown too often");
    }
    QM_TRY(
        gpu->driver->allocate(gpu->context, bytes, &channel->workspaces[channel->workspace_count]));
    channel->workspace_count++;
    channel->workspace_bytes = bytes;
    return QM_OK;
}

/* Where there is room, each workspace is at least twice the one before, so together they take less
 * than twice the last. */
qm_status qm_gpu_channel_reserve(qm_gpu *gpu, qm_gpu_channel *channel, size_t workspace_bytes) {
    if (workspace_bytes <= channel->workspace_bytes) {
        return QM_OK;
    }
    const size_t ample = qm_max(LEAST_WORKSPACE_BYTES, 2 * channel->workspace_bytes);
    if (ample > workspace_bytes && add_workspace(gpu, channel, ample) == QM_OK) {
        return QM_OK;
    }
    const qm_status status = add_workspace(gpu, channel, workspace_bytes);
    return status == QM_OK ? QM_OK
                           : qm_fail(status, "no room for a workspace of %zu bytes: %s",
                                     workspace_bytes, qm_last_error());
}

qm_status qm_gpu_lock_side(qm_gpu *gpu) {
    pthread_mutex_lock(&gpu->side_lock);
    const qm_status status =
        gpu->side.queue ? QM_OK : qm_gpu_channel_open(gpu, QM_GPU_SIDE_QUEUE, &gpu->side);
    if (status != QM_OK) {
        qm_gpu_unlock_side(gpu);
    }
    return status;
}

void qm_gpu_unlock_side(qm_gpu *gpu) {
    pthread_mutex_unlock(&gpu->side_lock);
}
