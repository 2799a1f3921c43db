/* Llama, and the families that a GGUF calls by its name: Mistral, Ministral and Mixtral. */
#include "model/arch/arch.h"

static const qm_model_type llama = {
    .name = "llama",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 2048}},
    .read = qm_settings_read_biases,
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
    .multimodal_name = "mistral3",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 131072}},
    .read = read_mistral,
    .read_layer = read_mistral_layer,
};

static const qm_model_type ministral = {
    .name = "ministral",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 131072}},
    .read = read_mistral,
    .read_layer = read_mistral_layer,
};

static void read_mixtral(qm_settings *settings, qm_config *config) {
    qm_settings_read_window(settings, 0, config);
    qm_settings_read_experts(settings, "intermediate_size", config);
}

static const qm_model_type mixtral = {
    .name = "mixtral",
    .defaults = {{"rope_theta", 1e6}, {"rms_norm_eps", 1e-5}, {"max_position_embeddings", 131072}},
    .tensor_names[QM_TENSOR_ROUTER] = "block_sparse_moe.gate.weight",
    .tensor_names[QM_TENSOR_EXPERT_GATES] = "block_sparse_moe.experts.*.w1.weight",
    .tensor_names[QM_TENSOR_EXPERT_UPS] = "block_sparse_moe.experts.*.w3.weight",
    .tensor_names[QM_TENSOR_EXPERT_DOWNS] = "block_sparse_moe.experts.*.w2.weight",
    .read = read_mixtral,
};

const qm_architecture qm_arch_llama = {
    .name = "llama",
    .rope_style = QM_ROPE_ADJACENT,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_EXPERTS | QM_HAS_ROPE_DIVISORS,
    .model_types = {&llama, &mistral, &ministral, &mixtral},
};
