/* What a context remembers of its sequences: keys and values, in pages of QM_PAGE_SIZE positions,
 * and the states of recurrent layers.
 *
 * Layers with the same window keep the same positions, so they make one pool and share its page
 * numbers. A page that several sequences hold is copied when one of them writes to it. */
#ifndef QM_MODEL_DECODER_CACHE_H
#define QM_MODEL_DECODER_CACHE_H

#include "model/arch/shared/config.h"
#include "model/decoder/states.h"

#include <qmill/model.h>

/* The pages that one sequence holds in a pool. */
typedef struct qm_page_table {
    int32_t *pages; /* by position / QM_PAGE_SIZE, valid from `first` up to `end` */
    size_t first;   /* those before it have fallen out of the window */
    size_t end;
    size_t room;
} qm_page_table;

typedef struct qm_kv_pool {
    qm_page_pool memory;
    uint32_t window;       /* 0 if its layers see every position */
    qm_page_table *tables; /* one for each sequence */
} qm_kv_pool;

/* A layer that attends has keys and values, and a recurrent one has one or both of the states. */
typedef struct qm_layer_cache {
    qm_tensor keys; /* [size, QM_PAGE_SIZE, KV heads, pages] */
    qm_tensor values;
    size_t pool;

    qm_tensor past_inputs; /* of its convolution: [channels, taps - 1, 1, slots] */
    qm_tensor delta_state; /* [size, size, heads, slots] */
} qm_layer_cache;

typedef struct qm_cache {
    qm_device *device;
    size_t sequences;
    qm_layer_cache *layers;
    size_t pool_count;
    qm_kv_pool *pools;
    qm_states states;
} qm_cache;

/* The options have their defaults filled in. Release the cache after a failure too. */
qm_status qm_cache_create(qm_cache *cache, qm_device *device, const qm_config *config,
                          const qm_context_options *options);
void qm_cache_release(qm_cache *cache);

/* Frees the pages that a sequence no longer sees from the span's first position on. */
void qm_cache_slide(qm_cache *cache, qm_cache_span span);

/* Whether there are free pages enough for the spans. If not, growing gives layers new buffers. */
bool qm_cache_has_room(const qm_cache *cache, const qm_cache_span *spans, size_t count);
qm_status qm_cache_grow(qm_cache *cache, const qm_cache_span *spans, size_t count);

/* Gives the spans of a pass, for which there is room, pages that no other sequence holds. */
qm_status qm_cache_claim(qm_cache *cache, const qm_cache_span *spans, size_t count);

/* How many of its first `length` positions a sequence can go on from. That is fewer if no recurrent
 * state was kept there, and none if the next position needs some that have left a window. */
size_t qm_cache_kept_length(const qm_cache *cache, uint32_t sequence, size_t length);

/* Keeps that many positions, and returns their number. */
size_t qm_cache_truncate(qm_cache *cache, uint32_t sequence, size_t length);

/* `to` gives up its own pages, and shares those of `from`. After a failure it is as it was. */
qm_status qm_cache_fork(qm_cache *cache, uint32_t from, uint32_t to);

/* The first position that a token sees, in the layers of a pool. */
static inline size_t qm_pool_first_visible(const qm_kv_pool *pool, size_t position) {
    return pool->window != 0 && position >= pool->window ? position + 1 - pool->window : 0;
}

#endif
