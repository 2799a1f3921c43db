/* The calls of CUDA and NVRTC that HIP has no twin of. The linker makes the rest, from twins.ld. */
#include "backend/gpu/drivers/abi/cuda.h"
#include "backend/gpu/drivers/abi/hip.h"
#include "gpu/stand_in/module_api.h"

#include <string.h>

static void *primary_context;

CUresult cuInit(unsigned flags) {
    require(flags == 0, "cuInit takes no flags");
    opened_device = -1;
    return 0;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 13000;
    return 0;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = hipGetErrorString(error);
    return 0;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return 0;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    require(device < STAND_IN_DEVICES, "a device must exist");
    return put_text(name, (size_t)size, "the stand-in");
}

CUresult cuDeviceGetAttribute(int *value, unsigned attribute, CUdevice device) {
    const int attributes[] = {
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 2 * LOCAL_BYTES,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = UNITS,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = stand_in.capability / 10,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = stand_in.capability % 10,
    };
    (void)device;
    *value = attributes[attribute];
    return 0;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    (void)device;
    *bytes = STAND_IN_MEMORY;
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    (void)device;
    *context = primary_context = create(CONTEXT, NULL);
    return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    (void)device;
    destroy(primary_context, CONTEXT);
    return 0;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    live(context, CONTEXT);
    pushed_contexts++;
    return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    require(pushed_contexts-- > 0, "only a context that was pushed can be popped");
    *context = primary_context;
    return 0;
}

CUresult cuFuncSetAttribute(CUfunction function, unsigned attribute, int value) {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
                value <= 2 * LOCAL_BYTES,
            "a kernel may ask for as much local memory as the device offers");
    live(function, KERNEL)->allowed_local_bytes = (size_t)value;
    return outcome();
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    const bool is_early = config->numAttrs > 0;
    const bool has_room = config->sharedMemBytes <= LOCAL_BYTES ||
                          config->sharedMemBytes <= live(function, KERNEL)->allowed_local_bytes;
    check_grid(config->gridDimX, config->blockDimX,
               config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ,
               has_room ? 0 : config->sharedMemBytes);
    require(!is_early || stand_in.capability >= 90, "an early launch needs compute capability 9.0");
    require(extra == NULL, "arguments come one way or the other");
    kernel_call call = {.arguments = *(const qm_gpu_arguments *)parameters[QM_GPU_POINTERS]};
    for (size_t i = 0; i < QM_GPU_POINTERS; i++) {
        call.memory[i] = *(void **)parameters[i];
    }
    if (stand_in.refuses_launches || (is_early && stand_in.early_launches == STAND_IN_REFUSES)) {
        return OUT_OF_RESOURCES;
    }
    if (is_early) {
        count(&stand_in.early_launch_count);
        call.arguments.out.shape[0] -= stand_in.early_launches == STAND_IN_SPOILS;
    }
    enqueue_launch(config->hStream, function, &call);
    return outcome();
}

CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode) {
    object *queue = live(stream, QUEUE);
    require(queue->capture == NULL, "a stream is captured once at a time");
    require(mode == CU_STREAM_CAPTURE_MODE_RELAXED,
            "a library's capture should leave other threads free");
    queue->capture = create(GRAPH, NULL);
    return outcome();
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    object *queue = live(stream, QUEUE);
    *graph = (CUgraph)queue->capture;
    queue->capture = NULL;
    return outcome();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    (void)flags;
    if (stand_in.graphs == STAND_IN_REFUSES) {
        return NOT_SUPPORTED;
    }
    object *executable = create(GRAPH, NULL);
    executable->first = live(graph, GRAPH)->first;
    live(graph, GRAPH)->first = NULL;
    *made = (CUgraphExec)executable;
    return outcome();
}

CUresult cuGraphDestroy(CUgraph graph) {
    destroy(graph, GRAPH);
    return outcome();
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    replay(stream, graph);
    return outcome();
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

static const int targets[] = {75, 86, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int *target_count) {
    *target_count = sizeof targets / sizeof *targets;
    return 0;
}

nvrtcResult nvrtcGetSupportedArchs(int *supported) {
    memcpy(supported, targets, sizeof targets);
    return 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count,
                                const char *const *options) {
    put_text(stand_in.target, sizeof stand_in.target, strchr(options[0], '=') + 1);
    return build(program, "__global__", stand_in.target, option_count, options);
}
