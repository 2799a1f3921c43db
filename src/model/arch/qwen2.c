/* Qwen2 and Qwen2.5: Llama with biases on queries, keys and values. */
#include "model/arch/arch.h"

static const qm_model_type qwen2 = {
    .name = "qwen2",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 32768}},
    .biases = QM_BIAS_QKV,
    .read = qm_settings_read_qwen_window,
    .read_layer = qm_settings_read_qwen_layer,
};

const qm_architecture qm_arch_qwen2 = {
    .name = "qwen2",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_SILU,
    .model_types = {&qwen2},
};
