/* Qwen3.5 with experts, and a shared one that has a gate. */
#include "model/arch/arch.h"
#include "model/limits.h"

static void read_qwen3_5_moe(qm_settings *settings, qm_config *config) {
    qm_settings_read_delta_net(settings, config);
    qm_settings_read_experts(settings, "moe_intermediate_size", config);
    config->shared_width =
        qm_settings_size(settings, "shared_expert_intermediate_size", QM_NO_DEFAULT, QM_MAX_WIDTH);
}

/* No layer uses the intermediate size, but a GGUF has a key for it. */
static const qm_model_type qwen3_5_moe = {
    .name = "qwen3_5_moe_text",
    .multimodal_name = "qwen3_5_moe",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 32768},
                 {"head_dim", 256},
                 {"partial_rotary_factor", 0.25},
                 {"intermediate_size", 512}},
    .has_centered_norms = true,
    .has_mtp_module = true,
    .read = read_qwen3_5_moe,
    .read_layer = qm_settings_check_delta_layer,
};

const qm_architecture qm_arch_qwen35moe = {
    .name = "qwen35moe",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_DELTA_NET | QM_HAS_PARTIAL_ROPE | QM_HAS_PREDICTION | QM_HAS_EXPERTS |
                QM_HAS_SHARED_EXPERT,
    .parts = QM_PART_QK_NORM | QM_PART_ATTENTION_GATE | QM_PART_SHARED_GATE,
    .optional_parts = QM_PART_FUSED_EXPERTS,
    .tensor_names[QM_TENSOR_FFN_NORM] = "post_attention_norm.weight",
    .model_types = {&qwen3_5_moe},
};
