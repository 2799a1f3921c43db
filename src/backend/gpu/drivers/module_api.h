/* All that CUDA's driver API and HIP's module API do alike. The file that includes this first
 * defines, for its own API:
 *
 *     the types      vendor, with `api`, `rtc`, and `options` for its compiler; result_code,
 *                    address, stream, event, module, function, rtc_program
 *     the constants  OUT_OF_MEMORY, NOT_READY, NON_BLOCKING, UNTIMED, and the text COMPILER
 *     the functions  enter() and leave(), which make the device current and put back the caller's;
 *                    text_of() a result; allow_local_memory(); start_kernel()
 */
#include <stdlib.h>

typedef struct loaded_kernel {
    module module;
    function function;
} loaded_kernel;

static qm_status check(const vendor *v, result_code result, const char *action) {
    if (result == OUT_OF_MEMORY) {
        return QM_FAIL(QM_ERR_MEMORY, "%s: out of device memory", action);
    }
    return result == 0 ? QM_OK
                       : QM_FAIL(QM_ERR_DEVICE, "%s: %s (error %u)", action, text_of(v, result),
                                 (unsigned)result);
}

/* Ends what enter() began. */
static qm_status finish(const vendor *v, int callers, result_code result, const char *action) {
    leave(v, callers);
    return check(v, result, action);
}

static address address_of(void *memory, size_t offset) {
    return (address)(uintptr_t)((char *)memory + offset); /* NOLINT(performance-no-int-to-ptr) */
}

static qm_status allocate(void *context, size_t bytes, void **memory) {
    const vendor *v = context;
    address made = 0;
    const int callers = enter(v);
    const result_code result = v->api.allocate(&made, bytes);
    *memory = (void *)(uintptr_t)made; /* NOLINT(performance-no-int-to-ptr) */
    return finish(v, callers, result, "allocating");
}

static void release(void *context, void *memory) {
    const vendor *v = context;
    const int callers = enter(v);
    v->api.release(address_of(memory, 0));
    leave(v, callers);
}

static qm_status queue_create(void *context, uint32_t index, void **queue) {
    (void)index;
    const vendor *v = context;
    stream made = NULL;
    const int callers = enter(v);
    const result_code result = v->api.stream_create(&made, NON_BLOCKING);
    *queue = made;
    return finish(v, callers, result, "creating a stream");
}

static void queue_destroy(void *context, void *queue) {
    const vendor *v = context;
    const int callers = enter(v);
    v->api.stream_destroy(queue);
    leave(v, callers);
}

static result_code then_wait(const vendor *v, stream queue, result_code result) {
    return result != 0 ? result : v->api.stream_wait(queue);
}

static qm_status clear(void *context, void *queue, void *memory, size_t bytes) {
    const vendor *v = context;
    const int callers = enter(v);
    const result_code result = v->api.fill(address_of(memory, 0), 0, bytes, queue);
    return finish(v, callers, then_wait(v, queue, result), "clearing memory");
}

static qm_status write_memory(void *context, void *queue, void *memory, size_t offset,
                              const void *data, size_t bytes) {
    const vendor *v = context;
    const int callers = enter(v);
    const result_code result = v->api.write(address_of(memory, offset), (void *)data, bytes, queue);
    return finish(v, callers, then_wait(v, queue, result), "copying to the device");
}

static qm_status read_memory(void *context, void *queue, void *memory, size_t offset, void *data,
                             size_t bytes) {
    const vendor *v = context;
    const int callers = enter(v);
    const result_code result = v->api.read(data, address_of(memory, offset), bytes, queue);
    return finish(v, callers, then_wait(v, queue, result), "copying from the device");
}

static qm_status report_log(const vendor *v, rtc_program program) {
    size_t bytes = 0;
    char *log = v->rtc.log_size(program, &bytes) == 0 ? calloc(1, bytes + 1) : NULL;
    if (log != NULL) {
        v->rtc.log(program, log);
    }
    const qm_status status = qm_compiler_failure(COMPILER, log);
    free(log);
    return status;
}

static qm_status build(const vendor *v, rtc_program program, void **binary, size_t *bytes) {
    if (v->rtc.compile(program, (int)QM_COUNT(v->options), (const char **)v->options) != 0 ||
        v->rtc.code_size(program, bytes) != 0) {
        return report_log(v, program);
    }
    *binary = malloc(*bytes + 1);
    if (*binary == NULL) {
        return qm_out_of_memory();
    }
    if (v->rtc.code(program, *binary) != 0) {
        free(*binary);
        return report_log(v, program);
    }
    return QM_OK;
}

