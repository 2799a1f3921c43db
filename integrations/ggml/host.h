/* The ggml that loaded the plugin. Its functions are looked up by name, since a host such as Python
 * keeps them out of the global scope, and since a missing one must not stop the host. */
#ifndef QM_GGML_HOST_H
#define QM_GGML_HOST_H

#include "abi.h"

#include <qmill/qmill.h>

typedef struct ggml_tensor host_tensor;
typedef struct ggml_cgraph host_graph;
typedef struct ggml_backend host_backend;
typedef struct ggml_backend_device host_device;
typedef struct ggml_backend_buffer host_buffer;
typedef struct ggml_backend_buffer_type host_buffer_type;

/* What follows a buffer's functions, whose number depends on the host. */
typedef struct host_buffer_state {
    host_buffer_type *type;
    void *context;
    size_t size;
    enum ggml_backend_buffer_usage usage;
} host_buffer_state;

typedef void (*host_node_fn)(host_tensor *node, int thread, int threads, void *user);

/* Each is named as in ggml, less the "ggml_". */
typedef struct host_functions {
    const char *(*version)(void);
    const char *(*type_name)(enum ggml_type);
    size_t (*type_size)(enum ggml_type);
    int64_t (*blck_size)(enum ggml_type);
    const char *(*op_name)(enum ggml_op);
    const char *(*op_desc)(const host_tensor *);
    size_t (*nbytes)(const host_tensor *);
    bool (*is_contiguous)(const host_tensor *);

    struct ggml_context *(*init)(struct ggml_init_params);
    void (*free)(struct ggml_context *);
    size_t (*tensor_overhead)(void);
    size_t (*graph_overhead_custom)(size_t, bool);
    host_graph *(*new_graph_custom)(struct ggml_context *, size_t, bool);
    int (*graph_n_nodes)(host_graph *);
    host_tensor *(*graph_node)(host_graph *, int);
    host_tensor **(*graph_nodes)(host_graph *);
    void (*graph_add_node)(host_graph *, host_tensor *);
    host_tensor *(*custom_4d)(struct ggml_context *, enum ggml_type, int64_t, int64_t, int64_t,
                              int64_t, host_tensor **, int, host_node_fn, int, void *);
    void (*threadpool_params_init)(void *, int);

    size_t (*backend_dev_count)(void);
    host_device *(*backend_dev_get)(size_t);
    enum ggml_backend_dev_type (*backend_dev_type)(host_device *);
    const char *(*backend_dev_name)(host_device *);
    void (*backend_dev_memory)(host_device *, size_t *, size_t *);
    void (*backend_dev_get_props)(host_device *, struct ggml_backend_dev_props *);
    struct ggml_backend_reg *(*backend_dev_backend_reg)(host_device *);
    host_backend *(*backend_dev_init)(host_device *, const char *);
    host_buffer_type *(*backend_dev_buffer_type)(host_device *);
    host_buffer *(*backend_dev_buffer_from_host_ptr)(host_device *, void *, size_t, size_t);
    void *(*backend_reg_get_proc_address)(struct ggml_backend_reg *, const char *);
    bool (*backend_buft_is_host)(host_buffer_type *);
    host_buffer *(*backend_buft_alloc_buffer)(host_buffer_type *, size_t);
    host_buffer *(*backend_buffer_init)(host_buffer_type *, struct ggml_backend_buffer_i, void *,
                                        size_t);
    void *(*backend_buffer_get_base)(host_buffer *);
    void (*backend_buffer_free)(host_buffer *);
    enum ggml_status (*backend_graph_compute)(host_backend *, host_graph *);
    void (*backend_free)(host_backend *);
} host_functions;

/* The host's own CPU functions, even if the plugin has taken over. The last four may be NULL. */
typedef struct host_cpu_functions {
    host_backend *(*init_backend)(host_device *, const char *);
    bool (*supports_op)(host_device *, const host_tensor *);
    void (*set_n_threads)(host_backend *, int);
    void (*set_abort_callback)(host_backend *, bool (*)(void *), void *);
    void *(*threadpool_new)(void *);
    void (*threadpool_free)(void *);
    void (*set_threadpool)(host_backend *, void *);
} host_cpu_functions;

/* Set once, when the host loads the plugin. */
extern host_functions ggml;
extern host_cpu_functions ggml_cpu;
extern host_device *host_cpu_device;
extern int host_api_version;

/* Fails, saying why, for a host that the plugin cannot be sure of or should stay out of. */
qm_status host_connect(void);

/* ggml's own function of a name that the plugin also has, for a caller at this address. */
void *host_find_hidden(const char *name, const void *caller);

const host_buffer_state *host_state_of(const host_buffer *buffer);

/* Rewrites a buffer type, which is as abi.h declares it, as the host lays one out. */
void host_lay_out(host_buffer_type *type);

/* Our id for the tensor's type, if its name and block size are those of a type that we know. */
bool host_type_of(const host_tensor *tensor, qm_type *type);

bool host_op_is(const host_tensor *node, const char *name);

/* Whether the node computes nothing. */
bool host_is_view(const host_tensor *node);

/* Whether the tensor is one contiguous row of 64-bit integers. */
bool host_is_slot_list(const host_tensor *tensor);

/* The tensor that owns a view's memory, or else the tensor itself. */
static inline const host_tensor *host_owner_of(const host_tensor *tensor) {
    return tensor != NULL && tensor->view_src != NULL ? tensor->view_src : tensor;
}

#endif
