/* Qwen3.5 and later: three gated delta nets for each layer of gated attention. */
#include "model/arch/arch.h"

static const qm_model_type qwen3_5 = {
    .name = "qwen3_5_text",
    .multimodal_name = "qwen3_5",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 32768},
                 {"head_dim", 256},
                 {"partial_rotary_factor", 0.25}},
    .has_centered_norms = true,
    .has_mtp_module = true,
    .read = qm_settings_read_delta_net,
    .read_layer = qm_settings_check_delta_layer,
};

const qm_architecture qm_arch_qwen35 = {
    .name = "qwen35",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_DELTA_NET | QM_HAS_PARTIAL_ROPE | QM_HAS_PREDICTION,
    .parts = QM_PART_QK_NORM | QM_PART_ATTENTION_GATE,
    .tensor_names[QM_TENSOR_FFN_NORM] = "post_attention_norm.weight",
    .model_types = {&qwen3_5},
};
