#include "model/arch/arch.h"

#include <stdio.h>
#include <string.h>

const qm_tensor_def qm_tensor_defs[QM_ROLES] = {
    [QM_TENSOR_MIXER_NORM] = {"attn_norm.weight", "input_layernorm.weight",
                              .shape = {QM_EXTENT_WIDTH}, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_QKV] = {"attn_qkv.weight", "self_attn.qkv_proj.weight",
                       .shape = {QM_EXTENT_WIDTH, QM_EXTENT_QKV},
                       .needs = QM_PART_ATTENTION | QM_PART_FUSED_QKV, .bias = QM_BIAS_QKV},
    [QM_TENSOR_QUERY] = {"attn_q.weight", "self_attn.q_proj.weight",
                         .shape = {QM_EXTENT_WIDTH, QM_EXTENT_QUERIES}, .needs = QM_PART_ATTENTION,
                         .unless = QM_PART_FUSED_QKV, .bias = QM_BIAS_QKV,
                         .transform = QM_TRANSFORM_PAIR_ROWS},
    [QM_TENSOR_QUERY_NORM] = {"attn_q_norm.weight", "self_attn.q_norm.weight",
                              .shape = {QM_EXTENT_KEY_SIZE},
                              .needs = QM_PART_ATTENTION | QM_PART_QK_NORM,
                              .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_KEY] = {"attn_k.weight", "self_attn.k_proj.weight",
                       .shape = {QM_EXTENT_WIDTH, QM_EXTENT_KEYS}, .needs = QM_PART_ATTENTION,
                       .unless = QM_PART_FUSED_QKV | QM_PART_SHARED_KV, .bias = QM_BIAS_QKV,
                       .transform = QM_TRANSFORM_PAIR_ROWS},
    [QM_TENSOR_KEY_NORM] = {"attn_k_norm.weight", "self_attn.k_norm.weight",
                            .shape = {QM_EXTENT_KEY_SIZE},
                            .needs = QM_PART_ATTENTION | QM_PART_QK_NORM,
                            .unless = QM_PART_SHARED_KV, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_VALUE] = {"attn_v.weight", "self_attn.v_proj.weight",
                         .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VALUES}, .needs = QM_PART_ATTENTION,
                         .unless = QM_PART_FUSED_QKV | QM_PART_SHARED_KV | QM_PART_KEYS_AS_VALUES,
                         .bias = QM_BIAS_QKV},
    [QM_TENSOR_SINKS] = {"attn_sinks.weight", "self_attn.sinks", .shape = {QM_EXTENT_HEADS},
                         .needs = QM_PART_ATTENTION | QM_PART_SINKS},
    [QM_TENSOR_ATTENTION_OUTPUT] = {"attn_output.weight", "self_attn.o_proj.weight",
                                    .shape = {QM_EXTENT_ATTENDED, QM_EXTENT_WIDTH},
                                    .needs = QM_PART_ATTENTION, .bias = QM_BIAS_ATTENTION_OUTPUT},

    [QM_TENSOR_DELTA_QKV] = {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight",
                             .shape = {QM_EXTENT_WIDTH, QM_EXTENT_DELTA_CHANNELS},
                             .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_GATE] = {"attn_gate.weight", "linear_attn.in_proj_z.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_DELTA_VALUES},
                              .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_STEP] = {"ssm_alpha.weight", "linear_attn.in_proj_a.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_DELTA_HEADS},
                              .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_RATE] = {"ssm_beta.weight", "linear_attn.in_proj_b.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_DELTA_HEADS},
                              .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_STEP_BIAS] = {"ssm_dt.bias", "linear_attn.dt_bias",
                                   .shape = {QM_EXTENT_DELTA_HEADS}, .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_DECAY] = {"ssm_a", "linear_attn.A_log", .shape = {QM_EXTENT_DELTA_HEADS},
                               .needs = QM_PART_DELTA_NET, .transform = QM_TRANSFORM_NEGATIVE_EXP},
    [QM_TENSOR_DELTA_TAPS] = {"ssm_conv1d.weight", "linear_attn.conv1d.weight",
                              .shape = {QM_EXTENT_TAPS, QM_EXTENT_DELTA_CHANNELS},
                              .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_NORM] = {"ssm_norm.weight", "linear_attn.norm.weight",
                              .shape = {QM_EXTENT_DELTA_SIZE}, .needs = QM_PART_DELTA_NET},
    [QM_TENSOR_DELTA_OUTPUT] = {"ssm_out.weight", "linear_attn.out_proj.weight",
                                .shape = {QM_EXTENT_DELTA_VALUES, QM_EXTENT_WIDTH},
                                .needs = QM_PART_DELTA_NET},

    [QM_TENSOR_CONVOLUTION_INPUT] = {"shortconv.in_proj.weight", "conv.in_proj.weight",
                                     .shape = {QM_EXTENT_WIDTH, QM_EXTENT_THREE_WIDTHS},
                                     .needs = QM_PART_CONVOLUTION},
    [QM_TENSOR_CONVOLUTION_TAPS] = {"shortconv.conv.weight", "conv.conv.weight",
                                    .shape = {QM_EXTENT_TAPS, QM_EXTENT_WIDTH},
                                    .needs = QM_PART_CONVOLUTION},
    [QM_TENSOR_CONVOLUTION_OUTPUT] = {"shortconv.out_proj.weight", "conv.out_proj.weight",
                                      .shape = {QM_EXTENT_WIDTH, QM_EXTENT_WIDTH},
                                      .needs = QM_PART_CONVOLUTION},
    [QM_TENSOR_AFTER_MIXER_NORM] = {"post_attention_norm.weight", "post_attention_layernorm.weight",
                                    .shape = {QM_EXTENT_WIDTH}, .needs = QM_PART_NORMS_AFTER,
                                    .transform = QM_TRANSFORM_NORM},

    [QM_TENSOR_FFN_NORM] = {"ffn_norm.weight", "post_attention_layernorm.weight",
                            .shape = {QM_EXTENT_WIDTH}, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_GATE] = {"ffn_gate.weight", "mlp.gate_proj.weight",
                        .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN}, .needs = QM_PART_DENSE,
                        .unless = QM_PART_FUSED_GATE_UP, .bias = QM_BIAS_FFN},
    [QM_TENSOR_UP] = {"ffn_up.weight", "mlp.up_proj.weight",
                      .shape = {QM_EXTENT_WIDTH, QM_EXTENT_FFN}, .needs = QM_PART_DENSE,
                      .unless = QM_PART_FUSED_GATE_UP, .bias = QM_BIAS_FFN},
    [QM_TENSOR_GATE_UP] = {"ffn_up.weight", "mlp.gate_up_proj.weight",
                           .shape = {QM_EXTENT_WIDTH, QM_EXTENT_TWO_FFNS},
                           .needs = QM_PART_DENSE | QM_PART_FUSED_GATE_UP},
    [QM_TENSOR_DOWN] = {"ffn_down.weight", "mlp.down_proj.weight",
                        .shape = {QM_EXTENT_FFN, QM_EXTENT_WIDTH}, .needs = QM_PART_DENSE,
                        .bias = QM_BIAS_FFN},

    [QM_TENSOR_ROUTER] = {"ffn_gate_inp.weight", "mlp.gate.weight",
                          .shape = {QM_EXTENT_WIDTH, QM_EXTENT_EXPERTS}, .needs = QM_PART_EXPERTS,
                          .bias = QM_BIAS_EXPERTS},
    [QM_TENSOR_CHOICE_BIAS] = {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias",
                               .shape = {QM_EXTENT_EXPERTS},
                               .needs = QM_PART_EXPERTS | QM_PART_SIGMOID_ROUTER},
    [QM_TENSOR_EXPERT_GATES] = {"ffn_gate_exps.weight", "mlp.experts.*.gate_proj.weight",
                                .shape = {QM_EXTENT_WIDTH, QM_EXTENT_EXPERT, QM_EXTENT_EXPERTS},
                                .needs = QM_PART_EXPERTS, .unless = QM_PART_FUSED_EXPERTS,
                                .bias = QM_BIAS_EXPERTS},
    [QM_TENSOR_EXPERT_UPS] = {"ffn_up_exps.weight", "mlp.experts.*.up_proj.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_EXPERT, QM_EXTENT_EXPERTS},
                              .needs = QM_PART_EXPERTS, .unless = QM_PART_FUSED_EXPERTS,
                              .bias = QM_BIAS_EXPERTS},
    [QM_TENSOR_EXPERT_GATE_UPS] = {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj",
                                   .shape = {QM_EXTENT_WIDTH, QM_EXTENT_TWO_EXPERTS,
                                             QM_EXTENT_EXPERTS},
                                   .needs = QM_PART_EXPERTS | QM_PART_FUSED_EXPERTS},
    [QM_TENSOR_EXPERT_DOWNS] = {"ffn_down_exps.weight", "mlp.experts.*.down_proj.weight",
                                .shape = {QM_EXTENT_EXPERT, QM_EXTENT_WIDTH, QM_EXTENT_EXPERTS},
                                .needs = QM_PART_EXPERTS, .bias = QM_BIAS_EXPERTS},
    [QM_TENSOR_SHARED_GATE] = {"ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight",
                               .shape = {QM_EXTENT_WIDTH, QM_EXTENT_SHARED},
                               .needs = QM_PART_SHARED_EXPERT},
    [QM_TENSOR_SHARED_UP] = {"ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight",
                             .shape = {QM_EXTENT_WIDTH, QM_EXTENT_SHARED},
                             .needs = QM_PART_SHARED_EXPERT},
    [QM_TENSOR_SHARED_DOWN] = {"ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight",
                               .shape = {QM_EXTENT_SHARED, QM_EXTENT_WIDTH},
                               .needs = QM_PART_SHARED_EXPERT},
    [QM_TENSOR_SHARED_WEIGHT] = {"ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight",
                                 .shape = {QM_EXTENT_WIDTH},
                                 .needs = QM_PART_SHARED_EXPERT | QM_PART_SHARED_GATE},

    [QM_TENSOR_AFTER_DENSE_NORM] = {"post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight",
                                    .shape = {QM_EXTENT_WIDTH},
                                    .needs = QM_PART_DENSE | QM_PART_EXPERTS,
                                    .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_ROUTER_NORM] = {"ffn_gate_inp.scale", "router.scale", .shape = {QM_EXTENT_WIDTH},
                               .needs = QM_PART_DENSE | QM_PART_EXPERTS},
    [QM_TENSOR_EXPERTS_NORM] = {"pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight",
                                .shape = {QM_EXTENT_WIDTH},
                                .needs = QM_PART_DENSE | QM_PART_EXPERTS,
                                .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_EXPERT_SCALES] = {"ffn_down_exps.scale", "router.per_expert_scale",
                                 .shape = {QM_EXTENT_EXPERTS},
                                 .needs = QM_PART_DENSE | QM_PART_EXPERTS},
    [QM_TENSOR_AFTER_EXPERTS_NORM] = {"post_ffw_norm_2.weight",
                                      "post_feedforward_layernorm_2.weight",
                                      .shape = {QM_EXTENT_WIDTH},
                                      .needs = QM_PART_DENSE | QM_PART_EXPERTS,
                                      .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_AFTER_FFN_NORM] = {"post_ffw_norm.weight", "post_feedforward_layernorm.weight",
                                  .shape = {QM_EXTENT_WIDTH}, .needs = QM_PART_NORMS_AFTER,
                                  .transform = QM_TRANSFORM_NORM},

    [QM_TENSOR_INPUT_GATE] = {"inp_gate.weight", "per_layer_input_gate.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_LAYER_INPUT},
                              .needs = QM_PART_LAYER_INPUT},
    [QM_TENSOR_INPUT_OUTPUT] = {"proj.weight", "per_layer_projection.weight",
                                .shape = {QM_EXTENT_LAYER_INPUT, QM_EXTENT_WIDTH},
                                .needs = QM_PART_LAYER_INPUT},
    [QM_TENSOR_AFTER_INPUT_NORM] = {"post_norm.weight", "post_per_layer_input_norm.weight",
                                    .shape = {QM_EXTENT_WIDTH}, .needs = QM_PART_LAYER_INPUT,
                                    .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_OUTPUT_SCALE] = {"layer_output_scale.weight", "layer_scalar",
                                .shape = {QM_EXTENT_ONE}, .needs = QM_PART_OUTPUT_SCALE,
                                .optional = true},

    [QM_TENSOR_HEAD_TOKEN_NORM] = {"nextn.enorm.weight", "enorm.weight", .shape = {QM_EXTENT_WIDTH},
                                   .needs = QM_PART_PREDICTION, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_HEAD_STATE_NORM] = {"nextn.hnorm.weight", "hnorm.weight", .shape = {QM_EXTENT_WIDTH},
                                   .needs = QM_PART_PREDICTION, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_HEAD_JOIN] = {"nextn.eh_proj.weight", "eh_proj.weight",
                             .shape = {QM_EXTENT_TWO_WIDTHS, QM_EXTENT_WIDTH},
                             .needs = QM_PART_PREDICTION},
    [QM_TENSOR_HEAD_EMBEDDINGS] = {"nextn.embed_tokens.weight", "embed_tokens.weight",
                                   .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB},
                                   .needs = QM_PART_PREDICTION, .optional = true},
    [QM_TENSOR_HEAD_OUTPUT_NORM] = {"nextn.shared_head_norm.weight", "shared_head.norm.weight",
                                    .shape = {QM_EXTENT_WIDTH}, .needs = QM_PART_PREDICTION,
                                    .optional = true, .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_HEAD_OUTPUT] = {"nextn.shared_head_head.weight", "shared_head.head.weight",
                               .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB},
                               .needs = QM_PART_PREDICTION, .optional = true},

    [QM_TENSOR_EMBEDDINGS] = {"token_embd.weight", "embed_tokens.weight",
                              .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB}},
    [QM_TENSOR_LAYER_EMBEDDINGS] = {"per_layer_token_embd.weight", "embed_tokens_per_layer.weight",
                                    .shape = {QM_EXTENT_LAYER_INPUTS, QM_EXTENT_VOCAB},
                                    .needs = QM_PART_LAYER_INPUT},
    [QM_TENSOR_LAYER_PROJECTION] = {"per_layer_model_proj.weight",
                                    "per_layer_model_projection.weight",
                                    .shape = {QM_EXTENT_WIDTH, QM_EXTENT_LAYER_INPUTS},
                                    .needs = QM_PART_LAYER_INPUT},
    [QM_TENSOR_LAYER_PROJECTION_NORM] = {"per_layer_proj_norm.weight",
                                         "per_layer_projection_norm.weight",
                                         .shape = {QM_EXTENT_LAYER_INPUT},
                                         .needs = QM_PART_LAYER_INPUT,
                                         .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_OUTPUT_NORM] = {"output_norm.weight", "norm.weight", .shape = {QM_EXTENT_WIDTH},
                               .transform = QM_TRANSFORM_NORM},
    [QM_TENSOR_OUTPUT] = {"output.weight", "lm_head.weight",
                          .shape = {QM_EXTENT_WIDTH, QM_EXTENT_VOCAB}, .bias = QM_BIAS_LOGITS},
    [QM_TENSOR_ROPE_DIVISORS] = {"rope_freqs.weight", NULL, .shape = {QM_EXTENT_ROPE_PAIRS},
                                 .optional = true},
    [QM_TENSOR_LONG_DIVISORS] = {"rope_factors_long.weight", NULL, .shape = {QM_EXTENT_ROPE_PAIRS},
                                 .optional = true},
    [QM_TENSOR_SHORT_DIVISORS] = {"rope_factors_short.weight", NULL,
                                  .shape = {QM_EXTENT_ROPE_PAIRS}, .optional = true},
};

