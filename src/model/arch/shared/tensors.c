#include "model/arch/arch.h"

#include <stdio.h>

const qm_tensor_def qm_tensor_defs[QM_ROLES] = {
    [QM_TENSOR_ATTENTION_NORM] = {"attn_norm", "input_layernorm", .shape = {QM_EXTENT_WIDTH},
                                  .norm = QM_NORM_BEFORE},
    [QM_TENSOR_QUERY] = {"attn_q", "self_attn.q_proj",
                         .shape = {QM_EXTENT_WIDTH, QM_EXTENT_QUERIES},
                         .transform = QM_TRANSFORM_PAIR_ROWS, .bias = QM_BIAS_QKV},
    [QM_TENSOR_QUERY_NORM] = {"attn_q_norm", "self_attn.q_norm", .shape = {QM_EXTENT_KEY_SIZE},
                              .transform = QM_TRANSFORM_PAIR_ROWS, .norm = QM_NORM_QK},
    [QM_TENSOR_KEY] = {"attn_k", "self_attn.k_proj", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_KEYS},
                       .transform = QM_TRANSFORM_PAIR_ROWS, .bias = QM_BIAS_QKV},
    [QM_TENSOR_KEY_NORM] = {"attn_k_norm", "self_attn.k_norm", .shape = {QM_EXTENT_KEY_SIZE},
                            .transform = QM_TRANSFORM_PAIR_ROWS, .norm = QM_NORM_QK},
    [QM_TENSOR_VALUE] = {"attn_v", "self_attn.v_proj", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VALUES},
                         .bias = QM_BIAS_QKV},
    [QM_TENSOR_ATTENTION_OUTPUT] = {"attn_output", "self_attn.o_proj",
                                    .shape = {QM_EXTENT_ATTENDED, QM_EXTENT_WIDTH},
                                    .bias = QM_BIAS_ATTENTION_OUTPUT},

    [QM_TENSOR_FFN_NORM] = {"ffn_norm", "post_attention_layernorm", .shape = {QM_EXTENT_WIDTH},
                            .norm = QM_NORM_BEFORE},
    [QM_TENSOR_GATE] = {"ffn_gate", "mlp.gate_proj", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN},
                        .bias = QM_BIAS_FFN, .ffn = QM_FFN_DENSE},
    [QM_TENSOR_UP] = {"ffn_up", "mlp.up_proj", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN},
                      .bias = QM_BIAS_FFN, .ffn = QM_FFN_DENSE},
    [QM_TENSOR_DOWN] = {"ffn_down", "mlp.down_proj", .shape = {QM_EXTENT_FFN, QM_EXTENT_WIDTH},
                        .bias = QM_BIAS_FFN, .ffn = QM_FFN_DENSE},

    [QM_TENSOR_ROUTER] = {"ffn_gate_inp", "mlp.gate", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_EXPERTS},
                          .ffn = QM_FFN_EXPERTS},
    [QM_TENSOR_EXPERT_GATES] = {"ffn_gate_exps", "mlp.experts.*.gate_proj",
                                .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN, QM_EXTENT_EXPERTS},
                                .transform = QM_TRANSFORM_STACK_EXPERTS, .ffn = QM_FFN_EXPERTS},
    [QM_TENSOR_EXPERT_UPS] = {"ffn_up_exps", "mlp.experts.*.up_proj",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN, QM_EXTENT_EXPERTS},
                              .transform = QM_TRANSFORM_STACK_EXPERTS, .ffn = QM_FFN_EXPERTS},
    [QM_TENSOR_EXPERT_DOWNS] = {"ffn_down_exps", "mlp.experts.*.down_proj",
                                .shape = {QM_EXTENT_FFN, QM_EXTENT_WIDTH, QM_EXTENT_EXPERTS},
                                .transform = QM_TRANSFORM_STACK_EXPERTS, .ffn = QM_FFN_EXPERTS},

    [QM_TENSOR_EMBEDDINGS] = {"token_embd", "model.embed_tokens",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB}},
    [QM_TENSOR_ROPE_DIVISORS] = {"rope_freqs", NULL, .shape = {QM_EXTENT_ROPE_PAIRS}},
    [QM_TENSOR_OUTPUT_NORM] = {"output_norm", "model.norm", .shape = {QM_EXTENT_WIDTH}},
    [QM_TENSOR_OUTPUT] = {"output", "lm_head", .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB},
                          .bias = QM_BIAS_LOGITS},
};

bool qm_layer_has(const qm_layer_config *layer, qm_tensor_role role) {
    const qm_tensor_def *def = &qm_tensor_defs[role];
    return (def->norm == 0 || (def->norm & layer->norms)) &&
           (def->ffn == 0 || def->ffn == layer->ffn);
}

qm_tensor_name qm_gguf_name(const qm_config *config, qm_tensor_role role, uint32_t layer,
                            const char *suffix) {
    const char *own = config->architecture->tensor_names[role];
    const char *stem = own ? own : qm_tensor_defs[role].gguf_name;
    qm_tensor_name name;
    if (role < QM_LAYER_ROLES) {
        snprintf(name.text, sizeof name.text, "blk.%u.%s.%s", layer, stem, suffix);
    } else {
        snprintf(name.text, sizeof name.text, "%s.%s", stem, suffix);
    }
    return name;
}

static uint64_t size_of(qm_extent extent, const qm_config *config, const qm_layer_config *layer) {
    const uint64_t sizes[] = {
        [QM_EXTENT_NONE] = 1,
        [QM_EXTENT_WIDTH] = config->width,
        [QM_EXTENT_VOCAB] = config->vocab_size,
        [QM_EXTENT_QUERIES] = (uint64_t)layer->heads * layer->key_size,
        [QM_EXTENT_KEYS] = (uint64_t)layer->kv_heads * layer->key_size,
        [QM_EXTENT_VALUES] = (uint64_t)layer->kv_heads * layer->value_size,
        [QM_EXTENT_ATTENDED] = (uint64_t)layer->heads * layer->value_size,
        [QM_EXTENT_KEY_SIZE] = layer->key_size,
        [QM_EXTENT_ROPE_PAIRS] = layer->rope.pairs,
        [QM_EXTENT_FFN] = layer->ffn_width,
        [QM_EXTENT_EXPERTS] = config->experts,
    };
    return sizes[extent];
}

qm_tensor_shape qm_weight_shape(const qm_config *config, qm_tensor_role role, uint32_t layer) {
    const qm_layer_config *sizes =
        role < QM_LAYER_ROLES ? &config->layers[layer] : &config->usual_layer;
    qm_tensor_shape shape = {0};
    for (size_t i = 0; i < 3; i++) {
        const qm_extent extent = qm_tensor_defs[role].shape[i];
        shape.dims += extent != QM_EXTENT_NONE;
        shape.sizes[i] = size_of(extent, config, sizes);
    }
    return shape;
}

qm_tensor_shape qm_bias_shape(const qm_config *config, qm_tensor_role role, uint32_t layer) {
    const uint64_t rows = qm_weight_shape(config, role, layer).sizes[1];
    return (qm_tensor_shape){.dims = 1, .sizes = {rows, 1, 1}};
}
