/* A back end: one for each of the host's contexts, with its own threads and scratch. */
#include "nodes.h"
#include "tally.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_THREADS = 4, MOST_THREADS = 512, SPINS_BEFORE_YIELDING = 4096 };

typedef struct backend backend;

/* A node that qmill computes. It is the argument of the custom op that replaces the node. */
typedef struct taken_node {
    backend *owner;
    const host_tensor *node;
    const int32_t *positions;
} taken_node;

/* Memory that is kept from one graph to the next, and only grows. */
typedef struct room {
    void *memory;
    size_t bytes;
} room;

struct backend {
    host_backend outer;
    host_backend *inner;
    int threads;
    void *pool;
    int pool_threads;

    room scratch;
    room graph;
    room nodes;
    room positions;

    /* Thread 0 plans each node, then sets `planned` to tell the others that `job` is ready. */
    qm_job *job;
    _Atomic(const taken_node *) planned;
    atomic_bool failed;
};

static bool reserve(room *r, size_t bytes) {
    if (bytes > r->bytes) {
        free(r->memory);
        r->memory = aligned_alloc(QM_CACHE_LINE, qm_round_up(bytes, QM_CACHE_LINE));
        r->bytes = r->memory ? bytes : 0;
    }
    return bytes <= r->bytes;
}

static void note_failure(backend *b) {
    if (!atomic_exchange(&b->failed, true)) {
        tally_failure(qm_last_error());
    }
}

/* ggml calls this on all its threads, with a barrier before the next node. */
static void run_node(host_tensor *stand_in, int thread, int threads, void *argument) {
    const taken_node *taken = argument;
    backend *b = taken->owner;
    (void)stand_in;
    if (thread == 0) {
        if (node_prepare(taken->node, taken->positions, (uint32_t)threads, b->scratch.memory,
                         b->scratch.bytes, &b->job) != QM_OK) {
            b->job = NULL;
            note_failure(b);
        }
        atomic_store_explicit(&b->planned, taken, memory_order_release);
    }
    for (int spins = 0; atomic_load_explicit(&b->planned, memory_order_acquire) != taken; spins++) {
        if (spins > SPINS_BEFORE_YIELDING) {
            sched_yield();
        }
    }
    if (b->job != NULL && qm_job_work(b->job, (uint32_t)thread) != QM_OK) {
        note_failure(b);
    }
}

/* The state of rebuilding one graph. The layers of a model share a mask, which is read once. */
typedef struct rebuild {
    backend *owner;
    host_graph *graph;
    int32_t *free_positions;
    const host_tensor *last_mask;
    const int32_t *last_positions; /* NULL: that mask is not causal */
    tally counts;
} rebuild;

static const int32_t *positions_for(rebuild *r, int index) {
    const host_tensor *node = ggml.graph_node(r->graph, index);
    const host_tensor *mask = node->src[NODE_MASK];
    if (mask == NULL || mask != r->last_mask) {
        r->last_mask = mask;
        r->last_positions =
            node_find_positions(r->graph, index, r->free_positions) ? r->free_positions : NULL;
        r->free_positions += node->ne[2];
    }
    return r->last_positions;
}

static bool take(rebuild *r, int index, taken_node *taken) {
    const host_tensor *node = ggml.graph_node(r->graph, index);
    const bool attention = node_is_attention(node);
    if (!attention && !node_is_product(node)) {
        return false;
    }
    *taken = (taken_node){.owner = r->owner, .node = node};
    const char *refusal = packed_weights_of(node->src[NODE_WEIGHTS]) ? NULL : node_refusal(node);
    if (refusal == NULL && attention) {
        taken->positions = positions_for(r, index);
        refusal =
            taken->positions ? NULL : "its mask is not that of one sequence from the cache's start";
    }
    tally_node(&r->counts, node, refusal);
    return refusal == NULL;
}

static host_graph *rebuild_graph(backend *b, host_graph *graph, struct ggml_context *context) {
    const int count = ggml.graph_n_nodes(graph);
    host_graph *rebuilt = ggml.new_graph_custom(context, (size_t)count, false);
    rebuild r = {.owner = b, .graph = graph, .free_positions = b->positions.memory};
    for (int i = 0; i < count; i++) {
        host_tensor *node = ggml.graph_node(graph, i);
        taken_node *taken = (taken_node *)b->nodes.memory + i;
        if (take(&r, i, taken)) {
            const int64_t *ne = node->ne;
            node = ggml.custom_4d(context, node->type, ne[0], ne[1], ne[2], ne[3], NULL, 0,
                                  run_node, GGML_N_TASKS_MAX, taken);
            node->flags = taken->node->flags; /* one of them says whether to compute it at all */
        }
        ggml.graph_add_node(rebuilt, node);
    }
    tally_graph(&r.counts);
    return rebuilt;
}

