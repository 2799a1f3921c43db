/* The device QMILL. It calls itself an integrated GPU and claims every op that the host's CPU has,
 * so a model is one split. All but the packed weights are in ordinary host buffers. */
#include "placement.h"

#include <stdio.h>
#include <string.h>

static char description[128];
static size_t devices_offered;

static const char *device_name(host_device *device) {
    (void)device;
    return PLUGIN_NAME;
}

static const char *device_description(host_device *device) {
    (void)device;
    return description;
}

static void device_memory(host_device *device, size_t *free_bytes, size_t *total_bytes) {
    (void)device;
    ggml.backend_dev_memory(host_cpu_device, free_bytes, total_bytes);
}

static enum ggml_backend_dev_type device_type(host_device *device) {
    (void)device;
    return GGML_BACKEND_DEVICE_TYPE_IGPU;
}

static void device_properties(host_device *device, struct ggml_backend_dev_props *properties) {
    ggml.backend_dev_get_props(host_cpu_device, properties);
    properties->name = device_name(device);
    properties->description = description;
    properties->type = device_type(device);
}

static host_backend *device_init(host_device *device, const char *parameters) {
    (void)device;
    return backend_of_device(ggml_cpu.init_backend(host_cpu_device, parameters));
}

static host_buffer_type *default_type(host_device *device) {
    (void)device;
    return ggml.backend_dev_buffer_type(host_cpu_device);
}

static host_buffer *wrap_memory(host_device *device, void *memory, size_t bytes,
                                size_t largest_tensor) {
    (void)device;
    return ggml.backend_dev_buffer_from_host_ptr(host_cpu_device, memory, bytes, largest_tensor);
}

/* The default buffer type is tried first, so it has to decline what should be packed. */
static bool supports_op(host_device *device, const host_tensor *node) {
    (void)device;
    const host_tensor *weights = weights_being_placed(node);
    if (weights != NULL && is_in_packing_buffer(weights)) {
        return can_be_packed(node);
    }
    if (weights != NULL && can_be_packed(node) && promise_packing(node)) {
        return false;
    }
    return ggml_cpu.supports_op(host_cpu_device, node);
}

static bool supports_buffer_type(host_device *device, host_buffer_type *type) {
    (void)device;
    return type == &packing_type || ggml.backend_buft_is_host(type);
}

static const char *registry_name(struct ggml_backend_reg *registry) {
    (void)registry;
    return PLUGIN_NAME;
}

static size_t device_count(struct ggml_backend_reg *registry) {
    (void)registry;
    return devices_offered;
}

static host_device *device_at(struct ggml_backend_reg *registry, size_t index) {
    (void)registry;
    (void)index;
    return &plugin_device;
}

static void *find_function(struct ggml_backend_reg *registry, const char *name) {
    (void)registry;
    return strcmp(name, "ggml_backend_set_abort_callback") == 0 ? (void *)backend_set_abort_callback
                                                                : find_common_function(name);
}

static struct ggml_backend_reg plugin_registry = {
    .iface =
        {
            .get_name = registry_name,
            .get_device_count = device_count,
            .get_device = device_at,
            .get_proc_address = find_function,
        },
};

host_device plugin_device = {
    .iface =
        {
            .get_name = device_name,
            .get_description = device_description,
            .get_memory = device_memory,
            .get_type = device_type,
            .get_props = device_properties,
            .init_backend = device_init,
            .get_buffer_type = default_type,
            .buffer_from_host_ptr = wrap_memory,
            .supports_op = supports_op,
            .supports_buft = supports_buffer_type,
        },
    .reg = &plugin_registry,
};

struct ggml_backend_reg *device_registry(bool offers_device) {
    const qm_device_info *info = qm_device_get_info(plugin_cpu);
    snprintf(description, sizeof description, "qmill %s, %s on %s", qm_version(), info->isa,
             info->description);
    devices_offered = offers_device;
    plugin_registry.api_version = host_api_version;
    return &plugin_registry;
}
