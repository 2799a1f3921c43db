#include "support/tiny_model.h"

#include "base/common.h"
#include "base/random.h"
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns its number of elements. */
static size_t add_tensor(qm_gguf_writer *writer, const char *prefix, const char *stem, size_t width,
                         size_t rows) {
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", prefix, stem);
    const qm_gguf_tensor tensor = {name, QM_TYPE_F32, 2, {width, rows, 1, 1}};
    assert_ok(qm_gguf_writer_add_tensor(writer, &tensor));
    return width * rows;
}

static size_t add_layer(qm_gguf_writer *writer, uint32_t layer, size_t width) {
    const struct {
        const char *stem;
        size_t rows;
    } tensors[] = {
        {"attn_norm", 1},      {"attn_q", width},      {"attn_k", width / 2},
        {"attn_v", width / 2}, {"attn_output", width}, {"ffn_norm", 1},
        {"ffn_gate", width},   {"ffn_up", width},      {"ffn_down", width},
    };
    char prefix[16];
    snprintf(prefix, sizeof prefix, "blk.%u.", layer);
    size_t elements = 0;
    for (size_t i = 0; i < QM_COUNT(tensors); i++) {
        elements += add_tensor(writer, prefix, tensors[i].stem, width, tensors[i].rows);
    }
    return elements;
}

/* SentencePiece's three special tokens, and then one letter or sign each. */
static void add_vocabulary(qm_gguf_writer *writer, uint32_t count) {
    enum { MOST = 64, SPECIAL = 3 };
    qm_string spellings[MOST] = {{"<unk>", 5}, {"<s>", 3}, {"</s>", 4}};
    char letters[MOST];
    for (size_t token = SPECIAL; token < MOST; token++) {
        letters[token] = (char)('A' + token - SPECIAL);
        spellings[token] = (qm_string){&letters[token], 1};
    }
    const qm_gguf_entry entries[] = {
        {"tokenizer.ggml.model", QM_GGUF_STRING, false, 1, &(qm_string){"llama", 5}},
        {"tokenizer.ggml.tokens", QM_GGUF_STRING, true, count, spellings},
        {"tokenizer.ggml.scores", QM_GGUF_F32, true, count, (const float[MOST]){0}},
    };
    for (size_t i = 0; count <= MOST && i < QM_COUNT(entries); i++) {
        assert_ok(qm_gguf_writer_set(writer, &entries[i]));
    }
}

static void write_model(const char *path, uint32_t layers, uint32_t width) {
    const qm_gguf_entry entries[] = {
        {"general.architecture", QM_GGUF_STRING, false, 1, &(qm_string){"llama", 5}},
        {"llama.block_count", QM_GGUF_U32, false, 1, &layers},
        {"llama.embedding_length", QM_GGUF_U32, false, 1, &width},
        {"llama.feed_forward_length", QM_GGUF_U32, false, 1, &width},
        {"llama.attention.head_count", QM_GGUF_U32, false, 1, &(uint32_t){2}},
        {"llama.attention.head_count_kv", QM_GGUF_U32, false, 1, &(uint32_t){1}},
        {"llama.attention.layer_norm_rms_epsilon", QM_GGUF_F32, false, 1, &(float){1e-5F}},
    };
    qm_gguf_writer *writer = NULL;
    assert_ok(qm_gguf_writer_open(path, &writer));
    for (size_t i = 0; i < QM_COUNT(entries); i++) {
        assert_ok(qm_gguf_writer_set(writer, &entries[i]));
    }
    add_vocabulary(writer, width);
    size_t elements = add_tensor(writer, "", "token_embd", width, width);
    elements += add_tensor(writer, "", "output_norm", width, 1);
    for (uint32_t layer = 0; layer < layers; layer++) {
        elements += add_layer(writer, layer, width);
    }
    uint64_t random = 1;
    for (size_t i = 0; i < elements; i++) {
        const float value = qm_random_signed(&random) / 2;
        assert_ok(qm_gguf_writer_write(writer, &value, sizeof value));
    }
    assert_ok(qm_gguf_writer_finish(writer));
    qm_gguf_writer_close(writer);
}

qm_gguf *open_tiny_model(uint32_t layers, uint32_t width) {
    char path[] = "/tmp/qmill-model-XXXXXX";
    close(mkstemp(path));
    write_model(path, layers, width);
    qm_gguf *file = NULL;
    assert_ok(qm_gguf_open(path, &file));
    unlink(path);
    return file;
}
