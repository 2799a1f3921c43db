#include "model/import/config.h"

#include "base/common.h"
#include "model/limits.h"
#include "model/quantize/entries.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { REQUIRED = 0 };

typedef enum window_rule { NO_WINDOW, WINDOW_IF_SET, WINDOW_IF_ENABLED } window_rule;

/* A model_type. The numbers are what transformers assumes where config.json is silent. */
typedef struct family {
    const char *model_type;
    const char *architecture;
    uint32_t parts;
    window_rule window;
    double rope_base;
    double norm_epsilon;
    uint32_t head_size; /* 0: width / heads */
} family;

static const family families[] = {
    {"llama", "llama", QM_HAS_DENSE_FFN | QM_HAS_ADJACENT_ROPE, NO_WINDOW, 1e4, 1e-6, 0},
    {"mistral", "llama", QM_HAS_DENSE_FFN | QM_HAS_ADJACENT_ROPE, WINDOW_IF_SET, 1e4, 1e-6, 0},
    {"mixtral", "llama", QM_HAS_EXPERTS | QM_HAS_ADJACENT_ROPE, WINDOW_IF_SET, 1e6, 1e-5, 0},
    {"qwen2", "qwen2", QM_HAS_DENSE_FFN | QM_HAS_QKV_BIASES, WINDOW_IF_ENABLED, 1e4, 1e-6, 0},
    {"qwen3", "qwen3", QM_HAS_DENSE_FFN | QM_HAS_QK_NORMS, WINDOW_IF_ENABLED, 1e4, 1e-6, 128},
    {"qwen3_moe", "qwen3moe", QM_HAS_EXPERTS | QM_HAS_QK_NORMS, WINDOW_IF_ENABLED, 1e4, 1e-6, 0},
};

static const char *const scaling_names[] = {
    [QM_SCALING_NONE] = "default",
    [QM_SCALING_LINEAR] = "linear",
    [QM_SCALING_YARN] = "yarn",
    [QM_SCALING_LLAMA3] = "llama3",
};

/* The first failure sticks. Reads go on giving harmless values, so a run of them needs one check.
 */
typedef struct reader {
    const json_t *json;
    qm_status status;
} reader;

static void require(reader *r, bool holds, const char *key, const char *wanted) {
    if (!holds && r->status == QM_OK) {
        r->status = qm_fail(QM_ERR_DATA, "config.json: '%s' must be %s", key, wanted);
    }
}

static void limit(reader *r, uint32_t count, const char *key, uint32_t most) {
    if (count > most && r->status == QM_OK) {
        r->status =
            qm_fail(QM_ERR_DATA, "config.json: '%s' is %u; the limit is %u", key, count, most);
    }
}

static void refuse_if(reader *r, bool present, const char *what) {
    if (present && r->status == QM_OK) {
        r->status = qm_fail(QM_ERR_UNSUPPORTED, "config.json: qmill cannot import %s", what);
    }
}

static uint32_t read_count(reader *r, const json_t *object, const char *key, uint32_t otherwise) {
    const json_t *value = qm_json_given(object, key);
    if (value == NULL && otherwise != REQUIRED) {
        return otherwise;
    }
    uint64_t count = 0;
    const bool valid = qm_json_whole(value, INT32_MAX, &count) && count > 0;
    require(r, valid, key, "given as a positive whole number");
    return valid ? (uint32_t)count : 1;
}

static double read_real(reader *r, const json_t *object, const char *key, double otherwise) {
    const json_t *value = qm_json_given(object, key);
    const double real = value ? json_number_value(value) : otherwise;
    const bool valid = real > 0 && real <= FLT_MAX;
    require(r, valid, key, "given as a positive number");
    return valid ? real : 1;
}

static bool read_flag(reader *r, const char *key) {
    const json_t *value = qm_json_given(r->json, key);
    require(r, value == NULL || json_is_boolean(value), key, "true or false");
    return json_is_true(value);
}

