#include "model/decoder/cache.h"

#include "base/common.h"
#include "model/grow.h"

#include <stdlib.h>

static qm_status find_type(qm_cache_type wanted, const char *part, size_t size, qm_type *type) {
    static const qm_type types[] = {
        [QM_CACHE_F16] = QM_TYPE_F16, [QM_CACHE_F32] = QM_TYPE_F32, [QM_CACHE_Q8_0] = QM_TYPE_Q8_0};
    if ((size_t)wanted >= QM_COUNT(types)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the cache's %s have the unknown type %u", part, wanted);
    }
    *type = types[wanted];
    if (size % qm_type_block_size(*type) != 0) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the model's %s have heads of %zu elements, and a %s cache needs a multiple "
                       "of %zu: use f16 or f32",
                       part, size, qm_type_name(*type), (size_t)qm_type_block_size(*type));
    }
    return QM_OK;
}

/* A pass sees a window behind its first token, and neither end need lie at the edge of a page. */
static size_t most_pages_of_sequence(uint32_t window, const qm_context_options *options) {
    const size_t all = qm_div_up(options->capacity, QM_PAGE_SIZE);
    const size_t seen = (size_t)window - 1 + options->batch;
    return window == 0 ? all : qm_min(all, qm_div_up(seen - 1, QM_PAGE_SIZE) + 1);
}

static qm_status join_pool(qm_cache *cache, uint32_t window, const qm_context_options *options,
                           size_t *index) {
    for (*index = 0; *index < cache->pool_count; ++*index) {
        if (cache->pools[*index].window == window) {
            return QM_OK;
        }
    }
    qm_page_table *tables = calloc(cache->sequences, sizeof *tables);
    if (tables == NULL) {
        return qm_out_of_memory();
    }
    cache->pools[cache->pool_count++] = (qm_kv_pool){
        .memory.device = cache->device,
        .memory.most_pages = cache->sequences * most_pages_of_sequence(window, options),
        .window = window,
        .tables = tables,
    };
    return QM_OK;
}

static qm_status add_keys_and_values(qm_cache *cache, const qm_layer_config *config,
                                     const qm_context_options *options, qm_layer_cache *layer) {
    qm_type key_type = QM_TYPE_F16;
    qm_type value_type = QM_TYPE_F16;
    QM_TRY(find_type(options->key_type, "keys", config->key_size, &key_type));
    QM_TRY(find_type(options->value_type, "values", config->value_size, &value_type));
    layer->keys =
        qm_tensor_view(NULL, 0, key_type, config->key_size, QM_PAGE_SIZE, config->kv_heads);
    layer->values =
        qm_tensor_view(NULL, 0, value_type, config->value_size, QM_PAGE_SIZE, config->kv_heads);
    /* A window that is no shorter than the context hides nothing. */
    const uint32_t window = config->window < options->capacity ? config->window : 0;
    QM_TRY(join_pool(cache, window, options, &layer->pool));
    QM_TRY(qm_pool_add(&cache->pools[layer->pool].memory, &layer->keys));
    return qm_pool_add(&cache->pools[layer->pool].memory, &layer->values);
}

static qm_status add_state(qm_cache *cache, const qm_config *config, bool is_delta_net,
                           qm_layer_cache *layer) {
    const size_t channels = is_delta_net ? qm_delta_channels(config) : config->width;
    const size_t size = config->delta_head_size;
    layer->past_inputs = qm_tensor_view(NULL, 0, QM_TYPE_F32, channels, config->taps - 1, 1);
    layer->delta_state =
        qm_tensor_view(NULL, 0, QM_TYPE_F32, size, size, config->delta_value_heads);
    QM_TRY(qm_pool_add(&cache->states.pool, &layer->past_inputs));
    return is_delta_net ? qm_pool_add(&cache->states.pool, &layer->delta_state) : QM_OK;
}

static qm_status grow_pool(qm_page_pool *pool, size_t wanted) {
    const qm_status status = qm_pool_make_room(pool, wanted);
    if (status == QM_ERR_MEMORY) {
        return qm_fail(status, "no room for a KV cache of %zu tokens: %s",
                       (pool->pages - pool->free_pages + wanted) * QM_PAGE_SIZE, qm_last_error());
    }
    return status;
}

qm_status qm_cache_create(qm_cache *cache, qm_device *device, const qm_config *config,
                          const qm_context_options *options) {
    *cache = (qm_cache){device, options->sequences, .states.pool.device = device};
    cache->layers = calloc(config->layer_count, sizeof *cache->layers);
    cache->pools = calloc(config->layer_count, sizeof *cache->pools);
    if (cache->layers == NULL || cache->pools == NULL) {
        return qm_out_of_memory();
    }
    for (size_t i = 0; i < config->layer_count; i++) {
        const qm_layer_config *layer = &config->layers[i];
        if (qm_layer_has_own_cache(layer)) {
            QM_TRY(add_keys_and_values(cache, layer, options, &cache->layers[i]));
        } else if (!(layer->parts & QM_PART_ATTENTION)) {
            QM_TRY(add_state(cache, config, layer->parts & QM_PART_DELTA_NET, &cache->layers[i]));
        }
    }
    for (size_t i = 0; i < cache->pool_count; i++) {
        QM_TRY(grow_pool(&cache->pools[i].memory, 1));
    }
    return qm_states_start(&cache->states, cache->sequences);
}

