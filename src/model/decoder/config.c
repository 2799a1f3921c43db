#include "model/decoder/config.h"

#include "base/common.h"
#include "model/limits.h"
#include "model/metadata.h"

#include <math.h>
#include <stdio.h>

static const qm_architecture architectures[] = {
    {"llama", QM_ROPE_ADJACENT, .may_have_experts = true},
    {"qwen2", QM_ROPE_HALVES},
    {"qwen3", QM_ROPE_HALVES, .qk_norms = true},
    {"qwen3moe", QM_ROPE_HALVES, .qk_norms = true, .may_have_experts = true},
};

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

/* Reads the keys that begin with the architecture's name. */
typedef struct reader {
    const qm_gguf *file;
    const char *prefix;
    char key[96];
} reader;

static const char *full_key(reader *r, const char *key) {
    snprintf(r->key, sizeof r->key, "%s.%s", r->prefix, key);
    return r->key;
}

/* A missing key leaves the value as it was, which must then be in range. */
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

static qm_status find_architecture(const qm_gguf *file, const qm_architecture **architecture) {
    qm_string name;
    QM_TRY(qm_metadata_string(file, "general.architecture", QM_REQUIRED, &name));
    for (size_t i = 0; i < QM_COUNT(architectures); i++) {
        if (qm_string_is(name, architectures[i].name)) {
            *architecture = &architectures[i];
            return QM_OK;
        }
    }
    return QM_FAIL(
        QM_ERR_UNSUPPORTED,
        "the architecture '%.*s' is not supported: qmill runs llama, qwen2, qwen3 and qwen3moe",
        qm_string_shown(name), name.data);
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

static qm_status read_attention(reader *r, qm_config *c) {
    QM_TRY(read_count(r, "attention.head_count", 1, QM_MAX_WIDTH / QM_MAX_HEAD_SIZE, &c->heads));
    c->kv_heads = c->heads;
    QM_TRY(read_count(r, "attention.head_count_kv", 1, c->heads, &c->kv_heads));
    if (c->heads % c->kv_heads != 0) {
        return QM_FAIL(QM_ERR_DATA, "%u attention heads cannot share %u KV heads", c->heads,
                       c->kv_heads);
    }
    c->head_size = c->width / c->heads;
    QM_TRY(read_count(r, "attention.key_length", 2, QM_MAX_HEAD_SIZE, &c->head_size));
    uint32_t value_size = c->head_size;
    QM_TRY(read_count(r, "attention.value_length", c->head_size, c->head_size, &value_size));
    QM_TRY(read_count(r, "attention.sliding_window", 0, INT32_MAX, &c->sliding_window));
    double epsilon = 0;
    QM_TRY(read_real(r, "attention.layer_norm_rms_epsilon", QM_REQUIRED, 0, &epsilon));
    c->epsilon = (float)epsilon;
    return QM_OK;
}

static qm_status read_ffn(reader *r, qm_config *c) {
    QM_TRY(read_count(r, "expert_count", 0, c->architecture->may_have_experts ? QM_MAX_EXPERTS : 0,
                      &c->experts));
    QM_TRY(read_count(r, "feed_forward_length", c->experts == 0, QM_MAX_WIDTH, &c->ffn_width));
    if (c->experts == 0) {
        return QM_OK;
    }
    QM_TRY(read_count(r, "expert_used_count", 1, c->experts, &c->experts_used));
    return read_count(r, "expert_feed_forward_length", 1, QM_MAX_WIDTH, &c->ffn_width);
}

static qm_status read_rope(reader *r, const qm_config *c, qm_rope_config *rope) {
    *rope = (qm_rope_config){.base = 10000, .magnitude = 1, .beta_fast = 32, .beta_slow = 1};
    uint32_t turned = c->head_size;
    QM_TRY(read_count(r, "rope.dimension_count", 0, c->head_size, &turned));
    rope->pairs = turned / 2;
    QM_TRY(read_real(r, "rope.freq_base", QM_OPTIONAL, 1.001, &rope->base));
    QM_TRY(read_real(r, "rope.scale_linear", QM_OPTIONAL, 0, &rope->factor));
    QM_TRY(read_real(r, "rope.scaling.factor", QM_OPTIONAL, 0, &rope->factor));
    QM_TRY(read_real(r, "rope.scaling.attn_factor", QM_OPTIONAL, 1e-6, &rope->magnitude));

    qm_string type = {"linear", 6};
    QM_TRY(qm_metadata_string(r->file, full_key(r, "rope.scaling.type"), QM_OPTIONAL, &type));
    rope->yarn = qm_string_is(type, "yarn");
    if (!rope->yarn && !qm_string_is(type, "linear") && !qm_string_is(type, "none")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the RoPE scaling '%.*s' is not supported: qmill has linear and yarn",
                       qm_string_shown(type), type.data);
    }
    if (rope->factor == 0 || qm_string_is(type, "none")) {
        rope->factor = 1;
    }
    if (!rope->yarn) {
        return QM_OK;
    }
    rope->magnitude *= 1 + 0.1 * log(fmax(rope->factor, 1));
    rope->original_context = c->trained_context;
    QM_TRY(read_count(r, "rope.scaling.original_context_length", 1, INT32_MAX,
                      &rope->original_context));
    QM_TRY(read_real(r, "rope.scaling.yarn_beta_fast", QM_OPTIONAL, 1e-6, &rope->beta_fast));
    return read_real(r, "rope.scaling.yarn_beta_slow", QM_OPTIONAL, 1e-6, &rope->beta_slow);
}

qm_status qm_config_read(const qm_gguf *file, qm_config *config) {
    *config = (qm_config){0};
    QM_TRY(find_architecture(file, &config->architecture));
    reader r = {.file = file, .prefix = config->architecture->name};
    QM_TRY(refuse_unimplemented(&r));
    QM_TRY(read_count(&r, "block_count", 1, QM_MAX_LAYERS, &config->layers));
    QM_TRY(read_count(&r, "embedding_length", 1, QM_MAX_WIDTH, &config->width));
    QM_TRY(read_count(&r, "context_length", 0, INT32_MAX, &config->trained_context));
    QM_TRY(read_attention(&r, config));
    QM_TRY(read_ffn(&r, config));
    return read_rope(&r, config, &config->rope);
}

/* The pair that makes this many turns over the original context. */
static double pair_with_turns(const qm_rope_config *rope, double turns) {
    return rope->pairs * log(rope->original_context / (turns * 2 * M_PI)) / log(rope->base);
}

/* YaRN leaves the fast pairs as they are, stretches the slow ones, and blends those between. */
float qm_rope_frequency(const qm_rope_config *rope, uint32_t index, float divisor) {
    const double frequency = pow(rope->base, -(double)index / rope->pairs) / divisor;
    double stretched = 1;
    if (rope->yarn) {
        const double low = fmax(0, floor(pair_with_turns(rope, rope->beta_fast)));
        const double high =
            fmin(2.0 * rope->pairs - 1, ceil(pair_with_turns(rope, rope->beta_slow)));
        stretched = fmin(1, fmax(0, (index - low) / fmax(0.001, high - low)));
    }
    return (float)(frequency * (1 - stretched + stretched / rope->factor));
}
