/* A layer's attention as ops. */
#include "model/decoder/recorder.h"

#include <math.h>

/* Lists of the layer's pool, from one of them on. */
static qm_tensor pool_lists(const qm_recorder *r, size_t list, size_t lists) {
    return qm_lists_at(r, qm_pool_indices_at(r->shape, r->cache->pool) + list * r->shape.tokens,
                       lists);
}

static void store_in_cache(qm_recorder *r, const char *name, const qm_tensor *cache,
                           qm_tensor heads) {
    const qm_tensor slots = pool_lists(r, QM_LIST_SLOTS, 1);
    qm_record(r, name, (qm_op){.kind = QM_OP_SET_ROWS, .out = cache, .in = {&heads, &slots}});
}

/* Applies in place, to query heads or key heads, the norm and the RoPE that the layer has. */
static void norm_and_rotate(qm_recorder *r, const char *norm_name, const char *rope_name,
                            qm_tensor heads, qm_tensor_role gain) {
    const qm_rope_config *rope = &r->config->rope;
    const qm_tensor positions = pool_lists(r, QM_LIST_POSITIONS, 1);
    if (qm_has_part(r, QM_PART_QK_NORM)) {
        qm_normalize(r, norm_name, heads, gain);
    }
    if (rope->pairs > 0) {
        qm_record(r, rope_name,
                  (qm_op){
                      .kind = QM_OP_ROPE,
                      .out = &heads,
                      .in = {&heads, &positions, &r->layer->frequencies[r->workspace->is_long]},
                      .scale = (float)qm_rope_magnitude(rope),
                      .rope_style = rope->style,
                  });
    }
}

static void cache_heads(qm_recorder *r, qm_tensor keys, qm_tensor values) {
    const size_t heads = r->config->kv_heads;
    qm_tensor value_heads = qm_split(values, heads);
    if (qm_has_part(r, QM_PART_VALUE_NORM)) {
        value_heads = qm_split(qm_temporary(r, QM_TYPE_F32, values.shape[0]), heads);
        qm_record_norm(r, "attn_v_norm", value_heads, qm_split(values, heads),
                       &r->layer->plain_gain);
    }
    norm_and_rotate(r, "attn_k_norm", "rope_k", qm_split(keys, heads), QM_TENSOR_KEY_NORM);
    store_in_cache(r, "cache_k", &r->cache->keys, qm_split(keys, heads));
    store_in_cache(r, "cache_v", &r->cache->values, value_heads);
}

static void add_keys_and_values(qm_recorder *r, qm_tensor normed) {
    if (qm_has_part(r, QM_PART_SHARED_KV)) {
        return;
    }
    const qm_tensor keys = qm_project(r, "attn_k", QM_TENSOR_KEY, normed);
    const qm_tensor values = qm_has_part(r, QM_PART_KEYS_AS_VALUES)
                                 ? keys
                                 : qm_project(r, "attn_v", QM_TENSOR_VALUE, normed);
    qm_add_bias(r, "attn_k_bias", keys, qm_weights_of(r, QM_TENSOR_KEY));
    qm_add_bias(r, "attn_v_bias", values, qm_weights_of(r, QM_TENSOR_VALUE));
    cache_heads(r, keys, values);
}

/* These two put all the tokens into the cache, and return the queries of the kept ones. */

static qm_tensor project_apart(qm_recorder *r, qm_tensor normed, size_t kept) {
    const bool keeps_all = kept == r->count;
    if (!keeps_all) {
        add_keys_and_values(r, normed);
        r->count = kept;
    }
    if (kept == 0) {
        return normed;
    }
    const qm_tensor queries = qm_project(r, "attn_q", QM_TENSOR_QUERY, qm_remaining(r, normed));
    if (keeps_all) {
        add_keys_and_values(r, normed);
    }
    qm_add_bias(r, "attn_q_bias", queries, qm_weights_of(r, QM_TENSOR_QUERY));
    return queries;
}

