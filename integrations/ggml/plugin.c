/* The entry point, the registry and the device. */
#include "plugin.h"

#include "nodes.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

qm_device *plugin_cpu;
bool plugin_verbose;

static char description[128];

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
    (void)parameters;
    return backend_create();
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

/* The matrices that were promised packing while the latest model was placed. */
static struct {
    pthread_mutex_t lock;
    char first_name[sizeof((host_tensor *)NULL)->name];
    size_t bytes;
} promised = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* What does not fit in memory stays in the host's mapping of the file. The host gives no sign that
 * a model begins, other than asking about its first matrix again. */
static bool promise_packing(const host_tensor *weights) {
    pthread_mutex_lock(&promised.lock);
    if (promised.bytes == 0 || strcmp(promised.first_name, weights->name) == 0) {
        memcpy(promised.first_name, weights->name, sizeof promised.first_name);
        promised.bytes = 0;
    }
    const size_t bytes = promised.bytes + ggml.nbytes(weights);
    const bool fits = bytes <= qm_device_get_info(plugin_cpu)->packing_bytes;
    promised.bytes = fits ? bytes : promised.bytes;
    pthread_mutex_unlock(&promised.lock);
    return fits;
}

/* llama.cpp keeps the embeddings in host memory for their lookup. Where they are also the output
 * matrix, a packed copy would hold them twice. */
static bool should_be_packed(const host_tensor *weights) {
    return strcmp(weights->name, "token_embd.weight") != 0 && promise_packing(weights);
}

static bool is_view(const host_tensor *node) {
    return node->op == GGML_OP_NONE || host_op_is(node, "VIEW") || host_op_is(node, "RESHAPE") ||
           host_op_is(node, "PERMUTE") || host_op_is(node, "TRANSPOSE");
}

/* To place a weight, llama.cpp asks about its op with the weight in an empty buffer of each type in
 * turn, the default first. So the default has to decline what should be packed. */
static bool supports_op(host_device *device, const host_tensor *node) {
    (void)device;
    if (is_view(node)) {
        return true;
    }
    for (size_t i = 1; i < GGML_MAX_SRC; i++) {
        if (is_in_packing_buffer(node->src[i])) {
            return false;
        }
    }
    const host_tensor *first = node->src[0];
    const bool is_our_product = node_is_product(node) && node_refusal(node) == NULL;
    if (is_in_packing_buffer(first) || is_in_packing_buffer(node)) {
        return is_our_product && first->view_src == NULL;
    }
    if (!is_our_product) {
        return ggml.backend_dev_supports_op(host_cpu_device, node);
    }
    const host_buffer_state *buffer = first->buffer ? host_state_of(first->buffer) : NULL;
    const bool placing =
        buffer != NULL && buffer->size == 0 && buffer->usage == GGML_BACKEND_BUFFER_USAGE_ANY;
    return !(placing && first->op == GGML_OP_NONE && should_be_packed(first));
}

static bool supports_buffer_type(host_device *device, host_buffer_type *type) {
    (void)device;
    return type == &packing_type || ggml.backend_buft_is_host(type);
}

static host_buffer_type **extra_types(host_device *device) {
    static host_buffer_type *types[] = {&packing_type, NULL};
    (void)device;
    return types;
}

static const char *registry_name(struct ggml_backend_reg *registry) {
    (void)registry;
    return PLUGIN_NAME;
}

static size_t device_count(struct ggml_backend_reg *registry) {
    (void)registry;
    return 1;
}

static host_device *device_at(struct ggml_backend_reg *registry, size_t index) {
    (void)registry;
    (void)index;
    return &plugin_device;
}

static void *find_function(struct ggml_backend_reg *registry, const char *name) {
    (void)registry;
    if (strcmp(name, "ggml_backend_set_n_threads") == 0) {
        return (void *)backend_set_threads;
    }
    if (strcmp(name, "ggml_backend_set_abort_callback") == 0) {
        return (void *)backend_set_abort_callback;
    }
    return strcmp(name, "ggml_backend_dev_get_extra_bufts") == 0 ? (void *)extra_types : NULL;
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

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value != NULL && *value != '\0' && strcmp(value, "0") != 0;
}

static void print_warning(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "qmill: warning: %s\n", message);
}

static qm_status start(void) {
    QM_TRY(host_connect());
    plugin_registry.api_version = host_api_version;
    host_lay_out(&packing_type);
    const qm_device_options options = {
        .size = sizeof options, .no_repack = is_set("QMILL_NO_REPACK"), .log = print_warning};
    QM_TRY(qm_device_open(NULL, &options, &plugin_cpu));
    const qm_device_info *info = qm_device_get_info(plugin_cpu);
    snprintf(description, sizeof description, "qmill %s, %s on %s", qm_version(), info->isa,
             info->description);
    plugin_verbose = is_set("QMILL_VERBOSE");
    return QM_OK;
}

QM_API struct ggml_backend_reg *ggml_backend_init(void);

/* Some hosts load their back ends more than once, and would register the device each time. */
struct ggml_backend_reg *ggml_backend_init(void) {
    static bool tried;
    if (tried) {
        return NULL;
    }
    tried = true;
    if (start() != QM_OK) {
        fprintf(stderr, "qmill: not in use: %s\n", qm_last_error());
        return NULL;
    }
    return &plugin_registry;
}
