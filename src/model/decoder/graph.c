/* The decoder as a program of ops. */
#include "base/common.h"
#include "model/decoder/decoder.h"

#include <math.h>
#include <stdio.h>

/* Once an op has failed the rest are dropped, so that the recording reads as the model does. */
typedef struct recorder {
    const qm_model *model;
    const qm_config *config;
    const qm_workspace *workspace;
    qm_program *program;
    qm_status status;
    char prefix[16];

    /* The tokens of the batch that are still being worked on. */
    size_t first;
    size_t count;
} recorder;

static void record(recorder *r, const char *name, qm_op op) {
    char label[48];
    snprintf(label, sizeof label, "%s%s", r->prefix, name);
    op.size = sizeof op;
    op.label = label;
    if (r->status == QM_OK) {
        r->status = qm_program_add(r->program, &op);
    }
}

/* An activation, as [its width, tokens]. */
static qm_tensor rows_of(const recorder *r, qm_activation which) {
    qm_tensor view = r->workspace->activations[which];
    view.offset += r->first * view.stride[1];
    view.shape[1] = r->count;
    return view;
}

/* The same as [width / parts, parts, tokens]: heads, or the slots of experts. */
static qm_tensor parts_of(const recorder *r, qm_activation which, size_t parts) {
    const qm_tensor rows = rows_of(r, which);
    return qm_tensor_view(rows.buffer, rows.offset, rows.type, rows.shape[0] / parts, parts,
                          r->count);
}

/* An activation of one number for each token, as one row. */
static qm_tensor list_of(const recorder *r, qm_activation which) {
    const qm_tensor rows = rows_of(r, which);
    return qm_tensor_view(rows.buffer, rows.offset, rows.type, r->count, 1, 1);
}

/* Part 0 is a layer's keys, and part 1 its values. */
static qm_tensor cache_of(const recorder *r, size_t layer, size_t part) {
    qm_tensor view = qm_tensor_view(r->workspace->cache, 0, QM_TYPE_F16, r->config->head_size,
                                    r->workspace->capacity, r->config->kv_heads);
    view.offset = (2 * layer + part) * view.stride[3];
    return view;
}

static void norm(recorder *r, const char *name, qm_tensor out, qm_tensor x, const qm_tensor *gain) {
    record(
        r, name,
        (qm_op){
            .kind = QM_OP_RMS_NORM, .out = &out, .in = {&x, gain}, .epsilon = r->config->epsilon});
}

static void multiply(recorder *r, const char *name, qm_tensor out, const qm_linear *linear,
                     qm_tensor x) {
    record(r, name, (qm_op){.kind = QM_OP_MATMUL, .out = &out, .in = {&linear->weights, &x}});
}

static void add_to(recorder *r, const char *name, qm_tensor sum, qm_tensor term) {
    if (term.buffer != NULL) {
        record(r, name, (qm_op){.kind = QM_OP_ADD, .out = &sum, .in = {&sum, &term}});
    }
}

/* The norm and the rotation of queries or keys. */
static void place_heads(recorder *r, const char *norm_name, const char *rope_name, qm_tensor heads,
                        const qm_tensor *gain) {
    const qm_tensor positions = list_of(r, QM_ACT_POSITIONS);
    if (gain->buffer != NULL) {
        norm(r, norm_name, heads, heads, gain);
    }
    record(r, rope_name,
           (qm_op){
               .kind = QM_OP_ROPE,
               .out = &heads,
               .in = {&heads, &positions, &r->model->frequencies},
               .scale = (float)r->config->rope.magnitude,
               .rope_style = r->config->architecture->rope_style,
           });
}

static void store(recorder *r, const char *name, qm_tensor cache, qm_tensor heads) {
    const qm_tensor positions = list_of(r, QM_ACT_POSITIONS);
    record(r, name, (qm_op){.kind = QM_OP_SET_ROWS, .out = &cache, .in = {&heads, &positions}});
}

