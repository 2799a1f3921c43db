/* The part of Level Zero 1.4 that we use. See drivers/library.h. */
#ifndef QM_BACKEND_GPU_DRIVERS_ABI_LEVEL_ZERO_H
#define QM_BACKEND_GPU_DRIVERS_ABI_LEVEL_ZERO_H

#if defined(QM_VENDOR_HEADERS)
#include <level_zero/ze_api.h>
#else
#include <stddef.h>
#include <stdint.h>

typedef unsigned ze_result_t;
typedef struct ze_driver *ze_driver_handle_t;
typedef struct ze_device *ze_device_handle_t;
typedef struct ze_context *ze_context_handle_t;
typedef struct ze_command_list *ze_command_list_handle_t;
typedef struct ze_event_pool *ze_event_pool_handle_t;
typedef struct ze_event *ze_event_handle_t;
typedef struct ze_module *ze_module_handle_t;
typedef struct ze_module_build_log *ze_module_build_log_handle_t;
typedef struct ze_kernel *ze_kernel_handle_t;

enum {
    ZE_RESULT_SUCCESS = 0,
    ZE_RESULT_NOT_READY = 1,
    ZE_RESULT_ERROR_DEVICE_LOST = 0x70000001,
    ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY = 0x70000002,
    ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY = 0x70000003,
    ZE_RESULT_ERROR_MODULE_BUILD_FAILURE = 0x70000004,
    ZE_RESULT_ERROR_UNINITIALIZED = 0x78000001,

    ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES = 0x1,
    ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES = 0x3,
    ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES = 0x4,
    ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES = 0x6,
    ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES = 0x7,
    ZE_STRUCTURE_TYPE_CONTEXT_DESC = 0xD,
    ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC = 0xE,
    ZE_STRUCTURE_TYPE_EVENT_POOL_DESC = 0x10,
    ZE_STRUCTURE_TYPE_EVENT_DESC = 0x11,
    ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15,
    ZE_STRUCTURE_TYPE_MODULE_DESC = 0x1B,
    ZE_STRUCTURE_TYPE_KERNEL_DESC = 0x1D,

    ZE_INIT_FLAG_GPU_ONLY = 1,
    ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE = 1,
    ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS = 2,
    ZE_EVENT_POOL_FLAG_HOST_VISIBLE = 1,
    ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP = 4,
    ZE_EVENT_SCOPE_FLAG_DEVICE = 2,
    ZE_EVENT_SCOPE_FLAG_HOST = 4,
    ZE_MODULE_FORMAT_IL_SPIRV = 0,
    ZE_MODULE_FORMAT_NATIVE = 1,
};

typedef struct ze_driver_properties_t {
    unsigned stype;
    void *pNext;
    uint8_t uuid[16];
    uint32_t driverVersion;
} ze_driver_properties_t;

typedef struct ze_device_properties_t {
    unsigned stype;
    void *pNext;
    uint32_t type, vendorId, deviceId, flags, subdeviceId, coreClockRate;
    uint64_t maxMemAllocSize;
    uint32_t unused[4];
    uint32_t numEUsPerSubslice, numSubslicesPerSlice, numSlices;
    uint64_t timerResolution;
    uint32_t timestampValidBits, kernelTimestampValidBits;
    uint8_t uuid[16];
    char name[256];
} ze_device_properties_t;

typedef struct ze_device_compute_properties_t {
    unsigned stype;
    void *pNext;
    uint32_t maxTotalGroupSize;
    uint32_t unused[6];
    uint32_t maxSharedLocalMemory, numSubGroupSizes, subGroupSizes[8];
} ze_device_compute_properties_t;

typedef struct ze_device_memory_properties_t {
    unsigned stype;
    void *pNext;
    uint32_t flags, maxClockRate, maxBusWidth;
    uint64_t totalSize;
    char name[256];
} ze_device_memory_properties_t;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
typedef struct ze_command_queue_group_properties_t {
    unsigned stype;
    void *pNext;
    uint32_t flags;
    size_t maxMemoryFillPatternSize;
    uint32_t numQueues;
} ze_command_queue_group_properties_t;

typedef struct ze_context_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t flags;
} ze_context_desc_t;

typedef struct ze_device_mem_alloc_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t flags, ordinal;
} ze_device_mem_alloc_desc_t;