static bool is_part_of(uint32_t parts, qm_tensor_role role) {
    const qm_tensor_def *def = &qm_tensor_defs[role];
    return (parts & def->needs) == def->needs && (parts & def->unless) == 0;
}

bool qm_layer_has(const qm_layer_config *layer, qm_tensor_role role) {
    return is_part_of(layer->parts, role);
}

bool qm_layer_may_spare(const qm_layer_config *layer, qm_tensor_role role) {
    return !qm_layer_has(layer, role) && is_part_of(layer->parts & ~QM_PART_SHARED_KV, role);
}

qm_tensor_name qm_gguf_name(const qm_config *config, qm_tensor_role role, uint32_t layer) {
    const char *own = config->architecture->tensor_names[role];
    const char *stem = own ? own : qm_tensor_defs[role].gguf_name;
    qm_tensor_name name;
    if (role < QM_LAYER_ROLES) {
        snprintf(name.text, sizeof name.text, "blk.%u.%s", layer, stem);
    } else {
        snprintf(name.text, sizeof name.text, "%s", stem);
    }
    return name;
}

qm_tensor_name qm_companion_name(qm_tensor_name weight, const char *suffix) {
    const size_t stem = strlen(weight.text) - strlen("weight");
    snprintf(weight.text + stem, sizeof weight.text - stem, "%s", suffix);
    return weight;
}