/* Matmuls of one input are recorded together, so that they can share its quantization. */
static void fill_cache(recorder *r, size_t index, bool with_queries) {
    const qm_layer *layer = &r->model->layers[index];
    const qm_tensor normed = rows_of(r, QM_ACT_NORMED);
    const qm_tensor keys = parts_of(r, QM_ACT_KEYS, r->config->kv_heads);
    norm(r, "attn_norm", normed, rows_of(r, QM_ACT_RESIDUAL), &layer->attention_norm);
    if (with_queries) {
        multiply(r, "attn_q", rows_of(r, QM_ACT_QUERIES), &layer->query, normed);
    }
    multiply(r, "attn_k", rows_of(r, QM_ACT_KEYS), &layer->key, normed);
    multiply(r, "attn_v", rows_of(r, QM_ACT_VALUES), &layer->value, normed);
    add_to(r, "attn_k_bias", rows_of(r, QM_ACT_KEYS), layer->key.bias);
    add_to(r, "attn_v_bias", rows_of(r, QM_ACT_VALUES), layer->value.bias);
    place_heads(r, "attn_k_norm", "rope_k", keys, &layer->key_norm);
    store(r, "cache_k", cache_of(r, index, 0), keys);
    store(r, "cache_v", cache_of(r, index, 1), parts_of(r, QM_ACT_VALUES, r->config->kv_heads));
}

static void attend(recorder *r, size_t index) {
    const qm_layer *layer = &r->model->layers[index];
    const qm_tensor queries = parts_of(r, QM_ACT_QUERIES, r->config->heads);
    const qm_tensor attended = parts_of(r, QM_ACT_ATTENDED, r->config->heads);
    const qm_tensor keys = cache_of(r, index, 0);
    const qm_tensor values = cache_of(r, index, 1);
    const qm_tensor positions = list_of(r, QM_ACT_POSITIONS);
    const qm_tensor update = rows_of(r, QM_ACT_UPDATE);
    add_to(r, "attn_q_bias", rows_of(r, QM_ACT_QUERIES), layer->query.bias);
    place_heads(r, "attn_q_norm", "rope_q", queries, &layer->query_norm);
    record(r, "attention",
           (qm_op){
               .kind = QM_OP_ATTENTION,
               .out = &attended,
               .in = {&queries, &keys, &values, &positions},
               .scale = 1 / sqrtf((float)r->config->head_size),
           });
    multiply(r, "attn_output", update, &layer->attention_output, rows_of(r, QM_ACT_ATTENDED));
    add_to(r, "attn_output_bias", update, layer->attention_output.bias);
    add_to(r, "attn_residual", rows_of(r, QM_ACT_RESIDUAL), update);
}

static void activate(recorder *r, qm_tensor gate, qm_tensor up) {
    record(r, "ffn_swiglu", (qm_op){.kind = QM_OP_SWIGLU, .out = &gate, .in = {&gate, &up}});
}

static void dense_ffn(recorder *r, const qm_layer *layer) {
    const qm_tensor normed = rows_of(r, QM_ACT_NORMED);
    const qm_tensor gate = rows_of(r, QM_ACT_GATE);
    const qm_tensor up = rows_of(r, QM_ACT_UP);
    const qm_tensor update = rows_of(r, QM_ACT_UPDATE);
    multiply(r, "ffn_gate", gate, &layer->gate, normed);
    multiply(r, "ffn_up", up, &layer->up, normed);
    add_to(r, "ffn_gate_bias", gate, layer->gate.bias);
    add_to(r, "ffn_up_bias", up, layer->up.bias);
    activate(r, gate, up);
    multiply(r, "ffn_down", update, &layer->down, gate);
    add_to(r, "ffn_down_bias", update, layer->down.bias);
}

static void multiply_chosen(recorder *r, const char *name, qm_tensor out, const qm_linear *experts,
                            qm_tensor x) {
    const qm_tensor chosen = rows_of(r, QM_ACT_CHOSEN);
    record(r, name,
           (qm_op){.kind = QM_OP_MATMUL_ID, .out = &out, .in = {&experts->weights, &x, &chosen}});
}

