/* Granite: Llama with a scale each on embeddings, attention, residuals and logits. */
#include "model/arch/arch.h"

static float read_scale(qm_settings *settings, const char *key) {
    return (float)qm_settings_real(settings, settings->json, key, 1);
}

static void read_granite(qm_settings *settings, qm_config *config) {
    qm_settings_read_biases(settings, config);
    config->embedding_scale = read_scale(settings, "embedding_multiplier");
    config->attention_scale = read_scale(settings, "attention_multiplier");
    config->residual_scale = read_scale(settings, "residual_multiplier");
    config->logit_divisor = read_scale(settings, "logits_scaling");
}

static const qm_model_type granite = {
    .name = "granite",
    .defaults = {{"rope_theta", 1e4}, {"rms_norm_eps", 1e-6}, {"max_position_embeddings", 2048}},
    .read = read_granite,
};

const qm_architecture qm_arch_granite = {
    .name = "granite",
    .rope_style = QM_ROPE_ADJACENT,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_SCALES | QM_HAS_ROPE_DIVISORS,
    .model_types = {&granite},
};
