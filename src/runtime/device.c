#include "runtime/device.h"

#include "base/environment.h"
#include "runtime/event.h"
#include "runtime/module.h"
#include "runtime/queue.h"

#include <stdlib.h>
#include <string.h>

static uint32_t fork_count; /* written only in a child, before it can have threads */

static void count_fork(void) {
    fork_count++;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

bool qm_device_is_inherited(const qm_device *device) {
    return device->fork_count != fork_count;
}

qm_status qm_device_check(const qm_device *device) {
    if (device == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a handle is null");
    }
    if (qm_device_is_inherited(device)) {
        return QM_FAIL(QM_ERR_DEVICE,
                       "the device was opened before fork(): open another in the child");
    }
    return QM_OK;
}

static void destroy(qm_device *device) {
    /* A queue may be waiting for another, so all must be idle before any goes. */
    const uint32_t queues = device->queues ? device->info.queues : 0;
    for (uint32_t i = 0; i < queues; i++) {
        qm_queue_drain(&device->queues[i]);
    }
    for (uint32_t i = 0; i < queues; i++) {
        qm_queue_destroy(&device->queues[i]);
    }
    qm_event_pools_free(device);
    qm_modules_free(device);
    device->backend->close(device);
    qm_table_free(&device->table);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->report_lock);
    free(device->queues);
    free(device);
}

static const char *option_or_variable(const char *option, const char *variable) {
    if (option == NULL) {
        return qm_variable_or(variable, NULL);
    }
    return *option != '\0' ? option : NULL;
}

static qm_status open_device(qm_device *device, const qm_device_options *given) {
    qm_device_options *options = &device->options;
    QM_TRY(qm_read_sized(options, sizeof *options, given, "qm_device_options"));
    options->isa = option_or_variable(options->isa, "QMILL_ISA");
    options->skip_kernels = option_or_variable(options->skip_kernels, "QMILL_SKIP_KERNELS");
    QM_TRY(device->backend->open(device));
    if (options->skip_kernels != NULL) {
        QM_TRY(qm_table_skip(&device->table, options->skip_kernels));
    }
    device->info.name = device->backend->name;

    device->queues = aligned_alloc(_Alignof(qm_queue), device->info.queues * sizeof(qm_queue));
    if (device->queues == NULL) {
        return qm_out_of_memory();
    }
    for (uint32_t i = 0; i < device->info.queues; i++) {
        qm_queue_init(&device->queues[i], device, i);
    }
    return QM_OK;
}

qm_status qm_device_create(const qm_backend *backend, const qm_device_options *options,
                           qm_device **device) {
    qm_device *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->backend = backend;
    made->handles = 1;
    made->fork_count = fork_count;
    pthread_mutex_init(&made->lock, NULL);
    pthread_mutex_init(&made->report_lock, NULL);
    const qm_status status = open_device(made, options);
    if (status != QM_OK) {
        destroy(made);
        return status;
    }
    *device = made;
    return QM_OK;
}

void qm_device_hold(qm_device *device) {
    atomic_fetch_add_explicit(&device->handles, 1, memory_order_relaxed);
}

/* Neither a task nor a forked child can wait for the device's threads, so there it leaks. */
void qm_device_drop(qm_device *device) {
    if (atomic_fetch_sub(&device->handles, 1) == 1 && !qm_device_is_inherited(device) &&
        !qm_in_task) {
        destroy(device);
    }
}

void qm_device_close(qm_device *device) {
    if (device != NULL) {
        qm_device_drop(device);
    }
}

const qm_device_info *qm_device_get_info(const qm_device *device) {
    return device ? &device->info : NULL;
}

qm_status qm_device_synchronize(qm_device *device) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_may_wait());
    for (uint32_t i = 0; i < device->info.queues; i++) {
        qm_queue_drain(&device->queues[i]);
    }
    return QM_OK;
}

void qm_device_profile(qm_device *device, qm_span_fn report, void *user) {
    if (device != NULL && !qm_device_is_inherited(device)) {
        pthread_mutex_lock(&device->lock);
        device->profiler = (qm_profiler){report, user};
        atomic_store(&device->profiling, report != NULL);
        pthread_mutex_unlock(&device->lock);
    }
}

const char *qm_device_counter(qm_device *device, size_t index, uint64_t *value) {
    if (device == NULL || device->backend->counter == NULL || value == NULL) {
        return NULL;
    }
    return device->backend->counter(device, index, value);
}

size_t qm_kernel_count(const qm_device *device) {
    return device ? device->table.count : 0;
}

qm_status qm_kernel_get_info(const qm_device *device, size_t index, qm_kernel_info *info) {
    if (index >= qm_kernel_count(device)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "there is no kernel %zu", index);
    }
    qm_kernel *entry = &device->table.entries[index];
    const qm_kernel_info ours = {
        .name = entry->name,
        .op = entry->op,
        .unusable = entry->unusable,
        .least_tokens = entry->least_tokens,
        .launches = atomic_load(&entry->launches),
        .fallbacks = atomic_load(&entry->fallbacks),
    };
    return qm_write_sized(info, &ours, sizeof ours, "qm_kernel_info");
}
