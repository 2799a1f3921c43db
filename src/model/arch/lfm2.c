/* LFM2: most layers have a short gated convolution in place of attention. */
#include "base/common.h"
#include "model/arch/arch.h"
#include "model/limits.h"

static uint32_t read_ffn_width(qm_settings *settings, uint32_t intermediate_size) {
    const json_t *json = settings->json;
    const uint32_t given = qm_settings_count(settings, json, "block_ff_dim", intermediate_size);
    if (!qm_settings_flag(settings, "block_auto_adjust_ff_dim")) {
        return given;
    }
    const uint32_t two_thirds = (uint32_t)(2.0 * given / 3);
    const double width =
        two_thirds * qm_settings_real(settings, json, "block_ffn_dim_multiplier", 1);
    const uint32_t step = qm_settings_count(settings, json, "block_multiple_of", 256);
    return width < INT32_MAX ? (uint32_t)qm_round_up((size_t)width, step) : UINT32_MAX;
}

static void read_lfm2(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "conv_bias"), "conv_bias");
    config->norm_epsilon = (float)qm_settings_real(settings, json, "norm_eps", 1e-5);
    config->taps = qm_settings_count(settings, json, "conv_L_cache", 3);
    qm_settings_require(settings, config->taps >= 2 && config->taps <= QM_MAX_TAPS, "conv_L_cache",
                        "from 2 to 64");
    config->usual_layer.ffn_width = read_ffn_width(settings, config->usual_layer.ffn_width);
    qm_settings_limit(settings, config->usual_layer.ffn_width, "block_ff_dim", QM_MAX_WIDTH);
    if (qm_json_given(json, "tie_embedding") != NULL) {
        config->tied = qm_settings_flag(settings, "tie_embedding");
    }
}

static bool is_listed(const json_t *indices, uint32_t index) {
    bool found = false;
    for (size_t i = 0; i < json_array_size(indices); i++) {
        found |= json_number_value(json_array_get(indices, i)) == index;
    }
    return found;
}

/* A GGUF marks a convolution as a layer without KV heads. */
static void read_lfm2_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    const json_t *attending = qm_json_given(settings->json, "full_attn_idxs");
    const bool if_missing = attending != NULL && !is_listed(attending, index);
    if (qm_settings_layer_is(settings, config, index, "conv", if_missing)) {
        config->layers[index].kv_heads = 0;
    }
}

static const qm_model_type lfm2 = {
    .name = "lfm2",
    .multimodal_name = "lfm2_vl",
    .defaults = {{"rope_theta", 1e6},
                 {"rms_norm_eps", 1e-5},
                 {"max_position_embeddings", 128000},
                 {"intermediate_size", 12288},
                 {"block_auto_adjust_ff_dim", true},
                 {"tie_word_embeddings", true}},
    .tensor_names[QM_TENSOR_MIXER_NORM] = "operator_norm.weight",
    .tensor_names[QM_TENSOR_QUERY_NORM] = "self_attn.q_layernorm.weight",
    .tensor_names[QM_TENSOR_KEY_NORM] = "self_attn.k_layernorm.weight",
    .tensor_names[QM_TENSOR_ATTENTION_OUTPUT] = "self_attn.out_proj.weight",
    .tensor_names[QM_TENSOR_FFN_NORM] = "ffn_norm.weight",
    .tensor_names[QM_TENSOR_GATE] = "feed_forward.w1.weight",
    .tensor_names[QM_TENSOR_UP] = "feed_forward.w3.weight",
    .tensor_names[QM_TENSOR_DOWN] = "feed_forward.w2.weight",
    .tensor_names[QM_TENSOR_OUTPUT_NORM] = "embedding_norm.weight",
    .read = read_lfm2,
    .read_layer = read_lfm2_layer,
};

const qm_architecture qm_arch_lfm2 = {
    .name = "lfm2",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_CONVOLUTION,
    .parts = QM_PART_QK_NORM,
    .tensor_names[QM_TENSOR_OUTPUT_NORM] = "token_embd_norm.weight",
    .model_types = {&lfm2},
};
