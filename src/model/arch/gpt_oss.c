/* gpt-oss: sinks, a window in every other layer, and experts with biases and a clamp. */
#include "model/arch/arch.h"

enum { WINDOW_PERIOD = 2 };

/* No GGUF key states the activation's constants. */
static void read_gpt_oss(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    qm_settings_refuse_if(settings, qm_settings_real(settings, json, "swiglu_limit", 7) != 7,
                          "a swiglu_limit other than 7");
    qm_settings_refuse_if(settings,
                          qm_settings_real(settings, json, "swiglu_alpha", 1.702) != 1.702,
                          "a swiglu_alpha other than 1.702");
    qm_settings_require(settings, qm_settings_rope(settings) != NULL, "rope_parameters", "given");
    qm_settings_read_biases(settings, config);
    qm_settings_read_window(settings, 128, config);
    qm_settings_read_experts(settings, "intermediate_size", config);
}

static void read_gpt_oss_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    qm_settings_read_layer_type(settings, config, index, (index + 1) % WINDOW_PERIOD != 0);
}

static const qm_model_type gpt_oss = {
    .name = "gpt_oss",
    .defaults = {{"rope_theta", 150000},
                 {"rms_norm_eps", 1e-5},
                 {"max_position_embeddings", 131072},
                 {"head_dim", 64},
                 {"attention_bias", true}},
    .biases = QM_BIAS_EXPERTS,
    .has_interleaved_experts = true,
    .tensor_names[QM_TENSOR_ROUTER] = "mlp.router.weight",
    .tensor_names[QM_TENSOR_EXPERT_GATES] = "mlp.experts.gate_up_proj",
    .tensor_names[QM_TENSOR_EXPERT_UPS] = "mlp.experts.gate_up_proj",
    .tensor_names[QM_TENSOR_EXPERT_DOWNS] = "mlp.experts.down_proj",
    .read = read_gpt_oss,
    .read_layer = read_gpt_oss_layer,
};

const qm_architecture qm_arch_gpt_oss = {
    .name = "gpt-oss",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_GPT_OSS,
    .features = QM_HAS_EXPERTS | QM_HAS_UNROUNDED_YARN,
    .parts = QM_PART_SINKS,
    .window_period = WINDOW_PERIOD,
    .tensor_names[QM_TENSOR_FFN_NORM] = "post_attention_norm.weight",
    .model_types = {&gpt_oss},
};
