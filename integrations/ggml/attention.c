/* FLASH_ATTN_EXT. llama.cpp's cache is described to qmill as pages of one slot. */
#include "mask.h"
#include "translation.h"

#include <string.h>

enum { QUERIES, KEYS, VALUES, MASK, SINKS, SOURCES };
enum { SCALE, SLOPE, SOFT_CAP, PRECISION, OPTIONS };

/* The layers of a model share a mask or two. */
typedef struct mask_feed {
    feed base;
    const host_tensor *node; /* the last that uses it */
    mask_reader reader;
    size_t sequences; /* 0: its nodes are left to ggml */
} mask_feed;

static bool read_mask(feed *base) {
    const mask_feed *self = (mask_feed *)base;
    return mask_read(&self->reader) == self->sequences;
}

static void remember_new_cells(feed *base) {
    mask_remember(&((mask_feed *)base)->reader);
}

/* The distance between streams, in slots; 0 if that is not a whole number. */
static size_t stream_slots_of(const host_tensor *cache) {
    if (cache->ne[3] == 1) {
        return (size_t)cache->ne[1];
    }
    return cache->nb[1] > 0 && cache->nb[3] % cache->nb[1] == 0 ? cache->nb[3] / cache->nb[1] : 0;
}

static bool sees_the_same(const host_tensor *a, const host_tensor *b) {
    return a->op == b->op && a->src[MASK] == b->src[MASK] &&
           a->src[QUERIES]->ne[1] == b->src[QUERIES]->ne[1] &&
           a->src[KEYS]->ne[1] == b->src[KEYS]->ne[1] &&
           a->src[KEYS]->ne[3] == b->src[KEYS]->ne[3] &&
           stream_slots_of(a->src[KEYS]) == stream_slots_of(b->src[KEYS]);
}

static bool serves(const feed *base, const host_tensor *node) {
    return base->before_run == read_mask && sees_the_same(((const mask_feed *)base)->node, node);
}

/* The last attention with the same mask. Its keys tell the cells apart best, since in the first
 * layer a key depends only on its token and position. */
static const host_tensor *last_like(const translation *t, const host_tensor *node) {
    int index = ggml.graph_n_nodes(t->graph) - 1;
    while (!sees_the_same(ggml.graph_node(t->graph, index), node)) {
        index--;
    }
    return ggml.graph_node(t->graph, index);
}

static const host_tensor *find_store(const translation *t, const host_tensor *keys) {
    for (int i = ggml.graph_n_nodes(t->graph) - 1; i >= 0 && keys->view_src != NULL; i--) {
        const host_tensor *node = ggml.graph_node(t->graph, i);
        if (node->view_src == keys->view_src && host_op_is(node, "SET_ROWS")) {
            const host_tensor *slots = node->src[1];
            return node->nb[1] == keys->nb[1] && host_is_slot_list(slots) &&
                           slots->op == GGML_OP_NONE
                       ? node
                       : NULL;
        }
    }
    return NULL;
}

/* Finds the tensor that holds the mask's values before the graph runs. llama.cpp may fill in an F32
 * mask, which the graph casts. */
static qm_status find_mask(const translation *t, const host_tensor *mask,
                           const host_tensor **found) {
    *found = mask;
    if (mask == NULL) {
        return QM_OK;
    }
    if (is_computed_so_far(t, mask)) {
        *found = host_op_is(mask, "CPY") ? mask->src[0] : mask;
        if (is_computed_so_far(t, *found) || memcmp((*found)->ne, mask->ne, sizeof mask->ne) != 0) {
            return refuse("the graph computes its mask");
        }
    }
    qm_tensor view;
    QM_TRY(describe_tensor(*found, &view));
    const bool is_float = view.type == QM_TYPE_F32 || view.type == QM_TYPE_F16;
    return is_float && mask->ne[2] == 1 ? QM_OK : refuse("it has a mask for each head");
}

