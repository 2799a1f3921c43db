/* Qwen2 and Qwen2.5: Llama with biases on queries, keys and values. */
#include "model/arch/arch.h"

static void read_qwen2(qm_settings *settings, qm_config *config) {
    if (qm_settings_flag(settings, "use_sliding_window")) {
        qm_settings_read_window(settings, 4096, config);
    }
}

const qm_architecture qm_arch_qwen2 = {
    .name = "qwen2",
    .rope_style = QM_ROPE_HALVES,
    .norms = QM_NORM_BEFORE,
    .model_types = {{
        .name = "qwen2",
        .rope_base = 1e4,
        .norm_epsilon = 1e-6,
        .biases = QM_BIAS_QKV,
        .read = read_qwen2,
    }},
};