static qm_status find_family(const json_t *json, const family **found) {
    if (qm_json_says(json, "model_type", "")) {
        return QM_FAIL(QM_ERR_DATA, "config.json has no model_type");
    }
    for (size_t i = 0; i < QM_COUNT(families); i++) {
        if (qm_json_says(json, "model_type", families[i].model_type)) {
            *found = &families[i];
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "config.json: qmill cannot import model_type '%s', only llama, mistral, "
                   "mixtral, qwen2, qwen3 and qwen3_moe",
                   qm_json_text(json, "model_type"));
}

static qm_status check_kind(const json_t *json) {
    const json_t *quantization = qm_json_given(json, "quantization_config");
    if (quantization != NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "config.json: the checkpoint is already quantized (quant_method '%s'): "
                       "start from the original weights",
                       qm_json_text(quantization, "quant_method"));
    }
    if (qm_json_given(json, "hidden_act") != NULL && !qm_json_says(json, "hidden_act", "silu") &&
        !qm_json_says(json, "hidden_act", "swish")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "config.json: qmill cannot import hidden_act '%s', only silu",
                       qm_json_text(json, "hidden_act"));
    }
    return QM_OK;
}

static void read_attention(reader *r, const family *kind, qm_import_config *config) {
    config->heads = read_count(r, r->json, "num_attention_heads", REQUIRED);
    config->kv_heads = read_count(r, r->json, "num_key_value_heads", config->heads);
    const uint32_t usual_size = kind->head_size ? kind->head_size : config->width / config->heads;
    config->head_size = read_count(r, r->json, "head_dim", usual_size);
    require(r, config->heads % config->kv_heads == 0, "num_attention_heads",
            "a multiple of num_key_value_heads");
    require(r, config->head_size % 2 == 0 && config->head_size <= QM_IMPORT_MAX_HEAD_SIZE,
            "head_dim", "even and at most 1024");

    const bool is_llama = strcmp(kind->model_type, "llama") == 0;
    const bool biased = read_flag(r, "attention_bias");
    refuse_if(r, biased && (kind->parts & QM_HAS_QK_NORMS), "attention_bias in a Qwen3 model");
    if (is_llama && biased) {
        config->parts |= QM_HAS_QKV_BIASES | QM_HAS_OUTPUT_BIAS;
    }
    if (is_llama && read_flag(r, "mlp_bias")) {
        config->parts |= QM_HAS_FFN_BIASES;
    }
}

static void read_window(reader *r, const family *kind, qm_import_config *config) {
    const bool enabled = kind->window == WINDOW_IF_SET ||
                         (kind->window == WINDOW_IF_ENABLED && read_flag(r, "use_sliding_window"));
    if (enabled) {
        /* To transformers, null means no window, but silence means 4096, except for Mixtral. */
        const bool silent = json_object_get(r->json, "sliding_window") == NULL &&
                            strcmp(kind->model_type, "mixtral") != 0;
        const uint32_t window =
            read_count(r, r->json, "sliding_window", silent ? 4096 : config->context);
        config->window = window < config->context ? window : 0;
    }
}

static void read_experts(reader *r, qm_import_config *config) {
    const char *key = qm_json_given(r->json, "num_experts") ? "num_experts" : "num_local_experts";
    config->experts = read_count(r, r->json, key, REQUIRED);
    config->experts_used = read_count(r, r->json, "num_experts_per_tok", REQUIRED);
    limit(r, config->experts, key, QM_MAX_EXPERTS);
    require(r, config->experts_used <= config->experts, "num_experts_per_tok",
            "at most the number of experts");
    if (strcmp(config->architecture, "qwen3moe") == 0) {
        config->ffn_width = read_count(r, r->json, "moe_intermediate_size", REQUIRED);
        refuse_if(r, !read_flag(r, "norm_topk_prob"), "experts without norm_topk_prob");
        refuse_if(r, read_count(r, r->json, "decoder_sparse_step", 1) != 1,
                  "a decoder_sparse_step other than 1");
        refuse_if(r, json_array_size(json_object_get(r->json, "mlp_only_layers")) > 0,
                  "a model with mlp_only_layers");
    }
}

