/* Qwen3: Llama with a norm on each query head and key head. */
#include "model/arch/arch.h"

static void read_qwen3(qm_settings *settings, qm_config *config) {
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "attention_bias"),
                          "attention_bias in a Qwen3 model");
    qm_settings_read_qwen_window(settings, config);
}

static const qm_model_type qwen3 = {
    .name = "qwen3",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 32768},
                 {"head_dim", 128}},
    .read = read_qwen3,
    .read_layer = qm_settings_read_qwen_layer,
};

const qm_architecture qm_arch_qwen3 = {
    .name = "qwen3",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .parts = QM_PART_QK_NORM,
    .model_types = {&qwen3},
};