static qm_status compile(void *context, const char *source, void **binary, size_t *bytes) {
    const vendor *v = context;
    rtc_program program = NULL;
    if (v->rtc.create(&program, source, "kernel.cu", 0, NULL, NULL) != 0) {
        return QM_FAIL(QM_ERR_DEVICE, "%s cannot create a program", COMPILER);
    }
    const qm_status status = build(v, program, binary, bytes);
    v->rtc.destroy(&program);
    return status;
}

static void unload(void *context, void *handle) {
    const vendor *v = context;
    loaded_kernel *kernel = handle;
    if (kernel->module != NULL) {
        const int callers = enter(v);
        v->api.module_unload(kernel->module);
        leave(v, callers);
    }
    free(kernel);
}

static qm_status load(void *context, const void *binary, size_t bytes,
                      const qm_gpu_entry_point *entry, void **handle) {
    (void)bytes;
    const vendor *v = context;
    loaded_kernel *kernel = calloc(1, sizeof *kernel);
    if (kernel == NULL) {
        return qm_out_of_memory();
    }
    const int callers = enter(v);
    result_code result = v->api.module_load(&kernel->module, binary);
    if (result == 0) {
        result = v->api.module_function(&kernel->function, kernel->module, entry->name);
    }
    if (result == 0) {
        result = allow_local_memory(v, kernel->function, entry->local_bytes);
    }
    const qm_status status = finish(v, callers, result, "loading a program");
    if (status != QM_OK) {
        unload(context, kernel);
        return status;
    }
    *handle = kernel;
    return QM_OK;
}

static qm_status event_create(void *context, bool timed, void **handle) {
    const vendor *v = context;
    event made = NULL;
    const int callers = enter(v);
    const result_code result = v->api.event_create(&made, timed ? 0 : UNTIMED);
    *handle = made;
    return finish(v, callers, result, "creating an event");
}

static void event_destroy(void *context, void *handle) {
    const vendor *v = context;
    const int callers = enter(v);
    v->api.event_destroy(handle);
    leave(v, callers);
}

static qm_status query(void *context, void *handle, bool *finished) {
    const vendor *v = context;
    const int callers = enter(v);
    const result_code result = v->api.event_query(handle);
    *finished = result == 0;
    return finish(v, callers, result == NOT_READY ? 0 : result, "asking for an event");
}

static qm_status wait_for(void *context, void *handle) {
    const vendor *v = context;
    const int callers = enter(v);
    return finish(v, callers, v->api.event_wait(handle), "waiting for an event");
}

static qm_status elapsed(void *context, void *from, void *to, uint64_t *nanoseconds) {
    const vendor *v = context;
    float milliseconds = 0;
    const int callers = enter(v);
    const result_code result = v->api.event_elapsed(&milliseconds, from, to);
    *nanoseconds = milliseconds > 0 ? (uint64_t)(1e6 * milliseconds) : 0;
    return finish(v, callers, result, "timing events");
}

static qm_status launch_kernel(void *context, void *queue, const qm_gpu_launch *launch,
                               void *done) {
    const vendor *v = context;
    const loaded_kernel *kernel = launch->function;
    const int callers = enter(v);
    result_code result = start_kernel(v, kernel->function, launch, queue);
    if (result == 0 && done != NULL) {
        result = v->api.event_record(done, queue);
    }
    return finish(v, callers, result, "launching a kernel");
}

static qm_status mark(void *context, void *queue, void *after, void *done) {
    const vendor *v = context;
    const int callers = enter(v);
    result_code result = after ? v->api.stream_wait_event(queue, after, 0) : 0;
    if (result == 0) {
        result = v->api.event_record(done, queue);
    }
    return finish(v, callers, result, "recording an event");
}

/* Members of a qm_gpu_driver. */
#define MODULE_API_MEMBERS                                                                         \
    .context_bytes = sizeof(vendor), .allocate = allocate, .release = release,                     \
    .queue_create = queue_create, .queue_destroy = queue_destroy, .clear = clear,                  \
    .write = write_memory, .read = read_memory, .compile = compile, .load = load,                  \
    .unload = unload, .event_create = event_create, .event_destroy = event_destroy,                \
    .query = query, .wait = wait_for, .elapsed = elapsed, .launch = launch_kernel, .mark = mark