/* GGUF has keys for YaRN's ramp, but llama.cpp ignores them for these architectures. */
static void read_yarn(reader *r, const json_t *json, qm_rope_config *rope) {
    require(r, rope->factor >= 1, "factor", "at least 1");
    refuse_if(r, read_real(r, json, "beta_fast", 32) != 32, "YaRN with a beta_fast other than 32");
    refuse_if(r, read_real(r, json, "beta_slow", 1) != 1, "YaRN with a beta_slow other than 1");
    refuse_if(r, json_is_false(json_object_get(json, "truncate")), "YaRN without truncate");
    refuse_if(r, json_number_value(json_object_get(json, "mscale_all_dim")) != 0,
              "YaRN with mscale_all_dim");
    const double usual = 1 + 0.1 * log(rope->factor);
    rope->magnitude = read_real(r, json, "attention_factor", usual) / usual;
}

static qm_status find_scaling(const json_t *json, qm_rope_scaling *scaling) {
    const char *key = qm_json_given(json, "rope_type") ? "rope_type" : "type";
    const char *name = qm_json_given(json, key) ? qm_json_text(json, key) : "default";
    for (size_t i = 0; i < QM_COUNT(scaling_names); i++) {
        if (strcmp(name, scaling_names[i]) == 0) {
            *scaling = (qm_rope_scaling)i;
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "config.json: qmill cannot import RoPE of type '%s', only default, linear, "
                   "yarn and llama3",
                   name);
}

/* transformers 4 writes rope_theta and rope_scaling. Version 5 has both in rope_parameters. */
static qm_status read_rope(reader *r, const family *kind, qm_import_config *config) {
    const char *key = qm_json_given(r->json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *json = qm_json_given(r->json, key);
    qm_rope_config *rope = &config->rope;
    QM_TRY(find_scaling(json, &rope->scaling));
    require(r, json == NULL || json_is_object(json), key, "an object");
    refuse_if(r, qm_json_given(json, "full_attention") != NULL, "RoPE that differs by layer");
    const double fraction = read_real(r, r->json, "partial_rotary_factor", 1);
    refuse_if(r, read_real(r, json, "partial_rotary_factor", fraction) != 1,
              "a partial_rotary_factor other than 1");
    refuse_if(r, read_flag(r, "rope_interleaved"), "rope_interleaved");

    const double old_base = read_real(r, r->json, "rope_theta", kind->rope_base);
    const double base =
        read_real(r, json_object_get(r->json, "rope_parameters"), "rope_theta", old_base);
    rope->base = read_real(r, json, "rope_theta", base);
    if (rope->scaling == QM_SCALING_NONE) {
        return r->status;
    }
    const char *original = "original_max_position_embeddings";
    rope->original_context =
        read_count(r, r->json, original, read_count(r, json, original, config->context));
    rope->factor = read_real(r, json, "factor", REQUIRED);
    if (rope->scaling == QM_SCALING_YARN) {
        read_yarn(r, json, rope);
    }
    if (rope->scaling == QM_SCALING_LLAMA3) {
        refuse_if(r, strcmp(config->architecture, "llama") != 0, "llama3 RoPE in a Qwen model");
        rope->low_factor = read_real(r, json, "low_freq_factor", REQUIRED);
        rope->high_factor = read_real(r, json, "high_freq_factor", REQUIRED);
    }
    return r->status;
}

qm_status qm_import_config_read(const json_t *json, qm_import_config *config) {
    const family *kind = NULL;
    QM_TRY(find_family(json, &kind));
    QM_TRY(check_kind(json));
    reader r = {.json = json};
    *config = (qm_import_config){.architecture = kind->architecture, .parts = kind->parts};
    config->vocab_size = read_count(&r, json, "vocab_size", REQUIRED);
    config->layers = read_count(&r, json, "num_hidden_layers", REQUIRED);
    config->width = read_count(&r, json, "hidden_size", REQUIRED);
    config->ffn_width = read_count(&r, json, "intermediate_size", REQUIRED);
    config->context = read_count(&r, json, "max_position_embeddings", 2048);
    config->norm_epsilon = read_real(&r, json, "rms_norm_eps", kind->norm_epsilon);
    config->tied = read_flag(&r, "tie_word_embeddings");
    limit(&r, config->layers, "num_hidden_layers", QM_MAX_LAYERS);
    limit(&r, config->vocab_size, "vocab_size", QM_MAX_TOKENS);
    limit(&r, config->width, "hidden_size", QM_MAX_WIDTH);
    limit(&r, config->ffn_width, "intermediate_size", QM_MAX_WIDTH);
    read_attention(&r, kind, config);
    read_window(&r, kind, config);
    if (config->parts & QM_HAS_EXPERTS) {
        read_experts(&r, config);
    }
    return read_rope(&r, kind, config);
}

static void write_rope(qm_entries *entries, const qm_rope_config *rope) {
    qm_put_f32(entries, "rope.freq_base", rope->base);
    if (rope->scaling == QM_SCALING_LINEAR || rope->scaling == QM_SCALING_YARN) {
        qm_put_text(entries, "rope.scaling.type", scaling_names[rope->scaling]);
        qm_put_f32(entries, "rope.scaling.factor", rope->factor);
    }
    if (rope->scaling == QM_SCALING_YARN) {
        qm_put_u32(entries, "rope.scaling.original_context_length", rope->original_context);
    }
    if (rope->scaling == QM_SCALING_YARN && rope->magnitude != 1) {
        qm_put_f32(entries, "rope.scaling.attn_factor", rope->magnitude);
    }
}

qm_status qm_import_config_write(const qm_import_config *config, qm_gguf_writer *writer) {
    qm_entries entries = {.writer = writer, .prefix = config->architecture};
    qm_put_u32(&entries, "vocab_size", config->vocab_size);
    qm_put_u32(&entries, "block_count", config->layers);
    /* These decoders attend to everything, which is exact only until the window starts to slide. */
    qm_put_u32(&entries, "context_length", config->window ? config->window : config->context);
    if (config->window != 0) {
        qm_put_u32(&entries, "attention.sliding_window", config->window);
    }
    qm_put_u32(&entries, "embedding_length", config->width);
    qm_put_u32(&entries, "feed_forward_length", config->ffn_width);
    qm_put_u32(&entries, "attention.head_count", config->heads);
    qm_put_u32(&entries, "attention.head_count_kv", config->kv_heads);
    qm_put_u32(&entries, "attention.key_length", config->head_size);
    qm_put_u32(&entries, "attention.value_length", config->head_size);
    qm_put_f32(&entries, "attention.layer_norm_rms_epsilon", config->norm_epsilon);
    if (config->experts != 0) {
        qm_put_u32(&entries, "expert_count", config->experts);
        qm_put_u32(&entries, "expert_used_count", config->experts_used);
        qm_put_u32(&entries, "expert_feed_forward_length", config->ffn_width);
    }
    qm_put_u32(&entries, "rope.dimension_count", config->head_size);
    write_rope(&entries, &config->rope);
    return entries.status;
}

void qm_import_rope_factors(const qm_import_config *config, float *factors) {
    const qm_rope_config *rope = &config->rope;
    for (uint32_t pair = 0; pair < config->head_size / 2; pair++) {
        const double frequency = pow(rope->base, -2.0 * pair / config->head_size);
        const double turns = rope->original_context * frequency / (2 * M_PI);
        double kept = turns > rope->low_factor ? 1 : 0;
        if (turns > rope->low_factor && turns < rope->high_factor) {
            kept = (turns - rope->low_factor) / (rope->high_factor - rope->low_factor);
        }
        factors[pair] = (float)(1 / (kept + (1 - kept) / rope->factor));
    }
}
