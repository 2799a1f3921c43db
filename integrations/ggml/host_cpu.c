/* Takes over the host's CPU device, by replacing some of its functions. The packing buffer type
 * replaces ggml's own repacking ones, and each CPU back end gets a plan for its graphs. */
#include "placement.h"
#include "translation.h"

#include <string.h>

static struct {
    host_device cpu;
    host_device blas;
    struct ggml_backend_reg registry;
} original;

static host_backend *init_backend(host_device *device, const char *parameters) {
    return backend_in_place_of(ggml_cpu.init_backend(device, parameters));
}

static bool supports_op(host_device *device, const host_tensor *node) {
    const host_tensor *weights = weights_being_placed(node);
    if (weights != NULL && is_in_packing_buffer(weights)) {
        return can_be_packed(node) && promise_packing(node);
    }
    return ggml_cpu.supports_op(device, node);
}

static bool supports_buffer_type(host_device *device, host_buffer_type *type) {
    return type == &packing_type || original.cpu.iface.supports_buft(device, type);
}

/* When llama.cpp fits a context to the memory, it counts only the weights in host buffers. */
static void get_memory(host_device *device, size_t *free_bytes, size_t *total_bytes) {
    original.cpu.iface.get_memory(device, free_bytes, total_bytes);
    const size_t packed = promised_bytes();
    *free_bytes -= qm_min(packed, *free_bytes);
    *total_bytes -= qm_min(packed, *total_bytes);
}

static void *find_function(struct ggml_backend_reg *registry, const char *name) {
    void *ours = find_common_function(name);
    return ours ? ours : original.registry.iface.get_proc_address(registry, name);
}

/* BLAS comes before the CPU for large batches, which would make the bits depend on the batch. */
static bool blas_supports_op(host_device *device, const host_tensor *node) {
    return original.blas.iface.supports_op(device, node) && !has_fast_kernel(node);
}

void take_over_cpu(void) {
    original.cpu = *host_cpu_device;
    original.registry = *host_cpu_device->reg;
    host_cpu_device->iface.init_backend = init_backend;
    host_cpu_device->iface.supports_op = supports_op;
    host_cpu_device->iface.supports_buft = supports_buffer_type;
    host_cpu_device->iface.get_memory = get_memory;
    host_cpu_device->reg->iface.get_proc_address = find_function;
    init_packing_type(host_cpu_device);
    for (size_t i = 0; i < ggml.backend_dev_count(); i++) {
        host_device *device = ggml.backend_dev_get(i);
        if (strcmp(ggml.backend_dev_name(device), "BLAS") == 0 && original.blas.reg == NULL) {
            original.blas = *device;
            device->iface.supports_op = blas_supports_op;
        }
    }
}
