/* The buffer type that packs weights.
 *
 * A buffer is address space that is normally never touched: a tensor that is written whole goes to
 * libqmill instead, and the tensor's `extra` points to the result. One that is written in parts, or
 * for which memory is short, keeps its plain bytes at its address. */
#include "plugin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct packed {
    qm_tensor weights; /* no buffer: the tensor is plain again */
    struct packed *next;
} packed;

typedef struct storage {
    void *memory;
    size_t bytes;
    pthread_mutex_t lock; /* for the list: a host may load tensors on several threads */
    packed *tensors;
} storage;

bool is_in_packing_buffer(const host_tensor *tensor) {
    const host_tensor *owner =
        tensor != NULL && tensor->view_src != NULL ? tensor->view_src : tensor;
    return owner != NULL && owner->buffer != NULL &&
           host_state_of(owner->buffer)->type == &packing_type;
}

static storage *storage_of(const host_buffer *buffer) {
    return host_state_of(buffer)->context;
}

const qm_tensor *packed_weights_of(const host_tensor *tensor) {
    const packed *entry = is_in_packing_buffer(tensor) ? tensor->extra : NULL;
    return entry != NULL && entry->weights.buffer != NULL ? &entry->weights : NULL;
}

static void forget(packed *entry) {
    qm_buffer_release(entry->weights.buffer);
    entry->weights.buffer = NULL;
}

static void make_plain(host_tensor *tensor) {
    host_tensor *owner = tensor->view_src ? tensor->view_src : tensor;
    const qm_tensor *weights = packed_weights_of(owner);
    if (weights != NULL) {
        qm_buffer_read(weights->buffer, 0, owner->data, ggml.nbytes(owner));
        forget(owner->extra);
    }
}

static bool pack(storage *s, host_tensor *tensor, const void *data, size_t bytes) {
    qm_gguf_tensor source = {.name = tensor->name, .data = data, .bytes = bytes};
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        source.shape[d] = (uint64_t)tensor->ne[d];
    }
    packed *entry = calloc(1, sizeof *entry);
    if (entry == NULL || !host_type_of(tensor, &source.type) ||
        qm_weights_load(plugin_cpu, &source, QM_WEIGHTS_MUST_PACK, &entry->weights) != QM_OK) {
        free(entry);
        return false;
    }
    if (packed_weights_of(tensor) != NULL) {
        forget(tensor->extra);
    }
    tensor->extra = entry;
    pthread_mutex_lock(&s->lock);
    entry->next = s->tensors;
    s->tensors = entry;
    pthread_mutex_unlock(&s->lock);
    return true;
}

static void set_tensor(host_buffer *buffer, host_tensor *tensor, const void *data, size_t offset,
                       size_t bytes) {
    const bool whole = tensor->view_src == NULL && bytes == ggml.nbytes(tensor);
    if (!whole || !pack(storage_of(buffer), tensor, data, bytes)) {
        make_plain(tensor);
        memcpy((uint8_t *)tensor->data + offset, data, bytes);
    }
}

static void fill_tensor(host_buffer *buffer, host_tensor *tensor, uint8_t value, size_t offset,
                        size_t bytes) {
    (void)buffer;
    make_plain(tensor);
    memset((uint8_t *)tensor->data + offset, value, bytes);
}

static void get_tensor(host_buffer *buffer, const host_tensor *tensor, void *data, size_t offset,
                       size_t bytes) {
    (void)buffer;
    const qm_tensor *weights = packed_weights_of(tensor->view_src ? tensor->view_src : tensor);
    if (weights != NULL) {
        qm_buffer_read(weights->buffer, tensor->view_offs + offset, data, bytes);
    } else {
        memcpy(data, (const uint8_t *)tensor->data + offset, bytes);
    }
}

static void clear(host_buffer *buffer, uint8_t value) {
    const storage *s = storage_of(buffer);
    for (packed *entry = s->tensors; entry != NULL; entry = entry->next) {
        forget(entry);
    }
    memset(s->memory, value, s->bytes);
}

static void *base_of(host_buffer *buffer) {
    return storage_of(buffer)->memory;
}

static void free_buffer(host_buffer *buffer) {
    storage *s = storage_of(buffer);
    while (s->tensors != NULL) {
        packed *entry = s->tensors;
        s->tensors = entry->next;
        forget(entry);
        free(entry);
    }
    munmap(s->memory, s->bytes);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static host_buffer *allocate(host_buffer_type *type, size_t bytes) {
    const struct ggml_backend_buffer_i functions = {
        .free_buffer = free_buffer,
        .get_base = base_of,
        .memset_tensor = fill_tensor,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .clear = clear,
    };
    storage *s = calloc(1, sizeof *s);
    if (s == NULL) {
        return NULL;
    }
    s->bytes = bytes;
    s->memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (s->memory == MAP_FAILED) { /* NOLINT(performance-no-int-to-ptr) */
        free(s);
        return NULL;
    }
    pthread_mutex_init(&s->lock, NULL);
    return ggml.backend_buffer_init(type, functions, s, bytes);
}

static const char *type_name(host_buffer_type *type) {
    (void)type;
    return PLUGIN_NAME "_PACKED";
}

static size_t alignment(host_buffer_type *type) {
    (void)type;
    return QM_CACHE_LINE;
}

host_buffer_type packing_type = {
    .iface = {.get_name = type_name, .alloc_buffer = allocate, .get_alignment = alignment},
    .device = &plugin_device,
};