static uint64_t size_of(qm_extent extent, const qm_config *config, const qm_layer_config *layer) {
    const uint64_t gates = layer->parts & QM_PART_ATTENTION_GATE ? layer->value_size : 0;
    const uint64_t queries = layer->heads * (layer->key_size + gates);
    const uint64_t keys = (uint64_t)layer->kv_heads * layer->key_size;
    const uint64_t values = (uint64_t)layer->kv_heads * layer->value_size;
    const uint64_t sizes[] = {
        [QM_EXTENT_NONE] = 1,
        [QM_EXTENT_ONE] = 1,
        [QM_EXTENT_WIDTH] = config->width,
        [QM_EXTENT_TWO_WIDTHS] = 2 * (uint64_t)config->width,
        [QM_EXTENT_THREE_WIDTHS] = 3 * (uint64_t)config->width,
        [QM_EXTENT_VOCAB] = config->vocab_size,
        [QM_EXTENT_HEADS] = layer->heads,
        [QM_EXTENT_QUERIES] = queries,
        [QM_EXTENT_KEYS] = keys,
        [QM_EXTENT_VALUES] = values,
        [QM_EXTENT_QKV] = queries + keys + values,
        [QM_EXTENT_ATTENDED] = (uint64_t)layer->heads * layer->value_size,
        [QM_EXTENT_KEY_SIZE] = layer->key_size,
        [QM_EXTENT_ROPE_PAIRS] = layer->rope.pairs,
        [QM_EXTENT_TAPS] = config->taps,
        [QM_EXTENT_DELTA_CHANNELS] = qm_delta_channels(config),
        [QM_EXTENT_DELTA_VALUES] = (uint64_t)config->delta_value_heads * config->delta_head_size,
        [QM_EXTENT_DELTA_HEADS] = config->delta_value_heads,
        [QM_EXTENT_DELTA_SIZE] = config->delta_head_size,
        [QM_EXTENT_FFN] = layer->ffn_width,
        [QM_EXTENT_TWO_FFNS] = 2 * (uint64_t)layer->ffn_width,
        [QM_EXTENT_EXPERTS] = config->experts,
        [QM_EXTENT_EXPERT] = config->expert_width,
        [QM_EXTENT_TWO_EXPERTS] = 2 * (uint64_t)config->expert_width,
        [QM_EXTENT_SHARED] = config->shared_width,
        [QM_EXTENT_LAYER_INPUT] = config->layer_input_size,
        [QM_EXTENT_LAYER_INPUTS] = (uint64_t)config->layer_input_size * config->layer_count,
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
    const qm_tensor_shape weight = qm_weight_shape(config, role, layer);
    return (qm_tensor_shape){weight.dims - 1, {weight.sizes[1], weight.sizes[2], 1}};
}
