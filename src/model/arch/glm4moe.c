/* GLM-4.5 to 4.7: experts that a sigmoid chooses, one that all tokens share, and dense layers
 * first. */
#include "model/arch/arch.h"
#include "model/limits.h"

static void read_glm4_moe(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    config->biases |= qm_settings_flag(settings, "attention_bias") ? QM_BIAS_QKV : 0;
    config->usual_layer.parts |= qm_settings_flag(settings, "use_qk_norm") ? QM_PART_QK_NORM : 0;
    qm_settings_read_experts(settings, "moe_intermediate_size", config);
    config->shared_experts = qm_settings_whole(settings, "n_shared_experts", 1, 16);
    config->shared_width = config->shared_experts * config->expert_width;
    config->dense_layers = qm_settings_whole(settings, "first_k_dense_replace", 1, QM_MAX_LAYERS);
    config->expert_scale = (float)qm_settings_real(settings, json, "routed_scaling_factor", 1);
    qm_settings_refuse_if(settings, !qm_settings_flag(settings, "norm_topk_prob"),
                          "experts without norm_topk_prob");
    qm_settings_refuse_if(settings,
                          qm_settings_count(settings, json, "topk_group", 1) <
                              qm_settings_count(settings, json, "n_group", 1),
                          "a topk_group below n_group");
}

static const qm_model_type glm4_moe = {
    .name = "glm4_moe",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-5},
                 {"max_position_embeddings", 131072},
                 {"partial_rotary_factor", 0.5},
                 {"norm_topk_prob", true}},
    .tensor_names[QM_TENSOR_SHARED_GATE] = "mlp.shared_experts.gate_proj.weight",
    .tensor_names[QM_TENSOR_SHARED_UP] = "mlp.shared_experts.up_proj.weight",
    .tensor_names[QM_TENSOR_SHARED_DOWN] = "mlp.shared_experts.down_proj.weight",
    .read = read_glm4_moe,
};

const qm_architecture qm_arch_glm4moe = {
    .name = "glm4moe",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_EXPERTS | QM_HAS_SHARED_EXPERT | QM_HAS_SIGMOID_ROUTER |
                QM_HAS_PARTIAL_ROPE | QM_HAS_PREDICTION,
    .parts = QM_PART_SIGMOID_ROUTER,
    .optional_parts = QM_PART_QK_NORM | QM_PART_FUSED_EXPERTS,
    .tensor_names[QM_TENSOR_FFN_NORM] = "post_attention_norm.weight",
    .model_types = {&glm4_moe},
};