static bool reserve_for(backend *b, host_graph *graph) {
    const size_t count = (size_t)ggml.graph_n_nodes(graph);
    size_t queries = 1;
    for (size_t i = 0; i < count; i++) {
        const host_tensor *node = ggml.graph_node(graph, (int)i);
        queries += node_is_attention(node) ? (size_t)node->ne[2] : 0;
    }
    size_t scratch_bytes = 0;
    return qm_job_scratch(plugin_cpu, (uint32_t)b->threads, NULL, &scratch_bytes) == QM_OK &&
           reserve(&b->scratch, scratch_bytes) && reserve(&b->nodes, count * sizeof(taken_node)) &&
           reserve(&b->positions, queries * sizeof(int32_t)) &&
           reserve(&b->graph,
                   count * ggml.tensor_overhead() + ggml.graph_overhead_custom(count, false));
}

/* Without a pool, a host that lacks OpenMP would start threads for every graph. */
static void provide_threads(backend *b) {
    if (b->threads > b->pool_threads && ggml_cpu.threadpool_new && ggml_cpu.threadpool_free &&
        ggml_cpu.set_threadpool) {
        _Alignas(max_align_t) uint8_t parameters[4096]; /* ample for ggml_threadpool_params */
        ggml.threadpool_params_init(parameters, b->threads);
        void *pool = ggml_cpu.threadpool_new(parameters);
        ggml_cpu.set_threadpool(b->inner, pool);
        if (b->pool != NULL) {
            ggml_cpu.threadpool_free(b->pool);
        }
        b->pool = pool;
        b->pool_threads = b->threads;
    }
    ggml_cpu.set_n_threads(b->inner, b->threads);
}

static enum ggml_status compute(host_backend *outer, host_graph *graph) {
    backend *b = outer->context;
    if (ggml.graph_n_nodes(graph) == 0) {
        return GGML_STATUS_SUCCESS;
    }
    if (!reserve_for(b, graph)) {
        return GGML_STATUS_ALLOC_FAILED;
    }
    provide_threads(b);
    atomic_store(&b->planned, NULL);
    atomic_store(&b->failed, false);
    const struct ggml_init_params arena = {
        .mem_size = b->graph.bytes, .mem_buffer = b->graph.memory, .no_alloc = true};
    struct ggml_context *context = ggml.init(arena);
    const enum ggml_status status =
        ggml.backend_graph_compute(b->inner, rebuild_graph(b, graph, context));
    ggml.free(context);
    return atomic_load(&b->failed) ? GGML_STATUS_FAILED : status;
}

static void destroy(host_backend *outer) {
    backend *b = outer->context;
    tally_totals();
    ggml.backend_free(b->inner);
    if (b->pool != NULL) {
        ggml_cpu.threadpool_free(b->pool);
    }
    free(b->scratch.memory);
    free(b->graph.memory);
    free(b->nodes.memory);
    free(b->positions.memory);
    free(b);
}

static const char *name_of(host_backend *outer) {
    (void)outer;
    return PLUGIN_NAME;
}

host_backend *backend_create(void) {
    static uint8_t identity[16] = "qmill back end 1";
    backend *b = calloc(1, sizeof *b);
    host_backend *inner = b ? ggml.backend_dev_init(host_cpu_device, NULL) : NULL;
    if (inner == NULL) {
        free(b);
        return NULL;
    }
    b->inner = inner;
    b->threads = (int)qm_min(DEFAULT_THREADS, qm_device_get_info(plugin_cpu)->threads);
    b->outer = (host_backend){
        .guid = &identity,
        .iface = {.get_name = name_of, .free = destroy, .graph_compute = compute},
        .device = &plugin_device,
        .context = b,
    };
    return &b->outer;
}

void backend_set_threads(host_backend *outer, int threads) {
    ((backend *)outer->context)->threads =
        threads > 0 ? (int)qm_min(threads, MOST_THREADS) : DEFAULT_THREADS;
}

void backend_set_abort_callback(host_backend *outer, bool (*callback)(void *), void *user) {
    if (ggml_cpu.set_abort_callback != NULL) {
        ggml_cpu.set_abort_callback(((backend *)outer->context)->inner, callback, user);
    }
}
