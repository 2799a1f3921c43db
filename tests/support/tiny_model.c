#include "support/tiny_model.h"

#include "base/common.h"
#include "base/random.h"
#include "model/arch/arch.h"
#include "model/arch/shared/keys.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

/* Adds the tensor's entry, or with `random`, its data. A delta net's states must decay. */
static void visit(qm_gguf_writer *writer, const qm_config *config, qm_tensor_role role,
                  uint32_t layer, uint64_t *random) {
    const qm_tensor_name name = qm_gguf_name(config, role, layer);
    const qm_tensor_shape shape = qm_weight_shape(config, role, layer);
    const qm_gguf_tensor tensor = {
        name.text, QM_TYPE_F32, shape.dims, {shape.sizes[0], shape.sizes[1], 1, 1}};
    if (random == NULL) {
        assert_ok(qm_gguf_writer_add_tensor(writer, &tensor));
    }
    for (size_t i = 0; random != NULL && i < shape.sizes[0] * shape.sizes[1]; i++) {
        float value = qm_random_signed(random) / 2;
        value = role == QM_TENSOR_DELTA_DECAY ? -fabsf(value) / 8 : value;
        assert_ok(qm_gguf_writer_write(writer, &value, sizeof value));
    }
}

static void visit_all(qm_gguf_writer *writer, const qm_config *config, uint64_t *random) {
    visit(writer, config, QM_TENSOR_EMBEDDINGS, 0, random);
    visit(writer, config, QM_TENSOR_OUTPUT_NORM, 0, random);
    for (uint32_t layer = 0; layer < qm_config_all_layers(config); layer++) {
        for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
            if (qm_layer_has(&config->layers[layer], role) && !qm_tensor_defs[role].optional) {
                visit(writer, config, role, layer, random);
            }
        }
    }
}

static void write_model(const char *path, qm_string architecture, const qm_config *config) {
    qm_gguf_writer *writer = NULL;
    assert_ok(qm_gguf_writer_open(path, &writer));
    assert_ok(qm_gguf_writer_set(
        writer, &(qm_gguf_entry){"general.architecture", QM_GGUF_STRING, false, 1, &architecture}));
    assert_ok(qm_config_write(config, writer));
    add_vocabulary(writer, config->vocab_size);
    visit_all(writer, config, NULL);
    visit_all(writer, config, &(uint64_t){1});
    assert_ok(qm_gguf_writer_finish(writer));
    qm_gguf_writer_close(writer);
}

static qm_gguf *open_model(const char *name, qm_config config) {
    const qm_string architecture = {name, strlen(name)};
    const uint32_t width = config.vocab_size = config.width;
    assert_ok(qm_find_architecture(architecture, &config.architecture));
    config.norm_epsilon = 1e-5F;
    config.usual_layer =
        (qm_layer_config){.heads = 2,
                          .kv_heads = 1,
                          .key_size = width / 2,
                          .value_size = width / 2,
                          .rope = qm_rope_default(config.architecture->rope_style, width / 4),
                          .ffn_width = width};
    assert_ok(qm_config_make_layers(&config));
    assert_ok(qm_config_finish_layers(&config));

    char path[] = "/tmp/qmill-model-XXXXXX";
    close(mkstemp(path));
    write_model(path, architecture, &config);
    qm_config_release(&config);
    qm_gguf *file = NULL;
    assert_ok(qm_gguf_open(path, &file));
    unlink(path);
    return file;
}

qm_gguf *open_tiny_model(uint32_t layers, uint32_t width) {
    return open_model("llama", (qm_config){.width = width, .layer_count = layers});
}

qm_gguf *open_tiny_recurrent_model(uint32_t layers, uint32_t width) {
    return open_model("qwen35", (qm_config){.width = width,
                                            .layer_count = layers,
                                            .prediction_layers = 1,
                                            .taps = 4,
                                            .attention_interval = 2,
                                            .delta_key_heads = 1,
                                            .delta_value_heads = 2,
                                            .delta_head_size = width / 2});
}
