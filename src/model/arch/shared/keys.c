#include "model/arch/shared/keys.h"

#include "base/common.h"
#include "model/arch/arch.h"
#include "model/limits.h"
#include "model/metadata.h"
#include "model/quantize/entries.h"

#include <stdio.h>
#include <stdlib.h>

/* The keys that are both read and written. */
static const char key_layers[] = "block_count";
static const char key_context[] = "context_length";
static const char key_width[] = "embedding_length";
static const char key_ffn_width[] = "feed_forward_length";
static const char key_heads[] = "attention.head_count";
static const char key_kv_heads[] = "attention.head_count_kv";
static const char key_key_size[] = "attention.key_length";
static const char key_value_size[] = "attention.value_length";
static const char key_window[] = "attention.sliding_window";
static const char key_window_pattern[] = "attention.sliding_window_pattern";
static const char key_epsilon[] = "attention.layer_norm_rms_epsilon";
static const char key_experts[] = "expert_count";
static const char key_experts_used[] = "expert_used_count";
static const char key_expert_width[] = "expert_feed_forward_length";
static const char key_rope_size[] = "rope.dimension_count";
static const char key_rope_base[] = "rope.freq_base";
static const char key_rope_scaling[] = "rope.scaling.type";
static const char key_rope_factor[] = "rope.scaling.factor";
static const char key_rope_context[] = "rope.scaling.original_context_length";
static const char key_rope_attention_factor[] = "rope.scaling.attn_factor";

/* Keys that would change the result, and that the decoder does not implement. */
static const char *const refused_keys[] = {
    "rope.scaling.yarn_log_multiplier",
    "rope.scaling.yarn_ext_factor",
    "rope.scaling.yarn_attn_factor",
    "attention.max_alibi_bias",
    "attention.clamp_kqv",
    "attention.scale",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "expert_shared_count",
};

typedef struct reader {
    const qm_gguf *file;
    const char *prefix;
    char key[96]; /* the latest key, with the prefix */
} reader;

static const char *full_key(reader *r, const char *key) {
    snprintf(r->key, sizeof r->key, "%s.%s", r->prefix, key);
    return r->key;
}

/* `*value` comes in as the default. If that is below `least`, the key is required. */
static qm_status read_count(reader *r, const char *key, uint32_t least, uint32_t most,
                            uint32_t *value) {
    int64_t number = *value;
    QM_TRY(qm_metadata_int(r->file, full_key(r, key), *value < least ? QM_REQUIRED : QM_OPTIONAL,
                           &number));
    if (number < least || number > most) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is %lld; it must be from %u to %u", r->key,
                       (long long)number, least, most);
    }
    *value = (uint32_t)number;
    return QM_OK;
}

static qm_status read_real(reader *r, const char *key, qm_presence presence, double least,
                           double *value) {
    QM_TRY(qm_metadata_float(r->file, full_key(r, key), presence, value));
    if (!(*value >= least && *value < 1e30)) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is %g; it must be finite and at least %g",
                       r->key, *value, least);
    }
    return QM_OK;
}

static qm_status refuse_unimplemented(reader *r) {
    for (size_t i = 0; i < QM_COUNT(refused_keys); i++) {
        double value = 0;
        QM_TRY(qm_metadata_float(r->file, full_key(r, refused_keys[i]), QM_OPTIONAL, &value));
        if (value != 0) {
            return QM_FAIL(QM_ERR_UNSUPPORTED,
                           "the model sets '%s', which qmill does not implement", r->key);
        }
    }
    int64_t causal = 1;
    QM_TRY(qm_metadata_int(r->file, full_key(r, "attention.causal"), QM_OPTIONAL, &causal));
    return causal
               ? QM_OK
               : QM_FAIL(QM_ERR_UNSUPPORTED, "the model's attention is not causal ('%s')", r->key);
}

static qm_status read_attention(reader *r, const qm_config *c, qm_layer_config *layer) {
    QM_TRY(read_count(r, key_heads, 1, QM_MAX_WIDTH / QM_MAX_HEAD_SIZE, &layer->heads));
    layer->kv_heads = layer->heads;
    QM_TRY(read_count(r, key_kv_heads, 1, layer->heads, &layer->kv_heads));
    if (layer->heads % layer->kv_heads != 0) {
        return QM_FAIL(QM_ERR_DATA, "%u attention heads cannot share %u KV heads", layer->heads,
                       layer->kv_heads);
    }
    layer->key_size = c->width / layer->heads;
    QM_TRY(read_count(r, key_key_size, 2, QM_MAX_HEAD_SIZE, &layer->key_size));
    layer->value_size = layer->key_size;
    QM_TRY(read_count(r, key_value_size, 1, QM_MAX_HEAD_SIZE, &layer->value_size));
    return read_count(r, key_window, 0, INT32_MAX, &layer->window);
}

