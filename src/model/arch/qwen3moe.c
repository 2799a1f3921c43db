/* Qwen3 with experts in every layer. */
#include "model/arch/arch.h"

static void read_qwen3_moe(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "attention_bias"),
                          "attention_bias in a Qwen3 model");
    qm_settings_read_qwen_window(settings, config);
    qm_settings_read_experts(settings, "moe_intermediate_size", config);
    qm_settings_refuse_if(settings, !qm_settings_flag(settings, "norm_topk_prob"),
                          "experts without norm_topk_prob");
    qm_settings_refuse_if(settings,
                          qm_settings_count(settings, json, "decoder_sparse_step", 1) != 1,
                          "a decoder_sparse_step other than 1");
    qm_settings_refuse_if(settings, json_array_size(json_object_get(json, "mlp_only_layers")) > 0,
                          "a model with mlp_only_layers");
}

static const qm_model_type qwen3_moe = {
    .name = "qwen3_moe",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 32768}},
    .read = read_qwen3_moe,
};

const qm_architecture qm_arch_qwen3moe = {
    .name = "qwen3moe",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .parts = QM_PART_QK_NORM,
    .features = QM_HAS_EXPERTS,
    .model_types = {&qwen3_moe},
};
