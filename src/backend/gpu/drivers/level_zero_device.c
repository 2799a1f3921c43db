/* Finding, describing and closing a Level Zero GPU. */
#include "backend/gpu/drivers/level_zero.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DRIVERS = 16, MOST_DEVICES = 64, MOST_GROUPS = 16 };

qm_status qm_ze_check(ze_result_t result, const char *action) {
    switch (result) {
    case ZE_RESULT_SUCCESS:
        return QM_OK;
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
        return QM_FAIL(QM_ERR_MEMORY, "%s: out of device memory", action);
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
        return QM_FAIL(QM_ERR_MEMORY, "%s: out of host memory", action);
    case ZE_RESULT_ERROR_DEVICE_LOST:
        return QM_FAIL(QM_ERR_DEVICE, "%s: the device hung, was reset or was removed", action);
    default:
        return QM_FAIL(QM_ERR_DEVICE, "%s: Level Zero error 0x%X", action, (unsigned)result);
    }
}

/* The GPUs of all drivers are numbered together. With no driver, the loader stays uninitialised. */
static qm_status find_device(qm_ze *ze, uint32_t ordinal) {
    const ze_result_t started = ze->api.init(ZE_INIT_FLAG_GPU_ONLY);
    if (started == ZE_RESULT_ERROR_UNINITIALIZED) {
        return qm_no_such_device("Level Zero", ordinal, 0);
    }
    QM_TRY(qm_ze_check(started, "zeInit"));
    ze_driver_handle_t drivers[MOST_DRIVERS];
    uint32_t driver_count = MOST_DRIVERS;
    QM_TRY(qm_ze_check(ze->api.drivers(&driver_count, drivers), "zeDriverGet"));
    uint32_t seen = 0;
    for (uint32_t i = 0; i < driver_count; i++) {
        ze_device_handle_t devices[MOST_DEVICES];
        uint32_t count = MOST_DEVICES;
        QM_TRY(qm_ze_check(ze->api.devices(drivers[i], &count, devices), "zeDeviceGet"));
        if (ordinal - seen < count) {
            ze->driver = drivers[i];
            ze->device = devices[ordinal - seen];
            return QM_OK;
        }
        seen += count;
    }
    return qm_no_such_device("Level Zero", ordinal, seen);
}

static qm_status find_queues(qm_ze *ze, qm_gpu_properties *properties) {
    ze_command_queue_group_properties_t groups[MOST_GROUPS] = {0};
    uint32_t count = MOST_GROUPS;
    for (uint32_t i = 0; i < count; i++) {
        groups[i].stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
    }
    QM_TRY(qm_ze_check(ze->api.queue_groups(ze->device, &count, groups), "listing queues"));
    for (uint32_t i = 0; i < count; i++) {
        if (groups[i].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) {
            ze->queue_group = i;
            properties->most_queues = (uint32_t)qm_min(groups[i].numQueues, QM_ZE_MOST_QUEUES);
            properties->queues = properties->most_queues;
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "%s has no queue that computes", properties->description);
}

/* Buffers all come from the first of the device's memories. */
static qm_status find_limits(const qm_ze *ze, qm_gpu_properties *properties) {
    ze_device_compute_properties_t compute = {.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
    ze_device_memory_properties_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
    uint32_t memories = 1;
    QM_TRY(qm_ze_check(ze->api.compute_properties(ze->device, &compute), "asking for limits"));
    QM_TRY(
        qm_ze_check(ze->api.memory_properties(ze->device, &memories, &memory), "listing memory"));
    QM_TRY(qm_check_work_groups(properties->description, compute.maxTotalGroupSize));
    properties->memory_bytes = memory.totalSize;
    properties->local_bytes = compute.maxSharedLocalMemory;
    for (uint32_t i = 0; i < compute.numSubGroupSizes; i++) {
        properties->widest_subgroup =
            (uint32_t)qm_max(properties->widest_subgroup, compute.subGroupSizes[i]);
    }
    return QM_OK;
}

static qm_status describe(qm_ze *ze, qm_gpu_properties *properties) {
    ze_driver_properties_t driver = {.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze_device_properties_t *device = &ze->properties;
    device->stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
    QM_TRY(qm_ze_check(ze->api.driver_properties(ze->driver, &driver), "zeDriverGetProperties"));
    QM_TRY(qm_ze_check(ze->api.device_properties(ze->device, device), "zeDeviceGetProperties"));
    snprintf(properties->description, sizeof properties->description, "%.127s", device->name);
    snprintf(properties->arch, sizeof properties->arch, "xe");
    snprintf(properties->compiler, sizeof properties->compiler, "Level Zero %X, device %X",
             driver.driverVersion, device->deviceId);
    properties->units = device->numSlices * device->numSubslicesPerSlice;
    QM_TRY(find_limits(ze, properties));
    return find_queues(ze, properties);
}

qm_status qm_ze_open(void *context, uint32_t ordinal, qm_gpu_properties *properties) {
    static const char *const files[] = {"libze_loader.so.1", NULL};
    static const char *const symbols[] = {QM_LEVEL_ZERO_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    qm_ze *ze = context;
    pthread_mutex_init(&ze->pool_lock, NULL);
    for (size_t i = 0; i < QM_ZE_MOST_QUEUES; i++) {
        pthread_mutex_init(&ze->lists[i].lock, NULL);
    }
    QM_TRY(qm_library_bind(files, symbols, &ze->api));
    QM_TRY(find_device(ze, ordinal));
    QM_TRY(qm_ocloc_open(&ze->ocloc));
    QM_TRY(describe(ze, properties));
    const ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    return qm_ze_check(ze->api.context_create(ze->driver, &description, &ze->context),
                       "zeContextCreate");
}

void qm_ze_close(void *context) {
    qm_ze *ze = context;
    for (size_t i = 0; i < QM_ZE_MOST_QUEUES; i++) {
        if (ze->lists[i].handle != NULL) {
            ze->api.list_destroy(ze->lists[i].handle);
        }
        pthread_mutex_destroy(&ze->lists[i].lock);
    }
    for (size_t timed = 0; timed < QM_COUNT(ze->pools); timed++) {
        while (ze->pools[timed] != NULL) {
            qm_ze_pool *pool = ze->pools[timed];
            ze->pools[timed] = pool->older;
            ze->api.pool_destroy(pool->handle);
            free(pool);
        }
    }
    pthread_mutex_destroy(&ze->pool_lock);
    if (ze->context != NULL) {
        ze->api.context_destroy(ze->context);
    }
}
