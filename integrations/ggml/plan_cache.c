#include "plan_cache.h"

#include "weights.h"

#include <stdlib.h>
#include <string.h>

/* A plan that takes more is for a batch so large that making it again costs nothing. */
enum { MOST_KEPT_BYTES = 4 << 20 };

/* A node counts with all its fields before its name. A source, which may be outside the graph,
 * counts with its type, shape and address. */
enum {
    NODE_BYTES = offsetof(host_tensor, name),
    SHAPE_BYTES = offsetof(host_tensor, op),
    MOST_BYTES_FOR_NODE =
        sizeof(void *) + NODE_BYTES + GGML_MAX_SRC * (SHAPE_BYTES + sizeof(void *)),
};

static inline void append(signature *s, const void *bytes, size_t count) {
    memcpy(s->bytes + s->length, bytes, count);
    s->length += count;
}

static qm_status sign(signature *s, host_graph *graph, uint32_t threads) {
    const uint64_t circumstances[] = {threads, weights_version()};
    const int count = ggml.graph_n_nodes(graph);
    const size_t room = sizeof circumstances + (size_t)count * MOST_BYTES_FOR_NODE;
    if (room > s->room) {
        free(s->bytes);
        s->bytes = malloc(room);
        s->room = s->bytes ? room : 0;
    }
    s->length = 0;
    QM_TRY(s->bytes ? QM_OK : qm_out_of_memory());
    append(s, circumstances, sizeof circumstances);
    for (int i = 0; i < count; i++) {
        const host_tensor *node = ggml.graph_node(graph, i);
        append(s, &node, sizeof(void *));
        append(s, node, NODE_BYTES);
        for (size_t j = 0; j < GGML_MAX_SRC; j++) {
            if (node->src[j] != NULL) {
                append(s, node->src[j], SHAPE_BYTES);
                append(s, &node->src[j]->data, sizeof(void *));
            }
        }
    }
    return QM_OK;
}

static void forget(kept_plan *entry) {
    plan_release(&entry->plan);
    entry->signature.length = 0;
    entry->last_use = 0;
}

static bool has_signature(const kept_plan *entry, const signature *s) {
    return entry->signature.length == s->length &&
           memcmp(entry->signature.bytes, s->bytes, s->length) == 0;
}

static bool read_inputs(const plan *p) {
    bool suits = true;
    for (feed *f = p->feeds; f != NULL && suits; f = f->next) {
        suits = f->before_run(f);
    }
    return suits;
}

static kept_plan *make_room(plan_cache *cache) {
    kept_plan *oldest = cache->kept;
    for (kept_plan *entry = cache->kept; entry < cache->kept + KEPT_PLANS; entry++) {
        if (entry->plan.own_bytes > MOST_KEPT_BYTES) {
            forget(entry);
        }
        oldest = entry->last_use < oldest->last_use ? entry : oldest;
    }
    forget(oldest);
    return oldest;
}

static kept_plan *look_up(plan_cache *cache) {
    for (kept_plan *entry = cache->kept; entry < cache->kept + KEPT_PLANS; entry++) {
        if (has_signature(entry, &cache->latest) && read_inputs(&entry->plan)) {
            return entry;
        }
    }
    return NULL;
}

/* Translating may unpack weights, or learn the order of some cells, and so make its own plan stale.
 * So a new plan is looked up like any other. */
qm_status plan_cache_find(plan_cache *cache, host_graph *graph, uint32_t threads,
                          size_t scratch_bytes, plan **found) {
    for (;;) {
        QM_TRY(sign(&cache->latest, graph, threads));
        kept_plan *entry = look_up(cache);
        if (entry != NULL) {
            entry->last_use = ++cache->uses;
            *found = &entry->plan;
            return QM_OK;
        }
        entry = make_room(cache);
        entry->plan = (plan){threads, scratch_bytes};
        QM_TRY(plan_translate(&entry->plan, graph));
        const signature spare = entry->signature;
        entry->signature = cache->latest;
        cache->latest = spare;
    }
}

void plan_cache_clear(plan_cache *cache) {
    for (kept_plan *entry = cache->kept; entry < cache->kept + KEPT_PLANS; entry++) {
        plan_release(&entry->plan);
        free(entry->signature.bytes);
    }
    free(cache->latest.bytes);
}
