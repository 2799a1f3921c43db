#include "cli/bench/shapes.h"

#include "base/common.h"
#include "base/environment.h"
#include "cli/bench/operands.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "model/arch/arch.h"
#include "model/arch/shared/keys.h"
#include "model/entries.h"
#include "model/quantize/mix.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RUN_BYTES = 4 * CLI_RUN_SIZE, RUNS_PER_WRITE = 1024, TYPE_IDS = 64 };

typedef struct shape {
    const char *name;
    const char *architecture;
    qm_config config; /* without what configure() gives them all */
} shape;

/* Llama 3.2 1B, Llama 3.1 8B, eight layers of Qwen3-30B-A3B under a smaller vocabulary, Qwen3.5-4B,
 * Gemma 3 4B, and four layers of gpt-oss-20b under a vocabulary cut in the same proportion. */
static const shape shapes[] = {
    {"1b",
     "llama",
     {.vocab_size = 128256,
      .width = 2048,
      .tied = true,
      .layer_count = 16,
      .usual_layer = {.heads = 32, .kv_heads = 8, .key_size = 64, .ffn_width = 8192}}},
    {"8b",
     "llama",
     {.vocab_size = 128256,
      .width = 4096,
      .layer_count = 32,
      .usual_layer = {.heads = 32, .kv_heads = 8, .key_size = 128, .ffn_width = 14336}}},
    {"moe",
     "qwen3moe",
     {.vocab_size = 32000,
      .width = 2048,
      .layer_count = 8,
      .experts = 128,
      .experts_used = 8,
      .expert_width = 768,
      .usual_layer = {.heads = 32, .kv_heads = 4, .key_size = 128, .ffn_width = 768}}},
    {"qwen35",
     "qwen35",
     {.vocab_size = 248320,
      .width = 2560,
      .tied = true,
      .layer_count = 32,
      .taps = 4,
      .attention_interval = 4,
      .delta_key_heads = 16,
      .delta_value_heads = 32,
      .delta_head_size = 128,
      .usual_layer =
          {.heads = 16, .kv_heads = 4, .key_size = 256, .rope.pairs = 32, .ffn_width = 9216}}},
    {"gemma3",
     "gemma3",
     {.vocab_size = 262208,
      .width = 2560,
      .tied = true,
      .layer_count = 34,
      .usual_layer =
          {.heads = 8, .kv_heads = 4, .key_size = 256, .window = 1024, .ffn_width = 10240}}},
    {"gpt-oss",
     "gpt-oss",
     {.vocab_size = 33536,
      .width = 2880,
      .layer_count = 4,
      .experts = 32,
      .experts_used = 4,
      .expert_width = 2880,
      .biases = QM_BIAS_QKV | QM_BIAS_ATTENTION_OUTPUT | QM_BIAS_EXPERTS,
      .usual_layer =
          {.heads = 64, .kv_heads = 8, .key_size = 64, .window = 128, .ffn_width = 2880}}},
};

typedef struct maker {
    qm_config config;
    const qm_mix *mix;
    qm_gguf_writer *writer;
    qm_type main_type;
    bool describing; /* the tensors are walked twice: for their entries, then for their data */
    cli_weight_pool pools[TYPE_IDS];
    uint8_t *chunk;
} maker;

static qm_status configure(const shape *s, qm_config *config) {
    *config = s->config;
    QM_TRY(qm_find_architecture((qm_string){s->architecture, strlen(s->architecture)},
                                &config->architecture));
    qm_layer_config *layer = &config->usual_layer;
    config->trained_context = 131072;
    config->norm_epsilon = 1e-5F;
    layer->value_size = layer->key_size;
    layer->rope = qm_rope_default(config->architecture->rope_style,
                                  layer->rope.pairs ? layer->rope.pairs : layer->key_size / 2);
    layer->rope.base = 500000;
    config->sliding_layer = *layer;
    QM_TRY(qm_config_make_layers(config));
    qm_config_set_window_period(config, config->architecture->window_period);
    return qm_config_finish_layers(config);
}

static qm_status set_metadata(const maker *m, const shape *s) {
    qm_entries general = {.writer = m->writer, .prefix = "general"};
    qm_entries tokenizer = {.writer = m->writer, .prefix = "tokenizer.ggml"};
    qm_put_text(&general, "architecture", s->architecture);
    qm_put_text(&general, "name", s->name);
    qm_put_u32(&general, "file_type", qm_mix_file_type(m->mix));
    qm_put_text(&tokenizer, "model", "no_vocab");
    QM_TRY(general.status);
    QM_TRY(tokenizer.status);
    return qm_config_write(&m->config, m->writer);
}

static qm_status write_constant(const maker *m, float value, size_t count) {
    for (size_t i = 0; i < count; i++) {
        QM_TRY(qm_gguf_writer_write(m->writer, &value, sizeof value));
    }
    return QM_OK;
}

