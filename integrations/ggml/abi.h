/* As much of ggml's binary interface as the plugin uses.
 *
 * Binary packages of llama.cpp ship without the header for back ends, so by default the layouts are
 * declared here, for the versions that host.c lists. Slots that the plugin leaves empty are only
 * padding. A build with QMILL_GGML_SOURCE takes the real headers instead, and serves that one
 * version. */
#ifndef QM_GGML_ABI_H
#define QM_GGML_ABI_H

#if defined(QM_GGML_SOURCE_VERSION)

#include <ggml-backend-impl.h>
#include <ggml-cpu.h>

#else

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GGML_MAX_SRC = 10, GGML_N_TASKS_MAX = -1 };
enum { GGML_TENSOR_FLAG_INPUT = 1, GGML_TENSOR_FLAG_COMPUTE = 16 };

/* Types and ops are numbered differently from one host to the next, and are known by name. */
enum ggml_type { GGML_TYPE_F32 };
enum ggml_op { GGML_OP_NONE };
enum ggml_status {
    GGML_STATUS_ALLOC_FAILED = -2,
    GGML_STATUS_FAILED = -1,
    GGML_STATUS_SUCCESS = 0
};
enum ggml_backend_buffer_usage { GGML_BACKEND_BUFFER_USAGE_ANY };
enum ggml_backend_dev_type {
    GGML_BACKEND_DEVICE_TYPE_CPU,
    GGML_BACKEND_DEVICE_TYPE_GPU,
    GGML_BACKEND_DEVICE_TYPE_IGPU
};

struct ggml_context;
struct ggml_cgraph;
struct ggml_backend;
struct ggml_backend_buffer;
struct ggml_backend_buffer_type;
struct ggml_backend_device;
struct ggml_backend_reg;

struct ggml_init_params {
    size_t mem_size;
    void *mem_buffer;
    bool no_alloc;
};

struct ggml_tensor {
    enum ggml_type type;
    struct ggml_backend_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    enum ggml_op op;
    int32_t op_params[16];
    int32_t flags;
    struct ggml_tensor *src[GGML_MAX_SRC];
    struct ggml_tensor *view_src;
    size_t view_offs;
    void *data;
    char name[64];
    void *extra;
};

/* Only the first fields are declared. The host's CPU device fills in the rest. */
struct ggml_backend_dev_props {
    const char *name;
    const char *description;
    size_t memory_free;
    size_t memory_total;
    enum ggml_backend_dev_type type;
};

struct ggml_backend_buffer_type {
    struct {
        const char *(*get_name)(struct ggml_backend_buffer_type *);
        struct ggml_backend_buffer *(*alloc_buffer)(struct ggml_backend_buffer_type *, size_t);
        void *allocating_a_list;
        size_t (*get_alignment)(struct ggml_backend_buffer_type *);
        void *size_queries_and_is_host[4];
    } iface;
    struct ggml_backend_device *device;
    void *context;
};

/* The same in version 2 of the interface. */
struct older_buffer_type {
    const char *(*get_name)(struct ggml_backend_buffer_type *);
    struct ggml_backend_buffer *(*alloc_buffer)(struct ggml_backend_buffer_type *, size_t);
    size_t (*get_alignment)(struct ggml_backend_buffer_type *);
    void *size_queries_and_is_host[3];
    struct ggml_backend_device *device;
    void *context;
};

struct ggml_backend_buffer_i {
    void (*free_buffer)(struct ggml_backend_buffer *);
    void *(*get_base)(struct ggml_backend_buffer *);
    void *initialising;
    void (*memset_tensor)(struct ggml_backend_buffer *, struct ggml_tensor *, uint8_t, size_t,
                          size_t);
    void (*set_tensor)(struct ggml_backend_buffer *, struct ggml_tensor *, const void *, size_t,
                       size_t);
    void (*get_tensor)(struct ggml_backend_buffer *, const struct ggml_tensor *, void *, size_t,
                       size_t);
    void *copies[3];
    void (*clear)(struct ggml_backend_buffer *, uint8_t);
    void *resetting;
    void *batched_copies[3]; /* version 2 ends before these */
};

struct ggml_backend {
    uint8_t (*guid)[16];
    struct {
        const char *(*get_name)(struct ggml_backend *);
        void (*free)(struct ggml_backend *);
        void *asynchronous_copies[6];
        void *graph_plans[4];
        enum ggml_status (*graph_compute)(struct ggml_backend *, struct ggml_cgraph *);
        void *events[2];
        void (*graph_optimize)(struct ggml_backend *, struct ggml_cgraph *);
    } iface;
    struct ggml_backend_device *device;
    void *context;
};

struct ggml_backend_device {
    struct {
        const char *(*get_name)(struct ggml_backend_device *);
        const char *(*get_description)(struct ggml_backend_device *);
        void (*get_memory)(struct ggml_backend_device *, size_t *, size_t *);
        enum ggml_backend_dev_type (*get_type)(struct ggml_backend_device *);
        void (*get_props)(struct ggml_backend_device *, struct ggml_backend_dev_props *);
        struct ggml_backend *(*init_backend)(struct ggml_backend_device *, const char *);
        struct ggml_backend_buffer_type *(*get_buffer_type)(struct ggml_backend_device *);
        void *pinned_memory;
        struct ggml_backend_buffer *(*buffer_from_host_ptr)(struct ggml_backend_device *, void *,
                                                            size_t, size_t);
        bool (*supports_op)(struct ggml_backend_device *, const struct ggml_tensor *);
        bool (*supports_buft)(struct ggml_backend_device *, struct ggml_backend_buffer_type *);
        void *offloading_and_events[4];
    } iface;
    struct ggml_backend_reg *reg;
    void *context;
};

struct ggml_backend_reg {
    int api_version;
    struct {
        const char *(*get_name)(struct ggml_backend_reg *);
        size_t (*get_device_count)(struct ggml_backend_reg *);
        struct ggml_backend_device *(*get_device)(struct ggml_backend_reg *, size_t);
        void *(*get_proc_address)(struct ggml_backend_reg *, const char *);
    } iface;
    void *context;
};

#endif

#endif
