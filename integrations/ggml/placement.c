#include "placement.h"

#include "translation.h"
#include "weights.h"

#include <pthread.h>
#include <string.h>

static struct {
    pthread_mutex_t lock;
    char first_name[sizeof((host_tensor *)NULL)->name];
    enum ggml_op first_op;
    size_t bytes;
    bool has_embeddings;
} promised = {.lock = PTHREAD_MUTEX_INITIALIZER};

const host_tensor *weights_being_placed(const host_tensor *node) {
    for (size_t i = 0; i < GGML_MAX_SRC; i++) {
        const host_tensor *source = node->src[i];
        const host_buffer_state *buffer =
            source && source->buffer ? host_state_of(source->buffer) : NULL;
        if (buffer != NULL && buffer->size == 0 && buffer->usage == GGML_BACKEND_BUFFER_USAGE_ANY &&
            source->op == GGML_OP_NONE) {
            return source;
        }
    }
    return NULL;
}

static bool is_embeddings(const host_tensor *weights) {
    return strcmp(weights->name, "token_embd.weight") == 0;
}

/* The embeddings may also be the output matrix. llama.cpp holds them once if both uses choose the
 * same buffer type. */
bool can_be_packed(const host_tensor *node) {
    const host_tensor *weights = weights_being_placed(node);
    return weights == node->src[0] && (node_is_product(node) || is_embeddings(weights)) &&
           has_fast_kernel(node);
}

/* The host gives no sign that a model begins, other than asking its first question again. */
bool promise_packing(const host_tensor *node) {
    const host_tensor *weights = node->src[0];
    pthread_mutex_lock(&promised.lock);
    if (promised.bytes == 0 ||
        (strcmp(promised.first_name, weights->name) == 0 && promised.first_op == node->op)) {
        memcpy(promised.first_name, weights->name, sizeof promised.first_name);
        promised.first_op = node->op;
        promised.bytes = 0;
        promised.has_embeddings = false;
    }
    bool is_packed = promised.has_embeddings;
    if (!is_embeddings(weights) || !node_is_product(node)) {
        const size_t bytes = promised.bytes + ggml.nbytes(weights);
        is_packed = packed_bytes_held() + bytes <= qm_device_get_info(plugin_cpu)->packing_bytes;
        promised.bytes = is_packed ? bytes : promised.bytes;
        promised.has_embeddings |= is_packed && is_embeddings(weights);
    }
    pthread_mutex_unlock(&promised.lock);
    return is_packed;
}

size_t promised_bytes(void) {
    pthread_mutex_lock(&promised.lock);
    const size_t bytes = promised.bytes;
    pthread_mutex_unlock(&promised.lock);
    return bytes;
}

static host_buffer_type **extra_types(host_device *device) {
    static host_buffer_type *types[] = {&packing_type, NULL};
    (void)device;
    return types;
}

void *find_common_function(const char *name) {
    if (strcmp(name, "ggml_backend_set_n_threads") == 0) {
        return (void *)backend_set_threads;
    }
    return strcmp(name, "ggml_backend_dev_get_extra_bufts") == 0 ? (void *)extra_types : NULL;
}
