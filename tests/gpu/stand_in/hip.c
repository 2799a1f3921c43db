/* HIP and hipRTC. CUDA agrees with them on error codes and on most calls: see cuda.c. */
#include "backend/gpu/drivers/abi/hip.h"
#include "gpu/stand_in/module_api.h"

#include <string.h>

static const char hip_target[] = "gfx90a:sramecc+:xnack-";

static unsigned submit(void *queue, command c) {
    enqueue(queue, c);
    return outcome();
}

static unsigned discard(void *handle, object_kind kind) {
    destroy(handle, kind);
    return outcome();
}

hipError_t hipRuntimeGetVersion(int *version) {
    *version = 70000000;
    return 0;
}

const char *hipGetErrorString(hipError_t error) {
    return error == LAUNCH_FAILED ? "unspecified launch failure" : "another error";
}

hipError_t hipGetDeviceCount(int *devices) {
    *devices = STAND_IN_DEVICES;
    return 0;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    opened_device = device;
    *properties = (hipDeviceProp_t){"the stand-in", STAND_IN_MEMORY, LOCAL_BYTES, .warpSize = 64,
                                    .multiProcessorCount = UNITS};
    return put_text(properties->gcnArchName, sizeof properties->gcnArchName, hip_target);
}

hipError_t hipGetDevice(int *device) {
    *device = current_device;
    return 0;
}

hipError_t hipSetDevice(int device) {
    current_device = device;
    return 0;
}

hipError_t hipMalloc(void **memory, size_t bytes) {
    *memory = stand_in.lost ? NULL : allocate_memory(bytes);
    return *memory || stand_in.lost ? outcome() : hipErrorOutOfMemory;
}

hipError_t hipFree(void *memory) {
    free_memory(memory);
    return outcome();
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes,
                            hipStream_t stream) {
    require(value == 0, "the stand-in fills only with zeros");
    return submit(stream, (command){.kind = FILL, .to = to, .bytes = bytes});
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t bytes, hipStream_t stream) {
    return submit(stream, (command){.kind = COPY, .to = to, .from = from, .bytes = bytes});
}

hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) {
    return hipMemcpyHtoDAsync(to, from, bytes, stream);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    require(flags == hipStreamNonBlocking,
            "a library's stream should not wait for the default one");
    *stream = stand_in.lost ? NULL : create(QUEUE, NULL);
    return outcome();
}

hipError_t hipStreamDestroy(hipStream_t stream) {
    return discard(stream, QUEUE);
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
    finish_queue(stream);
    return outcome();
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    require(flags == 0, "a wait takes no flags");
    return submit(stream, (command){.kind = WAIT, .subject = live(event, EVENT)});
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    *module = create_text(MODULE, image);
    return outcome();
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    *function = create_kernel(module, name);
    live(module, MODULE)->function = (object *)*function;
    return outcome();
}

hipError_t hipModuleUnload(hipModule_t module) {
    destroy(live(module, MODULE)->function, KERNEL);
    return discard(module, MODULE);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned groups, unsigned groups_y,
                                 unsigned groups_z, unsigned threads, unsigned threads_y,
                                 unsigned threads_z, unsigned local_bytes, hipStream_t stream,
                                 void **parameters, void **extra) {
    check_grid(groups, threads, groups_y * groups_z * threads_y * threads_z, local_bytes);
    require(parameters == NULL && extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER &&
                extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE &&
                *(size_t *)extra[3] == sizeof(kernel_call) && extra[4] == HIP_LAUNCH_PARAM_END,
            "HIP takes a kernel's arguments as one buffer");
    if (stand_in.refuses_launches) {
        return OUT_OF_RESOURCES;
    }
    enqueue_launch(stream, function, extra[1]);
    return outcome();
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
    if (!stand_in.lost) {
        *event = create(EVENT, NULL);
        live(*event, EVENT)->timed = !(flags & hipEventDisableTiming);
    }
    return outcome();
}

hipError_t hipEventDestroy(hipEvent_t event) {
    return discard(event, EVENT);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    return submit(stream, (command){.kind = SIGNAL, .subject = live(event, EVENT)});
}

hipError_t hipEventQuery(hipEvent_t event) {
    bool finished = false;
    return ask_event(event, &finished) && !finished ? hipErrorNotReady : outcome();
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    finish_event(event);
    return outcome();
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t from, hipEvent_t to) {
    *milliseconds = 1e-6F * (float)(time_of(to) - time_of(from));
    return outcome();
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram *program, const char *source, const char *name,
                                 int headers, const char **header_texts,
                                 const char **header_names) {
    require(name != NULL && headers == 0 && header_texts == header_names,
            "a program has a name and no headers");
    *program = create_text(TEXT, source);
    return 0;
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int option_count, const char **options) {
    return build(program, "__builtin_amdgcn", hip_target, option_count, options);
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t *bytes) {
    live(program, TEXT);
    *bytes = sizeof COMPLAINT;
    return 0;
}

hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char *log) {
    live(program, TEXT);
    return put_text(log, sizeof COMPLAINT, COMPLAINT);
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t *bytes) {
    *bytes = strlen(live(program, TEXT)->data) + 1;
    return 0;
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char *code) {
    const char *source = live(program, TEXT)->data;
    return put_text(code, strlen(source) + 1, source);
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram *program) {
    destroy(*program, TEXT);
    return 0;
}