static qm_tensor project_fused(qm_recorder *r, qm_tensor normed, size_t kept) {
    const qm_layer_config *config = r->config;
    const size_t query_width = (size_t)config->heads * config->key_size;
    const size_t key_width = (size_t)config->kv_heads * config->key_size;
    const size_t value_width = (size_t)config->kv_heads * config->value_size;
    const qm_tensor all = qm_project(r, "attn_qkv", QM_TENSOR_QKV, normed);
    qm_add_bias(r, "attn_qkv_bias", all, qm_weights_of(r, QM_TENSOR_QKV));
    cache_heads(r, qm_columns(all, query_width, key_width),
                qm_columns(all, query_width + key_width, value_width));
    r->count = kept;
    return qm_columns(qm_remaining(r, all), 0, query_width);
}

static void apply_temperature(qm_recorder *r, qm_tensor queries) {
    const qm_tensor list = qm_lists_at(r, QM_LIST_QUERY_SCALES * r->shape.tokens, 1);
    const qm_tensor scales = qm_tensor_view(list.buffer, list.offset, QM_TYPE_F32, 1, r->count, 1);
    qm_record_gate(r, "attn_temperature", QM_ACTIVATION_NONE, queries, queries, &scales);
}

static qm_tensor attend(qm_recorder *r, qm_tensor query_heads) {
    const qm_layer_config *config = r->config;
    const float scale = r->model->config.attention_scale;
    const qm_tensor attended =
        qm_temporary(r, QM_TYPE_F32, (size_t)config->heads * config->value_size);
    const qm_tensor out = qm_split(attended, config->heads);
    const qm_tensor positions = pool_lists(r, QM_LIST_POSITIONS, QM_LIST_SEQUENCES + 1);
    const qm_tensor *sinks =
        qm_has_part(r, QM_PART_SINKS) ? &qm_weights_of(r, QM_TENSOR_SINKS)->weight : NULL;
    const qm_tensor pages = qm_tensor_view(
        r->workspace->indices, qm_page_table_at(r->shape, r->cache->pool) * sizeof(int32_t),
        QM_TYPE_I32, r->shape.pages, r->shape.sequences, 1);
    qm_record(
        r, "attention",
        (qm_op){
            .kind = QM_OP_ATTENTION,
            .out = &out,
            .in = {&query_heads, &r->cache->keys, &r->cache->values, &positions, sinks, &pages},
            .scale = scale != 0 ? scale : 1 / sqrtf((float)config->key_size),
        });
    return attended;
}

static qm_tensor apply_gates(qm_recorder *r, qm_tensor attended, qm_tensor gates) {
    const qm_tensor gated = qm_temporary(r, QM_TYPE_F32, attended.shape[0]);
    const qm_tensor heads = qm_split(attended, r->config->heads);
    qm_record_gate(r, "attn_gate", QM_ACTIVATION_SIGMOID, qm_split(gated, r->config->heads), gates,
                   &heads);
    return gated;
}

qm_tensor qm_record_attention(qm_recorder *r, qm_tensor normed, size_t kept) {
    const qm_layer_config *config = r->config;
    const qm_tensor queries = qm_has_part(r, QM_PART_FUSED_QKV) ? project_fused(r, normed, kept)
                                                                : project_apart(r, normed, kept);
    if (kept == 0) {
        return normed;
    }
    const qm_tensor heads = qm_split(queries, config->heads);
    const qm_tensor query_heads = qm_columns(heads, 0, config->key_size);
    norm_and_rotate(r, "attn_q_norm", "rope_q", query_heads, QM_TENSOR_QUERY_NORM);
    if (r->model->config.temperature != 0) {
        apply_temperature(r, queries);
    }
    qm_tensor attended = attend(r, query_heads);
    if (qm_has_part(r, QM_PART_ATTENTION_GATE)) {
        attended =
            apply_gates(r, attended, qm_columns(heads, config->key_size, config->value_size));
    }
    const qm_tensor update = qm_project(r, "attn_output", QM_TENSOR_ATTENTION_OUTPUT, attended);
    qm_add_bias(r, "attn_output_bias", update, qm_weights_of(r, QM_TENSOR_ATTENTION_OUTPUT));
    return update;
}
