/* From a GGUF's metadata to a config. */
#include "base/common.h"
#include "model/arch/arch.h"
#include "model/arch/shared/key_reader.h"
#include "model/arch/shared/keys.h"
#include "model/limits.h"

enum { USUAL_ATTENTION_INTERVAL = 4 };

static qm_status read_plain_key(qm_key_reader *r, const qm_plain_key *key, qm_config *c) {
    void *field = (char *)c + key->offset;
    if (key->most != 0) {
        return qm_key_count(r, key->name, key->least, key->most, field);
    }
    double value = 0;
    QM_TRY(qm_key_real(r, key->name, key->least ? QM_REQUIRED : QM_OPTIONAL, 0, &value));
    *(float *)field = (float)value;
    return QM_OK;
}

static qm_status read_sizes(qm_key_reader *r, qm_config *c) {
    uint32_t layers = 0;
    QM_TRY(qm_key_count(r, QM_KEY_LAYERS, 1, QM_MAX_LAYERS, &layers));
    c->attention_interval = qm_has_feature(c, QM_HAS_DELTA_NET) ? USUAL_ATTENTION_INTERVAL : 0;
    for (const qm_plain_key *key = qm_plain_keys; key->name != NULL; key++) {
        QM_TRY(qm_has_feature(c, key->feature) ? read_plain_key(r, key, c) : QM_OK);
    }
    if (c->prediction_layers >= layers) {
        return QM_FAIL(QM_ERR_DATA, "all of the model's %u layers are prediction heads", layers);
    }
    c->layer_count = layers - c->prediction_layers;
    if (c->logit_cap != 0 && (c->logit_cap < 1 || c->logit_cap > 256)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "final_logit_softcapping is %g; qmill takes 1 to 256",
                       c->logit_cap);
    }
    if (!qm_has_feature(c, QM_HAS_DELTA_NET)) {
        return QM_OK;
    }
    if (c->delta_value_heads % c->delta_key_heads != 0) {
        return QM_FAIL(QM_ERR_DATA, "a delta net's %u value heads cannot share %u key heads",
                       c->delta_value_heads, c->delta_key_heads);
    }
    const int64_t width = (int64_t)c->delta_value_heads * c->delta_head_size;
    return qm_key_require(r, QM_KEY_DELTA_WIDTH, width, width);
}

static qm_status read_layer_sizes(qm_key_reader *r, const qm_config *c, uint32_t index,
                                  qm_layer_config *layer) {
    const uint32_t layers = qm_config_all_layers(c);
    QM_TRY(qm_key_layer_count(r, QM_KEY_HEADS, index, layers, 1, QM_MAX_HEADS, &layer->heads));
    layer->kv_heads = layer->heads;
    QM_TRY(qm_key_layer_count(r, QM_KEY_KV_HEADS, index, layers,
                              !qm_has_feature(c, QM_HAS_CONVOLUTION), layer->heads,
                              &layer->kv_heads));
    const bool is_dense =
        c->experts == 0 || c->dense_layers > 0 || qm_has_feature(c, QM_HAS_LAYER_VARIETY);
    return qm_key_layer_count(r, QM_KEY_FFN_WIDTH, index, layers, is_dense, QM_MAX_WIDTH,
                              &layer->ffn_width);
}

static qm_status read_experts(qm_key_reader *r, qm_config *c) {
    if (c->experts == 0) {
        return QM_OK;
    }
    c->expert_width = c->expert_width ? c->expert_width : c->usual_layer.ffn_width;
    QM_TRY(qm_key_count(r, "expert_used_count", 1, c->experts, &c->experts_used));
    QM_TRY(qm_key_count(r, "expert_feed_forward_length", 1, QM_MAX_WIDTH, &c->expert_width));
    c->shared_width = c->shared_width ? c->shared_width : c->shared_experts * c->expert_width;
    const bool is_sigmoid = qm_has_feature(c, QM_HAS_SIGMOID_ROUTER);
    const int64_t router = is_sigmoid ? QM_ROUTER_SIGMOID : QM_ROUTER_SOFTMAX;
    QM_TRY(qm_key_require(r, QM_KEY_ROUTER, router, router));
    QM_TRY(qm_key_require(r, QM_KEY_EXPERT_NORM, !is_sigmoid, true));
    uint32_t groups = 0;
    QM_TRY(qm_key_count(r, "expert_group_count", 0, QM_MAX_EXPERTS, &groups));
    return groups > 1 ? qm_key_require(r, "expert_group_used_count", groups, groups) : QM_OK;
}

/* llama.cpp's converter writes yarn_attn_factor from two fields of config.json. One is
 * transformers' attention_factor, which replaces YaRN's magnitude. The other is attn_factor, a
 * fraction that neither transformers nor llama.cpp applies. */
