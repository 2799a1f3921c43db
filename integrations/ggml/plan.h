/* What a graph is translated into. It holds for any graph with the same tensors at the same
 * addresses, once its feeds have read that run's inputs. */
#ifndef QM_GGML_PLAN_H
#define QM_GGML_PLAN_H

#include "tally.h"
#include "transposition.h"

/* One node of the graph that ggml is given: ggml's own node, a program, or a transposition. */
typedef struct stage {
    host_tensor *node;
    qm_program *program;
    transposition transposition;
    struct stage *next;

    /* For the back end. */
    qm_job *job;
    struct backend *runner;
} stage;

/* Turns some of a graph's inputs into the form that qmill's ops take. It starts a larger struct. */
typedef struct feed {
    bool (*before_run)(struct feed *self); /* false: the plan does not suit these inputs */
    void (*after_run)(struct feed *self);  /* optional */
    struct feed *next;
} feed;

typedef struct plan {
    uint32_t threads;
    size_t scratch_bytes;

    stage *stages;
    size_t stage_count;
    feed *feeds;
    tally counts;

    struct plan_region *regions;
    size_t own_bytes;
} plan;

/* Zeroed, and freed with the plan. */
qm_status plan_allocate(plan *p, size_t bytes, void *address_of_pointer);

/* Sets a view's buffer and offset, for an address in the plan's memory or in a host's buffer. */
qm_status plan_locate(plan *p, const void *address, host_buffer *buffer, qm_tensor *view);

void plan_release(plan *p);

/* translate.c. Fills in a plan that has only its threads and scratch. Release it after a failure
 * too. */
qm_status plan_translate(plan *p, host_graph *graph);

#endif
