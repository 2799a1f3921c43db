/* Gemma 3: windows with their own RoPE, GELU, and a norm after each part as well as before. */
#include "model/arch/arch.h"

#include <math.h>

enum { WINDOW_PERIOD = 6, LAYERS_OF_27B = 62 };

/* No key states it. llama.cpp knows by its depth the one model that differs. */
static double attention_scale(const qm_config *config) {
    const qm_layer_config *layer = &config->usual_layer;
    const uint32_t size =
        config->layer_count == LAYERS_OF_27B ? config->width / layer->heads : layer->key_size;
    return 1 / sqrt(size);
}

static void adjust(qm_config *config) {
    config->embedding_scale = sqrtf((float)config->width);
    config->attention_scale = (float)attention_scale(config);
}

static void read_gemma3(qm_settings *settings, qm_config *config) {
    qm_settings_read_gemma(settings, 4096, config);
    qm_settings_refuse_if(settings, qm_settings_flag(settings, "use_bidirectional_attention"),
                          "use_bidirectional_attention, since its attention is causal");
    const double size = qm_settings_real(settings, settings->json, "query_pre_attn_scalar", 256);
    config->query_gain = (float)(1 / sqrt(size) / attention_scale(config));
}

static void read_gemma3_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    const uint32_t period =
        qm_settings_count(settings, settings->json, "sliding_window_pattern", WINDOW_PERIOD);
    qm_settings_read_layer_type(settings, config, index, (index + 1) % period != 0);
}

/* The multimodal checkpoints leave out every size that has its default. */
static const qm_model_type gemma3 = {
    .name = "gemma3_text",
    .multimodal_name = "gemma3",
    .defaults = {{"rope_theta", 1e6},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 131072},
                 {"vocab_size", 262208},
                 {"num_attention_heads", 8},
                 {"num_key_value_heads", 4},
                 {"head_dim", 256},
                 {"tie_word_embeddings", true}},
    .has_centered_norms = true,
    .tensor_names[QM_TENSOR_FFN_NORM] = "pre_feedforward_layernorm.weight",
    .read = read_gemma3,
    .read_layer = read_gemma3_layer,
};

const qm_architecture qm_arch_gemma3 = {
    .name = "gemma3",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_GELU,
    .features = QM_HAS_SLIDING_ROPE | QM_HAS_LOGIT_CAP,
    .parts = QM_PART_QK_NORM | QM_PART_NORMS_AFTER,
    .window_period = WINDOW_PERIOD,
    .adjust = adjust,
    .model_types = {&gemma3},
};