static qm_status read_yarn(qm_key_reader *r, const qm_config *c, qm_rope_config *rope) {
    rope->scaling = QM_SCALING_YARN;
    rope->unrounded = qm_has_feature(c, QM_HAS_UNROUNDED_YARN);
    QM_TRY(qm_key_count(r, QM_KEY_ROPE_CONTEXT, 1, INT32_MAX, &rope->original_context));
    QM_TRY(qm_key_real(r, "rope.scaling.yarn_beta_fast", QM_OPTIONAL, 1e-6, &rope->fast_turns));
    QM_TRY(qm_key_real(r, "rope.scaling.yarn_beta_slow", QM_OPTIONAL, 1e-6, &rope->slow_turns));
    double weight = 0;
    double magnitude = 0;
    QM_TRY(qm_key_real(r, "rope.scaling.yarn_log_multiplier", QM_OPTIONAL, 0, &weight));
    QM_TRY(qm_key_real(r, "rope.scaling.yarn_attn_factor", QM_OPTIONAL, 0, &magnitude));
    rope->attention_factor *= magnitude >= 1 ? magnitude / qm_rope_yarn_magnitude(rope, 1)
                                             : 1 / qm_rope_yarn_magnitude(rope, weight);
    return QM_OK;
}

static qm_status read_rope_scaling(qm_key_reader *r, const qm_config *c, qm_rope_config *rope) {
    double factor = 0;
    qm_string type = {"linear", 6};
    rope->original_context = c->trained_context;
    QM_TRY(qm_key_count(r, QM_KEY_ROPE_CONTEXT, c->temperature != 0, INT32_MAX,
                        &rope->original_context));
    QM_TRY(qm_key_real(r, "rope.scale_linear", QM_OPTIONAL, 0, &factor));
    QM_TRY(qm_key_real(r, QM_KEY_ROPE_FACTOR, QM_OPTIONAL, 0, &factor));
    qm_key_find(r, QM_KEY_ROPE_SCALING);
    QM_TRY(qm_metadata_string(r->file, r->key, QM_OPTIONAL, &type));
    if (qm_string_is(type, "none") ||
        (qm_string_is(type, "longrope") && qm_has_feature(c, QM_HAS_LONG_ROPE))) {
        return QM_OK;
    }
    rope->factor = factor == 0 ? 1 : factor;
    if (qm_string_is(type, "linear")) {
        rope->scaling = factor == 0 ? QM_SCALING_NONE : QM_SCALING_LINEAR;
        return QM_OK;
    }
    if (!qm_string_is(type, "yarn")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the RoPE scaling '%.*s' is not supported: qmill has linear and yarn",
                       qm_string_shown(type), type.data);
    }
    return read_yarn(r, c, rope);
}

typedef struct head_keys {
    const char *key_size;
    const char *value_size;
    const char *rope_size;
    const char *rope_base;
} head_keys;

/* The layer's key size comes in as the default. */
static qm_status read_heads(qm_key_reader *r, const qm_config *c, head_keys keys,
                            qm_layer_config *layer) {
    QM_TRY(qm_key_count(r, keys.key_size, 2, QM_MAX_HEAD_SIZE, &layer->key_size));
    layer->value_size = layer->key_size;
    QM_TRY(qm_key_count(r, keys.value_size, 1, QM_MAX_HEAD_SIZE, &layer->value_size));
    uint32_t rotated = layer->key_size;
    QM_TRY(qm_key_count(r, keys.rope_size, 0, layer->key_size, &rotated));
    layer->rope = qm_rope_default(c->architecture->rope_style, rotated / 2);
    return qm_key_real(r, keys.rope_base, QM_OPTIONAL, 1.001, &layer->rope.base);
}

static qm_status read_attention(qm_key_reader *r, qm_config *c) {
    static const head_keys usual_keys = {QM_KEY_KEY_SIZE, QM_KEY_VALUE_SIZE, QM_KEY_ROPE_SIZE,
                                         QM_KEY_ROPE_BASE};
    static const head_keys sliding_keys = {QM_KEY_KEY_SIZE QM_SLIDING, QM_KEY_VALUE_SIZE QM_SLIDING,
                                           QM_KEY_ROPE_SIZE QM_SLIDING,
                                           QM_KEY_ROPE_BASE QM_SLIDING};
    qm_layer_config *usual = &c->usual_layer;
    usual->key_size = c->width / usual->heads;
    QM_TRY(read_heads(r, c, usual_keys, usual));
    QM_TRY(qm_key_real(r, QM_KEY_ROPE_MAGNITUDE, QM_OPTIONAL, 1e-6, &usual->rope.attention_factor));
    QM_TRY(read_rope_scaling(r, c, &usual->rope));
    if (qm_has_feature(c, QM_HAS_SCALES)) { /* Granite's files turn RoPE off with this key */
        uint32_t has_rope = 1;
        QM_TRY(qm_key_count(r, "rope.scaling.finetuned", 0, 1, &has_rope));
        usual->rope.pairs *= has_rope;
    }
    if (qm_has_feature(c, QM_HAS_SLIDING_ROPE)) {
        c->sliding_layer.key_size = usual->key_size;
        QM_TRY(read_heads(r, c, sliding_keys, &c->sliding_layer));
        c->sliding_layer.rope.takes_divisors = false;
    }
    uint32_t causal = 1;
    QM_TRY(qm_key_count(r, "attention.causal", 0, 1, &causal));
    if (!causal) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the model's attention is not causal ('%s')", r->key);
    }
    return qm_key_count(r, QM_KEY_WINDOW, 0, INT32_MAX, &usual->window);
}

