/* The decoder as a program of ops. */
#include "base/common.h"
#include "model/decoder/decoder.h"

#include <math.h>
#include <stdio.h>

/* After a failure the recorder drops all further ops, so the functions here need no error checks.
 */
typedef struct recorder {
    const qm_model *model;
    const qm_workspace *workspace;
    qm_pass_shape shape;
    qm_program *program; /* NULL while only measuring the temporaries */
    qm_status status;

    /* The layer being recorded. */
    const qm_layer_config *config;
    const qm_layer *layer;
    const qm_layer_cache *cache;
    char prefix[16];

    /* The tokens of the batch that are still being worked on. */
    size_t first;
    size_t count;

    /* Temporaries are a stack in the activation buffer. */
    size_t top;
    size_t peak;
} recorder;

static void record(recorder *r, const char *name, qm_op op) {
    if (r->program != NULL && r->status == QM_OK) {
        char label[48];
        snprintf(label, sizeof label, "%s%s", r->prefix, name);
        op.size = sizeof op;
        op.label = label;
        r->status = qm_program_add(r->program, &op);
    }
}

/* Allocates [width, tokens]. It lives until `top` is set back to an earlier value. */
static qm_tensor temporary(recorder *r, qm_type type, size_t width) {
    const qm_tensor rows =
        qm_tensor_view(r->workspace->activations, r->top, type, width, r->count, 1);
    r->top += qm_round_up(rows.stride[2], QM_CACHE_LINE);
    r->peak = qm_max(r->peak, r->top);
    return rows;
}

/* Views [width, tokens] as [width / parts, parts, tokens]. A part is a head, or a chosen expert. */
static qm_tensor split(qm_tensor rows, size_t parts) {
    return qm_tensor_view(rows.buffer, rows.offset, rows.type, rows.shape[0] / parts, parts,
                          rows.shape[1]);
}

static qm_tensor last_rows(qm_tensor rows, size_t count) {
    const size_t offset = rows.offset + (rows.shape[1] - count) * rows.stride[1];
    return qm_tensor_view(rows.buffer, offset, rows.type, rows.shape[0], count, 1);
}

/* Of consecutive lists in the pass's indices, the part for the tokens still worked on. */
static qm_tensor lists_at(const recorder *r, size_t at, size_t lists) {
    qm_tensor view = qm_tensor_view(r->workspace->indices, (at + r->first) * sizeof(int32_t),
                                    QM_TYPE_I32, r->shape.tokens, lists, 1);
    view.shape[0] = r->count;
    return view;
}

/* The same for the lists of the layer's pool, from one of QM_LIST_... on. */
static qm_tensor pool_lists(const recorder *r, size_t list, size_t lists) {
    return lists_at(r, qm_pool_indices_at(r->shape, r->cache->pool) + list * r->shape.tokens,
                    lists);
}

static const qm_weights *weights_of(const recorder *r, qm_tensor_role role) {
    return &r->layer->weights[role];
}

static void norm(recorder *r, const char *name, qm_tensor out, qm_tensor x,
                 const qm_weights *gain) {
    record(r, name,
           (qm_op){
               .kind = QM_OP_RMS_NORM,
               .out = &out,
               .in = {&x, &gain->weight},
               .epsilon = r->model->config.norm_epsilon,
           });
}

/* The norm of the residual, in a new temporary. */
static qm_tensor normalize(recorder *r, const char *name, qm_tensor residual,
                           const qm_weights *gain) {
    const qm_tensor normed = temporary(r, QM_TYPE_F32, residual.shape[0]);
    norm(r, name, normed, residual, gain);
    return normed;
}

/* One of the layer's matrices times x, in a new temporary, and without the bias. Record the matmuls
 * of one input one after the other, so that they can share its quantization. */
static qm_tensor project(recorder *r, const char *name, qm_tensor_role role, qm_tensor x) {
    const qm_tensor *matrix = &weights_of(r, role)->weight;
    const qm_tensor out = temporary(r, QM_TYPE_F32, matrix->shape[1]);
    record(r, name, (qm_op){.kind = QM_OP_MATMUL, .out = &out, .in = {matrix, &x}});
    return out;
}

static void add_to(recorder *r, const char *name, qm_tensor sum, qm_tensor term) {
    record(r, name, (qm_op){.kind = QM_OP_ADD, .out = &sum, .in = {&sum, &term}});
}

static void add_bias(recorder *r, const char *name, qm_tensor sum, const qm_weights *weights) {
    if (weights->bias.buffer != NULL) {
        add_to(r, name, sum, weights->bias);
    }
}

static void store_in_cache(recorder *r, const char *name, size_t part, qm_tensor heads) {
    const qm_tensor slots = pool_lists(r, QM_LIST_SLOTS, 1);
    record(r, name,
           (qm_op){.kind = QM_OP_SET_ROWS, .out = &r->cache->parts[part], .in = {&heads, &slots}});
}

