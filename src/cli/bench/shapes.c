#include "cli/bench/shapes.h"

#include "base/common.h"
#include "cli/bench/operands.h"
#include "cli/console.h"
#include "model/quantize/mix.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RUN_BYTES = 4 * CLI_RUN_SIZE, RUNS_PER_WRITE = 1024, TYPE_IDS = 64 };

typedef struct shape {
    const char *name;
    const char *architecture;
    qm_mix_shape mix;
    uint32_t width;
    uint32_t ffn_width;
    uint32_t head_size;
    uint32_t experts_used;
    uint32_t vocab_size;
} shape;

/* Llama 3.2 1B, Llama 3.1 8B, and eight layers of Qwen3-30B-A3B under a smaller vocabulary. */
static const shape shapes[] = {
    {"1b",
     "llama",
     {.layers = 16, .heads = 32, .kv_heads = 8, .tied = true},
     .width = 2048,
     .ffn_width = 8192,
     .head_size = 64,
     .vocab_size = 128256},
    {"8b",
     "llama",
     {.layers = 32, .heads = 32, .kv_heads = 8},
     .width = 4096,
     .ffn_width = 14336,
     .head_size = 128,
     .vocab_size = 128256},
    {"moe",
     "qwen3moe",
     {.layers = 8, .heads = 32, .kv_heads = 4, .experts = 128},
     .width = 2048,
     .ffn_width = 768,
     .head_size = 128,
     .experts_used = 8,
     .vocab_size = 32000},
};

typedef struct maker {
    const shape *shape;
    const qm_mix *mix;
    qm_gguf_writer *writer;
    bool describing; /* the tensors are walked twice: for their entries, then for their data */
    cli_weight_pool pools[TYPE_IDS];
    uint8_t *chunk;
} maker;

static qm_status set_value(const maker *m, const char *key, qm_gguf_type type, const void *value) {
    return qm_gguf_writer_set(
        m->writer, &(qm_gguf_entry){.key = key, .type = type, .count = 1, .values = value});
}

static qm_status set_text(const maker *m, const char *key, const char *text) {
    return set_value(m, key, QM_GGUF_STRING, &(qm_string){text, strlen(text)});
}

static qm_status set_setting(const maker *m, const char *name, qm_gguf_type type,
                             const void *value) {
    char key[80];
    snprintf(key, sizeof key, "%s.%s", m->shape->architecture, name);
    return set_value(m, key, type, value);
}

static qm_status set_metadata(const maker *m) {
    const shape *s = m->shape;
    const struct {
        const char *name;
        uint32_t value;
    } counts[] = {
        {"vocab_size", s->vocab_size},
        {"context_length", 131072},
        {"block_count", s->mix.layers},
        {"embedding_length", s->width},
        {"feed_forward_length", s->ffn_width},
        {"attention.head_count", s->mix.heads},
        {"attention.head_count_kv", s->mix.kv_heads},
        {"attention.key_length", s->head_size},
        {"attention.value_length", s->head_size},
        {"expert_count", s->mix.experts},
        {"expert_used_count", s->experts_used},
        {"expert_feed_forward_length", s->mix.experts ? s->ffn_width : 0},
    };
    QM_TRY(set_text(m, "general.architecture", s->architecture));
    QM_TRY(set_text(m, "general.name", s->name));
    QM_TRY(set_text(m, "tokenizer.ggml.model", "no_vocab"));
    QM_TRY(set_value(m, "general.file_type", QM_GGUF_U32, &(uint32_t){qm_mix_file_type(m->mix)}));
    for (size_t i = 0; i < QM_COUNT(counts); i++) {
        QM_TRY(counts[i].value ? set_setting(m, counts[i].name, QM_GGUF_U32, &counts[i].value)
                               : QM_OK);
    }
    QM_TRY(set_setting(m, "attention.layer_norm_rms_epsilon", QM_GGUF_F32, &(float){1e-5F}));
    return set_setting(m, "rope.freq_base", QM_GGUF_F32, &(float){500000});
}

