/* Level Zero's memory, events and commands. A list may overlap its commands, so each of ours ends
 * with a barrier, which is also what signals its event. */
#include "backend/gpu/drivers/level_zero.h"

#include <stdlib.h>
#include <string.h>

enum { POOL_EVENTS = 256, BUFFER_ALIGNMENT = 256, STAGING_BYTES = 16 << 20 };

typedef struct ze_queue {
    qm_ze_list *list;
    void *copied; /* the event of the calls that wait */
} ze_queue;

static qm_status allocate(void *context, size_t bytes, void **memory) {
    const qm_ze *ze = context;
    QM_TRY(qm_check_buffer_size(bytes, ze->properties.maxMemAllocSize));
    const ze_device_mem_alloc_desc_t description = {.stype =
                                                        ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    return qm_ze_check(
        ze->api.allocate(ze->context, &description, bytes, BUFFER_ALIGNMENT, ze->device, memory),
        "allocating");
}

static void release(void *context, void *memory) {
    const qm_ze *ze = context;
    ze->api.release(ze->context, memory);
}

static qm_status add_pool(qm_ze *ze, bool timed) {
    qm_ze_pool *pool = calloc(1, sizeof *pool);
    if (pool == NULL) {
        return qm_out_of_memory();
    }
    const ze_event_pool_desc_t description = {
        .stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
        .flags =
            ZE_EVENT_POOL_FLAG_HOST_VISIBLE | (timed ? ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP : 0),
        .count = POOL_EVENTS,
    };
    const ze_result_t result =
        ze->api.pool_create(ze->context, &description, 1, &ze->device, &pool->handle);
    if (result != ZE_RESULT_SUCCESS) {
        free(pool);
        return qm_ze_check(result, "creating a pool of events");
    }
    pool->older = ze->pools[timed];
    ze->pools[timed] = pool;
    return QM_OK;
}

/* The back end keeps its events until the device closes, so a pool's places are never reused. */
static qm_status take_from_pool(qm_ze *ze, bool timed, ze_event_handle_t *event) {
    if (ze->pools[timed] == NULL || ze->pools[timed]->used == POOL_EVENTS) {
        QM_TRY(add_pool(ze, timed));
    }
    const ze_event_desc_t description = {
        .stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
        .index = ze->pools[timed]->used++,
        .signal = ZE_EVENT_SCOPE_FLAG_HOST,
        .wait = ZE_EVENT_SCOPE_FLAG_DEVICE,
    };
    return qm_ze_check(ze->api.event_create(ze->pools[timed]->handle, &description, event),
                       "creating an event");
}

static qm_status event_create(void *context, bool timed, void **event) {
    qm_ze *ze = context;
    ze_event_handle_t made = NULL;
    pthread_mutex_lock(&ze->pool_lock);
    const qm_status status = take_from_pool(ze, timed, &made);
    pthread_mutex_unlock(&ze->pool_lock);
    *event = made;
    return status;
}

static void event_destroy(void *context, void *event) {
    ((const qm_ze *)context)->api.event_destroy(event);
}

static qm_status query(void *context, void *event, bool *finished) {
    const ze_result_t result = ((const qm_ze *)context)->api.event_query(event);
    *finished = result == ZE_RESULT_SUCCESS;
    return result == ZE_RESULT_NOT_READY ? QM_OK : qm_ze_check(result, "asking for an event");
}

static qm_status wait_for(void *context, void *event) {
    return qm_ze_check(((const qm_ze *)context)->api.event_wait(event, UINT64_MAX),
                       "waiting for an event");
}

/* The counter may have as few as 32 bits, and so wrap within minutes. */
static qm_status elapsed(void *context, void *from, void *to, uint64_t *nanoseconds) {
    const qm_ze *ze = context;
    ze_kernel_timestamp_result_t begin;
    ze_kernel_timestamp_result_t end;
    QM_TRY(qm_ze_check(ze->api.event_time(from, &begin), "timing events"));
    QM_TRY(qm_ze_check(ze->api.event_time(to, &end), "timing events"));
    const uint32_t bits = ze->properties.kernelTimestampValidBits;
    const uint64_t mask = bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
    const uint64_t ticks = (end.global.kernelEnd - begin.global.kernelEnd) & mask;
    *nanoseconds = ticks * ze->properties.timerResolution;
    return QM_OK;
}

static ze_command_list_handle_t begin_command(ze_queue *queue) {
    pthread_mutex_lock(&queue->list->lock);
    return queue->list->handle;
}

/* `result` is that of appending the command. An event stays signalled until it is reset. */
static qm_status end_command(const qm_ze *ze, ze_queue *queue, ze_result_t result,
                             ze_event_handle_t after, ze_event_handle_t done, const char *action) {
    if (result == ZE_RESULT_SUCCESS && done != NULL) {
        result = ze->api.event_reset(done);
    }
    if (result == ZE_RESULT_SUCCESS) {
        result = ze->api.barrier(queue->list->handle, done, after != NULL, after ? &after : NULL);
    }
    pthread_mutex_unlock(&queue->list->lock);
    return qm_ze_check(result, action);
}

static qm_status end_and_wait(void *context, ze_queue *queue, ze_result_t result,
                              const char *action) {
    QM_TRY(end_command(context, queue, result, NULL, queue->copied, action));
    return wait_for(context, queue->copied);
}

static qm_status open_list(qm_ze *ze, uint32_t index) {
    const ze_command_queue_desc_t description = {
        .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
        .ordinal = ze->queue_group,
        .index = index,
        .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
    };
    qm_ze_list *list = &ze->lists[index];
    ze_result_t result = ZE_RESULT_SUCCESS;
    pthread_mutex_lock(&list->lock);
    if (list->handle == NULL) {
        result = ze->api.list_create(ze->context, ze->device, &description, &list->handle);
    }
    pthread_mutex_unlock(&list->lock);
    return qm_ze_check(result, "creating a command list");
}

static qm_status queue_create(void *context, uint32_t index, void **queue) {
    qm_ze *ze = context;
    index = index == QM_GPU_SIDE_QUEUE ? 0 : index;
    QM_TRY(open_list(ze, index));
    ze_queue *made = malloc(sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->list = &ze->lists[index];
    const qm_status status = event_create(ze, false, &made->copied);
    if (status != QM_OK) {
        free(made);
        return status;
    }
    *queue = made;
    return QM_OK;
}

static void queue_destroy(void *context, void *queue) {
    event_destroy(context, ((ze_queue *)queue)->copied);
    free(queue);
}

static qm_status clear(void *context, void *queue, void *memory, size_t bytes) {
    const qm_ze *ze = context;
    static const uint8_t zero = 0;
    const ze_result_t result =
        ze->api.fill(begin_command(queue), memory, &zero, sizeof zero, bytes, NULL, 0, NULL);
    return end_and_wait(context, queue, result, "clearing memory");
}

static qm_status copy(void *context, void *queue, void *to, const void *from, size_t bytes) {
    const qm_ze *ze = context;
    const ze_result_t result = ze->api.copy(begin_command(queue), to, from, bytes, NULL, 0, NULL);
    return end_and_wait(context, queue, result, "copying");
}

/* The data may be the pages of a mapped file, on which the driver for Ponte Vecchio faults. */
static qm_status write_memory(void *context, void *queue, void *memory, size_t offset,
                              const void *data, size_t bytes) {
    void *staging = malloc(qm_min(bytes, STAGING_BYTES) + 1);
    qm_status status = staging ? QM_OK : qm_out_of_memory();
    for (size_t done = 0; status == QM_OK && done < bytes; done += STAGING_BYTES) {
        const size_t count = qm_min(bytes - done, STAGING_BYTES);
        memcpy(staging, (const char *)data + done, count);
        status = copy(context, queue, (char *)memory + offset + done, staging, count);
    }
    free(staging);
    return status;
}

static qm_status read_memory(void *context, void *queue, void *memory, size_t offset, void *data,
                             size_t bytes) {
    return copy(context, queue, data, (char *)memory + offset, bytes);
}

static ze_result_t append_kernel(const qm_ze *ze, ze_command_list_handle_t list,
                                 const qm_gpu_launch *launch) {
    qm_ze_kernel *kernel = launch->function;
    pthread_mutex_lock(&kernel->lock);
    ze_result_t result = ze->api.set_argument(kernel->handle, QM_GPU_POINTERS,
                                              sizeof launch->arguments, &launch->arguments);
    for (uint32_t i = 0; result == ZE_RESULT_SUCCESS && i < QM_GPU_POINTERS; i++) {
        const void *value = launch->memory[i] ? &launch->memory[i] : NULL;
        result = ze->api.set_argument(kernel->handle, i, sizeof(void *), value);
    }
    if (result == ZE_RESULT_SUCCESS) {
        const ze_group_count_t groups = {launch->groups, 1, 1};
        result = ze->api.launch(list, kernel->handle, &groups, NULL, 0, NULL);
    }
    pthread_mutex_unlock(&kernel->lock);
    return result;
}

static qm_status launch_kernel(void *context, void *queue, const qm_gpu_launch *launch,
                               void *done) {
    const ze_result_t result = append_kernel(context, begin_command(queue), launch);
    return end_command(context, queue, result, NULL, done, "launching a kernel");
}

static qm_status mark(void *context, void *queue, void *after, void *done) {
    begin_command(queue);
    return end_command(context, queue, ZE_RESULT_SUCCESS, after, done, "recording an event");
}

const qm_gpu_driver qm_level_zero_driver = {
    .dialect = QM_GPU_OPENCL,
    .context_bytes = sizeof(qm_ze),
    .open = qm_ze_open,
    .close = qm_ze_close,
    .allocate = allocate,
    .release = release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .clear = clear,
    .write = write_memory,
    .read = read_memory,
    .compile = qm_ze_compile,
    .load = qm_ze_load,
    .unload = qm_ze_unload,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .query = query,
    .wait = wait_for,
    .elapsed = elapsed,
    .launch = launch_kernel,
    .mark = mark,
};