static void attend_to_cache(recorder *r, qm_tensor out, qm_tensor queries) {
    const qm_tensor *cached = r->cache->parts;
    const qm_tensor positions = pool_lists(r, QM_LIST_POSITIONS, QM_LIST_SEQUENCES + 1);
    const qm_tensor *sinks = NULL;
    const qm_tensor pages = qm_tensor_view(
        r->workspace->indices, qm_page_table_at(r->shape, r->cache->pool) * sizeof(int32_t),
        QM_TYPE_I32, r->shape.pages, r->shape.sequences, 1);
    record(r, "attention",
           (qm_op){
               .kind = QM_OP_ATTENTION,
               .out = &out,
               .in = {&queries, &cached[QM_KEYS], &cached[QM_VALUES], &positions, sinks, &pages},
               .scale = 1 / sqrtf((float)r->config->key_size),
           });
}

/* Applies in place, to query heads or key heads, the norm and the RoPE that the layer has. */
static void norm_and_rotate(recorder *r, const char *norm_name, const char *rope_name,
                            qm_tensor heads, qm_tensor_role gain) {
    const qm_rope_config *rope = &r->config->rope;
    const qm_tensor positions = pool_lists(r, QM_LIST_POSITIONS, 1);
    if (r->config->norms & QM_NORM_QK) {
        norm(r, norm_name, heads, heads, weights_of(r, gain));
    }
    if (rope->pairs > 0) {
        record(r, rope_name,
               (qm_op){
                   .kind = QM_OP_ROPE,
                   .out = &heads,
                   .in = {&heads, &positions, &r->layer->frequencies},
                   .scale = (float)qm_rope_magnitude(rope),
                   .rope_style = rope->style,
               });
    }
}

static void add_keys_and_values(recorder *r, qm_tensor normed) {
    const size_t kv_heads = r->config->kv_heads;
    const qm_tensor keys = project(r, "attn_k", QM_TENSOR_KEY, normed);
    const qm_tensor values = project(r, "attn_v", QM_TENSOR_VALUE, normed);
    add_bias(r, "attn_k_bias", keys, weights_of(r, QM_TENSOR_KEY));
    add_bias(r, "attn_v_bias", values, weights_of(r, QM_TENSOR_VALUE));
    norm_and_rotate(r, "attn_k_norm", "rope_k", split(keys, kv_heads), QM_TENSOR_KEY_NORM);
    store_in_cache(r, "cache_k", QM_KEYS, split(keys, kv_heads));
    store_in_cache(r, "cache_v", QM_VALUES, split(values, kv_heads));
}

/* Returns what attention adds to the residual. */
static qm_tensor attend(recorder *r, qm_tensor queries) {
    const size_t heads = r->config->heads;
    const qm_tensor attended = temporary(r, QM_TYPE_F32, heads * r->config->value_size);
    add_bias(r, "attn_q_bias", queries, weights_of(r, QM_TENSOR_QUERY));
    norm_and_rotate(r, "attn_q_norm", "rope_q", split(queries, heads), QM_TENSOR_QUERY_NORM);
    attend_to_cache(r, split(attended, heads), split(queries, heads));
    const qm_tensor update = project(r, "attn_output", QM_TENSOR_ATTENTION_OUTPUT, attended);
    add_bias(r, "attn_output_bias", update, weights_of(r, QM_TENSOR_ATTENTION_OUTPUT));
    return update;
}

/* Every token's keys and values go into the cache, but only the last `kept` tokens attend and go on
 * through the model. Returns the residual of those. */
static qm_tensor attention_block(recorder *r, qm_tensor residual, size_t kept) {
    const qm_tensor normed =
        normalize(r, "attn_norm", residual, weights_of(r, QM_TENSOR_ATTENTION_NORM));
    qm_tensor queries;
    if (kept == r->count) {
        queries = project(r, "attn_q", QM_TENSOR_QUERY, normed);
        add_keys_and_values(r, normed);
    } else {
        add_keys_and_values(r, normed);
        r->first += r->count - kept;
        r->count = kept;
        residual = last_rows(residual, kept);
        if (kept == 0) {
            return residual;
        }
        queries = project(r, "attn_q", QM_TENSOR_QUERY, last_rows(normed, kept));
    }
    add_to(r, "attn_residual", residual, attend(r, queries));
    return residual;
}

static void swiglu(recorder *r, qm_tensor gate, qm_tensor up) {
    record(r, "ffn_swiglu", (qm_op){.kind = QM_OP_SWIGLU, .out = &gate, .in = {&gate, &up}});
}

static qm_tensor dense_ffn(recorder *r, qm_tensor normed) {
    const qm_tensor gate = project(r, "ffn_gate", QM_TENSOR_GATE, normed);
    const qm_tensor up = project(r, "ffn_up", QM_TENSOR_UP, normed);
    add_bias(r, "ffn_gate_bias", gate, weights_of(r, QM_TENSOR_GATE));
    add_bias(r, "ffn_up_bias", up, weights_of(r, QM_TENSOR_UP));
    swiglu(r, gate, up);
    const qm_tensor update = project(r, "ffn_down", QM_TENSOR_DOWN, gate);
    add_bias(r, "ffn_down_bias", update, weights_of(r, QM_TENSOR_DOWN));
    return update;
}

