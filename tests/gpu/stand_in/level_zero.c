/* Level Zero's loader. */
#include "backend/gpu/drivers/abi/level_zero.h"
#include "gpu/stand_in/machine.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum {
    COMPUTE_GROUP = 1,
    TICK_NANOSECONDS = 50,
    TIMESTAMP_BITS = 32,
    LARGEST_BUFFER = STAND_IN_MEMORY / 2
};

static ze_result_t outcome(void) {
    return stand_in.lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

static void check_type(unsigned stype, unsigned wanted) {
    require(stype == wanted, "a structure must name its type");
}

static ze_result_t discard(void *handle, object_kind kind) {
    destroy(handle, kind);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeInit(uint32_t flags) {
    require(flags == ZE_INIT_FLAG_GPU_ONLY, "only GPUs are wanted");
    return 0;
}

ze_result_t zeDriverGet(uint32_t *room, ze_driver_handle_t *drivers) {
    *room = 1;
    drivers[0] = (ze_driver_handle_t)&stand_in;
    return 0;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *room, ze_device_handle_t *devices) {
    *room = STAND_IN_DEVICES;
    devices[0] = devices[1] = (ze_device_handle_t)driver;
    return 0;
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t driver, ze_driver_properties_t *properties) {
    (void)driver;
    check_type(properties->stype, ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES);
    properties->driverVersion = 1;
    return 0;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *properties) {
    (void)device;
    check_type(properties->stype, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    *properties = (ze_device_properties_t){
        .deviceId = 0x56A0,
        .maxMemAllocSize = LARGEST_BUFFER,
        .numSubslicesPerSlice = UNITS,
        .numSlices = 1,
        .timerResolution = TICK_NANOSECONDS,
        .kernelTimestampValidBits = TIMESTAMP_BITS,
        .name = "the stand-in",
    };
    return 0;
}

ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t device,
                                         ze_device_compute_properties_t *properties) {
    (void)device;
    check_type(properties->stype, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
    *properties = (ze_device_compute_properties_t){.maxTotalGroupSize = 1024,
                                                   .maxSharedLocalMemory = LOCAL_BYTES,
                                                   .numSubGroupSizes = 2,
                                                   .subGroupSizes = {16, 32}};
    return 0;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *room,
                                        ze_device_memory_properties_t *memories) {
    (void)device;
    check_type(memories->stype, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    *room = 1;
    memories->totalSize = STAND_IN_MEMORY;
    return 0;
}

/* The first group can only copy. */
ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t device, uint32_t *room,
                                                   ze_command_queue_group_properties_t *groups) {
    (void)device;
    check_type(groups[COMPUTE_GROUP].stype, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
    *room = 2;
    groups[0].numQueues = 8;
    groups[COMPUTE_GROUP].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    groups[COMPUTE_GROUP].numQueues = stand_in.hardware_queues;
    return 0;
}

ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *description,
                            ze_context_handle_t *context) {
    (void)driver;
    check_type(description->stype, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
    *context = create(CONTEXT, NULL);
    return 0;
}

ze_result_t zeContextDestroy(ze_context_handle_t context) {
    return discard(context, CONTEXT);
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context,
                             const ze_device_mem_alloc_desc_t *description, size_t bytes,
                             size_t alignment, ze_device_handle_t device, void **memory) {
    (void)device;
    live(context, CONTEXT);
    check_type(description->stype, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
    require(bytes <= LARGEST_BUFFER, "an allocation must not pass maxMemAllocSize");
    require((alignment & (alignment - 1)) == 0, "an alignment is a power of two");
    *memory = stand_in.lost ? NULL : allocate_memory(bytes);
    return *memory || stand_in.lost ? outcome() : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

ze_result_t zeMemFree(ze_context_handle_t context, void *memory) {
    live(context, CONTEXT);
    free_memory(memory);
    return 0;
}

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t context, ze_device_handle_t device,
                                         const ze_command_queue_desc_t *description,
                                         ze_command_list_handle_t *list) {
    (void)device;
    check_type(description->stype, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    require(description->ordinal == COMPUTE_GROUP && description->index < stand_in.hardware_queues,
            "kernels need one of the compute group's queues");
    *list = create(QUEUE, live(context, CONTEXT));
    return 0;
}

ze_result_t zeCommandListDestroy(ze_command_list_handle_t list) {
    return discard(list, QUEUE);
}

static void begin_append(void *list, bool is_barrier, uint32_t wait_count,
                         ze_event_handle_t *waits) {
    object *queue = live(list, QUEUE);
    require(!atomic_exchange(&queue->entered, true), "one thread at a time appends to a list");
    if (stand_in.yields) {
        sched_yield();
    }
    require(is_barrier || !queue->needs_barrier,
            "commands with no barrier between them may overlap");
    require(!is_barrier || wait_count == 0 || !queue->needs_barrier,
            "a barrier that waits for events does not wait for the commands before it");
    queue->needs_barrier = !is_barrier;
    for (uint32_t i = 0; i < wait_count; i++) {
        require(!live(waits[i], EVENT)->was_reset,
                "nothing will signal the event that is waited for");
        enqueue(list, (command){.kind = WAIT, .subject = live(waits[i], EVENT)});
    }
}

static ze_result_t end_append(void *list, void *signal) {
    if (signal != NULL) {
        object *event = live(signal, EVENT);
        require(event->records == 0 || event->was_reset,
                "an event must be reset before it is signalled again");
        event->was_reset = false;
        enqueue(list, (command){.kind = SIGNAL, .subject = event});
    }
    live(list, QUEUE)->entered = false;
    return outcome();
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t list, void *to, const void *from,
                                          size_t bytes, ze_event_handle_t signal,
                                          uint32_t wait_count, ze_event_handle_t *waits) {
    require(from != stand_in.file_page, "a mapped file must be copied through the host's memory");
    begin_append(list, false, wait_count, waits);
    enqueue(list, (command){.kind = COPY, .to = to, .from = from, .bytes = bytes});
    return end_append(list, signal);
}

ze_result_t zeCommandListAppendMemoryFill(ze_command_list_handle_t list, void *to,
                                          const void *pattern, size_t pattern_bytes, size_t bytes,
                                          ze_event_handle_t signal, uint32_t wait_count,
                                          ze_event_handle_t *waits) {
    require(pattern_bytes == 1 && *(const char *)pattern == 0,
            "the stand-in fills only with zeros");
    begin_append(list, false, wait_count, waits);
    enqueue(list, (command){.kind = FILL, .to = to, .bytes = bytes});
    return end_append(list, signal);
}

ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t list, ze_event_handle_t signal,
                                       uint32_t wait_count, ze_event_handle_t *waits) {
    begin_append(list, true, wait_count, waits);
    return end_append(list, signal);
}

ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t list,
                                            ze_kernel_handle_t kernel,
                                            const ze_group_count_t *groups,
                                            ze_event_handle_t signal, uint32_t wait_count,
                                            ze_event_handle_t *waits) {
    if (stand_in.refuses_launches) {
        return 0x78000009; /* an unsupported size */
    }
    begin_append(list, false, wait_count, waits);
    const object *k = live(kernel, KERNEL);
    require(pthread_equal(k->setter, pthread_self()), "one thread at a time uses a kernel");
    require(groups->groupCountX > 0 && k->has_group_size, "a launch needs groups, and their size");
    enqueue_launch(list, kernel, &k->call);
    return end_append(list, signal);
}

ze_result_t zeEventPoolCreate(ze_context_handle_t context, const ze_event_pool_desc_t *description,
                              uint32_t device_count, ze_device_handle_t *devices,
                              ze_event_pool_handle_t *pool) {
    check_type(description->stype, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
    require((device_count == 0) == (devices == NULL), "a pool's devices come with their count");
    require(description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            "the host waits only for events that it can see");
    object *made = create(POOL, live(context, CONTEXT));
    made->timed = description->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP;
    made->places = description->count;
    *pool = (ze_event_pool_handle_t)made;
    return 0;
}

ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t pool) {
    return discard(pool, POOL);
}

ze_result_t zeEventCreate(ze_event_pool_handle_t pool, const ze_event_desc_t *description,
                          ze_event_handle_t *event) {
    object *p = live(pool, POOL);
    check_type(description->stype, ZE_STRUCTURE_TYPE_EVENT_DESC);
    require(description->index < p->places && description->index >= p->next_place,
            "an event needs a free place in its pool");
    require(description->signal & ZE_EVENT_SCOPE_FLAG_HOST,
            "the host sees results only after a signal of its scope");
    p->next_place = description->index + 1;
    *event = create(EVENT, p);
    live(*event, EVENT)->timed = p->timed;
    return 0;
}

ze_result_t zeEventDestroy(ze_event_handle_t event) {
    return discard(event, EVENT);
}

ze_result_t zeEventHostReset(ze_event_handle_t event) {
    object *e = live(event, EVENT);
    require(e->users == 0 || stand_in.lost, "the device must be done with an event that is reset");
    e->was_reset = true;
    return 0;
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t event, uint64_t timeout) {
    require(timeout == UINT64_MAX && !live(event, EVENT)->was_reset,
            "a wait must end, and only by a signal");
    finish_event(event);
    return outcome();
}

ze_result_t zeEventQueryStatus(ze_event_handle_t event) {
    bool finished = false;
    return ask_event(event, &finished) && !finished ? ZE_RESULT_NOT_READY : outcome();
}

/* The counter wraps soon after the tests start. */
ze_result_t zeEventQueryKernelTimestamp(ze_event_handle_t event,
                                        ze_kernel_timestamp_result_t *result) {
    const uint32_t ticks = (uint32_t)(time_of(event) / TICK_NANOSECONDS) -
                           3 * STAND_IN_LAUNCH_NANOSECONDS / TICK_NANOSECONDS;
    *result = (ze_kernel_timestamp_result_t){{ticks, ticks}, {ticks, ticks}};
    return outcome();
}

ze_result_t zeModuleCreate(ze_context_handle_t context, ze_device_handle_t device,
                           const ze_module_desc_t *description, ze_module_handle_t *module,
                           ze_module_build_log_handle_t *log) {
    (void)device;
    live(context, CONTEXT);
    check_type(description->stype, ZE_STRUCTURE_TYPE_MODULE_DESC);
    const char *input = (const char *)description->pInputModule;
    const bool is_spirv = strncmp(input, SPIRV_MARK, strlen(SPIRV_MARK)) == 0;
    require(is_spirv == (description->format == ZE_MODULE_FORMAT_IL_SPIRV) &&
                description->inputSize == strlen(input) + 1,
            "a module's input must have the format and the size that are given");
    *module = create_text(MODULE, is_spirv ? input + strlen(SPIRV_MARK) : input);
    *log = create_text(TEXT, "");
    return 0;
}

ze_result_t zeModuleDestroy(ze_module_handle_t module) {
    return discard(module, MODULE);
}

static ze_result_t give_text(const object *o, size_t *bytes, void *to) {
    *bytes = strlen(o->data) + 1;
    if (to != NULL) {
        memcpy(to, o->data, *bytes);
    }
    return 0;
}

ze_result_t zeModuleGetNativeBinary(ze_module_handle_t module, size_t *bytes, uint8_t *binary) {
    return give_text(live(module, MODULE), bytes, binary);
}

ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t log, size_t *bytes, char *text) {
    return give_text(live(log, TEXT), bytes, text);
}

ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t log) {
    return discard(log, TEXT);
}

ze_result_t zeKernelCreate(ze_module_handle_t module, const ze_kernel_desc_t *description,
                           ze_kernel_handle_t *kernel) {
    check_type(description->stype, ZE_STRUCTURE_TYPE_KERNEL_DESC);
    *kernel = create_kernel(module, description->pKernelName);
    return 0;
}

ze_result_t zeKernelDestroy(ze_kernel_handle_t kernel) {
    return discard(kernel, KERNEL);
}

ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
    object *k = live(kernel, KERNEL);
    char setting[32];
    snprintf(setting, sizeof setting, "#define THREADS %u\n", x * y * z);
    require(strstr(k->parent->data, setting) != NULL,
            "the group size must be the one that the kernel requires");
    k->has_group_size = true;
    return 0;
}

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t bytes,
                                     const void *value) {
    object *k = live(kernel, KERNEL);
    k->setter = pthread_self();
    require(bytes == (index < QM_GPU_POINTERS ? sizeof(void *) : sizeof k->call.arguments),
            "an argument has its parameter's size");
    if (index < QM_GPU_POINTERS) {
        k->call.memory[index] = value ? *(void *const *)value : NULL;
    } else {
        k->call.arguments = *(const qm_gpu_arguments *)value;
    }
    return 0;
}