/* A first reading, into one list, counts the sequences. */
static qm_status add_mask_feed(translation *t, const host_tensor *node, mask_feed **made) {
    const host_tensor *last = last_like(t, node);
    const host_tensor *keys = last->src[KEYS];
    mask_reader reader = {keys, stream_slots_of(keys), (size_t)node->src[QUERIES]->ne[1],
                          .store = find_store(t, keys), .most_sequences = 1};
    const size_t tokens = reader.tokens * (size_t)keys->ne[3];
    const size_t list_bytes = mask_list_length(&reader) * sizeof *reader.lists;
    QM_TRY(find_mask(t, node->src[MASK], &reader.mask));
    QM_TRY(plan_allocate(t->plan, POSITION_ROWS * tokens * sizeof *reader.positions,
                         &reader.positions));
    QM_TRY(plan_allocate(t->plan, tokens * sizeof *reader.places, &reader.places));
    QM_TRY(plan_allocate(t->plan, (size_t)keys->ne[1] * sizeof *reader.cells, &reader.cells));
    QM_TRY(plan_allocate(t->plan, list_bytes, &reader.lists));
    const size_t sequences = mask_read(&reader);
    if (sequences > 1) {
        reader.most_sequences = sequences;
        QM_TRY(plan_allocate(t->plan, sequences * list_bytes, &reader.lists));
    }
    QM_TRY(add_feed(t, sizeof **made, read_mask, made));
    (*made)->base.after_run = sequences > 0 ? remember_new_cells : NULL;
    (*made)->node = last;
    (*made)->reader = reader;
    (*made)->sequences = sequences;
    return QM_OK;
}

static qm_status view_mask(translation *t, const host_tensor *node, qm_tensor *positions,
                           qm_tensor *lists) {
    mask_feed *self = (mask_feed *)find_feed(t, serves, node);
    QM_TRY(self ? QM_OK : add_mask_feed(t, node, &self));
    if (self->sequences == 0) {
        return refuse("its mask adds to the scores, or hides everything from a token");
    }
    *positions = qm_tensor_view(NULL, 0, QM_TYPE_I32, (uint64_t)(node->ne[2] * node->ne[3]),
                                POSITION_ROWS, 1);
    *lists =
        qm_tensor_view(NULL, 0, QM_TYPE_I32, mask_list_length(&self->reader), self->sequences, 1);
    QM_TRY(plan_locate(t->plan, self->reader.positions, NULL, positions));
    return plan_locate(t->plan, self->reader.lists, NULL, lists);
}

static void make_pages(qm_tensor *cache, size_t stream_slots) {
    cache->shape[3] = (cache->shape[3] - 1) * stream_slots + cache->shape[1];
    cache->stride[3] = cache->stride[1];
    cache->shape[1] = 1;
}

qm_status translate_attention(translation *t, const host_tensor *node) {
    const size_t stream_slots = stream_slots_of(node->src[KEYS]);
    QM_TRY(check_known(node, SOURCES, OPTIONS));
    if (float_option(node, SCALE) == 0 || float_option(node, SLOPE) != 0) {
        return refuse("it has ALiBi, or a scale of zero");
    }
    if (stream_slots == 0 || stream_slots != stream_slots_of(node->src[VALUES]) ||
        node->src[KEYS]->ne[3] != node->ne[3] || node->src[VALUES]->ne[3] != node->ne[3]) {
        return refuse("its sequences do not each have evenly spaced keys and values");
    }
    qm_tensor in[3];
    qm_tensor positions;
    qm_tensor sinks;
    qm_tensor lists;
    qm_tensor out;
    QM_TRY(view_operands(t, node, QM_COUNT(in), in, &out));
    QM_TRY(node->src[SINKS] ? view_tensor(t, node->src[SINKS], &sinks) : QM_OK);

    /* ggml's queries are [size, tokens, heads, streams]. */
    const qm_tensor by_head = in[QUERIES];
    for (size_t d = 1; d <= 2; d++) {
        in[QUERIES].shape[d] = by_head.shape[3 - d];
        in[QUERIES].stride[d] = by_head.stride[3 - d];
    }
    QM_TRY(join_sequences(&in[QUERIES]));
    QM_TRY(join_sequences(&out));
    make_pages(&in[KEYS], stream_slots);
    make_pages(&in[VALUES], stream_slots);
    QM_TRY(view_mask(t, node, &positions, &lists));
    return emit_op(t, (qm_op){
                          .kind = QM_OP_ATTENTION,
                          .out = &out,
                          .in = {&in[QUERIES], &in[KEYS], &in[VALUES], &positions,
                                 node->src[SINKS] ? &sinks : NULL, &lists},
                          .scale = float_option(node, SCALE),
                          .soft_cap = float_option(node, SOFT_CAP),
                      });
}
