/* Llama, and the families that a GGUF calls by its name: Mistral, and Mixtral with experts. */
#include "model/arch/arch.h"

static void read_llama(qm_settings *settings, qm_config *config) {
    if (qm_settings_flag(settings, "attention_bias")) {
        config->biases |= QM_BIAS_QKV | QM_BIAS_ATTENTION_OUTPUT;
    }
    if (qm_settings_flag(settings, "mlp_bias")) {
        config->biases |= QM_BIAS_FFN;
    }
}

static void read_mistral(qm_settings *settings, qm_config *config) {
    qm_settings_read_window(settings, 4096, config);
}

static void read_mixtral(qm_settings *settings, qm_config *config) {
    qm_settings_read_window(settings, 0, config);
    qm_settings_read_experts(settings, config);
}

const qm_architecture qm_arch_llama = {
    .name = "llama",
    .rope_style = QM_ROPE_ADJACENT,
    .norms = QM_NORM_BEFORE,
    .may_have_experts = true,
    .may_have_rope_divisors = true,
    .model_types =
        {
            {"llama", .rope_base = 1e4, .norm_epsilon = 1e-6, .read = read_llama},
            {"mistral", .rope_base = 1e4, .norm_epsilon = 1e-6, .read = read_mistral},
            {"mixtral", .rope_base = 1e6, .norm_epsilon = 1e-5, .read = read_mixtral,
             .tensor_names =
                 {
                     [QM_TENSOR_ROUTER] = "block_sparse_moe.gate",
                     [QM_TENSOR_EXPERT_GATES] = "block_sparse_moe.experts.*.w1",
                     [QM_TENSOR_EXPERT_UPS] = "block_sparse_moe.experts.*.w3",
                     [QM_TENSOR_EXPERT_DOWNS] = "block_sparse_moe.experts.*.w2",
                 }},
        },
};