static qm_status write_gains(const maker *m, size_t count) {
    for (size_t i = 0; i < count; i++) {
        QM_TRY(qm_gguf_writer_write(m->writer, &(float){1}, sizeof(float)));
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

/* A negative layer is outside the layers. */
static qm_status visit(maker *m, int layer, const char *stem, uint64_t columns, uint64_t rows,
                       uint64_t slices) {
    char name[64];
    if (layer < 0) {
        snprintf(name, sizeof name, "%s.weight", stem);
    } else {
        snprintf(name, sizeof name, "blk.%d.%s.weight", layer, stem);
    }
    qm_gguf_tensor tensor = {name, QM_TYPE_F32, .dims = 1 + (rows > 1) + (slices > 1),
                             .shape = {columns, rows, slices, 1}};
    tensor.type = qm_mix_fit(qm_mix_choose(m->mix, &m->shape->mix, &tensor), columns);
    if (m->describing) {
        return qm_gguf_writer_add_tensor(m->writer, &tensor);
    }
    return rows == 1 ? write_gains(m, columns)
                     : write_weights(m, tensor.type, columns * rows * slices);
}

static qm_status visit_layer(maker *m, int layer) {
    const shape *s = m->shape;
    const uint32_t experts = s->mix.experts;
    const uint32_t query_width = s->mix.heads * s->head_size;
    const uint32_t key_width = s->mix.kv_heads * s->head_size;
    QM_TRY(visit(m, layer, "attn_norm", s->width, 1, 1));
    QM_TRY(visit(m, layer, "attn_q", s->width, query_width, 1));
    QM_TRY(visit(m, layer, "attn_k", s->width, key_width, 1));
    QM_TRY(visit(m, layer, "attn_v", s->width, key_width, 1));
    QM_TRY(visit(m, layer, "attn_output", query_width, s->width, 1));
    QM_TRY(visit(m, layer, "ffn_norm", s->width, 1, 1));
    if (experts > 0) {
        QM_TRY(visit(m, layer, "attn_q_norm", s->head_size, 1, 1));
        QM_TRY(visit(m, layer, "attn_k_norm", s->head_size, 1, 1));
        QM_TRY(visit(m, layer, "ffn_gate_inp", s->width, experts, 1));
    }
    const size_t slices = qm_max(1, experts);
    QM_TRY(visit(m, layer, experts ? "ffn_gate_exps" : "ffn_gate", s->width, s->ffn_width, slices));
    QM_TRY(visit(m, layer, experts ? "ffn_up_exps" : "ffn_up", s->width, s->ffn_width, slices));
    return visit(m, layer, experts ? "ffn_down_exps" : "ffn_down", s->ffn_width, s->width, slices);
}

static qm_status visit_model(maker *m) {
    const shape *s = m->shape;
    QM_TRY(visit(m, -1, "token_embd", s->width, s->vocab_size, 1));
    for (uint32_t layer = 0; layer < s->mix.layers; layer++) {
        cli_progress("making the model", m->describing ? 0 : (double)layer / s->mix.layers);
        QM_TRY(visit_layer(m, (int)layer));
    }
    QM_TRY(visit(m, -1, "output_norm", s->width, 1, 1));
    return s->mix.tied ? QM_OK : visit(m, -1, "output", s->width, s->vocab_size, 1);
}

static qm_status make(maker *m, const char *mix, const char *path) {
    QM_TRY(qm_mix_find(mix, &m->mix));
    QM_TRY(qm_gguf_writer_open(path, &m->writer));
    QM_TRY(set_metadata(m));
    QM_TRY(visit_model(m));
    m->describing = false;
    QM_TRY(visit_model(m));
    return qm_gguf_writer_finish(m->writer);
}

qm_status cli_write_shape(const char *shape_name, const char *mix, const char *path) {
    maker m = {.shape = shapes, .describing = true};
    while (strcmp(m.shape->name, shape_name) != 0) {
        m.shape++;
    }
    m.chunk = malloc((size_t)MOST_RUN_BYTES * RUNS_PER_WRITE);
    const qm_status status = m.chunk ? make(&m, mix, path) : qm_out_of_memory();
    cli_progress_clear();
    qm_gguf_writer_close(m.writer);
    for (size_t type = 0; type < TYPE_IDS; type++) {
        cli_weight_pool_free(&m.pools[type]);
    }
    free(m.chunk);
    return status;
}
