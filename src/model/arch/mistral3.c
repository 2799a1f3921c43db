/* Ministral 3 and Devstral 2: Llama, with queries that grow with each original context passed. */
#include "model/arch/arch.h"

static void read_ministral3(qm_settings *settings, qm_config *config) {
    const json_t *rope = qm_settings_rope(settings);
    const json_t *beta = qm_json_given(rope, "llama_4_scaling_beta");
    qm_settings_require(settings, json_is_number(beta) && json_number_value(beta) >= 0,
                        "llama_4_scaling_beta", "given in rope_parameters, as a number");
    config->temperature = (float)json_number_value(beta);
    qm_settings_read_window(settings, 0, config);
}

static const qm_model_type ministral3 = {
    .name = "ministral3",
    .multimodal_name = "mistral3",
    .defaults = {{"rope_theta", 1e4},
                 {"rms_norm_eps", 1e-5},
                 {"max_position_embeddings", 262144},
                 {"head_dim", 128}},
    .read = read_ministral3,
};

const qm_architecture qm_arch_mistral3 = {
    .name = "mistral3",
    .rope_style = QM_ROPE_ADJACENT,
    .activation = QM_ACTIVATION_SILU,
    .features = QM_HAS_TEMPERATURE | QM_HAS_EXPERTS | QM_HAS_ROPE_DIVISORS,
    .model_types = {&ministral3},
};
