/* The CUDA driver API, on the device's primary context, with NVRTC as its compiler. */
#include "backend/gpu/drivers/abi/cuda.h"
#include "backend/gpu/drivers/library.h"

#include <dlfcn.h>
#include <stdio.h>

#define DRIVER_FUNCTIONS(F)                                                                        \
    F(init, cuInit)                                                                                \
    F(version, cuDriverGetVersion)                                                                 \
    F(error_text, cuGetErrorString)                                                                \
    F(device_count, cuDeviceGetCount)                                                              \
    F(device, cuDeviceGet)                                                                         \
    F(device_name, cuDeviceGetName)                                                                \
    F(device_attribute, cuDeviceGetAttribute)                                                      \
    F(device_memory, cuDeviceTotalMem_v2)                                                          \
    F(context_retain, cuDevicePrimaryCtxRetain)                                                    \
    F(context_release, cuDevicePrimaryCtxRelease_v2)                                               \
    F(context_push, cuCtxPushCurrent_v2)                                                           \
    F(context_pop, cuCtxPopCurrent_v2)                                                             \
    F(allocate, cuMemAlloc_v2)                                                                     \
    F(release, cuMemFree_v2)                                                                       \
    F(fill, cuMemsetD8Async)                                                                       \
    F(write, cuMemcpyHtoDAsync_v2)                                                                 \
    F(read, cuMemcpyDtoHAsync_v2)                                                                  \
    F(stream_create, cuStreamCreate)                                                               \
    F(stream_destroy, cuStreamDestroy_v2)                                                          \
    F(stream_wait, cuStreamSynchronize)                                                            \
    F(stream_wait_event, cuStreamWaitEvent)                                                        \
    F(module_load, cuModuleLoadData)                                                               \
    F(module_function, cuModuleGetFunction)                                                        \
    F(module_unload, cuModuleUnload)                                                               \
    F(function_attribute, cuFuncSetAttribute)                                                      \
    F(event_create, cuEventCreate)                                                                 \
    F(event_destroy, cuEventDestroy_v2)                                                            \
    F(event_record, cuEventRecord)                                                                 \
    F(event_query, cuEventQuery)                                                                   \
    F(event_wait, cuEventSynchronize)                                                              \
    F(event_elapsed, cuEventElapsedTime)                                                           \
    F(launch, cuLaunchKernelEx)                                                                    \
    F(capture_begin, cuStreamBeginCapture_v2)                                                      \
    F(capture_end, cuStreamEndCapture)                                                             \
    F(instantiate, cuGraphInstantiateWithFlags)                                                    \
    F(capture_destroy, cuGraphDestroy)                                                             \
    F(graph_launch, cuGraphLaunch)                                                                 \
    F(graph_destroy, cuGraphExecDestroy)

#define COMPILER_FUNCTIONS(F)                                                                      \
    F(version, nvrtcVersion)                                                                       \
    F(create, nvrtcCreateProgram)                                                                  \
    F(compile, nvrtcCompileProgram)                                                                \
    F(log_size, nvrtcGetProgramLogSize)                                                            \
    F(log, nvrtcGetProgramLog)                                                                     \
    F(code_size, nvrtcGetCUBINSize)                                                                \
    F(code, nvrtcGetCUBIN)                                                                         \
    F(ptx_size, nvrtcGetPTXSize)                                                                   \
    F(ptx, nvrtcGetPTX)                                                                            \
    F(target_count, nvrtcGetNumSupportedArchs)                                                     \
    F(targets, nvrtcGetSupportedArchs)                                                             \
    F(destroy, nvrtcDestroyProgram)

#define COMPILER "NVRTC"
#define TOOLKIT "/usr/local/cuda/lib64/"

enum {
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
    NOT_READY = CUDA_ERROR_NOT_READY,
    NON_BLOCKING = CU_STREAM_NON_BLOCKING,
    UNTIMED = CU_EVENT_DISABLE_TIMING,
    MOST_QUEUES = 8, /* the connections to a device, unless the environment asks for more */
    EARLY_LAUNCH_VERSION = 12030, /* the first driver whose graphs can hold early launches */
    WARP = 32,
    MOST_TARGETS = 64,
    USUAL_LOCAL_BYTES = 48 << 10, /* a kernel must ask for more */
};

typedef CUresult result_code;
typedef CUdeviceptr address;
typedef CUstream stream;
typedef CUevent event;
typedef CUmodule module;
typedef CUfunction function;
typedef nvrtcProgram rtc_program;

