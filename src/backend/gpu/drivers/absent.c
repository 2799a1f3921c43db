/* A device that is not present, for planning. */
#include "backend/gpu/driver.h"

static qm_status open_absent(void *context, uint32_t ordinal, qm_gpu_properties *properties) {
    (void)context;
    (void)ordinal;
    *properties = (qm_gpu_properties){
        .description = "a GPU that is not present",
        .memory_bytes = SIZE_MAX,
        .local_bytes = SIZE_MAX,
        .units = 64, /* as a usual large one has */
        .queues = 1,
        .most_queues = 1,
    };
    return QM_OK;
}

static qm_status allocate(void *context, size_t bytes, void **memory) {
    (void)bytes;
    *memory = context;
    return QM_OK;
}

static void forget(void *context, void *handle) {
    (void)context;
    (void)handle;
}

static qm_status refuse(void) {
    return QM_FAIL(QM_ERR_DEVICE, "this GPU is not present: it can only be planned for");
}

static qm_status queue_create(void *context, uint32_t index, void **queue) {
    *queue = index == QM_GPU_SIDE_QUEUE ? context : NULL;
    return *queue ? QM_OK : refuse();
}

static qm_status clear(void *context, void *queue, void *memory, size_t bytes) {
    (void)context, (void)queue, (void)memory, (void)bytes;
    return QM_OK;
}

static qm_status write_memory(void *context, void *queue, void *memory, size_t offset,
                              const void *data, size_t bytes) {
    (void)offset, (void)data;
    return clear(context, queue, memory, bytes);
}

static qm_status read_memory(void *context, void *queue, void *memory, size_t offset, void *data,
                             size_t bytes) {
    (void)context, (void)queue, (void)memory, (void)offset, (void)data, (void)bytes;
    return refuse();
}

static qm_status compile(void *context, const char *source, void **binary, size_t *bytes) {
    (void)context, (void)source, (void)binary, (void)bytes;
    return refuse();
}

/* With no queue and no program, nothing else is ever called. */
const qm_gpu_driver qm_absent_driver = {
    .context_bytes = 1,
    .open = open_absent,
    .allocate = allocate,
    .release = forget,
    .queue_create = queue_create,
    .queue_destroy = forget,
    .clear = clear,
    .write = write_memory,
    .read = read_memory,
    .compile = compile,
};
