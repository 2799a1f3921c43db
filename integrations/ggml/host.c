#include "host.h"

#include "base/common.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HOW_TO_REBUILD "Rebuild the plugin with -DQMILL_GGML_SOURCE=<your llama.cpp checkout>"
#define FUNCTION(name)                                                                             \
    { "ggml_" #name, &ggml.name }

host_functions ggml;
host_cpu_functions ggml_cpu;
host_device *host_cpu_device;
int host_api_version;

static size_t buffer_state_offset;

typedef struct symbol {
    const char *name;
    void *slot; /* the address of a function pointer */
} symbol;

static const symbol symbols[] = {
    FUNCTION(version),
    FUNCTION(type_name),
    FUNCTION(type_size),
    FUNCTION(blck_size),
    FUNCTION(op_name),
    FUNCTION(op_desc),
    FUNCTION(nbytes),
    FUNCTION(is_contiguous),
    FUNCTION(init),
    FUNCTION(free),
    FUNCTION(tensor_overhead),
    FUNCTION(graph_overhead_custom),
    FUNCTION(new_graph_custom),
    FUNCTION(graph_n_nodes),
    FUNCTION(graph_node),
    FUNCTION(graph_nodes),
    FUNCTION(graph_add_node),
    FUNCTION(custom_4d),
    FUNCTION(threadpool_params_init),
    FUNCTION(backend_dev_count),
    FUNCTION(backend_dev_get),
    FUNCTION(backend_dev_type),
    FUNCTION(backend_dev_name),
    FUNCTION(backend_dev_memory),
    FUNCTION(backend_dev_get_props),
    FUNCTION(backend_dev_backend_reg),
    FUNCTION(backend_dev_init),
    FUNCTION(backend_dev_buffer_type),
    FUNCTION(backend_dev_buffer_from_host_ptr),
    FUNCTION(backend_reg_get_proc_address),
    FUNCTION(backend_buft_is_host),
    FUNCTION(backend_buft_alloc_buffer),
    FUNCTION(backend_buffer_init),
    FUNCTION(backend_buffer_get_base),
    FUNCTION(backend_buffer_free),
    FUNCTION(backend_graph_compute),
    FUNCTION(backend_free),
};

_Static_assert(QM_COUNT(symbols) * sizeof(void *) == sizeof ggml, "every function is looked up");

static const symbol cpu_symbols[] = {
    {"ggml_backend_set_n_threads", &ggml_cpu.set_n_threads},
    {"ggml_backend_set_abort_callback", &ggml_cpu.set_abort_callback},
    {"ggml_threadpool_new", &ggml_cpu.threadpool_new},
    {"ggml_threadpool_free", &ggml_cpu.threadpool_free},
    {"ggml_backend_cpu_set_threadpool", &ggml_cpu.set_threadpool},
};

/* The library that the host has loaded already, or else the program itself. */
static void *find_library(void) {
    static const char *const names[] = {"libggml.so.0", "libggml.so.1", "libggml.so"};
    for (size_t i = 0; i < QM_COUNT(names); i++) {
        void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library != NULL) {
            return library;
        }
    }
    return RTLD_DEFAULT;
}

/* A host such as Python has ggml outside the global scope, among the caller's dependencies. */
void *host_find_hidden(const char *name, const void *caller) {
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info info;
    void *callers_library = found == NULL && dladdr(caller, &info)
                                ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                                : NULL;
    if (callers_library != NULL) {
        found = dlsym(callers_library, name);
        dlclose(callers_library);
    }
    void *library = found ? RTLD_DEFAULT : find_library();
    return library == RTLD_DEFAULT ? found : dlsym(library, name);
}

static qm_status find_functions(void) {
    void *library = find_library();
    for (size_t i = 0; i < QM_COUNT(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address == NULL) {
            return QM_FAIL(
                QM_ERR_UNSUPPORTED,
                "the host has no %s: it is too old, or was built without shared libraries",
                symbols[i].name);
        }
        memcpy(symbols[i].slot, &address, sizeof address);
    }
    return QM_OK;
}

#if defined(QM_GGML_SOURCE_VERSION)

static qm_status check_version(const char *version) {
    const size_t length = strlen(QM_GGML_SOURCE_VERSION);
    if (strncmp(version, QM_GGML_SOURCE_VERSION, length) != 0 ||
        (version[length] != '\0' && version[length] != '-')) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the plugin was built for ggml " QM_GGML_SOURCE_VERSION
                       ", and the host has %s. " HOW_TO_REBUILD,
                       version);
    }
    host_api_version = GGML_BACKEND_API_VERSION;
    buffer_state_offset = offsetof(host_buffer, buft);
    return QM_OK;
}

void host_lay_out(host_buffer_type *type) {
    (void)type;
}

#else

/* The structs grew in the middle during 0.9.11, with no change of the interface's version. */
static qm_status check_version(const char *version) {
    const long minor = strncmp(version, "0.", 2) == 0 ? strtol(version + 2, NULL, 10) : -1;
    if (minor >= 10 && minor <= 21) {
        host_api_version = 2;
        buffer_state_offset = offsetof(struct ggml_backend_buffer_i, batched_copies);
    } else if (strncmp(version, "1.0.", 4) == 0) {
        host_api_version = 3;
        buffer_state_offset = sizeof(struct ggml_backend_buffer_i);
    } else {
        return QM_FAIL(
            QM_ERR_UNSUPPORTED,
            "the plugin knows ggml 0.10 to 0.21 and 1.0, and the host has %s. " HOW_TO_REBUILD,
            version);
    }
    return QM_OK;
}