typedef struct vendor {
    struct {
        DRIVER_FUNCTIONS(QM_LIBRARY_MEMBER)
    } api;
    struct {
        COMPILER_FUNCTIONS(QM_LIBRARY_MEMBER)
    } rtc;
    CUdevice device;
    CUcontext context;
    int compiled_for; /* a compute capability, such as 86 */
    char target[64];
    const char *options[2];
} vendor;

/* If the push fails, so does the call that follows it. */
static int enter(const vendor *v) {
    return v->api.context_push(v->context) == CUDA_SUCCESS;
}

static void leave(const vendor *v, int pushed) {
    CUcontext ours = NULL;
    if (pushed) {
        v->api.context_pop(&ours);
    }
}

static const char *text_of(const vendor *v, CUresult result) {
    const char *text = NULL;
    v->api.error_text(result, &text);
    return text ? text : "an unknown CUDA error";
}

static CUresult allow_local_memory(const vendor *v, CUfunction kernel, uint32_t bytes) {
    if (bytes <= USUAL_LOCAL_BYTES) {
        return CUDA_SUCCESS;
    }
    return v->api.function_attribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     (int)bytes);
}

static CUresult start_kernel(const vendor *v, CUfunction kernel, const qm_gpu_launch *launch,
                             CUstream queue) {
    void *parameters[QM_GPU_POINTERS + 1] = {[QM_GPU_POINTERS] = (void *)&launch->arguments};
    for (size_t i = 0; i < QM_GPU_POINTERS; i++) {
        parameters[i] = (void *)&launch->memory[i];
    }

    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config = {
        .gridDimX = launch->groups,
        .gridDimY = 1,
        .gridDimZ = 1,
        .blockDimX = launch->threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = launch->local_bytes,
        .hStream = queue,
        .attrs = &early,
        .numAttrs = launch->starts_early ? 1 : 0,
    };
    return v->api.launch(&config, kernel, parameters, NULL);
}

#include "backend/gpu/drivers/module_api.h"

/* NVRTC opens its builtins by their bare name. If the toolkit is not on the search path, that works
 * only once they are open already. */
static void open_builtins(const vendor *v) {
    int major = 0;
    int minor = 0;
    v->rtc.version(&major, &minor);
    char file[96];
    snprintf(file, sizeof file, TOOLKIT "libnvrtc-builtins.so.%d.%d", major, minor);
    dlopen(file, RTLD_NOW | RTLD_LOCAL);
}

/* The newest compute capability that the compiler knows, up to the device's; or 0. */
static int newest_target(const vendor *v, int capability) {
    int targets[MOST_TARGETS];
    int count = 0;
    int newest = 0;
    if (v->rtc.target_count(&count) != 0 || count > MOST_TARGETS || v->rtc.targets(targets) != 0) {
        return 0;
    }
    for (int i = 0; i < count; i++) {
        newest = targets[i] <= capability && targets[i] > newest ? targets[i] : newest;
    }
    return newest;
}

/* A driver cannot load what a newer major version of the compiler builds, and NVRTC 13 has dropped
 * the GPUs before sm_75. For a GPU that is newer than the compiler, the driver translates PTX. */
