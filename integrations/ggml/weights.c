/* A buffer is address space that is normally never touched: a tensor that is written whole goes to
 * libqmill instead, and the tensor's `extra` points to the result. One that is written in parts,
 * that ggml has to read, or for which memory is short, has its plain bytes at its address. */
#include "weights.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct packed {
    qm_tensor weights; /* no buffer: the tensor is plain again */
    size_t bytes;
    struct packed *next;
} packed;

typedef struct storage {
    void *memory;
    size_t bytes;
    packed *tensors;
} storage;

host_buffer_type packing_type;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t version;
static atomic_size_t bytes_held;

void lock_weights(void) {
    pthread_mutex_lock(&lock);
}

void unlock_weights(void) {
    pthread_mutex_unlock(&lock);
}

uint64_t weights_version(void) {
    return atomic_load(&version);
}

size_t packed_bytes_held(void) {
    return atomic_load(&bytes_held);
}

bool is_in_packing_buffer(const host_tensor *tensor) {
    const host_tensor *owner = host_owner_of(tensor);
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
    atomic_fetch_sub(&bytes_held, entry->bytes);
    entry->bytes = 0;
    atomic_fetch_add(&version, 1);
}

void unpack_weights(const host_tensor *tensor) {
    const host_tensor *owner = host_owner_of(tensor);
    const qm_tensor *weights = packed_weights_of(owner);
    if (weights != NULL) {
        qm_buffer_read(weights->buffer, 0, owner->data, ggml.nbytes(owner));
        forget(owner->extra);
    }
}

/* llama.cpp reads a whole file into its mapping, and keeps that. Letting the pages of a shared,
 * read-only mapping go loses nothing: any that it needs come back from the page cache. */
static void release_mapping(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return;
    }
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, maps) > 0) {
        char *rest = NULL;
        const uintptr_t start = strtoumax(line, &rest, 16);
        const uintptr_t end = strtoumax(rest + 1, &rest, 16);
        const uintptr_t offset = (uintptr_t)address - start;
        if (offset < end - start && strncmp(rest, " r--s ", strlen(" r--s ")) == 0) {
            madvise((uint8_t *)address - offset, end - start, MADV_DONTNEED);
        }
    }
    free(line);
    fclose(maps);
}

static bool pack(storage *s, host_tensor *tensor, const void *data, size_t bytes) {
    qm_gguf_tensor source = {.name = tensor->name, .data = data, .bytes = bytes};
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        source.shape[d] = (uint64_t)tensor->ne[d];
    }
    release_mapping(data);
    packed *entry = calloc(1, sizeof *entry);
    if (entry == NULL || !host_type_of(tensor, &source.type) ||
        qm_weights_load(plugin_cpu, &source, QM_WEIGHTS_MUST_PACK, &entry->weights) != QM_OK) {
        free(entry);
        return false;
    }
    release_mapping(data);
    lock_weights();
    if (packed_weights_of(tensor) != NULL) {
        forget(tensor->extra);
    }
    tensor->extra = entry;
    entry->bytes = bytes;
    atomic_fetch_add(&bytes_held, bytes);
    entry->next = s->tensors;
    s->tensors = entry;
    atomic_fetch_add(&version, 1);
    unlock_weights();
    return true;
}

static uint8_t *plain_bytes_of(const host_tensor *tensor) {
    lock_weights();
    unpack_weights(tensor);
    unlock_weights();
    return tensor->data;
}

static void set_tensor(host_buffer *buffer, host_tensor *tensor, const void *data, size_t offset,
                       size_t bytes) {
    const bool whole = tensor->view_src == NULL && bytes == ggml.nbytes(tensor);
    if (!whole || !pack(storage_of(buffer), tensor, data, bytes)) {
        memcpy(plain_bytes_of(tensor) + offset, data, bytes);
    }
}

static void fill_tensor(host_buffer *buffer, host_tensor *tensor, uint8_t value, size_t offset,
                        size_t bytes) {
    (void)buffer;
    memset(plain_bytes_of(tensor) + offset, value, bytes);
}

static void get_tensor(host_buffer *buffer, const host_tensor *tensor, void *data, size_t offset,
                       size_t bytes) {
    (void)buffer;
    lock_weights();
    const qm_tensor *weights = packed_weights_of(host_owner_of(tensor));
    if (weights != NULL) {
        qm_buffer_read(weights->buffer, tensor->view_offs + offset, data, bytes);
    } else {
        memcpy(data, (const uint8_t *)tensor->data + offset, bytes);
    }
    unlock_weights();
}

static void clear(host_buffer *buffer, uint8_t value) {
    const storage *s = storage_of(buffer);
    lock_weights();
    for (packed *entry = s->tensors; entry != NULL; entry = entry->next) {
        forget(entry);
    }
    unlock_weights();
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

void init_packing_type(host_device *device) {
    packing_type = (host_buffer_type){
        .iface = {.get_name = type_name, .alloc_buffer = allocate, .get_alignment = alignment},
        .device = device,
    };
    host_lay_out(&packing_type);
}
