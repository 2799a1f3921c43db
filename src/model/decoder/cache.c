#include "model/decoder/cache.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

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
    cache->pools[cache->pool_count++] = (qm_page_pool){
        .window = window,
        .most_pages = cache->sequences * most_pages_of_sequence(window, options),
        .tables = tables,
    };
    return QM_OK;
}

static qm_status describe_layer(qm_cache *cache, const qm_layer_config *config,
                                const qm_context_options *options, qm_layer_cache *layer) {
    qm_type key_type = QM_TYPE_F16;
    qm_type value_type = QM_TYPE_F16;
    QM_TRY(find_type(options->key_type, "keys", config->key_size, &key_type));
    QM_TRY(find_type(options->value_type, "values", config->value_size, &value_type));
    layer->parts[QM_KEYS] =
        qm_tensor_view(NULL, 0, key_type, config->key_size, QM_PAGE_SIZE, config->kv_heads);
    layer->parts[QM_VALUES] =
        qm_tensor_view(NULL, 0, value_type, config->value_size, QM_PAGE_SIZE, config->kv_heads);
    /* A window that is no shorter than the context hides nothing. */
    const uint32_t window = config->window < options->capacity ? config->window : 0;
    return join_pool(cache, window, options, &layer->pool);
}

static qm_tensor pages_of(qm_tensor part, size_t first, size_t count) {
    part.offset = first * part.stride[3];
    part.shape[3] = count;
    return part;
}

static qm_op copy_op(const qm_tensor *to, const qm_tensor *from) {
    return (qm_op){sizeof(qm_op), QM_OP_COPY, to, {from}, .label = "cache_copy"};
}

/* The old buffer goes before the next is made, so growing needs little more than the new size. */
static qm_status move_part(qm_device *device, qm_tensor *part, size_t pages) {
    qm_tensor moved = *part;
    QM_TRY(qm_buffer_create(device, pages * part->stride[3], &moved.buffer));
    if (part->buffer != NULL) {
        const qm_op copy = copy_op(&moved, part);
        const qm_status status = qm_op_run(device, &copy);
        if (status != QM_OK) {
            qm_buffer_release(moved.buffer);
            return status;
        }
    }
    qm_buffer_release(part->buffer);
    *part = moved;
    return QM_OK;
}

/* After a failure the pool has its old pages, though some of its buffers may be larger. */
static qm_status resize(qm_cache *cache, size_t index, size_t pages) {
    qm_page_pool *pool = &cache->pools[index];
    uint32_t *holders = realloc(pool->holders, pages * sizeof *holders);
    if (holders == NULL) {
        return qm_out_of_memory();
    }
    memset(holders + pool->pages, 0, (pages - pool->pages) * sizeof *holders);
    pool->holders = holders;
    for (qm_layer_cache *layer = cache->layers; layer < cache->layers + cache->layer_count;
         layer++) {
        for (size_t part = 0; layer->pool == index && part < QM_CACHE_PARTS; part++) {
            QM_TRY(move_part(cache->device, &layer->parts[part], pages));
        }
    }
    for (qm_layer_cache *layer = cache->layers; layer < cache->layers + cache->layer_count;
         layer++) {
        if (layer->pool == index) {
            layer->parts[QM_KEYS].shape[3] = layer->parts[QM_VALUES].shape[3] = pages;
        }
    }
    pool->free_pages += pages - pool->pages;
    pool->pages = pages;
    return QM_OK;
}

/* Growing by a quarter keeps both the cost of moving and the memory to spare small. */
static qm_status grow_pool(qm_cache *cache, size_t index, size_t least) {
    const qm_page_pool *pool = &cache->pools[index];
    const size_t pages = qm_max(least, qm_min(pool->pages + pool->pages / 4, pool->most_pages));
    const qm_status status = resize(cache, index, pages);
    if (status == QM_ERR_MEMORY) {
        return qm_fail(status, "no room for a KV cache of %zu tokens: %s", pages * QM_PAGE_SIZE,
                       qm_last_error());
    }
    return status;
}

qm_status qm_cache_create(qm_cache *cache, qm_device *device, const qm_config *config,
                          const qm_context_options *options) {
    *cache = (qm_cache){.device = device, .sequences = options->sequences};
    cache->layers = calloc(config->layer_count, sizeof *cache->layers);
    cache->pools = calloc(config->layer_count, sizeof *cache->pools);
    if (cache->layers == NULL || cache->pools == NULL) {
        return qm_out_of_memory();
    }
    cache->layer_count = config->layer_count;
    for (size_t i = 0; i < cache->layer_count; i++) {
        QM_TRY(describe_layer(cache, &config->layers[i], options, &cache->layers[i]));
    }
    for (size_t i = 0; i < cache->pool_count; i++) {
        QM_TRY(grow_pool(cache, i, 1));
    }
    return QM_OK;
}

void qm_cache_release(qm_cache *cache) {
    for (size_t i = 0; i < cache->layer_count; i++) {
        qm_buffer_release(cache->layers[i].parts[QM_KEYS].buffer);
        qm_buffer_release(cache->layers[i].parts[QM_VALUES].buffer);
    }
    for (size_t i = 0; i < cache->pool_count; i++) {
        for (size_t sequence = 0; sequence < cache->sequences; sequence++) {
            free(cache->pools[i].tables[sequence].pages);
        }
        free(cache->pools[i].tables);
        free(cache->pools[i].holders);
    }
    free(cache->layers);
    free(cache->pools);
}

/* The lowest, so that the high ones stay untouched, and cost a CPU no memory. */
static int32_t lowest_free_page(const qm_page_pool *pool) {
    int32_t page = 0;
    while (pool->holders[page] != 0) {
        page++;
    }
    return page;
}