static qm_status write_weights(maker *m, qm_type type, size_t elements) {
    cli_weight_pool *pool = &m->pools[type];
    QM_TRY(pool->runs ? QM_OK : cli_weight_pool_make(type, pool));
    for (size_t left = elements / CLI_RUN_SIZE * pool->run_bytes; left > 0;) {
        const size_t bytes = qm_min(left, RUNS_PER_WRITE * pool->run_bytes);
        cli_weight_pool_draw(pool, m->chunk, bytes);
        QM_TRY(qm_gguf_writer_write(m->writer, m->chunk, bytes));
        left -= bytes;
    }
    return cli_take_interrupt() ? QM_FAIL(QM_ERR_CANCELLED, "interrupted") : QM_OK;
}

/* A matrix is random, unless `constant` is given. */
static qm_status visit(maker *m, qm_tensor_name name, qm_tensor_shape sides,
                       const float *constant) {
    const qm_config *c = &m->config;
    const qm_mix_shape mix_shape = {.layers = c->layer_count,
                                    .heads = c->usual_layer.heads,
                                    .kv_heads = c->usual_layer.kv_heads,
                                    .experts = c->experts,
                                    .tied = c->tied};
    const uint64_t *sizes = sides.sizes;
    qm_gguf_tensor tensor = {name.text, QM_TYPE_F32, sides.dims, {sizes[0], sizes[1], sizes[2], 1}};
    const qm_type chosen = qm_mix_choose(m->mix, &mix_shape, &tensor);
    tensor.type = qm_mix_fit(chosen == qm_mix_main_type(m->mix) ? m->main_type : chosen, sizes[0]);
    if (m->describing) {
        return qm_gguf_writer_add_tensor(m->writer, &tensor);
    }
    const size_t elements = sizes[0] * sizes[1] * sizes[2];
    return constant ? write_constant(m, *constant, elements)
                    : write_weights(m, tensor.type, elements);
}

static qm_status visit_role(maker *m, qm_tensor_role role, uint32_t layer) {
    const qm_tensor_name name = qm_gguf_name(&m->config, role, layer);
    const qm_tensor_shape sides = qm_weight_shape(&m->config, role, layer);
    const float gain = role == QM_TENSOR_DELTA_DECAY ? -0.1F : 1;
    QM_TRY(visit(m, name, sides, sides.dims == 1 ? &gain : NULL));
    if (qm_tensor_defs[role].bias & m->config.biases) {
        QM_TRY(visit(m, qm_companion_name(name, "bias"), qm_bias_shape(&m->config, role, layer),
                     &(float){0}));
    }
    return QM_OK;
}

static qm_status visit_model(maker *m) {
    const qm_config *c = &m->config;
    QM_TRY(visit_role(m, QM_TENSOR_EMBEDDINGS, 0));
    for (uint32_t layer = 0; layer < c->layer_count; layer++) {
        cli_progress("making the model", m->describing ? 0 : (double)layer / c->layer_count);
        for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
            QM_TRY(qm_layer_has(&c->layers[layer], role) ? visit_role(m, role, layer) : QM_OK);
        }
    }
    QM_TRY(visit_role(m, QM_TENSOR_OUTPUT_NORM, 0));
    return c->tied ? QM_OK : visit_role(m, QM_TENSOR_OUTPUT, 0);
}

static qm_status make(maker *m, const shape *s, const char *mix, const char *path) {
    QM_TRY(configure(s, &m->config));
    /* A type that qmill only reads has no mix, and takes the place of Q4_0 in that one. */
    const bool is_read_only = qm_type_from_name(mix, &m->main_type) == QM_OK &&
                              qm_type_readable(m->main_type) && !qm_type_supported(m->main_type);
    QM_TRY(qm_mix_find(is_read_only ? "q4_0" : mix, &m->mix));
    m->main_type = is_read_only ? m->main_type : qm_mix_main_type(m->mix);
    QM_TRY(qm_gguf_writer_open(path, &m->writer));
    QM_TRY(set_metadata(m, s));
    QM_TRY(visit_model(m));
    m->describing = false;
    QM_TRY(visit_model(m));
    return qm_gguf_writer_finish(m->writer);
}

qm_status cli_write_shape(const char *shape_name, const char *mix, const char *path) {
    maker m = {.describing = true};
    const shape *s = shapes;
    while (strcmp(s->name, shape_name) != 0) {
        s++;
    }
    m.chunk = malloc((size_t)MOST_RUN_BYTES * RUNS_PER_WRITE);
    const qm_status status = m.chunk ? make(&m, s, mix, path) : qm_out_of_memory();
    cli_progress_clear();
    qm_gguf_writer_close(m.writer);
    for (size_t type = 0; type < TYPE_IDS; type++) {
        cli_weight_pool_free(&m.pools[type]);
    }
    free(m.chunk);
    qm_config_release(&m.config);
    return status;
}

qm_status cli_write_temporary_shape(const char *name, const char *mix, char *path) {
    snprintf(path, PATH_MAX, "%s/qmill-%s-XXXXXX", qm_variable_or("TMPDIR", "/tmp"), name);
    const int descriptor = mkstemp(path);
    if (descriptor < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot create %s: %s", path, strerror(errno));
    }
    close(descriptor);
    const qm_status status = cli_write_shape(name, mix, path);
    if (status != QM_OK) {
        unlink(path);
    }
    return status;
}