static qm_status bind_compiler(vendor *v, int driver_version, int capability) {
    static const char *const files[][3] = {{"libnvrtc.so.13", TOOLKIT "libnvrtc.so.13"},
                                           {"libnvrtc.so.12", TOOLKIT "libnvrtc.so.12"}};
    static const char *const symbols[] = {COMPILER_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    int target = 0;
    for (size_t i = driver_version >= 13000 ? 0 : 1; target == 0 && i < QM_COUNT(files); i++) {
        if (qm_library_bind(files[i], symbols, &v->rtc) == QM_OK) {
            target = newest_target(v, capability);
        }
    }
    if (target == 0) {
        return QM_FAIL(QM_ERR_DEVICE, "no libnvrtc.so.12%s that compiles for sm_%d is installed",
                       driver_version >= 13000 ? " or 13" : "", capability);
    }
    if (target != capability) {
        v->rtc.code_size = v->rtc.ptx_size;
        v->rtc.code = v->rtc.ptx;
    }
    snprintf(v->target, sizeof v->target, "--gpu-architecture=%s_%d",
             target == capability ? "sm" : "compute", target);
    v->compiled_for = target;
    open_builtins(v);
    return QM_OK;
}

static qm_status ask(const vendor *v, unsigned attribute, int *value) {
    return check(v, v->api.device_attribute(value, attribute, v->device), "cuDeviceGetAttribute");
}

static qm_status describe(vendor *v, int driver_version, qm_gpu_properties *properties) {
    int major = 0;
    int minor = 0;
    int units = 0;
    int local_bytes = 0;
    QM_TRY(ask(v, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    QM_TRY(ask(v, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    QM_TRY(ask(v, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &units));
    QM_TRY(ask(v, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &local_bytes));
    QM_TRY(bind_compiler(v, driver_version, 10 * major + minor));
    *properties = (qm_gpu_properties){
        .local_bytes = qm_max((size_t)local_bytes, USUAL_LOCAL_BYTES),
        .units = (uint32_t)units,
        .queues = 1,
        .most_queues = MOST_QUEUES,
        .widest_subgroup = WARP,
        .has_graphs = true,
        .has_early_launch = v->compiled_for >= 90 && driver_version >= EARLY_LAUNCH_VERSION,
    };
    QM_TRY(
        check(v, v->api.device_memory(&properties->memory_bytes, v->device), "cuDeviceTotalMem"));
    QM_TRY(check(
        v, v->api.device_name(properties->description, sizeof properties->description, v->device),
        "cuDeviceGetName"));
    snprintf(properties->arch, sizeof properties->arch, "sm_%d%d", major, minor);
    v->options[0] = v->target;
    v->options[1] = "--fmad=false";

    v->rtc.version(&major, &minor);
    snprintf(properties->compiler, sizeof properties->compiler, "NVRTC %d.%d %s %s", major, minor,
             v->options[0], v->options[1]);
    return QM_OK;
}

static qm_status open_cuda(void *context, uint32_t ordinal, qm_gpu_properties *properties) {
    static const char *const files[] = {"libcuda.so.1", NULL};
    static const char *const symbols[] = {DRIVER_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    vendor *v = context;
    int version = 0;
    int count = 0;
    QM_TRY(qm_library_bind(files, symbols, &v->api));
    QM_TRY(check(v, v->api.init(0), "cuInit"));
    QM_TRY(check(v, v->api.version(&version), "cuDriverGetVersion"));
    QM_TRY(check(v, v->api.device_count(&count), "cuDeviceGetCount"));
    if (ordinal >= (uint32_t)count) {
        return qm_no_such_device("CUDA", ordinal, (size_t)count);
    }
    QM_TRY(check(v, v->api.device(&v->device, (int)ordinal), "cuDeviceGet"));
    QM_TRY(describe(v, version, properties));
    return check(v, v->api.context_retain(&v->context, v->device), "cuDevicePrimaryCtxRetain");
}

static void close_cuda(void *context) {
    const vendor *v = context;
    if (v->context != NULL) {
        v->api.context_release(v->device);
    }
}

/* Relaxed, so that other threads of the process can go on allocating. */
static qm_status graph_begin(void *context, void *queue) {
    const vendor *v = context;
    const int callers = enter(v);
    return finish(v, callers, v->api.capture_begin(queue, CU_STREAM_CAPTURE_MODE_RELAXED),
                  "recording a graph");
}

static qm_status graph_end(void *context, void *queue, void **graph) {
    const vendor *v = context;
    CUgraph captured = NULL;
    CUgraphExec made = NULL;
    const int callers = enter(v);
    CUresult result = v->api.capture_end(queue, &captured);
    if (result == CUDA_SUCCESS) {
        result = v->api.instantiate(&made, captured, 0);
        v->api.capture_destroy(captured);
    }
    *graph = made;
    return finish(v, callers, result, "making a graph");
}

static qm_status graph_launch(void *context, void *queue, void *graph) {
    const vendor *v = context;
    const int callers = enter(v);
    return finish(v, callers, v->api.graph_launch(graph, queue), "launching a graph");
}

static void graph_destroy(void *context, void *graph) {
    const vendor *v = context;
    const int callers = enter(v);
    v->api.graph_destroy(graph);
    leave(v, callers);
}

const qm_gpu_driver qm_cuda_driver = {
    .dialect = QM_GPU_CUDA,
    .open = open_cuda,
    .close = close_cuda,
    .graph_begin = graph_begin,
    .graph_end = graph_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
    MODULE_API_MEMBERS,
};
