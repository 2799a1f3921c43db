/* Phi-3 to Phi-4: Llama with fused matrices, and RoPE that has two sets of frequencies. */
#include "model/arch/arch.h"

static void read_phi3(qm_settings *settings, qm_config *config) {
    config->usual_layer.parts |= QM_PART_FUSED_QKV;
    qm_settings_read_window(settings, 0, config);
}

static const qm_model_type phi3 = {
    .name = "phi3",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-5},
                 {"max_position_embeddings", 4096},
                 {"original_max_position_embeddings", 4096}},
    .read = read_phi3,
};

const qm_architecture qm_arch_phi3 = {
    .name = "phi3",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_LONG_ROPE | QM_HAS_PARTIAL_ROPE,
    .parts = QM_PART_FUSED_GATE_UP,
    .optional_parts = QM_PART_FUSED_QKV,
    .model_types = {&phi3},
};
