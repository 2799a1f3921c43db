/* Llama, and the families that a GGUF calls by its name: Mistral, Ministral and Mixtral. */
#include "model/arch/arch.h"

static void read_llama(qm_settings *settings, qm_config *config) {
    if (qm_settings_flag(settings, "attention_bias")) {
        config->biases |= QM_BIAS_QKV | QM_BIAS_ATTENTION_OUTPUT;
    }
    if (qm_settings_flag(settings, "mlp_bias")) {
        config->biases |= QM_BIAS_FFN;
    }
}

static const qm_model_type llama = {
    .name = "llama",
    .rope_base = 1e4,
    .norm_epsilon = 1e-6,
    .context = 2048,
    .read = read_llama,
};

static void read_mistral(qm_settings *settings, qm_config *config) {
    qm_settings_read_window(settings, 4096, config);
}

/* transformers loads a mistral checkpoint that has layer_types as ministral. */
static void read_mistral_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    qm_settings_read_layer_type(settings, config, index, true);
}

static const qm_model_type mistral = {
    .name = "mistral",
    .rope_base = 1e4,
    .norm_epsilon = 1e-6,
    .context = 131072,
    .read = read_mistral,
    .read_layer = read_mistral_layer,
};

static const qm_model_type ministral = {
    .name = "ministral",
    .rope_base = 1e4,
    .norm_epsilon = 1e-6,
    .context = 131072,
    .read = read_mistral,
    .read_layer = read_mistral_layer,
};

static void read_mixtral(qm_settings *settings, qm_config *config) {
    qm_settings_read_window(settings, 0, config);
    qm_settings_read_experts(settings, config);
}

static const qm_model_type mixtral = {
    .name = "mixtral",
    .rope_base = 1e6,
    .norm_epsilon = 1e-5,
    .context = 131072,
    .tensor_names[QM_TENSOR_ROUTER] = "block_sparse_moe.gate",
    .tensor_names[QM_TENSOR_EXPERT_GATES] = "block_sparse_moe.experts.*.w1",
    .tensor_names[QM_TENSOR_EXPERT_UPS] = "block_sparse_moe.experts.*.w3",
    .tensor_names[QM_TENSOR_EXPERT_DOWNS] = "block_sparse_moe.experts.*.w2",
    .read = read_mixtral,
};

const qm_architecture qm_arch_llama = {
    .name = "llama",
    .rope_style = QM_ROPE_ADJACENT,
    .norms = QM_NORM_BEFORE,
    .may_have_experts = true,
    .may_have_rope_divisors = true,
    .model_types = {&llama, &mistral, &ministral, &mixtral},
};
