/* A context's sequence: a full one, failures that change nothing, and going back. */
#include "support/testing.h"
#include "support/tiny_model.h"

#include <qmill/model.h>

enum { WIDTH = 32, CAPACITY = 8 };

static const int32_t tokens[CAPACITY] = {3, 1, 4, 1, 5, 9, 2, 6};

static qm_device *device;
static qm_gguf *file;
static qm_model *model;
static float expected[CAPACITY][WIDTH]; /* from one call for all the tokens */

static qm_context *new_context(uint32_t batch) {
    const qm_context_options options = {sizeof options, CAPACITY, batch};
    qm_context *context = NULL;
    assert_ok(qm_context_create(model, &options, &context));
    return context;
}

static int set_up(void **state) {
    (void)state;
    file = open_tiny_model(1, WIDTH);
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

static void a_q8_0_cache_needs_whole_blocks_in_a_head(void **state) {
    (void)state;
    const qm_context_options options = {sizeof options, .key_type = QM_CACHE_Q8_0};
    qm_context *context = NULL;
    assert_fails(qm_context_create(model, &options, &context), QM_ERR_UNSUPPORTED,
                 "keys have heads of 16 elements, and a q8_0 cache needs a multiple of 32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asking_for_fewer_logits_changes_no_bits),
        cmocka_unit_test(a_refused_call_leaves_the_sequence_as_it_was),
        cmocka_unit_test(truncated_tokens_leave_no_trace),
        cmocka_unit_test(a_q8_0_cache_needs_whole_blocks_in_a_head),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
