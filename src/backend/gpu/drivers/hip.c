/* HIP's module API, with hipRTC as its compiler. */
#include "backend/gpu/drivers/abi/hip.h"
#include "backend/gpu/drivers/library.h"

#include <stdio.h>
#include <string.h>

#define DRIVER_FUNCTIONS(F)                                                                        \
    F(version, hipRuntimeGetVersion)                                                               \
    F(error_text, hipGetErrorString)                                                               \
    F(device_count, hipGetDeviceCount)                                                             \
    F(device_properties, hipGetDeviceProperties)                                                   \
    F(current_device, hipGetDevice)                                                                \
    F(set_device, hipSetDevice)                                                                    \
    F(allocate, hipMalloc)                                                                         \
    F(release, hipFree)                                                                            \
    F(fill, hipMemsetD8Async)                                                                      \
    F(write, hipMemcpyHtoDAsync)                                                                   \
    F(read, hipMemcpyDtoHAsync)                                                                    \
    F(stream_create, hipStreamCreateWithFlags)                                                     \
    F(stream_destroy, hipStreamDestroy)                                                            \
    F(stream_wait, hipStreamSynchronize)                                                           \
    F(stream_wait_event, hipStreamWaitEvent)                                                       \
    F(module_load, hipModuleLoadData)                                                              \
    F(module_function, hipModuleGetFunction)                                                       \
    F(module_unload, hipModuleUnload)                                                              \
    F(event_create, hipEventCreateWithFlags)                                                       \
    F(event_destroy, hipEventDestroy)                                                              \
    F(event_record, hipEventRecord)                                                                \
    F(event_query, hipEventQuery)                                                                  \
    F(event_wait, hipEventSynchronize)                                                             \
    F(event_elapsed, hipEventElapsedTime)                                                          \
    F(launch, hipModuleLaunchKernel)

#define COMPILER_FUNCTIONS(F)                                                                      \
    F(create, hiprtcCreateProgram)                                                                 \
    F(compile, hiprtcCompileProgram)                                                               \
    F(log_size, hiprtcGetProgramLogSize)                                                           \
    F(log, hiprtcGetProgramLog)                                                                    \
    F(code_size, hiprtcGetCodeSize)                                                                \
    F(code, hiprtcGetCode)                                                                         \
    F(destroy, hiprtcDestroyProgram)

#define COMPILER "hipRTC"

enum {
    OUT_OF_MEMORY = hipErrorOutOfMemory,
    NOT_READY = hipErrorNotReady,
    NON_BLOCKING = hipStreamNonBlocking,
    UNTIMED = hipEventDisableTiming,
    MOST_QUEUES = 4, /* the hardware queues that HIP maps streams to, by default */
};

typedef hipError_t result_code;
typedef hipDeviceptr_t address;
typedef hipStream_t stream;
typedef hipEvent_t event;
typedef hipModule_t module;
typedef hipFunction_t function;
typedef hiprtcProgram rtc_program;

typedef struct vendor {
    struct {
        DRIVER_FUNCTIONS(QM_LIBRARY_MEMBER)
    } api;
    struct {
        COMPILER_FUNCTIONS(QM_LIBRARY_MEMBER)
    } rtc;
    int device;
    char target[128];
    const char *options[2];
} vendor;

static int enter(const vendor *v) {
    int callers = v->device;
    v->api.current_device(&callers);
    if (callers != v->device) {
        v->api.set_device(v->device);
    }
    return callers;
}

static void leave(const vendor *v, int callers) {
    if (callers != v->device) {
        v->api.set_device(callers);
    }
}

static const char *text_of(const vendor *v, hipError_t result) {
    return v->api.error_text(result);
}

/* A HIP program's local memory is static, so there is nothing to ask for. */
static hipError_t allow_local_memory(const vendor *v, hipFunction_t kernel, uint32_t bytes) {
    (void)v, (void)kernel, (void)bytes;
    return 0;
}

/* HIP documents only this way to pass arguments: as one buffer, laid out as the kernel has them. */
static hipError_t start_kernel(const vendor *v, hipFunction_t kernel, const qm_gpu_launch *launch,
                               hipStream_t queue) {
    size_t bytes = sizeof launch->memory + sizeof launch->arguments;
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, (void *)launch->memory,
                     HIP_LAUNCH_PARAM_BUFFER_SIZE, &bytes, HIP_LAUNCH_PARAM_END};
    return v->api.launch(kernel, launch->groups, 1, 1, launch->threads, 1, 1, 0, queue, NULL,
                         extra);
}

_Static_assert(offsetof(qm_gpu_launch, arguments) ==
                   offsetof(qm_gpu_launch, memory) + sizeof(void *[QM_GPU_POINTERS]),
               "a launch's pointers and arguments form one buffer");

#include "backend/gpu/drivers/module_api.h"

/* Before HIP 5.3, the compiler was part of the runtime's library. */
static qm_status bind_libraries(vendor *v) {
    static const char *const runtimes[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                           "libamdhip64.so.5", "/opt/rocm/lib/libamdhip64.so",
                                           NULL};
    static const char *const compilers[] = {"libhiprtc.so.7",   "libhiprtc.so.6",
                                            "libhiprtc.so.5",   "/opt/rocm/lib/libhiprtc.so",
                                            "libamdhip64.so.5", NULL};
    static const char *const runtime_symbols[] = {DRIVER_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    static const char *const compiler_symbols[] = {COMPILER_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    QM_TRY(qm_library_bind(runtimes, runtime_symbols, &v->api));
    return qm_library_bind(compilers, compiler_symbols, &v->rtc);
}

/* The architecture's name may go on with features, as in "gfx90a:sramecc+:xnack-". */
static qm_status describe(vendor *v, qm_gpu_properties *properties) {
    hipDeviceProp_t device;
    int version = 0;
    QM_TRY(check(v, v->api.device_properties(&device, v->device), "hipGetDeviceProperties"));
    QM_TRY(check(v, v->api.version(&version), "hipRuntimeGetVersion"));
    *properties = (qm_gpu_properties){
        .memory_bytes = device.totalGlobalMem,
        .local_bytes = device.sharedMemPerBlock,
        .units = (uint32_t)device.multiProcessorCount,
        .queues = 1,
        .most_queues = MOST_QUEUES,
        .widest_subgroup = (uint32_t)device.warpSize,
    };
    snprintf(properties->description, sizeof properties->description, "%.127s", device.name);
    snprintf(properties->arch, sizeof properties->arch, "%.*s",
             (int)strcspn(device.gcnArchName, ":"), device.gcnArchName);
    snprintf(v->target, sizeof v->target, "--gpu-architecture=%.100s", device.gcnArchName);
    v->options[0] = v->target;
    v->options[1] = "-O3";
    snprintf(properties->compiler, sizeof properties->compiler, "HIP %d %s", version, v->target);
    return QM_OK;
}

static qm_status open_hip(void *context, uint32_t ordinal, qm_gpu_properties *properties) {
    vendor *v = context;
    int count = 0;
    QM_TRY(bind_libraries(v));
    const hipError_t result = v->api.device_count(&count);
    QM_TRY(result == hipErrorNoDevice ? QM_OK : check(v, result, "hipGetDeviceCount"));
    if (ordinal >= (uint32_t)count) {
        return qm_no_such_device("HIP", ordinal, (size_t)count);
    }
    v->device = (int)ordinal;
    return describe(v, properties);
}

const qm_gpu_driver qm_hip_driver = {
    .dialect = QM_GPU_HIP,
    .open = open_hip,
    MODULE_API_MEMBERS,
};