/* The pattern takes the window away from some layers. It is an array that says of each layer
 * whether it slides, or else a period N: all layers slide but every Nth. */
static qm_status read_window_pattern(qm_key_reader *r, qm_config *c) {
    const qm_gguf_entry *pattern = qm_key_find(r, QM_KEY_WINDOW_PATTERN);
    if (pattern == NULL || !pattern->is_array) {
        uint32_t period = c->architecture->window_period;
        QM_TRY(qm_key_count(r, QM_KEY_WINDOW_PATTERN, 0, INT32_MAX, &period));
        qm_config_set_window_period(c, period);
        return QM_OK;
    }
    for (uint32_t i = 0; i < qm_config_all_layers(c); i++) {
        uint32_t slides = 0;
        QM_TRY(qm_key_layer_count(r, QM_KEY_WINDOW_PATTERN, i, qm_config_all_layers(c), 0,
                                  UINT32_MAX, &slides));
        c->layers[i].window = slides ? c->layers[i].window : 0;
    }
    return QM_OK;
}

static bool has_tensor(const qm_gguf *file, const qm_config *c, qm_tensor_role role,
                       uint32_t layer) {
    const qm_tensor_name name = qm_gguf_name(c, role, layer);
    return qm_gguf_find_tensor(file, name.text) != NULL;
}

static uint32_t find_optional_parts(const qm_gguf *file, const qm_config *c, uint32_t layer) {
    uint32_t parts = has_tensor(file, c, QM_TENSOR_QKV, layer) ? QM_PART_FUSED_QKV : 0;
    parts |= has_tensor(file, c, QM_TENSOR_QUERY_NORM, layer) ? QM_PART_QK_NORM : 0;
    parts |= has_tensor(file, c, QM_TENSOR_VALUE, layer) ? 0 : QM_PART_KEYS_AS_VALUES;
    parts |= has_tensor(file, c, QM_TENSOR_EXPERT_GATE_UPS, layer) ? QM_PART_FUSED_EXPERTS : 0;
    return parts & c->architecture->optional_parts;
}

/* No key gives the vocabulary's size or says whether the embeddings are tied: the tokenizer and the
 * tensors do. */
static qm_status read_vocabulary(const qm_gguf *file, qm_config *c) {
    const qm_tensor_name name = qm_gguf_name(c, QM_TENSOR_EMBEDDINGS, 0);
    const qm_gguf_tensor *embeddings = qm_gguf_find_tensor(file, name.text);
    const qm_gguf_entry *tokens = qm_gguf_find_entry(file, "tokenizer.ggml.tokens");
    if (embeddings == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the model has no tensor '%s'", name.text);
    }
    c->vocab_size = (uint32_t)qm_clamp(tokens ? tokens->count : embeddings->shape[1], 1, INT32_MAX);
    c->tied = !has_tensor(file, c, QM_TENSOR_OUTPUT, 0);
    return QM_OK;
}

qm_status qm_config_read(const qm_gguf *file, qm_config *config, const char **unknown_key) {
    qm_string name;
    QM_TRY(qm_metadata_string(file, "general.architecture", QM_REQUIRED, &name));
    QM_TRY(qm_find_architecture(name, &config->architecture));
    qm_key_reader r = {.file = file, .prefix = config->architecture->name};
    QM_TRY(read_sizes(&r, config));
    QM_TRY(read_layer_sizes(&r, config, 0, &config->usual_layer));
    QM_TRY(read_attention(&r, config));
    QM_TRY(read_experts(&r, config));
    QM_TRY(qm_config_make_layers(config));
    QM_TRY(read_window_pattern(&r, config));
    for (uint32_t i = 0; i < qm_config_all_layers(config); i++) {
        QM_TRY(read_layer_sizes(&r, config, i, &config->layers[i]));
        config->layers[i].parts = find_optional_parts(file, config, i);
    }
    QM_TRY(qm_key_check_rest(&r, unknown_key));
    QM_TRY(qm_config_finish_layers(config));
    return read_vocabulary(file, config);
}
