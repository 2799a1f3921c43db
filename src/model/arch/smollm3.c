/* SmolLM3: Llama, but every fourth layer has no RoPE. */
#include "model/arch/arch.h"

/* No GGUF key states this, so it holds for every file. */
enum { NO_ROPE_INTERVAL = 4 };

static bool layer_has_rope(uint32_t index) {
    return (index + 1) % NO_ROPE_INTERVAL != 0;
}

static void adjust_layer(uint32_t index, qm_layer_config *layer) {
    if (!layer_has_rope(index)) {
        layer->rope.pairs = 0;
    }
}

static void read_smollm3(qm_settings *settings, qm_config *config) {
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "attention_bias"),
                          "attention_bias in a SmolLM3 model");
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "mlp_bias"),
                          "mlp_bias in a SmolLM3 model");
    qm_settings_read_window(settings, 0, config);
}

/* Despite its name, no_rope_layers has a 1 for each layer that does have RoPE. */
static void check_rope(qm_settings *settings, const qm_config *config, uint32_t index) {
    const bool has_rope = layer_has_rope(index);
    const json_t *entry = qm_settings_layer_entry(settings, "no_rope_layers", config, index);
    if (entry != NULL) {
        qm_settings_refuse_if(
            settings, !json_is_number(entry) || json_number_value(entry) != has_rope,
            "no_rope_layers other than 0 for every fourth layer and 1 for the rest");
        return;
    }
    const uint32_t interval =
        qm_settings_count(settings, settings->json, "no_rope_layer_interval", NO_ROPE_INTERVAL);
    qm_settings_refuse_if(settings, ((index + 1) % interval != 0) != has_rope,
                          "a no_rope_layer_interval other than 4");
}

/* With use_sliding_window and without layer_types, the layers that lack RoPE slide. */
static void read_smollm3_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    check_rope(settings, config, index);
    const bool slides = qm_settings_flag(settings, "use_sliding_window") && !layer_has_rope(index);
    qm_settings_read_layer_type(settings, config, index, slides);
}

static const qm_model_type smollm3 = {
    .name = "smollm3",
    .defaults = {{"rope_theta", 2e6},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 32768},
                 {"tie_word_embeddings", true}},
    .read = read_smollm3,
    .read_layer = read_smollm3_layer,
};

const qm_architecture qm_arch_smollm3 = {
    .name = "smollm3",
    .rope_style = QM_ROPE_ADJACENT,
    .activation = QM_ACTIVATION_SILU,
    .adjust_layer = adjust_layer,
    .model_types = {&smollm3},
};