static void hold(qm_page_pool *pool, int32_t page) {
    pool->free_pages -= pool->holders[page] == 0;
    pool->holders[page]++;
}

static void let_go(qm_page_pool *pool, int32_t page) {
    pool->holders[page]--;
    pool->free_pages += pool->holders[page] == 0;
}

static void shorten(qm_page_pool *pool, qm_page_table *table, size_t end) {
    for (; table->end > qm_max(end, table->first); table->end--) {
        let_go(pool, table->pages[table->end - 1]);
    }
    if (end == 0) {
        table->first = table->end = 0;
    }
}

static qm_status make_room(qm_page_table *table, size_t end) {
    if (end > table->room) {
        int32_t *pages = realloc(table->pages, 2 * end * sizeof *pages);
        if (pages == NULL) {
            return qm_out_of_memory();
        }
        table->pages = pages;
        table->room = 2 * end;
    }
    return QM_OK;
}

void qm_cache_slide(qm_cache *cache, qm_cache_span span) {
    for (qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        qm_page_table *table = &pool->tables[span.sequence];
        for (; table->first < qm_pool_first_visible(pool, span.first) / QM_PAGE_SIZE;
             table->first++) {
            let_go(pool, table->pages[table->first]);
        }
    }
}

static bool starts_in_shared_page(const qm_page_pool *pool, qm_cache_span span) {
    const qm_page_table *table = &pool->tables[span.sequence];
    const size_t page = span.first / QM_PAGE_SIZE;
    return page < table->end && pool->holders[table->pages[page]] > 1;
}

static size_t pages_wanted(const qm_page_pool *pool, const qm_cache_span *spans, size_t count) {
    size_t wanted = 0;
    for (const qm_cache_span *span = spans; span < spans + count; span++) {
        wanted += qm_div_up(span->end, QM_PAGE_SIZE) - pool->tables[span->sequence].end;
        wanted += starts_in_shared_page(pool, *span);
    }
    return wanted;
}

bool qm_cache_has_room(const qm_cache *cache, const qm_cache_span *spans, size_t count) {
    for (const qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        if (pages_wanted(pool, spans, count) > pool->free_pages) {
            return false;
        }
    }
    return true;
}

qm_status qm_cache_grow(qm_cache *cache, const qm_cache_span *spans, size_t count) {
    for (size_t i = 0; i < cache->pool_count; i++) {
        const qm_page_pool *pool = &cache->pools[i];
        const size_t wanted = pages_wanted(pool, spans, count);
        if (wanted > pool->free_pages) {
            QM_TRY(grow_pool(cache, i, pool->pages - pool->free_pages + wanted));
        }
    }
    return QM_OK;
}

static qm_status record_page_copy(const qm_cache *cache, size_t pool, size_t from, size_t to,
                                  qm_program *program) {
    for (const qm_layer_cache *layer = cache->layers; layer < cache->layers + cache->layer_count;
         layer++) {
        for (size_t part = 0; layer->pool == pool && part < QM_CACHE_PARTS; part++) {
            const qm_tensor source = pages_of(layer->parts[part], from, 1);
            const qm_tensor target = pages_of(layer->parts[part], to, 1);
            const qm_op copy = copy_op(&target, &source);
            QM_TRY(qm_program_add(program, &copy));
        }
    }
    return QM_OK;
}

/* Replaces a shared page in a sequence's table by a copy of it. */
static qm_status unshare(qm_cache *cache, size_t index, int32_t *page) {
    qm_page_pool *pool = &cache->pools[index];
    const int32_t copy = lowest_free_page(pool);
    qm_program *program = NULL;
    QM_TRY(qm_program_create(cache->device, &program));
    qm_status status = record_page_copy(cache, index, (size_t)*page, (size_t)copy, program);
    if (status == QM_OK) {
        status = qm_program_run(program);
    }
    qm_program_release(program);
    QM_TRY(status);
    hold(pool, copy);
    let_go(pool, *page);
    *page = copy;
    return QM_OK;
}

qm_status qm_cache_claim(qm_cache *cache, qm_cache_span span) {
    const size_t end = qm_div_up(span.end, QM_PAGE_SIZE);
    for (size_t i = 0; i < cache->pool_count; i++) {
        qm_page_pool *pool = &cache->pools[i];
        qm_page_table *table = &pool->tables[span.sequence];
        QM_TRY(make_room(table, end));
        if (starts_in_shared_page(pool, span)) {
            QM_TRY(unshare(cache, i, &table->pages[span.first / QM_PAGE_SIZE]));
        }
        for (; table->end < end; table->end++) {
            table->pages[table->end] = lowest_free_page(pool);
            hold(pool, table->pages[table->end]);
        }
    }
    return QM_OK;
}

size_t qm_cache_truncate(qm_cache *cache, uint32_t sequence, size_t length) {
    for (const qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        if (qm_pool_first_visible(pool, length) / QM_PAGE_SIZE < pool->tables[sequence].first) {
            length = 0;
        }
    }
    for (qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        shorten(pool, &pool->tables[sequence], qm_div_up(length, QM_PAGE_SIZE));
    }
    return length;
}

qm_status qm_cache_fork(qm_cache *cache, uint32_t from, uint32_t to) {
    for (qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        QM_TRY(make_room(&pool->tables[to], pool->tables[from].end));
    }
    qm_cache_truncate(cache, to, 0);
    for (qm_page_pool *pool = cache->pools; pool < cache->pools + cache->pool_count; pool++) {
        const qm_page_table *source = &pool->tables[from];
        qm_page_table *table = &pool->tables[to];
        table->first = source->first;
        for (table->end = source->first; table->end < source->end; table->end++) {
            table->pages[table->end] = source->pages[table->end];
            hold(pool, table->pages[table->end]);
        }
    }
    return QM_OK;
}
