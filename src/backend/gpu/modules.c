/* Built programs. Each holds one kernel, so a model pays only for those that it uses. */
#include "backend/gpu/gpu.h"
#include "base/cache.h"

#include <stdlib.h>
#include <string.h>

struct qm_gpu_module {
    qm_gpu_module *next;
    qm_gpu_recipe recipe;
    void *function;
};

/* A cached program ends with a hash of itself: drivers do not all survive a damaged one. */
static qm_cache_key seal_of(const void *binary, size_t bytes) {
    qm_cache_key seal = {0};
    qm_cache_key_add(&seal, binary, bytes);
    return seal;
}

static qm_status load(qm_gpu *gpu, const void *binary, size_t bytes, qm_gpu_module *module) {
    const qm_gpu_recipe *recipe = &module->recipe;
    const qm_gpu_entry_point entry = {qm_gpu_kernel_name(recipe), recipe->shape.threads,
                                      (uint32_t)qm_gpu_local_bytes(recipe)};
    return gpu->driver->load(gpu->context, binary, bytes, &entry, &module->function);
}

static bool load_cached(qm_gpu *gpu, const qm_cache_entry *entry, qm_gpu_module *module) {
    void *data = NULL;
    size_t bytes = 0;
    if (!entry->present || qm_cache_read(entry, &data, &bytes) != QM_OK) {
        return false;
    }
    bool loaded = false;
    if (bytes > sizeof(qm_cache_key)) {
        bytes -= sizeof(qm_cache_key);
        const qm_cache_key seal = seal_of(data, bytes);
        loaded = memcmp((uint8_t *)data + bytes, &seal, sizeof seal) == 0 &&
                 load(gpu, data, bytes, module) == QM_OK;
    }
    free(data);
    return loaded;
}

static void store(qm_cache_entry *entry, const void *binary, size_t bytes) {
    const qm_cache_key seal = seal_of(binary, bytes);
    uint8_t *sealed = malloc(bytes + sizeof seal);
    if (sealed != NULL) {
        memcpy(sealed, binary, bytes);
        memcpy(sealed + bytes, &seal, sizeof seal);
        qm_cache_write(entry, sealed, bytes + sizeof seal);
    }
    free(sealed);
}

/* A cache that cannot be used costs only time. */
static qm_status build_from(qm_gpu *gpu, const char *source, qm_gpu_module *module) {
    qm_cache_key key = {0};
    qm_cache_key_add_text(&key, gpu->properties.compiler);
    qm_cache_key_add_text(&key, source);
    qm_cache_entry entry;
    const bool has_cache = qm_cache_find(key, ".gpu", &entry) == QM_OK;
    if (has_cache && load_cached(gpu, &entry, module)) {
        return QM_OK;
    }
    void *binary = NULL;
    size_t bytes = 0;
    QM_TRY(gpu->driver->compile(gpu->context, source, &binary, &bytes));
    const qm_status status = load(gpu, binary, bytes, module);
    if (status == QM_OK && has_cache) {
        store(&entry, binary, bytes);
    }
    free(binary);
    return status;
}

static qm_status build(qm_gpu *gpu, const qm_gpu_recipe *recipe, void **function) {
    char *source = NULL;
    QM_TRY(qm_gpu_source(recipe, gpu->driver->dialect, &source));
    qm_gpu_module *module = malloc(sizeof *module);
    if (module == NULL) {
        free(source);
        return qm_out_of_memory();
    }
    *module = (qm_gpu_module){.next = atomic_load(&gpu->modules), .recipe = *recipe};
    const qm_status status = build_from(gpu, source, module);
    free(source);
    if (status != QM_OK) {
        free(module);
        return qm_fail(status, "cannot build %s: %s", qm_gpu_kernel_name(recipe), qm_last_error());
    }
    atomic_store(&gpu->modules, module);
    *function = module->function;
    return QM_OK;
}

/* The list only grows at its head, so readers need no lock. */
static bool find(qm_gpu *gpu, const qm_gpu_recipe *recipe, void **function) {
    for (qm_gpu_module *module = atomic_load(&gpu->modules); module; module = module->next) {
        if (memcmp(&module->recipe, recipe, sizeof *recipe) == 0) {
            *function = module->function;
            return true;
        }
    }
    return false;
}

qm_status qm_gpu_function(qm_gpu *gpu, const qm_gpu_recipe *recipe, void **function) {
    if (find(gpu, recipe, function)) {
        return QM_OK;
    }
    pthread_mutex_lock(&gpu->build_lock);
    const qm_status status = find(gpu, recipe, function) ? QM_OK : build(gpu, recipe, function);
    pthread_mutex_unlock(&gpu->build_lock);
    return status;
}

void qm_gpu_unload_modules(qm_gpu *gpu) {
    for (qm_gpu_module *module = atomic_load(&gpu->modules); module != NULL;) {
        qm_gpu_module *next = module->next;
        gpu->driver->unload(gpu->context, module->function);
        free(module);
        module = next;
    }
}
