/* The executor: one back end for each of the host's contexts, with its own plans and scratch. */
#include "plan_cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_THREADS = 4, MOST_THREADS = 512 };

/* Where attention gathers a chunk of scattered keys and values, at their largest. */
enum { GATHERING_BYTES = 2 * QM_PAGE_SIZE * QM_MAX_HEAD_SIZE * sizeof(float) };

/* Memory that is kept from one graph to the next, and only grows. */
typedef struct room {
    void *memory;
    size_t bytes;
} room;

typedef struct backend {
    host_backend outer;
    host_backend *inner;
    int threads;

    /* Only for the device QMILL, to which the host gives no pool. */
    bool needs_pool;
    void *pool;
    int pool_threads;

    plan_cache plans;
    room scratch;
    room graph;
    atomic_bool failed;
} backend;

static qm_status reserve(room *r, size_t bytes) {
    if (bytes > r->bytes) {
        free(r->memory);
        r->memory = aligned_alloc(QM_CACHE_LINE, qm_round_up(bytes, QM_CACHE_LINE));
        r->bytes = r->memory ? bytes : 0;
    }
    return bytes <= r->bytes ? QM_OK : qm_out_of_memory();
}

/* ggml calls this on all its threads, with a barrier before the next node. OpenMP may give it fewer
 * than it asked for, which a job without tasks allows. */
static void run_stage(host_tensor *stand_in, int thread, int threads, void *argument) {
    const stage *s = argument;
    (void)stand_in;
    if (s->program == NULL) {
        transpose_share(&s->transposition, (size_t)thread, (size_t)threads);
    } else if (thread < s->runner->threads && qm_job_work(s->job, (uint32_t)thread) != QM_OK &&
               !atomic_exchange(&s->runner->failed, true)) {
        tally_failure(qm_last_error());
    }
}

static qm_status add_stages(backend *b, const plan *p, struct ggml_context *context,
                            host_graph *graph) {
    for (stage *s = p->stages; s != NULL; s = s->next) {
        host_tensor *node = s->node;
        if (node == NULL) {
            s->runner = b;
            QM_TRY(s->program ? qm_program_prepare(s->program, b->scratch.memory, &s->job) : QM_OK);
            node = ggml.custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, run_stage,
                                  GGML_N_TASKS_MAX, s);
            node->flags = GGML_TENSOR_FLAG_COMPUTE;
        }
        ggml.graph_add_node(graph, node);
    }
    return QM_OK;
}

static enum ggml_status run_plan(backend *b, const plan *p) {
    const struct ggml_init_params arena = {
        .mem_size = b->graph.bytes, .mem_buffer = b->graph.memory, .no_alloc = true};
    struct ggml_context *context = ggml.init(arena);
    host_graph *graph = ggml.new_graph_custom(context, p->stage_count, false);
    atomic_store(&b->failed, add_stages(b, p, context, graph) != QM_OK);
    const enum ggml_status status =
        atomic_load(&b->failed) ? GGML_STATUS_FAILED : ggml.backend_graph_compute(b->inner, graph);
    ggml.free(context);
    return atomic_load(&b->failed) ? GGML_STATUS_FAILED : status;
}

/* Without a pool, a host that lacks OpenMP would start threads for every graph. */
static void provide_pool(backend *b) {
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
}

static qm_status prepare(backend *b, host_graph *graph, plan **found) {
    size_t scratch_bytes = 0;
    QM_TRY(qm_job_scratch(plugin_cpu, (uint32_t)b->threads, NULL, &scratch_bytes));
    scratch_bytes += (size_t)b->threads * GATHERING_BYTES;
    QM_TRY(reserve(&b->scratch, scratch_bytes));
    QM_TRY(plan_cache_find(&b->plans, graph, (uint32_t)b->threads, scratch_bytes, found));
    const size_t count = (*found)->stage_count;
    return reserve(&b->graph,
                   count * ggml.tensor_overhead() + ggml.graph_overhead_custom(count, false));
}

static enum ggml_status compute(host_backend *outer, host_graph *graph) {
    backend *b = (backend *)outer;
    plan *p = NULL;
    plugin_answer_launcher();
    if (prepare(b, graph, &p) != QM_OK) {
        tally_failure(qm_last_error());
        return GGML_STATUS_ALLOC_FAILED;
    }
    if (b->needs_pool) {
        provide_pool(b);
    }
    const enum ggml_status status = p->stages ? run_plan(b, p) : GGML_STATUS_SUCCESS;
    for (feed *f = p->feeds; f != NULL && status == GGML_STATUS_SUCCESS; f = f->next) {
        if (f->after_run != NULL) {
            f->after_run(f);
        }
    }
    tally_run(&p->counts);
    return status;
}

static void destroy(host_backend *outer) {
    backend *b = (backend *)outer;
    if (b->plans.uses > 0) {
        tally_totals();
    }
    plan_cache_clear(&b->plans);
    ggml.backend_free(b->inner);
    if (b->pool != NULL) {
        ggml_cpu.threadpool_free(b->pool);
    }
    free(b->scratch.memory);
    free(b->graph.memory);
    free(b);
}

/* The copy has the inner back end's identity and context. So the host's calls that set a thread
 * pool or a callback reach that one. */
host_backend *backend_in_place_of(host_backend *inner) {
    backend *b = inner ? calloc(1, sizeof *b) : NULL;
    if (b == NULL) {
        ggml.backend_free(inner);
        return NULL;
    }
    b->inner = inner;
    b->threads = DEFAULT_THREADS;
    b->outer = *inner;
    b->outer.iface.free = destroy;
    b->outer.iface.graph_compute = compute;
    /* Later versions pass a further argument. */
    memcpy(&b->outer.iface.graph_optimize, &(void *){(void *)gather_products}, sizeof(void *));
    return &b->outer;
}

static const char *name_of(host_backend *outer) {
    (void)outer;
    return PLUGIN_NAME;
}

host_backend *backend_of_device(host_backend *inner) {
    static uint8_t identity[16] = "qmill back end 1";
    host_backend *outer = backend_in_place_of(inner);
    if (outer != NULL) {
        ((backend *)outer)->needs_pool = true;
        outer->guid = &identity;
        outer->iface.get_name = name_of;
        outer->device = &plugin_device;
        backend_set_threads(outer,
                            (int)qm_min(DEFAULT_THREADS, qm_device_get_info(plugin_cpu)->threads));
    }
    return outer;
}

/* The host may have made a CPU back end before the plugin took that device over. */
void backend_set_threads(host_backend *any, int threads) {
    if (any->iface.free != destroy) {
        ggml_cpu.set_n_threads(any, threads);
        return;
    }
    backend *b = (backend *)any;
    b->threads = threads > 0 ? (int)qm_min((size_t)threads, MOST_THREADS) : DEFAULT_THREADS;
    ggml_cpu.set_n_threads(b->inner, b->threads);
}

void backend_set_abort_callback(host_backend *outer, bool (*callback)(void *), void *user) {
    if (ggml_cpu.set_abort_callback != NULL) {
        ggml_cpu.set_abort_callback(((backend *)outer)->inner, callback, user);
    }
}
