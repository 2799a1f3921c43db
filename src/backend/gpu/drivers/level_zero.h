/* The Level Zero driver's state. It has one immediate command list for each hardware queue. */
#ifndef QM_BACKEND_GPU_DRIVERS_LEVEL_ZERO_H
#define QM_BACKEND_GPU_DRIVERS_LEVEL_ZERO_H

#include "backend/gpu/drivers/abi/level_zero.h"
#include "backend/gpu/drivers/ocloc.h"

#include <pthread.h>

#define QM_LEVEL_ZERO_FUNCTIONS(F)                                                                 \
    F(init, zeInit)                                                                                \
    F(drivers, zeDriverGet)                                                                        \
    F(driver_properties, zeDriverGetProperties)                                                    \
    F(devices, zeDeviceGet)                                                                        \
    F(device_properties, zeDeviceGetProperties)                                                    \
    F(compute_properties, zeDeviceGetComputeProperties)                                            \
    F(memory_properties, zeDeviceGetMemoryProperties)                                              \
    F(queue_groups, zeDeviceGetCommandQueueGroupProperties)                                        \
    F(context_create, zeContextCreate)                                                             \
    F(context_destroy, zeContextDestroy)                                                           \
    F(allocate, zeMemAllocDevice)                                                                  \
    F(release, zeMemFree)                                                                          \
    F(list_create, zeCommandListCreateImmediate)                                                   \
    F(list_destroy, zeCommandListDestroy)                                                          \
    F(copy, zeCommandListAppendMemoryCopy)                                                         \
    F(fill, zeCommandListAppendMemoryFill)                                                         \
    F(barrier, zeCommandListAppendBarrier)                                                         \
    F(launch, zeCommandListAppendLaunchKernel)                                                     \
    F(pool_create, zeEventPoolCreate)                                                              \
    F(pool_destroy, zeEventPoolDestroy)                                                            \
    F(event_create, zeEventCreate)                                                                 \
    F(event_destroy, zeEventDestroy)                                                               \
    F(event_reset, zeEventHostReset)                                                               \
    F(event_wait, zeEventHostSynchronize)                                                          \
    F(event_query, zeEventQueryStatus)                                                             \
    F(event_time, zeEventQueryKernelTimestamp)                                                     \
    F(module_create, zeModuleCreate)                                                               \
    F(module_destroy, zeModuleDestroy)                                                             \
    F(module_binary, zeModuleGetNativeBinary)                                                      \
    F(log_text, zeModuleBuildLogGetString)                                                         \
    F(log_destroy, zeModuleBuildLogDestroy)                                                        \
    F(kernel_create, zeKernelCreate)                                                               \
    F(kernel_destroy, zeKernelDestroy)                                                             \
    F(set_group_size, zeKernelSetGroupSize)                                                        \
    F(set_argument, zeKernelSetArgumentValue)

enum { QM_ZE_MOST_QUEUES = 16 };

/* Made on first use. Threads must take turns at a list, and the side queue shares the first. */
typedef struct qm_ze_list {
    pthread_mutex_t lock;
    ze_command_list_handle_t handle;
} qm_ze_list;

typedef struct qm_ze_pool {
    struct qm_ze_pool *older;
    ze_event_pool_handle_t handle;
    uint32_t used;
} qm_ze_pool;

typedef struct qm_ze {
    struct {
        QM_LEVEL_ZERO_FUNCTIONS(QM_LIBRARY_MEMBER)
    } api;
    qm_ocloc ocloc;
    ze_driver_handle_t driver;
    ze_device_handle_t device;
    ze_context_handle_t context;
    ze_device_properties_t properties;
    uint32_t queue_group;
    qm_ze_list lists[QM_ZE_MOST_QUEUES];

    pthread_mutex_t pool_lock;
    qm_ze_pool *pools[2]; /* of untimed events, and of timed ones */
} qm_ze;

/* A kernel holds its arguments, so threads must take turns at it too. */
typedef struct qm_ze_kernel {
    pthread_mutex_t lock;
    ze_module_handle_t module;
    ze_kernel_handle_t handle;
} qm_ze_kernel;

/* level_zero_device.c */
qm_status qm_ze_check(ze_result_t result, const char *action);
qm_status qm_ze_open(void *context, uint32_t ordinal, qm_gpu_properties *properties);
void qm_ze_close(void *context);

/* level_zero_modules.c */
qm_status qm_ze_compile(void *context, const char *source, void **binary, size_t *bytes);
qm_status qm_ze_load(void *context, const void *binary, size_t bytes,
                     const qm_gpu_entry_point *entry, void **function);
void qm_ze_unload(void *context, void *function);

#endif