typedef struct ze_command_queue_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t ordinal, index, flags, mode, priority;
} ze_command_queue_desc_t;

typedef struct ze_event_pool_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t flags, count;
} ze_event_pool_desc_t;

typedef struct ze_event_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t index, signal, wait;
} ze_event_desc_t;

typedef struct ze_kernel_timestamp_result_t {
    struct {
        uint64_t kernelStart, kernelEnd;
    } global, context;
} ze_kernel_timestamp_result_t;

typedef struct ze_module_desc_t {
    unsigned stype;
    const void *pNext;
    unsigned format;
    size_t inputSize;
    const uint8_t *pInputModule;
    const char *pBuildFlags;
    const void *pConstants;
} ze_module_desc_t;

typedef struct ze_kernel_desc_t {
    unsigned stype;
    const void *pNext;
    uint32_t flags;
    const char *pKernelName;
} ze_kernel_desc_t;

typedef struct ze_group_count_t {
    uint32_t groupCountX, groupCountY, groupCountZ;
} ze_group_count_t;

ze_result_t zeInit(uint32_t);
ze_result_t zeDriverGet(uint32_t *, ze_driver_handle_t *);
ze_result_t zeDriverGetProperties(ze_driver_handle_t, ze_driver_properties_t *);
ze_result_t zeDeviceGet(ze_driver_handle_t, uint32_t *, ze_device_handle_t *);
ze_result_t zeDeviceGetProperties(ze_device_handle_t, ze_device_properties_t *);
ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t, ze_device_compute_properties_t *);
ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t, uint32_t *,
                                        ze_device_memory_properties_t *);
ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t, uint32_t *,
                                                   ze_command_queue_group_properties_t *);
ze_result_t zeContextCreate(ze_driver_handle_t, const ze_context_desc_t *, ze_context_handle_t *);
ze_result_t zeContextDestroy(ze_context_handle_t);
ze_result_t zeMemAllocDevice(ze_context_handle_t, const ze_device_mem_alloc_desc_t *, size_t,
                             size_t, ze_device_handle_t, void **);
ze_result_t zeMemFree(ze_context_handle_t, void *);
ze_result_t zeCommandListCreateImmediate(ze_context_handle_t, ze_device_handle_t,
                                         const ze_command_queue_desc_t *,
                                         ze_command_list_handle_t *);
ze_result_t zeCommandListDestroy(ze_command_list_handle_t);
ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t, void *, const void *, size_t,
                                          ze_event_handle_t, uint32_t, ze_event_handle_t *);
ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t, void *, const void *, size_t,
                                          size_t, ze_event_handle_t, uint32_t, ze_event_handle_t *);
ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t, ze_event_handle_t, uint32_t,
                                       ze_event_handle_t *);
ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t, ze_kernel_handle_t,
                                            const ze_group_count_t *, ze_event_handle_t, uint32_t,
                                            ze_event_handle_t *);
ze_result_t zeEventPoolCreate(ze_context_handle_t, const ze_event_pool_desc_t *, uint32_t,
                              ze_device_handle_t *, ze_event_pool_handle_t *);
ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t);
ze_result_t zeEventCreate(ze_event_pool_handle_t, const ze_event_desc_t *, ze_event_handle_t *);
ze_result_t zeEventDestroy(ze_event_handle_t);
ze_result_t zeEventHostReset(ze_event_handle_t);
ze_result_t zeEventHostSynchronize(ze_event_handle_t, uint64_t);
ze_result_t zeEventQueryStatus(ze_event_handle_t);
ze_result_t zeEventQueryKernelTimestamp(ze_event_handle_t, ze_kernel_timestamp_result_t *);
ze_result_t zeModuleCreate(ze_context_handle_t, ze_device_handle_t, const ze_module_desc_t *,
                           ze_module_handle_t *, ze_module_build_log_handle_t *);
ze_result_t zeModuleDestroy(ze_module_handle_t);
ze_result_t zeModuleGetNativeBinary(ze_module_handle_t, size_t *, uint8_t *);
ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t, size_t *, char *);
ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t);
ze_result_t zeKernelCreate(ze_module_handle_t, const ze_kernel_desc_t *, ze_kernel_handle_t *);
ze_result_t zeKernelDestroy(ze_kernel_handle_t);
ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t, uint32_t, uint32_t, uint32_t);
ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t, uint32_t, size_t, const void *);
#endif

#endif
