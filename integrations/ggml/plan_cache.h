/* The plans of a back end's latest graphs. */
#ifndef QM_GGML_PLAN_CACHE_H
#define QM_GGML_PLAN_CACHE_H

#include "plan.h"

/* Speculation goes through several batch sizes. */
enum { KEPT_PLANS = 8 };

/* All that a plan takes from its graph, as bytes. */
typedef struct signature {
    uint8_t *bytes;
    size_t length;
    size_t room;
} signature;

typedef struct kept_plan {
    plan plan;
    signature signature;
    uint64_t last_use;
} kept_plan;

typedef struct plan_cache {
    kept_plan kept[KEPT_PLANS];
    signature latest;
    uint64_t uses;
} plan_cache;

/* Finds or makes a plan, whose feeds have read the graph's inputs. It lasts until the next call. */
qm_status plan_cache_find(plan_cache *cache, host_graph *graph, uint32_t threads,
                          size_t scratch_bytes, plan **found);

void plan_cache_clear(plan_cache *cache);

#endif
