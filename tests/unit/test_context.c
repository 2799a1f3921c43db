/* A context's sequence: a full one, failures that change nothing, and going back. */
#include "base/common.h"
#include "base/random.h"
#include "support/testing.h"

#include <qmill/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { WIDTH = 32, CAPACITY = 8 }; /* the vocabulary and the FFN have the same width */

static const int32_t tokens[CAPACITY] = {3, 1, 4, 1, 5, 9, 2, 6};

static qm_device *device;
static qm_gguf *file;
static qm_model *model;
static float expected[CAPACITY][WIDTH]; /* from one call for all the tokens */

static void write_model(const char *path) {
    static const char *const matrices[] = {
        "token_embd",        "blk.0.attn_q",   "blk.0.attn_k", "blk.0.attn_v",
        "blk.0.attn_output", "blk.0.ffn_gate", "blk.0.ffn_up", "blk.0.ffn_down",
    };
    static const char *const norms[] = {"blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"};
    const qm_gguf_entry entries[] = {
        {"general.architecture", QM_GGUF_STRING, false, 1, &(qm_string){"llama", 5}},
        {"llama.block_count", QM_GGUF_U32, false, 1, &(uint32_t){1}},
        {"llama.embedding_length", QM_GGUF_U32, false, 1, &(uint32_t){WIDTH}},
        {"llama.feed_forward_length", QM_GGUF_U32, false, 1, &(uint32_t){WIDTH}},
        {"llama.attention.head_count", QM_GGUF_U32, false, 1, &(uint32_t){2}},
        {"llama.attention.layer_norm_rms_epsilon", QM_GGUF_F32, false, 1, &(float){1e-5F}},
    };
    qm_gguf_writer *writer = NULL;
    assert_ok(qm_gguf_writer_open(path, &writer));
    for (size_t i = 0; i < QM_COUNT(entries); i++) {
        assert_ok(qm_gguf_writer_set(writer, &entries[i]));
    }
    for (size_t i = 0; i < QM_COUNT(matrices) + QM_COUNT(norms); i++) {
        const bool matrix = i < QM_COUNT(matrices);
        char name[64];
        snprintf(name, sizeof name, "%s.weight",
                 matrix ? matrices[i] : norms[i - QM_COUNT(matrices)]);
        const qm_gguf_tensor tensor = {name, QM_TYPE_F32, 2, {WIDTH, matrix ? WIDTH : 1, 1, 1}};
        assert_ok(qm_gguf_writer_add_tensor(writer, &tensor));
    }
    uint64_t random = 1;
    for (size_t i = 0; i < (QM_COUNT(matrices) * WIDTH + QM_COUNT(norms)) * WIDTH; i++) {
        const float value = qm_random_signed(&random) / 2;
        assert_ok(qm_gguf_writer_write(writer, &value, sizeof value));
    }
    assert_ok(qm_gguf_writer_finish(writer));
    qm_gguf_writer_close(writer);
}

static qm_context *new_context(uint32_t batch) {
    const qm_context_options options = {sizeof options, CAPACITY, batch};
    qm_context *context = NULL;
    assert_ok(qm_context_create(model, &options, &context));
    return context;
}

static int set_up(void **state) {
    (void)state;
    char path[] = "/tmp/qmill-context-XXXXXX";
    close(mkstemp(path));
    write_model(path);
    assert_ok(qm_gguf_open(path, &file));
    unlink(path);
    assert_ok(qm_device_open(NULL, NULL, &device));
    assert_ok(qm_model_load(device, file, &model));
    qm_context *context = new_context(0);
    assert_ok(qm_context_eval(context, tokens, CAPACITY, CAPACITY, expected[0]));
    qm_context_release(context);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    qm_model_release(model);
    qm_device_close(device);
    qm_gguf_close(file);
    return 0;
}

/* Appends the tokens after the first `length`, and compares the last `outputs` rows of logits. */
static void finish_sequence(qm_context *context, size_t length, size_t outputs) {
    float logits[CAPACITY][WIDTH];
    assert_ok(qm_context_eval(context, tokens + length, CAPACITY - length, outputs, logits[0]));
    assert_memory_equal(logits, expected[CAPACITY - outputs], outputs * sizeof logits[0]);
}

static void asking_for_fewer_logits_changes_no_bits(void **state) {
    (void)state;
    qm_context *context = new_context(3);
    for (size_t outputs = 1; outputs <= CAPACITY; outputs++) {
        qm_context_truncate(context, 0);
        finish_sequence(context, 0, outputs);
    }
    qm_context_release(context);
}

static void a_refused_call_leaves_the_sequence_as_it_was(void **state) {
    (void)state;
    qm_context *context = new_context(2);
    assert_ok(qm_context_eval(context, tokens, 3, 0, NULL));
    assert_fails(qm_context_eval(context, tokens, 6, 0, NULL), QM_ERR_LIMIT,
                 "6 more tokens do not fit in a context of 8 that holds 3");
    assert_fails(qm_context_eval(context, (int32_t[]){1, 2, -1}, 3, 0, NULL), QM_ERR_ARGUMENT,
                 "token -1 is not in the vocabulary");
    finish_sequence(context, 3, 5);
    assert_fails(qm_context_eval(context, tokens, 1, 0, NULL), QM_ERR_LIMIT, "do not fit");
    qm_context_release(context);
}

static void truncated_tokens_leave_no_trace(void **state) {
    (void)state;
    qm_context *context = new_context(0);
    assert_ok(qm_context_eval(context, tokens, 2, 0, NULL));
    assert_ok(qm_context_eval(context, tokens, 6, 0, NULL));
    qm_context_truncate(context, 2);
    finish_sequence(context, 2, 6);
    qm_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asking_for_fewer_logits_changes_no_bits),
        cmocka_unit_test(a_refused_call_leaves_the_sequence_as_it_was),
        cmocka_unit_test(truncated_tokens_leave_no_trace),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