/* The matrices of each token's chosen experts times x, as [rows, chosen experts, tokens]. */
static qm_tensor project_chosen(recorder *r, const char *name, qm_tensor_role role, qm_tensor x,
                                qm_tensor chosen) {
    const qm_tensor *experts = &weights_of(r, role)->weight;
    const size_t used = chosen.shape[0];
    const qm_tensor out = split(temporary(r, QM_TYPE_F32, experts->shape[1] * used), used);
    record(r, name, (qm_op){.kind = QM_OP_MATMUL_ID, .out = &out, .in = {experts, &x, &chosen}});
    return out;
}

static qm_tensor expert_ffn(recorder *r, qm_tensor normed) {
    const qm_tensor logits = project(r, "ffn_gate_inp", QM_TENSOR_ROUTER, normed);
    const qm_tensor chosen = temporary(r, QM_TYPE_I32, r->model->config.experts_used);
    record(r, "ffn_route", (qm_op){.kind = QM_OP_ROUTE, .out = &chosen, .in = {&logits}});
    const qm_tensor x = split(normed, 1);
    const qm_tensor gate = project_chosen(r, "ffn_gate_exps", QM_TENSOR_EXPERT_GATES, x, chosen);
    const qm_tensor up = project_chosen(r, "ffn_up_exps", QM_TENSOR_EXPERT_UPS, x, chosen);
    swiglu(r, gate, up);
    const qm_tensor down = project_chosen(r, "ffn_down_exps", QM_TENSOR_EXPERT_DOWNS, gate, chosen);
    const qm_tensor update = temporary(r, QM_TYPE_F32, normed.shape[0]);
    record(r, "ffn_mix",
           (qm_op){.kind = QM_OP_MIX_EXPERTS, .out = &update, .in = {&down, &logits, &chosen}});
    return update;
}

static void ffn_block(recorder *r, qm_tensor residual) {
    const qm_tensor normed = normalize(r, "ffn_norm", residual, weights_of(r, QM_TENSOR_FFN_NORM));
    const qm_tensor update =
        r->config->ffn == QM_FFN_EXPERTS ? expert_ffn(r, normed) : dense_ffn(r, normed);
    add_to(r, "ffn_residual", residual, update);
}

static void output_block(recorder *r, qm_tensor residual) {
    const qm_model *model = r->model;
    const qm_tensor logits =
        qm_tensor_view(r->workspace->logits, 0, QM_TYPE_F32, model->config.vocab_size, r->count, 1);
    r->prefix[0] = '\0';
    const qm_tensor normed = normalize(r, "output_norm", residual, &model->output_norm);
    record(r, "output",
           (qm_op){.kind = QM_OP_MATMUL, .out = &logits, .in = {&model->output.weight, &normed}});
    add_bias(r, "output_bias", logits, &model->output);
}

static void record_pass(recorder *r) {
    const qm_model *model = r->model;
    const qm_tensor tokens = lists_at(r, 0, 1);
    qm_tensor residual = temporary(r, QM_TYPE_F32, model->config.width);
    record(r, "token_embd",
           (qm_op){.kind = QM_OP_GET_ROWS,
                   .out = &residual,
                   .in = {&model->embeddings.weight, &tokens}});

    /* Only the residual outlives a block, so all blocks use the same memory above it. */
    const size_t above_residual = r->top;
    for (uint32_t i = 0; i < model->config.layer_count; i++) {
        r->config = &model->config.layers[i];
        r->layer = &model->layers[i];
        r->cache = &r->workspace->cache->layers[i];
        snprintf(r->prefix, sizeof r->prefix, "blk.%u.", i);
        /* In the last layer, tokens without logits are needed only for the cache. */
        const bool is_last = i + 1 == model->config.layer_count;
        residual = attention_block(r, residual, is_last ? r->shape.outputs : r->count);
        r->top = above_residual;
        if (r->count == 0) {
            return;
        }
        ffn_block(r, residual);
        r->top = above_residual;
    }
    output_block(r, residual);
}

/* A pass with fewer tokens or outputs allocates no other temporaries, and none that is larger. */
size_t qm_decoder_activation_bytes(const qm_model *model, const qm_cache *cache, size_t tokens) {
    recorder r = {model, &(qm_workspace){.cache = cache}, {tokens, tokens}, .count = tokens};
    record_pass(&r);
    return r.peak;
}

qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace,
                            qm_pass_shape shape, qm_program **program) {
    recorder r = {model, workspace, shape, .count = shape.tokens};
    QM_TRY(qm_program_create(model->device, &r.program));
    record_pass(&r);
    if (r.status != QM_OK) {
        qm_program_release(r.program);
        return r.status;
    }
    *program = r.program;
    return QM_OK;
}
