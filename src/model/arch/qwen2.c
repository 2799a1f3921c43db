/* Qwen2 and Qwen2.5: Llama with biases on queries, keys and values. */
#include "model/arch/arch.h"

static const qm_model_type qwen2 = {
    .name = "qwen2",
    .rope_base = 1e4,
    .norm_epsilon = 1e-6,
    .context = 32768,
    .biases = QM_BIAS_QKV,
    .read = qm_settings_read_qwen_window,
    .read_layer = qm_settings_read_qwen_layer,
};

const qm_architecture qm_arch_qwen2 = {
    .name = "qwen2",
    .rope_style = QM_ROPE_HALVES,
    .norms = QM_NORM_BEFORE,
    .model_types = {&qwen2},
};
