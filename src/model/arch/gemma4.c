/* Gemma 4: Gemma 3, with larger heads in the layers that see everything. It may have an input for
 * each layer, last layers that share earlier keys and values, and experts beside its dense
 * network. */
#include "model/arch/arch.h"
#include "model/limits.h"

#include <math.h>
#include <stdlib.h>

enum { WINDOW_PERIOD = 6 };

static void adjust_layer(uint32_t index, qm_layer_config *layer) {
    (void)index;
    layer->parts |= QM_PART_DENSE;
}

static void adjust(qm_config *config) {
    config->embedding_scale = sqrtf((float)config->width);
    config->attention_scale = 1;
}

/* transformers saves the sizes of the layers that see everything in per_layer_config. */
static const json_t *own_settings(const qm_settings *settings, uint32_t index) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(qm_json_given(settings->json, "per_layer_config"), key, value) {
        if (strtoul(key, NULL, 10) == index) {
            return value;
        }
    }
    return NULL;
}

/* The last layer always sees everything. */
static uint32_t read_global_size(qm_settings *settings, const qm_config *config) {
    const json_t *json = settings->json;
    if (qm_json_given(json, "per_layer_config") == NULL) {
        return qm_settings_count(settings, json, "global_head_dim", 512);
    }
    return qm_settings_count(settings, own_settings(settings, config->layer_count - 1), "head_dim",
                             config->usual_layer.key_size);
}

static void read_gemma4(qm_settings *settings, qm_config *config) {
    const json_t *json = settings->json;
    qm_settings_read_gemma(settings, 512, config);
    qm_settings_refuse_if(settings, qm_json_says(json, "use_bidirectional_attention", "all"),
                          "use_bidirectional_attention, since its attention is causal");
    qm_settings_require(settings, qm_settings_rope(settings) != NULL, "rope_parameters", "given");
    qm_layer_config *usual = &config->usual_layer;
    usual->key_size = usual->value_size = read_global_size(settings, config);
    qm_settings_limit(settings, usual->key_size, "global_head_dim", QM_MAX_HEAD_SIZE);
    config->shared_kv_layers =
        qm_settings_whole(settings, "num_kv_shared_layers", 0, QM_MAX_LAYERS);
    config->layer_input_size =
        qm_settings_whole(settings, "hidden_size_per_layer_input", 256, QM_MAX_WIDTH);
    if (qm_settings_flag(settings, "enable_moe_block")) {
        qm_settings_read_experts(settings, "moe_intermediate_size", config);
        usual->parts |= QM_PART_FUSED_EXPERTS;
    }
}

static void read_gemma4_layer(qm_settings *settings, qm_config *config, uint32_t index) {
    const json_t *json = settings->json;
    qm_layer_config *layer = &config->layers[index];
    qm_settings_read_layer_type(settings, config, index, (index + 1) % WINDOW_PERIOD != 0);
    layer->window = index + 1 < config->layer_count ? layer->window : 0;
    if (layer->window == 0 && qm_settings_flag(settings, "attention_k_eq_v")) {
        layer->parts |= QM_PART_KEYS_AS_VALUES;
        layer->kv_heads =
            qm_settings_count(settings, json, "num_global_key_value_heads", layer->kv_heads);
    }
    const json_t *own = own_settings(settings, index);
    layer->kv_heads = qm_settings_count(settings, own, "num_key_value_heads", layer->kv_heads);
    const size_t sizes = (json_object_get(own, "head_dim") != NULL) +
                         (json_object_get(own, "num_key_value_heads") != NULL);
    qm_settings_refuse_if(settings, json_object_size(own) > sizes,
                          "a per_layer_config with more than head_dim and num_key_value_heads");
    if (qm_settings_flag(settings, "use_double_wide_mlp") &&
        index + config->shared_kv_layers >= config->layer_count) {
        layer->ffn_width *= 2;
    }
}

static const qm_model_type gemma4 = {
    .name = "gemma4_text",
    .multimodal_name = "gemma4",
    .defaults = {{"rope_theta", 1e6},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 131072},
                 {"head_dim", 256},
                 {"tie_word_embeddings", true}},
    .tensor_names[QM_TENSOR_FFN_NORM] = "pre_feedforward_layernorm.weight",
    .tensor_names[QM_TENSOR_ROUTER] = "router.proj.weight",
    .tensor_names[QM_TENSOR_EXPERT_GATE_UPS] = "experts.gate_up_proj",
    .tensor_names[QM_TENSOR_EXPERT_DOWNS] = "experts.down_proj",
    .read = read_gemma4,
    .read_layer = read_gemma4_layer,
};

const qm_architecture qm_arch_gemma4 = {
    .name = "gemma4",
    .rope_style = QM_ROPE_HALVES,
    .activation = QM_ACTIVATION_GELU,
    .features = QM_HAS_SLIDING_ROPE | QM_HAS_LOGIT_CAP | QM_HAS_LAYER_VARIETY | QM_HAS_EXPERTS |
                QM_HAS_ROPE_DIVISORS,
    .parts = QM_PART_QK_NORM | QM_PART_VALUE_NORM | QM_PART_NORMS_AFTER | QM_PART_OUTPUT_SCALE,
    .optional_parts = QM_PART_KEYS_AS_VALUES | QM_PART_FUSED_EXPERTS,
    .window_period = WINDOW_PERIOD,
    .adjust_layer = adjust_layer,
    .adjust = adjust,
    .model_types = {&gemma4},
};
