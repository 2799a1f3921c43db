/* The KV cache of a context's sequences, in pages of QM_PAGE_SIZE positions.
 *
 * Layers with the same window keep the same positions, so they make one pool and share its page
 * numbers: page n of a pool is page n in the keys and in the values of each of its layers. A page
 * that several sequences hold is copied when one of them writes to it. */
#ifndef QM_MODEL_DECODER_CACHE_H
#define QM_MODEL_DECODER_CACHE_H

#include "model/arch/shared/config.h"

#include <qmill/model.h>

/* The pages that one sequence holds in a pool. */
typedef struct qm_page_table {
    int32_t *pages; /* by position / QM_PAGE_SIZE, valid from `first` up to `end` */
    size_t first;   /* those before it have fallen out of the window */
    size_t end;
    size_t room;
} qm_page_table;

typedef struct qm_page_pool {
    uint32_t window;   /* 0 if its layers see every position */
    size_t pages;      /* that its layers have memory for */
    size_t most_pages; /* that all the sequences could ever hold at once */
    size_t free_pages;
    uint32_t *holders;     /* for each page, how many sequences hold it */
    qm_page_table *tables; /* one for each sequence */
} qm_page_pool;

/* Each is [size, QM_PAGE_SIZE, KV heads, pages], in a buffer of its own. */
enum { QM_KEYS, QM_VALUES, QM_CACHE_PARTS };

typedef struct qm_layer_cache {
    qm_tensor parts[QM_CACHE_PARTS];
    size_t pool;
} qm_layer_cache;

typedef struct qm_cache {
    qm_device *device;
    size_t sequences;
    size_t layer_count;
    qm_layer_cache *layers;
    size_t pool_count;
    qm_page_pool *pools;
} qm_cache;

/* The positions of a sequence that one pass adds. */
typedef struct qm_cache_span {
    uint32_t sequence;
    size_t first;
    size_t end;
} qm_cache_span;

/* The options have their defaults filled in. Release the cache after a failure too. */
qm_status qm_cache_create(qm_cache *cache, qm_device *device, const qm_config *config,
                          const qm_context_options *options);
void qm_cache_release(qm_cache *cache);

/* Frees the pages that a sequence no longer sees from the span's first position on. */
void qm_cache_slide(qm_cache *cache, qm_cache_span span);

/* Whether there are free pages enough for the spans. If not, growing gives layers new buffers. */
bool qm_cache_has_room(const qm_cache *cache, const qm_cache_span *spans, size_t count);
qm_status qm_cache_grow(qm_cache *cache, const qm_cache_span *spans, size_t count);

/* Gives a span, for which there is room, pages that no other sequence holds. */
qm_status qm_cache_claim(qm_cache *cache, qm_cache_span span);

/* Keeps the first `length` positions, and returns that number. If the next position would need some
 * that have fallen out of a window, it keeps none and returns 0. */
size_t qm_cache_truncate(qm_cache *cache, uint32_t sequence, size_t length);

/* `to` gives up its own pages, and shares those of `from`. After a failure it is as it was. */
qm_status qm_cache_fork(qm_cache *cache, uint32_t from, uint32_t to);

/* The first position that a token sees, in the layers of a pool. */
static inline size_t qm_pool_first_visible(const qm_page_pool *pool, size_t position) {
    return pool->window != 0 && position >= pool->window ? position + 1 - pool->window : 0;
}

#endif