void qm_cache_release(qm_cache *cache) {
    for (size_t i = 0; i < cache->pool_count; i++) {
        for (size_t sequence = 0; sequence < cache->sequences; sequence++) {
            free(cache->pools[i].tables[sequence].pages);
        }
        free(cache->pools[i].tables);
        qm_pool_release(&cache->pools[i].memory);
    }
    qm_states_release(&cache->states);
    free(cache->layers);
    free(cache->pools);
}

static void shorten(qm_kv_pool *pool, qm_page_table *table, size_t end) {
    for (; table->end > qm_max(end, table->first); table->end--) {
        qm_pool_let_go(&pool->memory, table->pages[table->end - 1]);
    }
    if (end == 0) {
        table->first = table->end = 0;
    }
}

static qm_status make_room(qm_page_table *table, size_t end) {
    int32_t *pages = qm_grow(table->pages, &table->room, end, sizeof *pages);
    QM_TRY(pages ? QM_OK : qm_out_of_memory());
    table->pages = pages;
    return QM_OK;
}

void qm_cache_slide(qm_cache *cache, qm_cache_span span) {
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        qm_page_table *table = &pool->tables[span.sequence];
        for (; table->first < qm_pool_first_visible(pool, span.first) / QM_PAGE_SIZE;
             table->first++) {
            qm_pool_let_go(&pool->memory, table->pages[table->first]);
        }
    }
}

static bool starts_in_shared_page(const qm_kv_pool *pool, qm_cache_span span) {
    const qm_page_table *table = &pool->tables[span.sequence];
    const size_t page = span.first / QM_PAGE_SIZE;
    return page < table->end && pool->memory.holders[table->pages[page]] > 1;
}

static size_t pages_wanted(const qm_kv_pool *pool, const qm_cache_span *spans, size_t count) {
    size_t wanted = 0;
    for (const qm_cache_span *span = spans; span < spans + count; span++) {
        wanted += qm_div_up(span->end, QM_PAGE_SIZE) - pool->tables[span->sequence].end;
        wanted += starts_in_shared_page(pool, *span);
    }
    return wanted;
}

bool qm_cache_has_room(const qm_cache *cache, const qm_cache_span *spans, size_t count) {
    for (const qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        if (pages_wanted(pool, spans, count) > pool->memory.free_pages) {
            return false;
        }
    }
    return qm_states_slots_wanted(&cache->states, spans, count) <= cache->states.pool.free_pages;
}

qm_status qm_cache_grow(qm_cache *cache, const qm_cache_span *spans, size_t count) {
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        QM_TRY(grow_pool(&pool->memory, pages_wanted(pool, spans, count)));
    }
    return qm_pool_make_room(&cache->states.pool,
                             qm_states_slots_wanted(&cache->states, spans, count));
}

static qm_status claim_pages(qm_kv_pool *pool, qm_cache_span span) {
    qm_page_table *table = &pool->tables[span.sequence];
    const size_t end = qm_div_up(span.end, QM_PAGE_SIZE);
    QM_TRY(make_room(table, end));
    if (starts_in_shared_page(pool, span)) {
        QM_TRY(qm_pool_unshare(&pool->memory, &table->pages[span.first / QM_PAGE_SIZE]));
    }
    for (; table->end < end; table->end++) {
        table->pages[table->end] = qm_pool_take(&pool->memory);
    }
    return QM_OK;
}

qm_status qm_cache_claim(qm_cache *cache, const qm_cache_span *spans, size_t count) {
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        for (size_t i = 0; i < count; i++) {
            QM_TRY(claim_pages(pool, spans[i]));
        }
    }
    qm_states_claim(&cache->states, spans, count);
    return QM_OK;
}

size_t qm_cache_kept_length(const qm_cache *cache, uint32_t sequence, size_t length) {
    length = qm_states_kept_length(&cache->states, sequence, length);
    for (const qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        if (qm_pool_first_visible(pool, length) / QM_PAGE_SIZE < pool->tables[sequence].first) {
            return 0;
        }
    }
    return length;
}

size_t qm_cache_truncate(qm_cache *cache, uint32_t sequence, size_t length) {
    length = qm_cache_kept_length(cache, sequence, length);
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        shorten(pool, &pool->tables[sequence], qm_div_up(length, QM_PAGE_SIZE));
    }
    qm_states_truncate(&cache->states, sequence, length);
    return length;
}

qm_status qm_cache_fork(qm_cache *cache, uint32_t from, uint32_t to) {
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        QM_TRY(make_room(&pool->tables[to], pool->tables[from].end));
    }
    qm_cache_truncate(cache, to, 0);
    qm_states_fork(&cache->states, from, to);
    for (qm_kv_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        const qm_page_table *source = &pool->tables[from];
        qm_page_table *table = &pool->tables[to];
        table->first = source->first;
        for (table->end = source->first; table->end < source->end; table->end++) {
            table->pages[table->end] = source->pages[table->end];
            qm_pool_hold(&pool->memory, table->pages[table->end]);
        }
    }
    return QM_OK;
}