static qm_status read_ffn(reader *r, qm_config *c, qm_layer_config *layer) {
    const uint32_t most_experts = c->architecture->may_have_experts ? QM_MAX_EXPERTS : 0;
    QM_TRY(read_count(r, key_experts, 0, most_experts, &c->experts));
    QM_TRY(read_count(r, key_ffn_width, c->experts == 0, QM_MAX_WIDTH, &layer->ffn_width));
    if (c->experts == 0) {
        return QM_OK;
    }
    layer->ffn = QM_FFN_EXPERTS;
    QM_TRY(read_count(r, key_experts_used, 1, c->experts, &c->experts_used));
    return read_count(r, key_expert_width, 1, QM_MAX_WIDTH, &layer->ffn_width);
}

static qm_status read_rope_scaling(reader *r, const qm_config *c, qm_rope_config *rope) {
    double factor = 0;
    qm_string type = {"linear", 6};
    QM_TRY(read_real(r, "rope.scale_linear", QM_OPTIONAL, 0, &factor));
    QM_TRY(read_real(r, key_rope_factor, QM_OPTIONAL, 0, &factor));
    QM_TRY(qm_metadata_string(r->file, full_key(r, key_rope_scaling), QM_OPTIONAL, &type));
    if (qm_string_is(type, "none")) {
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
    rope->scaling = QM_SCALING_YARN;
    rope->original_context = c->trained_context;
    QM_TRY(read_count(r, key_rope_context, 1, INT32_MAX, &rope->original_context));
    QM_TRY(read_real(r, "rope.scaling.yarn_beta_fast", QM_OPTIONAL, 1e-6, &rope->fast_turns));
    return read_real(r, "rope.scaling.yarn_beta_slow", QM_OPTIONAL, 1e-6, &rope->slow_turns);
}

static qm_status read_rope(reader *r, const qm_config *c, qm_layer_config *layer) {
    uint32_t rotated = layer->key_size;
    QM_TRY(read_count(r, key_rope_size, 0, layer->key_size, &rotated));
    qm_rope_config *rope = &layer->rope;
    *rope = qm_rope_default(c->architecture->rope_style, rotated / 2);
    QM_TRY(read_real(r, key_rope_base, QM_OPTIONAL, 1.001, &rope->base));
    QM_TRY(read_real(r, key_rope_attention_factor, QM_OPTIONAL, 1e-6, &rope->attention_factor));
    return read_rope_scaling(r, c, rope);
}

/* The pattern takes the window away from some layers. It is an array that says of each layer
 * whether it slides, or else a period N: all layers slide but every Nth. */
static qm_status read_window_pattern(reader *r, qm_config *c) {
    const qm_gguf_entry *pattern = qm_gguf_find_entry(r->file, full_key(r, key_window_pattern));
    if (pattern == NULL) {
        return QM_OK;
    }
    if (pattern->is_array && pattern->count != c->layer_count) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' has %zu entries, but the model has %u layers",
                       r->key, pattern->count, c->layer_count);
    }
    uint32_t period = 0;
    QM_TRY(pattern->is_array ? QM_OK : read_count(r, key_window_pattern, 0, INT32_MAX, &period));
    for (uint32_t i = 0; i < c->layer_count; i++) {
        int64_t slides = period == 0 || (i + 1) % period != 0;
        QM_TRY(pattern->is_array ? qm_gguf_entry_int(pattern, i, &slides) : QM_OK);
        if (!slides) {
            c->layers[i].window = 0;
        }
    }
    return QM_OK;
}

/* No key gives the vocabulary's size or says whether the embeddings are tied: the tokenizer and the
 * tensors do. */
static qm_status read_vocabulary(const qm_gguf *file, qm_config *c) {
    const qm_tensor_name name = qm_gguf_name(c, QM_TENSOR_EMBEDDINGS, 0, "weight");
    const qm_tensor_name output = qm_gguf_name(c, QM_TENSOR_OUTPUT, 0, "weight");
    const qm_gguf_tensor *embeddings = qm_gguf_find_tensor(file, name.text);
    const qm_gguf_entry *tokens = qm_gguf_find_entry(file, "tokenizer.ggml.tokens");
    if (embeddings == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the model has no tensor '%s'", name.text);
    }
    c->vocab_size = (uint32_t)qm_clamp(tokens ? tokens->count : embeddings->shape[1], 1, INT32_MAX);
    c->tied = qm_gguf_find_tensor(file, output.text) == NULL;
    return QM_OK;
}

