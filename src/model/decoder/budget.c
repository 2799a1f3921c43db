/* Packed weights are a copy in memory, which a model can do without. So they come after its cache
 * and its activations. If they cannot all fit, none are packed, because a partial copy would leave
 * no memory for the mapped pages of the rest. */
#include "base/common.h"
#include "model/decoder/context.h"

/* The address space that a process takes beyond what it asks for: stacks, arenas and slabs. */
enum { SPARE_BYTES = 384 << 20, THREAD_BYTES = 16 << 20 };

static size_t bytes_when_full(const qm_context *context) {
    const qm_cache *cache = &context->cache;
    const qm_model *model = context->runner.model;
    const size_t batch = context->options.batch;
    size_t bytes = qm_decoder_activation_bytes(model, cache, batch) +
                   batch * model->info.vocab_size * sizeof(float) +
                   cache->states.pool.most_pages * qm_pool_page_bytes(&cache->states.pool);
    for (const qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        const size_t full = pool->memory.most_pages * qm_pool_page_bytes(&pool->memory);
        bytes += full + full / qm_max(1, pool->memory.tensor_count); /* one moves as it grows */
    }
    return bytes;
}

/* Only trying shows a limit such as `ulimit -v`. Pages that are never touched cost nothing. */
static bool can_allocate(qm_device *device, size_t bytes) {
    qm_buffer *buffer = NULL;
    const bool can = qm_buffer_create(device, bytes, &buffer) == QM_OK;
    qm_buffer_release(buffer);
    return can;
}

qm_status qm_model_can_pack(qm_model *model, const qm_context_options *options, bool *can) {
    const qm_device_info *device = qm_device_get_info(model->device);
    const size_t weights = model->info.weight_bytes;
    *can = weights <= device->packing_bytes;
    if (!*can || device->memory_bytes != 0) { /* there, packed weights replace the plain ones */
        return QM_OK;
    }
    qm_context *context = NULL;
    const qm_status status = qm_context_create(model, options, &context);
    if (status != QM_OK) {
        *can = false;
        return status == QM_ERR_MEMORY ? QM_OK : status;
    }
    const size_t all = weights + bytes_when_full(context);
    qm_context_release(context);
    /* A device keeps a fifth of the free memory from packing. */
    *can = all / 5 * 4 <= device->packing_bytes &&
           can_allocate(model->device, all + SPARE_BYTES + (size_t)device->threads * THREAD_BYTES);
    return QM_OK;
}
