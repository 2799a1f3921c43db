#include "backend/gpu/gpu.h"

#include "backend/gpu/list.h"
#include "base/environment.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With this much local memory, every op has an entry that fits. */
enum { LEAST_LOCAL_BYTES = 16 << 10, FIRST_ADDRESS = 4096 };

static qm_status read_ordinal(uint32_t *ordinal) {
    const char *text = qm_variable_or("QMILL_GPU", "0");
    char *end = NULL;
    const unsigned long number = strtoul(text, &end, 10);
    if (*end != '\0' || number > UINT16_MAX) {
        return QM_FAIL(QM_ERR_ARGUMENT, "QMILL_GPU must be a device's number, not '%s'", text);
    }
    *ordinal = (uint32_t)number;
    return QM_OK;
}

static qm_status choose_arch(qm_gpu *gpu, const char *wanted) {
    const qm_gpu_properties *properties = &gpu->properties;
    gpu->arch = qm_gpu_arch_for(properties->arch);
    QM_TRY(wanted ? qm_gpu_arch_named(wanted, &gpu->arch) : QM_OK);
    if (properties->widest_subgroup != 0 && gpu->arch->subgroup > properties->widest_subgroup) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the table %s needs subgroups of %u, and %s has %u",
                       gpu->arch->name, gpu->arch->subgroup, properties->description,
                       properties->widest_subgroup);
    }
    return QM_OK;
}

static qm_status set_limits(qm_gpu *gpu) {
    qm_device *device = gpu->device;
    const qm_device_options *options = &device->options;
    const qm_gpu_properties *properties = &gpu->properties;
    const uint32_t queues = options->queues ? options->queues : properties->queues;
    if (queues > properties->most_queues) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s has at most %u queues, not %u", properties->description,
                       properties->most_queues, queues);
    }
    if (options->scratch_bytes != 0 && options->scratch_bytes < LEAST_LOCAL_BYTES) {
        return QM_FAIL(
            QM_ERR_LIMIT,
            "a scratchpad of %zu bytes is too small: the least on a GPU is %d bytes (%dK)",
            options->scratch_bytes, LEAST_LOCAL_BYTES, LEAST_LOCAL_BYTES >> 10);
    }
    size_t local_bytes = qm_min(gpu->arch->local_bytes, properties->local_bytes);
    local_bytes =
        options->scratch_bytes ? qm_min(local_bytes, options->scratch_bytes) : local_bytes;

    device->limits = (qm_limits){.threads = properties->units, .private_bytes = local_bytes};
    device->info = (qm_device_info){
        .description = properties->description,
        .isa = gpu->arch->name,
        .features = properties->arch,
        .threads = properties->units,
        .queues = queues,
        .packing_bytes = options->no_repack ? 0 : properties->memory_bytes,
        .scratch_bytes = local_bytes,
        .least_scratch_bytes = LEAST_LOCAL_BYTES,
        .memory_bytes = properties->memory_bytes,
        .batch = gpu->arch->batch,
    };
    return QM_OK;
}

static void tune_table(qm_device *device) {
    char machine[QM_TUNING_MACHINE_BYTES];
    snprintf(machine, sizeof machine, "%.90s, %s, %s", device->info.description,
             device->backend->name, device->info.isa);
    qm_tuning_find(machine, device->backend->name, &device->tuning_file);
    qm_tuning_load(device, &(qm_tuning){0});
}

static qm_status open_with(qm_device *device, const qm_gpu_driver *driver) {
    uint32_t ordinal = device->options.ordinal;
    QM_TRY(ordinal == 0 ? read_ordinal(&ordinal) : QM_OK);
    qm_gpu *gpu = calloc(1, sizeof *gpu);
    void *context = calloc(1, driver->context_bytes);
    if (gpu == NULL || context == NULL) {
        free(gpu);
        free(context);
        return qm_out_of_memory();
    }
    device->state = gpu;
    gpu->device = device;
    gpu->driver = driver;
    gpu->context = context;
    gpu->next_address = FIRST_ADDRESS;
    pthread_mutex_init(&gpu->build_lock, NULL);
    pthread_mutex_init(&gpu->side_lock, NULL);
    pthread_mutex_init(&gpu->completion_lock, NULL);
    pthread_mutex_init(&gpu->event_lock, NULL);
    QM_TRY(driver->open(context, ordinal, &gpu->properties));
    QM_TRY(choose_arch(gpu, device->options.arch));
    QM_TRY(set_limits(gpu));
    QM_TRY(qm_gpu_read_switches(gpu));
    QM_TRY(qm_gpu_make_table(gpu));
    if (driver != &qm_absent_driver) {
        tune_table(device);
    }
    return QM_OK;
}

static void close_gpu(qm_device *device) {
    qm_gpu *gpu = device->state;
    if (gpu == NULL) {
        return;
    }
    qm_gpu_channel_close(gpu, &gpu->side);
    qm_gpu_free_events(gpu);
    qm_gpu_unload_modules(gpu);
    if (gpu->driver->close != NULL) {
        gpu->driver->close(gpu->context);
    }
    pthread_mutex_destroy(&gpu->build_lock);
    pthread_mutex_destroy(&gpu->side_lock);
    pthread_mutex_destroy(&gpu->completion_lock);
    pthread_mutex_destroy(&gpu->event_lock);
    free(gpu->context);
    free(gpu->kernels);
    free(gpu);
}

qm_gpu *qm_gpu_of(const qm_device *device) {
    return device->backend->close == close_gpu ? device->state : NULL;
}

void qm_gpu_warn(const qm_gpu *gpu, const char *format, ...) {
    char text[2 * QM_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, QM_ERROR_BYTES, format, arguments);
    va_end(arguments);
    snprintf(text + strlen(text), sizeof text - strlen(text), ": %s", qm_last_error());
    const qm_device_options *options = &gpu->device->options;
    if (options->log != NULL) {
        options->log(text, options->log_user);
    }
}

static qm_status open_gpu(qm_device *device) {
    static const struct {
        const qm_backend *backend;
        const qm_gpu_driver *driver;
    } drivers[] = {
        {&qm_cuda_backend, &qm_cuda_driver},
        {&qm_hip_backend, &qm_hip_driver},
        {&qm_level_zero_backend, &qm_level_zero_driver},
        {&qm_opencl_backend, &qm_opencl_driver},
    };
    for (size_t i = 0; i < QM_COUNT(drivers); i++) {
        if (drivers[i].backend == device->backend) {
            return open_with(device, drivers[i].driver);
        }
    }
    return open_with(device, &qm_absent_driver);
}

#define GPU_BACKEND(its_name)                                                                      \
    {                                                                                              \
        .name = (its_name), .open = open_gpu, .close = close_gpu, .allocate = qm_gpu_allocate,     \
        .load_weights = qm_gpu_load_weights, .release = qm_gpu_release, .write = qm_gpu_write,     \
        .read = qm_gpu_read, .list_create = qm_gpu_list_create,                                    \
        .list_destroy = qm_gpu_list_destroy, .list_append = qm_gpu_list_append,                    \
        .list_finished = qm_gpu_list_finished, .list_wait = qm_gpu_list_wait,                      \
    }

const qm_backend qm_cuda_backend = GPU_BACKEND("cuda");
const qm_backend qm_hip_backend = GPU_BACKEND("hip");
const qm_backend qm_level_zero_backend = GPU_BACKEND("level-zero");
const qm_backend qm_opencl_backend = GPU_BACKEND("opencl");
const qm_backend qm_absent_gpu_backend = GPU_BACKEND("gpu");
