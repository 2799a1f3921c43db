/* The walk through a graph. */
#include "translation.h"
#include "weights.h"

#include <string.h>

/* The host can abort only between stages, so a long program ends before its next norm. */
enum { LONG_PROGRAM = 64 };

static const struct {
    const char *op;
    translator *translate; /* NULL: ggml always computes it */
    bool is_heavy;
} translators[] = {
    {"MUL_MAT", translate_product, true},
    {"MUL_MAT_ID", translate_product, true},
    {"FLASH_ATTN_EXT", translate_attention, true},
    {"GATED_DELTA_NET", translate_delta_rule, true},
    {"SSM_SCAN", NULL, true},
    {"RWKV_WKV6", NULL, true},
    {"RWKV_WKV7", NULL, true},
    {"GATED_LINEAR_ATTN", NULL, true},
    {"SSM_CONV", translate_convolution},
    {"RMS_NORM", translate_norm},
    {"ROPE", translate_rope},
    {"ADD", translate_add},
    {"ADD_ID", translate_add},
    {"MUL", translate_multiply},
    {"SCALE", translate_scale},
    {"UNARY", translate_activation},
    {"GLU", translate_gated_unit},
    {"GET_ROWS", translate_get_rows},
    {"SET_ROWS", translate_set_rows},
    {"CPY", translate_copy},
    {"CONT", translate_copy},
};

static qm_status add_stage(translation *t, stage contents) {
    stage *made = NULL;
    QM_TRY(plan_allocate(t->plan, sizeof *made, &made));
    *made = contents;
    *(t->last_stage ? &t->last_stage->next : &t->plan->stages) = made;
    t->last_stage = made;
    t->plan->stage_count++;
    return QM_OK;
}

qm_status emit_op(translation *t, qm_op op) {
    op.size = sizeof op;
    qm_program *program = t->last_stage ? t->last_stage->program : NULL;
    if (program != NULL &&
        (op.kind != QM_OP_RMS_NORM || qm_program_length(program) < LONG_PROGRAM)) {
        return qm_program_add(program, &op);
    }
    QM_TRY(qm_job_program_create(plugin_cpu, t->plan->threads, t->plan->scratch_bytes, &program));
    qm_status status = qm_program_add(program, &op);
    status = status == QM_OK ? add_stage(t, (stage){.program = program}) : status;
    if (status != QM_OK) {
        qm_program_release(program);
    }
    return status;
}

qm_status emit_transposition(translation *t, transposition work) {
    if (work.rows % 4 != 0) {
        return refuse("its size is not a multiple of 4");
    }
    return add_stage(t, (stage){.transposition = work});
}

feed *find_feed(const translation *t, bool (*serves)(const feed *, const host_tensor *),
                const host_tensor *tensor) {
    feed *found = t->plan->feeds;
    while (found != NULL && !serves(found, tensor)) {
        found = found->next;
    }
    return found;
}

qm_status add_feed(translation *t, size_t bytes, bool (*before_run)(feed *),
                   void *address_of_pointer) {
    feed *made = NULL;
    QM_TRY(plan_allocate(t->plan, bytes, &made));
    *made = (feed){before_run, .next = t->plan->feeds};
    t->plan->feeds = made;
    memcpy(address_of_pointer, &made, sizeof(void *));
    return QM_OK;
}

static qm_status leave_to_ggml(translation *t, host_tensor *node) {
    for (size_t i = 0; i < GGML_MAX_SRC; i++) {
        unpack_weights(node->src[i]);
    }
    return add_stage(t, (stage){.node = node});
}

static qm_status translate_node(translation *t, host_tensor *node) {
    size_t i = 0;
    while (i < QM_COUNT(translators) && !host_op_is(node, translators[i].op)) {
        i++;
    }
    const bool is_known = i < QM_COUNT(translators);
    const bool is_attention = host_op_is(node, "SOFT_MAX") && node->src[1] != NULL;
    const qm_status status = is_known && translators[i].translate
                                 ? translators[i].translate(t, node)
                                 : refuse(is_attention ? "qmill takes attention only with -fa on"
                                                       : "qmill has no such op");
    QM_TRY(status == QM_ERR_MEMORY ? status : QM_OK);
    tally_node(&t->plan->counts, node, status == QM_OK ? NULL : qm_last_error(),
               is_attention || (is_known && translators[i].is_heavy));
    return status == QM_OK ? QM_OK : leave_to_ggml(t, node);
}

static qm_status translate_nodes(plan *p, host_graph *graph) {
    translation t = {p, graph};
    for (; t.index < ggml.graph_n_nodes(graph); t.index++) {
        host_tensor *node = ggml.graph_node(graph, t.index);
        if (host_is_view(node) || ggml.nbytes(node) == 0) {
            continue;
        }
        QM_TRY(node->flags & GGML_TENSOR_FLAG_COMPUTE ? translate_node(&t, node)
                                                      : add_stage(&t, (stage){.node = node}));
    }
    /* A graph that gives no logits skips some matrices. */
    if (t.index > 0 && ggml.nbytes(ggml.graph_node(graph, t.index - 1)) > 0) {
        tally_graph(&p->counts);
    }
    return QM_OK;
}

qm_status plan_translate(plan *p, host_graph *graph) {
    lock_weights();
    const qm_status status = translate_nodes(p, graph);
    unlock_weights();
    return status;
}