void host_lay_out(host_buffer_type *type) {
    if (host_api_version == 2) {
        const struct older_buffer_type older = {
            .get_name = type->iface.get_name,
            .alloc_buffer = type->iface.alloc_buffer,
            .get_alignment = type->iface.get_alignment,
            .device = type->device,
        };
        memcpy(type, &older, sizeof older);
    }
}

#endif

const host_buffer_state *host_state_of(const host_buffer *buffer) {
    return (const host_buffer_state *)((const char *)buffer + buffer_state_offset);
}

static qm_status find_cpu(void) {
    for (size_t i = 0; i < ggml.backend_dev_count(); i++) {
        host_device *device = ggml.backend_dev_get(i);
        const enum ggml_backend_dev_type type = ggml.backend_dev_type(device);
        if (type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU) {
            return QM_FAIL(QM_ERR_DEVICE, "the host has the device %s",
                           ggml.backend_dev_name(device));
        }
        host_cpu_device = type == GGML_BACKEND_DEVICE_TYPE_CPU ? device : host_cpu_device;
    }
    if (host_cpu_device == NULL) {
        return QM_FAIL(QM_ERR_DEVICE, "the host has not loaded its CPU back end");
    }
    struct ggml_backend_reg *registry = ggml.backend_dev_backend_reg(host_cpu_device);
    for (size_t i = 0; i < QM_COUNT(cpu_symbols); i++) {
        void *address = ggml.backend_reg_get_proc_address(registry, cpu_symbols[i].name);
        memcpy(cpu_symbols[i].slot, &address, sizeof address);
    }
    return ggml_cpu.set_n_threads
               ? QM_OK
               : QM_FAIL(QM_ERR_UNSUPPORTED, "the host's CPU back end takes no thread count");
}

/* A fork can change a struct and keep the version, so look for known pointers in live objects. */
static qm_status check_layouts(void) {
    enum { PROBE_BYTES = 192 };
    host_buffer_type *type = ggml.backend_dev_buffer_type(host_cpu_device);
    host_buffer *buffer = ggml.backend_buft_alloc_buffer(type, PROBE_BYTES);
    host_backend *backend = ggml.backend_dev_init(host_cpu_device, NULL);
    struct ggml_backend_reg *registry = ggml.backend_dev_backend_reg(host_cpu_device);
    const bool as_declared =
        buffer != NULL && backend != NULL && registry->api_version == host_api_version &&
        host_cpu_device->reg == registry && backend->device == host_cpu_device &&
        host_state_of(buffer)->type == type && host_state_of(buffer)->size == PROBE_BYTES &&
        ggml.tensor_overhead() >= sizeof(host_tensor) &&
        ggml.tensor_overhead() <= sizeof(host_tensor) + 40;
    ggml.backend_buffer_free(buffer);
    ggml.backend_free(backend);
    return as_declared
               ? QM_OK
               : QM_FAIL(QM_ERR_UNSUPPORTED,
                         "the host's back-end structs are not the plugin's. " HOW_TO_REBUILD);
}

qm_status host_connect(void) {
    QM_TRY(find_functions());
    QM_TRY(check_version(ggml.version()));
    QM_TRY(find_cpu());
    QM_TRY(check_layouts());
    ggml_cpu.init_backend = host_cpu_device->iface.init_backend;
    ggml_cpu.supports_op = host_cpu_device->iface.supports_op;
    return QM_OK;
}

bool host_type_of(const host_tensor *tensor, qm_type *type) {
    /* Nearly always the host's id is ours, and the search by name is not needed. */
    const char *name = ggml.type_name(tensor->type);
    const char *same_id = qm_type_name((qm_type)tensor->type);
    *type = (qm_type)tensor->type;
    if (name == NULL || ((same_id == NULL || strcasecmp(name, same_id) != 0) &&
                         qm_type_from_name(name, type) != QM_OK)) {
        return false;
    }
    const size_t block_size = qm_type_block_size(*type);
    size_t block_bytes = 0;
    return (size_t)ggml.blck_size(tensor->type) == block_size &&
           qm_row_size(*type, block_size, &block_bytes) == QM_OK &&
           ggml.type_size(tensor->type) == block_bytes;
}

bool host_op_is(const host_tensor *node, const char *name) {
    return strcmp(ggml.op_name(node->op), name) == 0;
}

bool host_is_view(const host_tensor *node) {
    return node->op == GGML_OP_NONE ||
           (node->view_src != NULL &&
            (host_op_is(node, "VIEW") || host_op_is(node, "RESHAPE") ||
             host_op_is(node, "PERMUTE") || host_op_is(node, "TRANSPOSE")));
}

bool host_is_slot_list(const host_tensor *tensor) {
    return strcmp(ggml.type_name(tensor->type), "i64") == 0 &&
           ggml.nbytes(tensor) == (size_t)tensor->ne[0] * sizeof(int64_t);
}