static void expert_ffn(recorder *r, const qm_layer *layer) {
    const size_t used = r->config->experts_used;
    const qm_tensor logits = rows_of(r, QM_ACT_ROUTER);
    const qm_tensor chosen = rows_of(r, QM_ACT_CHOSEN);
    const qm_tensor normed = parts_of(r, QM_ACT_NORMED, 1);
    const qm_tensor gate = parts_of(r, QM_ACT_GATE, used);
    const qm_tensor up = parts_of(r, QM_ACT_UP, used);
    const qm_tensor outputs = parts_of(r, QM_ACT_EXPERT_OUTPUTS, used);
    const qm_tensor update = rows_of(r, QM_ACT_UPDATE);
    multiply(r, "ffn_gate_inp", logits, &layer->router, rows_of(r, QM_ACT_NORMED));
    record(r, "ffn_route", (qm_op){.kind = QM_OP_ROUTE, .out = &chosen, .in = {&logits}});
    multiply_chosen(r, "ffn_gate_exps", gate, &layer->gate, normed);
    multiply_chosen(r, "ffn_up_exps", up, &layer->up, normed);
    activate(r, gate, up);
    multiply_chosen(r, "ffn_down_exps", outputs, &layer->down, gate);
    record(r, "ffn_mix",
           (qm_op){.kind = QM_OP_MIX_EXPERTS, .out = &update, .in = {&outputs, &logits, &chosen}});
}

static void feed_forward(recorder *r, const qm_layer *layer) {
    norm(r, "ffn_norm", rows_of(r, QM_ACT_NORMED), rows_of(r, QM_ACT_RESIDUAL), &layer->ffn_norm);
    if (r->config->experts > 0) {
        expert_ffn(r, layer);
    } else {
        dense_ffn(r, layer);
    }
    add_to(r, "ffn_residual", rows_of(r, QM_ACT_RESIDUAL), rows_of(r, QM_ACT_UPDATE));
}

static void find_logits(recorder *r) {
    const qm_model *model = r->model;
    const qm_tensor normed = rows_of(r, QM_ACT_NORMED);
    const qm_tensor logits =
        qm_tensor_view(r->workspace->logits, 0, QM_TYPE_F32, model->info.vocab_size, r->count, 1);
    r->prefix[0] = '\0';
    norm(r, "output_norm", normed, rows_of(r, QM_ACT_RESIDUAL), &model->output_norm);
    multiply(r, "output", logits, &model->output, normed);
    add_to(r, "output_bias", logits, model->output.bias);
}

static void record_pass(recorder *r, size_t outputs) {
    const qm_model *model = r->model;
    const qm_tensor tokens = list_of(r, QM_ACT_TOKENS);
    const qm_tensor residual = rows_of(r, QM_ACT_RESIDUAL);
    record(r, "token_embd",
           (qm_op){.kind = QM_OP_GET_ROWS, .out = &residual, .in = {&model->embeddings, &tokens}});
    for (uint32_t i = 0; i < r->config->layers; i++) {
        /* In the last layer, tokens without logits are needed only for the cache. */
        const bool narrows = i + 1 == r->config->layers && outputs < r->count;
        snprintf(r->prefix, sizeof r->prefix, "blk.%u.", i);
        fill_cache(r, i, !narrows);
        if (narrows) {
            if (outputs == 0) {
                return;
            }
            r->first = r->count - outputs;
            r->count = outputs;
            multiply(r, "attn_q", rows_of(r, QM_ACT_QUERIES), &model->layers[i].query,
                     rows_of(r, QM_ACT_NORMED));
        }
        attend(r, i);
        feed_forward(r, &model->layers[i]);
    }
    find_logits(r);
}

qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace, size_t tokens,
                            size_t outputs, qm_program **program) {
    recorder r = {
        .model = model, .config = &model->config, .workspace = workspace, .count = tokens};
    QM_TRY(qm_program_create(model->device, &r.program));
    record_pass(&r, outputs);
    if (r.status != QM_OK) {
        qm_program_release(r.program);
        return r.status;
    }
    *program = r.program;
    return QM_OK;
}
