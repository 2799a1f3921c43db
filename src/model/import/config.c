/* The fields that every model type has. A type's description reads the others. */
#include "model/import/config.h"

#include "base/common.h"
#include "model/import/rope.h"
#include "model/limits.h"

#include <string.h>

/* gpt-oss is published with its experts in MXFP4, which a GGUF can hold as they are. */
static qm_status check_quantization(const json_t *json, const qm_model_type *type) {
    const json_t *quantization = qm_json_given(json, "quantization_config");
    if (quantization == NULL ||
        (type->has_interleaved_experts && qm_json_says(quantization, "quant_method", "mxfp4"))) {
        return QM_OK;
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "config.json: the checkpoint is already quantized (quant_method '%s'): "
                   "start from the original weights",
                   qm_json_text(quantization, "quant_method"));
}

static qm_status check_activation(const json_t *json, const qm_architecture *architecture) {
    const bool is_gelu = architecture->activation == QM_ACTIVATION_GELU;
    const char *key = is_gelu ? "hidden_activation" : "hidden_act";
    const char *name = is_gelu ? "gelu_pytorch_tanh" : "silu";
    if (qm_json_given(json, key) != NULL && !qm_json_says(json, key, name) &&
        !qm_json_says(json, key, is_gelu ? "gelu_new" : "swish")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "config.json: qmill cannot import %s '%s', only %s", key,
                       qm_json_text(json, key), name);
    }
    return QM_OK;
}

static void read_model(qm_settings *s, qm_config *config) {
    config->vocab_size = qm_settings_size(s, "vocab_size", QM_NO_DEFAULT, QM_MAX_TOKENS);
    config->layer_count = qm_settings_size(s, "num_hidden_layers", QM_NO_DEFAULT, QM_MAX_LAYERS);
    config->width = qm_settings_size(s, "hidden_size", QM_NO_DEFAULT, QM_MAX_WIDTH);
    config->trained_context =
        qm_settings_size(s, "max_position_embeddings", QM_NO_DEFAULT, INT32_MAX);
    config->norm_epsilon = (float)qm_settings_real(s, s->json, "rms_norm_eps", QM_NO_DEFAULT);
    config->tied = qm_settings_flag(s, "tie_word_embeddings");
    config->query_gain = 1;
    /* transformers tests the value's truth, so even null turns causal attention off. */
    const json_t *causal = json_object_get(s->json, "is_causal");
    qm_settings_refuse_if(s, causal != NULL && !json_is_true(causal),
                          "a model whose is_causal is not true");
}

static void read_usual_layer(qm_settings *s, qm_config *config) {
    qm_layer_config *layer = &config->usual_layer;
    layer->ffn_width = qm_settings_size(s, "intermediate_size", QM_NO_DEFAULT, QM_MAX_WIDTH);
    layer->heads = qm_settings_count(s, s->json, "num_attention_heads", QM_NO_DEFAULT);
    layer->kv_heads = qm_settings_count(s, s->json, "num_key_value_heads", layer->heads);
    layer->key_size = qm_settings_count(s, s->json, "head_dim", config->width / layer->heads);
    layer->value_size = layer->key_size;
    qm_settings_require(s, layer->heads % layer->kv_heads == 0, "num_attention_heads",
                        "a multiple of num_key_value_heads");
    _Static_assert(QM_MAX_HEAD_SIZE == 576, "the message below names the limit");
    qm_settings_require(s, layer->key_size % 2 == 0 && layer->key_size <= QM_MAX_HEAD_SIZE,
                        "head_dim", "even and at most 576");
    config->sliding_layer = *layer;
}

/* A multimodal checkpoint has its language model's fields in text_config. */
static qm_status find_language_model(const json_t *json, qm_imported_config *imported) {
    const qm_architecture **architecture = &imported->config.architecture;
    const char *name = qm_json_text(json, "model_type");
    if (name[0] == '\0') {
        return QM_FAIL(QM_ERR_DATA, "config.json has no model_type");
    }
    QM_TRY(qm_find_model_type(name, architecture, &imported->type));
    imported->is_multimodal = strcmp(name, imported->type->name) != 0;
    if (imported->is_multimodal) {
        json = qm_json_given(json, "text_config");
        if (!json_is_object(json)) {
            return QM_FAIL(QM_ERR_DATA, "config.json: a model of type '%s' needs a text_config",
                           name);
        }
        name = qm_json_text(json, "model_type");
        QM_TRY(name[0] != '\0' ? qm_find_model_type(name, architecture, &imported->type) : QM_OK);
    }
    imported->settings = (qm_settings){json, imported->type->defaults};
    return QM_OK;
}

qm_status qm_import_config(const json_t *json, qm_imported_config *imported) {
    qm_settings *s = &imported->settings;
    qm_config *config = &imported->config;
    QM_TRY(find_language_model(json, imported));
    QM_TRY(check_quantization(json, imported->type));
    QM_TRY(check_activation(s->json, config->architecture));
    config->biases = imported->type->biases;
    read_model(s, config);
    read_usual_layer(s, config);
    QM_TRY(s->status);
    if (imported->is_multimodal) { /* its own output matrix is used all the same, if it has one */
        config->tied |= !qm_json_is_off(json, "tie_word_embeddings");
    }
    if (imported->type->read != NULL) {
        imported->type->read(s, config);
    }
    qm_import_rope(s, config);
    return s->status;
}

qm_status qm_import_layers(qm_imported_config *imported, bool has_prediction_head) {
    qm_config *config = &imported->config;
    config->prediction_layers = has_prediction_head;
    qm_settings_limit(&imported->settings, qm_config_all_layers(config), "num_hidden_layers",
                      QM_MAX_LAYERS);
    QM_TRY(qm_config_make_layers(config));
    for (uint32_t i = 0; i < config->layer_count && imported->type->read_layer != NULL; i++) {
        imported->type->read_layer(&imported->settings, config, i);
    }
    QM_TRY(imported->settings.status);
    return qm_config_finish_layers(config);
}