qm_status qm_config_read(const qm_gguf *file, qm_config *config) {
    qm_string name;
    QM_TRY(qm_metadata_string(file, "general.architecture", QM_REQUIRED, &name));
    QM_TRY(qm_find_architecture(name, &config->architecture));
    reader r = {.file = file, .prefix = config->architecture->name};
    QM_TRY(refuse_unimplemented(&r));
    QM_TRY(read_count(&r, key_layers, 1, QM_MAX_LAYERS, &config->layer_count));
    QM_TRY(read_count(&r, key_width, 1, QM_MAX_WIDTH, &config->width));
    QM_TRY(read_count(&r, key_context, 0, INT32_MAX, &config->trained_context));
    double epsilon = 0;
    QM_TRY(read_real(&r, key_epsilon, QM_REQUIRED, 0, &epsilon));
    config->norm_epsilon = (float)epsilon;

    qm_layer_config *layer = &config->usual_layer;
    *layer = (qm_layer_config){.norms = config->architecture->norms, .ffn = QM_FFN_DENSE};
    QM_TRY(read_attention(&r, config, layer));
    QM_TRY(read_ffn(&r, config, layer));
    QM_TRY(read_rope(&r, config, layer));
    QM_TRY(qm_config_make_layers(config));
    QM_TRY(read_window_pattern(&r, config));
    return read_vocabulary(file, config);
}

/* A window is left out if no layer has it, or if it covers the whole context. The pattern is left
 * out if every layer slides. */
static qm_status write_window(qm_entries *entries, const qm_config *config) {
    uint8_t *slides = malloc(config->layer_count);
    if (slides == NULL) {
        return qm_out_of_memory();
    }
    uint32_t sliding_layers = 0;
    for (uint32_t i = 0; i < config->layer_count; i++) {
        const uint32_t window = config->layers[i].window;
        slides[i] = window != 0 && window < config->trained_context;
        sliding_layers += slides[i];
    }
    if (sliding_layers > 0) {
        qm_put_u32(entries, key_window, config->usual_layer.window);
    }
    if (sliding_layers > 0 && sliding_layers < config->layer_count) {
        qm_put_array(entries, key_window_pattern, QM_GGUF_BOOL, slides, config->layer_count);
    }
    free(slides);
    return QM_OK;
}

static void write_rope(qm_entries *entries, const qm_rope_config *rope) {
    const bool yarn = rope->scaling == QM_SCALING_YARN;
    qm_put_u32(entries, key_rope_size, 2 * rope->pairs);
    qm_put_f32(entries, key_rope_base, rope->base);
    if (yarn || rope->scaling == QM_SCALING_LINEAR) {
        qm_put_text(entries, key_rope_scaling, yarn ? "yarn" : "linear");
        qm_put_f32(entries, key_rope_factor, rope->factor);
    }
    if (yarn) {
        qm_put_u32(entries, key_rope_context, rope->original_context);
    }
    if (rope->attention_factor != 1) {
        qm_put_f32(entries, key_rope_attention_factor, rope->attention_factor);
    }
}

qm_status qm_config_write(const qm_config *config, qm_gguf_writer *writer) {
    const qm_layer_config *layer = &config->usual_layer;
    qm_entries entries = {.writer = writer, .prefix = config->architecture->name};
    qm_put_u32(&entries, "vocab_size", config->vocab_size);
    qm_put_u32(&entries, key_layers, config->layer_count);
    qm_put_u32(&entries, key_context, config->trained_context);
    QM_TRY(write_window(&entries, config));
    qm_put_u32(&entries, key_width, config->width);
    qm_put_u32(&entries, key_ffn_width, layer->ffn_width);
    qm_put_u32(&entries, key_heads, layer->heads);
    qm_put_u32(&entries, key_kv_heads, layer->kv_heads);
    qm_put_u32(&entries, key_key_size, layer->key_size);
    qm_put_u32(&entries, key_value_size, layer->value_size);
    qm_put_f32(&entries, key_epsilon, config->norm_epsilon);
    if (config->experts != 0) {
        qm_put_u32(&entries, key_experts, config->experts);
        qm_put_u32(&entries, key_experts_used, config->experts_used);
        qm_put_u32(&entries, key_expert_width, layer->ffn_width);
    }
    write_rope(&entries, &layer->rope);
    return entries.status;
}
