/* OpenCL 1.2, through the ICD loader. A function is a cl_kernel, which keeps its program alive. An
 * event is a place for a cl_event, since OpenCL makes a new one for each command. */
#include "backend/gpu/drivers/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64, MOST_QUEUES = 16 };

qm_status qm_opencl_check(cl_int result, const char *call) {
    switch (result) {
    case CL_SUCCESS:
        return QM_OK;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        return QM_FAIL(QM_ERR_MEMORY, "%s: out of device memory", call);
    case CL_OUT_OF_HOST_MEMORY:
        return QM_FAIL(QM_ERR_MEMORY, "%s: out of host memory", call);
    case CL_OUT_OF_RESOURCES:
        return QM_FAIL(QM_ERR_DEVICE, "%s: the device is out of resources, or was lost", call);
    default:
        return QM_FAIL(QM_ERR_DEVICE, "%s fails with OpenCL error %d", call, result);
    }
}

/* The devices of all platforms are numbered together, GPUs first. */
static qm_status find_device(qm_opencl *cl, uint32_t ordinal) {
    static const cl_ulong types[] = {CL_DEVICE_TYPE_GPU,
                                     CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CPU};
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    if (cl->api.platforms(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) {
        platform_count = 0; /* the loader reports having no platform as an error */
    }
    cl_device_id devices[MOST_DEVICES];
    size_t count = 0;
    for (size_t type = 0; type < QM_COUNT(types); type++) {
        for (size_t i = 0; i < qm_min(platform_count, MOST_PLATFORMS); i++) {
            cl_uint found = 0;
            if (cl->api.devices(platforms[i], types[type], (cl_uint)(MOST_DEVICES - count),
                                devices + count, &found) == CL_SUCCESS) {
                count = qm_min(MOST_DEVICES, count + found);
            }
        }
    }
    if (ordinal >= count) {
        return qm_no_such_device("OpenCL", ordinal, count);
    }
    cl->device = devices[ordinal];
    return QM_OK;
}

static qm_status ask(const qm_opencl *cl, cl_uint what, void *answer, size_t bytes) {
    return qm_opencl_check(cl->api.device_info(cl->device, what, bytes, answer, NULL),
                           "clGetDeviceInfo");
}

static qm_status describe(qm_opencl *cl, qm_gpu_properties *properties) {
    char name[512];
    char version[512];
    char driver[512];
    cl_ulong memory_bytes = 0;
    cl_ulong local_bytes = 0;
    cl_ulong largest_buffer = 0;
    cl_ulong float_features = 0;
    size_t most_threads = 0;
    QM_TRY(ask(cl, CL_DEVICE_NAME, name, sizeof name));
    QM_TRY(ask(cl, CL_DEVICE_VERSION, version, sizeof version));
    QM_TRY(ask(cl, CL_DRIVER_VERSION, driver, sizeof driver));
    QM_TRY(ask(cl, CL_DEVICE_GLOBAL_MEM_SIZE, &memory_bytes, sizeof memory_bytes));
    QM_TRY(ask(cl, CL_DEVICE_LOCAL_MEM_SIZE, &local_bytes, sizeof local_bytes));
    QM_TRY(ask(cl, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &largest_buffer, sizeof largest_buffer));
    QM_TRY(ask(cl, CL_DEVICE_SINGLE_FP_CONFIG, &float_features, sizeof float_features));
    QM_TRY(ask(cl, CL_DEVICE_MAX_WORK_GROUP_SIZE, &most_threads, sizeof most_threads));
    QM_TRY(ask(cl, CL_DEVICE_MAX_COMPUTE_UNITS, &properties->units, sizeof properties->units));
    QM_TRY(qm_check_work_groups(name, most_threads));
    cl->largest_buffer = (size_t)largest_buffer;
    /* Only OpenCL C 3.0 offers the packed dot product. Activations round as the reference's do only
     * if division is exact. */
    snprintf(cl->build_options, sizeof cl->build_options, "-w -cl-std=CL%s%s",
             strncmp(version, "OpenCL 3", strlen("OpenCL 3")) == 0 ? "3.0" : "1.2",
             float_features & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                 ? " -cl-fp32-correctly-rounded-divide-sqrt"
                 : "");
    snprintf(properties->description, sizeof properties->description, "%.127s", name);
    snprintf(properties->arch, sizeof properties->arch, "opencl");
    snprintf(properties->compiler, sizeof properties->compiler, "%.70s %.70s %.48s %s", name,
             version, driver, cl->build_options);
    properties->memory_bytes = (size_t)memory_bytes;
    properties->local_bytes = (size_t)local_bytes;
    properties->queues = 1;
    properties->most_queues = MOST_QUEUES;
    return QM_OK;
}

static qm_status open_opencl(void *context, uint32_t ordinal, qm_gpu_properties *properties) {
    static const char *const files[] = {"libOpenCL.so.1", "libOpenCL.so", NULL};
    static const char *const symbols[] = {QM_OPENCL_FUNCTIONS(QM_LIBRARY_SYMBOL) NULL};
    qm_opencl *cl = context;
    pthread_mutex_init(&cl->launch_lock, NULL);
    QM_TRY(qm_library_bind(files, symbols, &cl->api));
    QM_TRY(find_device(cl, ordinal));
    QM_TRY(describe(cl, properties));
    cl_int result = CL_SUCCESS;
    cl->context = cl->api.context_create(NULL, 1, &cl->device, NULL, NULL, &result);
    return qm_opencl_check(result, "clCreateContext");
}

static void close_opencl(void *context) {
    qm_opencl *cl = context;
    if (cl->context != NULL) {
        cl->api.context_release(cl->context);
    }
    pthread_mutex_destroy(&cl->launch_lock);
}

static qm_status allocate(void *context, size_t bytes, void **memory) {
    const qm_opencl *cl = context;
    QM_TRY(qm_check_buffer_size(bytes, cl->largest_buffer));
    cl_int result = CL_SUCCESS;
    *memory = cl->api.buffer_create(cl->context, CL_MEM_READ_WRITE, bytes, NULL, &result);
    return qm_opencl_check(result, "clCreateBuffer");
}

static void release(void *context, void *memory) {
    ((const qm_opencl *)context)->api.buffer_release(memory);
}

static qm_status queue_create(void *context, uint32_t index, void **queue) {
    (void)index;
    const qm_opencl *cl = context;
    cl_int result = CL_SUCCESS;
    *queue = cl->api.queue_create(cl->context, cl->device, CL_QUEUE_PROFILING_ENABLE, &result);
    return qm_opencl_check(result, "clCreateCommandQueue");
}

static void queue_destroy(void *context, void *queue) {
    const qm_opencl *cl = context;
    cl->api.finish(queue);
    cl->api.queue_release(queue);
}

static qm_status clear(void *context, void *queue, void *memory, size_t bytes) {
    const qm_opencl *cl = context;
    static const uint64_t zero = 0;
    const size_t pattern = bytes % sizeof zero == 0 ? sizeof zero : 1;
    QM_TRY(qm_opencl_check(cl->api.fill(queue, memory, &zero, pattern, 0, bytes, 0, NULL, NULL),
                           "clEnqueueFillBuffer"));
    return qm_opencl_check(cl->api.finish(queue), "clFinish");
}

/* A blocking write may return as soon as `data` has been copied somewhere. */
static qm_status write_memory(void *context, void *queue, void *memory, size_t offset,
                              const void *data, size_t bytes) {
    const qm_opencl *cl = context;
    QM_TRY(
        qm_opencl_check(cl->api.write(queue, memory, CL_TRUE, offset, bytes, data, 0, NULL, NULL),
                        "clEnqueueWriteBuffer"));
    return qm_opencl_check(cl->api.finish(queue), "clFinish");
}

static qm_status read_memory(void *context, void *queue, void *memory, size_t offset, void *data,
                             size_t bytes) {
    const qm_opencl *cl = context;
    return qm_opencl_check(cl->api.read(queue, memory, CL_TRUE, offset, bytes, data, 0, NULL, NULL),
                           "clEnqueueReadBuffer");
}

static qm_status build(const qm_opencl *cl, cl_program program) {
    const cl_int result =
        cl->api.program_build(program, 1, &cl->device, cl->build_options, NULL, NULL);
    if (result != CL_BUILD_PROGRAM_FAILURE) {
        return qm_opencl_check(result, "clBuildProgram");
    }
    size_t bytes = 0;
    cl->api.build_info(program, cl->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(1, bytes + 1);
    if (log != NULL) {
        cl->api.build_info(program, cl->device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    }
    const qm_status status = qm_compiler_failure("the OpenCL compiler", log);
    free(log);
    return status;
}

static qm_status take_binary(const qm_opencl *cl, cl_program program, void **binary,
                             size_t *bytes) {
    QM_TRY(qm_opencl_check(
        cl->api.program_info(program, CL_PROGRAM_BINARY_SIZES, sizeof *bytes, bytes, NULL),
        "clGetProgramInfo"));
    *binary = malloc(*bytes + 1);
    if (*binary == NULL) {
        return qm_out_of_memory();
    }
    const cl_int result =
        cl->api.program_info(program, CL_PROGRAM_BINARIES, sizeof *binary, binary, NULL);
    if (result != CL_SUCCESS) {
        free(*binary);
    }
    return qm_opencl_check(result, "clGetProgramInfo");
}

static qm_status compile(void *context, const char *source, void **binary, size_t *bytes) {
    const qm_opencl *cl = context;
    cl_int result = CL_SUCCESS;
    cl_program program = cl->api.program_from_source(cl->context, 1, &source, NULL, &result);
    QM_TRY(qm_opencl_check(result, "clCreateProgramWithSource"));
    qm_status status = build(cl, program);
    if (status == QM_OK) {
        status = take_binary(cl, program, binary, bytes);
    }
    cl->api.program_release(program);
    return status;
}

/* A kernel that takes many registers may allow fewer threads than the device does. */
static qm_status create_kernel(const qm_opencl *cl, cl_program program,
                               const qm_gpu_entry_point *entry, void **function) {
    cl_int result = CL_SUCCESS;
    cl_kernel kernel = cl->api.kernel_create(program, entry->name, &result);
    QM_TRY(qm_opencl_check(result, "clCreateKernel"));
    size_t most_threads = 0;
    result = cl->api.kernel_info(kernel, cl->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most_threads,
                                 &most_threads, NULL);
    if (result != CL_SUCCESS || most_threads < entry->threads) {
        cl->api.kernel_release(kernel);
        QM_TRY(qm_opencl_check(result, "clGetKernelWorkGroupInfo"));
        return QM_FAIL(QM_ERR_UNSUPPORTED, "it may have only %zu threads in a work-group, not %u",
                       most_threads, entry->threads);
    }
    *function = kernel;
    return QM_OK;
}

static qm_status load(void *context, const void *binary, size_t bytes,
                      const qm_gpu_entry_point *entry, void **function) {
    const qm_opencl *cl = context;
    const unsigned char *image = binary;
    cl_int result = CL_SUCCESS;
    cl_program program =
        cl->api.program_from_binary(cl->context, 1, &cl->device, &bytes, &image, NULL, &result);
    QM_TRY(qm_opencl_check(result, "clCreateProgramWithBinary"));
    qm_status status = build(cl, program);
    if (status == QM_OK) {
        status = create_kernel(cl, program, entry, function);
    }
    cl->api.program_release(program);
    return status;
}

static void unload(void *context, void *function) {
    ((const qm_opencl *)context)->api.kernel_release(function);
}

static qm_status event_create(void *context, bool timed, void **event) {
    (void)context;
    (void)timed;
    *event = calloc(1, sizeof(cl_event));
    return *event ? QM_OK : qm_out_of_memory();
}

/* Empties the place, for the next command to fill. */
static cl_event *vacate(const qm_opencl *cl, cl_event *place) {
    if (place != NULL && *place != NULL) {
        cl->api.event_release(*place);
        *place = NULL;
    }
    return place;
}

static void event_destroy(void *context, void *event) {
    free(vacate(context, event));
}

static qm_status query(void *context, void *event, bool *finished) {
    const qm_opencl *cl = context;
    cl_int state = CL_COMPLETE;
    QM_TRY(qm_opencl_check(cl->api.event_info(*(cl_event *)event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                              sizeof state, &state, NULL),
                           "clGetEventInfo"));
    *finished = state == CL_COMPLETE;
    return state < 0 ? qm_opencl_check(state, "a command") : QM_OK;
}

static qm_status wait_for(void *context, void *event) {
    const qm_opencl *cl = context;
    return qm_opencl_check(cl->api.event_wait(1, event), "clWaitForEvents");
}

static qm_status time_of(const qm_opencl *cl, const cl_event *event, cl_ulong *time) {
    return qm_opencl_check(
        cl->api.event_time(*event, CL_PROFILING_COMMAND_END, sizeof *time, time, NULL),
        "clGetEventProfilingInfo");
}

static qm_status elapsed(void *context, void *from, void *to, uint64_t *nanoseconds) {
    cl_ulong begin = 0;
    cl_ulong end = 0;
    QM_TRY(time_of(context, from, &begin));
    QM_TRY(time_of(context, to, &end));
    *nanoseconds = end > begin ? end - begin : 0;
    return QM_OK;
}

static qm_status enqueue(const qm_opencl *cl, cl_command_queue queue, const qm_gpu_launch *launch,
                         cl_event *done) {
    cl_int result = cl->api.set_argument(launch->function, QM_GPU_POINTERS,
                                         sizeof launch->arguments, &launch->arguments);
    for (cl_uint i = 0; result == CL_SUCCESS && i < QM_GPU_POINTERS; i++) {
        result = cl->api.set_argument(launch->function, i, sizeof(cl_mem), &launch->memory[i]);
    }
    QM_TRY(qm_opencl_check(result, "clSetKernelArg"));
    const size_t local = launch->threads;
    const size_t global = local * launch->groups;
    return qm_opencl_check(
        cl->api.enqueue(queue, launch->function, 1, NULL, &global, &local, 0, NULL, done),
        "clEnqueueNDRangeKernel");
}

/* Until a queue is flushed, its events need not ever complete, for a query or for another queue. */
static qm_status launch_kernel(void *context, void *queue, const qm_gpu_launch *launch,
                               void *done) {
    qm_opencl *cl = context;
    pthread_mutex_lock(&cl->launch_lock);
    const qm_status status = enqueue(cl, queue, launch, vacate(cl, done));
    pthread_mutex_unlock(&cl->launch_lock);
    QM_TRY(status);
    return done ? qm_opencl_check(cl->api.flush(queue), "clFlush") : QM_OK;
}

static qm_status mark(void *context, void *queue, void *after, void *done) {
    const qm_opencl *cl = context;
    QM_TRY(qm_opencl_check(cl->api.barrier(queue, after != NULL, after, vacate(cl, done)),
                           "clEnqueueBarrierWithWaitList"));
    return qm_opencl_check(cl->api.flush(queue), "clFlush");
}

const qm_gpu_driver qm_opencl_driver = {
    .dialect = QM_GPU_OPENCL,
    .context_bytes = sizeof(qm_opencl),
    .open = open_opencl,
    .close = close_opencl,
    .allocate = allocate,
    .release = release,
    .queue_create = queue_create,
    .queue_destroy = queue_destroy,
    .clear = clear,
    .write = write_memory,
    .read = read_memory,
    .compile = compile,
    .load = load,
    .unload = unload,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .query = query,
    .wait = wait_for,
    .elapsed = elapsed,
    .launch = launch_kernel,
    .mark = mark,
};
