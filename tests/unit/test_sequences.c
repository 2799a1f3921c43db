/* Many sequences in one context. Whatever is done to them, each token's logits are those of its
 * sequence run alone.
 *
 *     test_sequences [DEVICE]
 *
 * On another device than the CPU it runs one short history, as that device is emulated. */
#include "base/common.h"
#include "base/random.h"
#include "model/decoder/context.h"
#include "support/testing.h"
#include "support/tiny_model.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 64, LAYERS = 3, SEQUENCES = 4, CAPACITY = 900, MOST_OUTPUTS = 3 };

/* Shorter than a page, none, and longer than a page. */
static const uint32_t windows[LAYERS] = {40, 0, 300};

static const char *device_name;
static qm_gguf *file;

typedef struct loaded {
    qm_device *device;
    qm_model *model;
} loaded;

static loaded load(uint32_t threads) {
    const qm_device_options options = {sizeof options, .threads = threads};
    loaded l = {0};
    assert_ok(qm_device_open(device_name, &options, &l.device));
    assert_ok(qm_model_load(l.device, file, &l.model));
    for (size_t i = 0; i < LAYERS; i++) {
        l.model->config.layers[i].window = windows[i];
    }
    return l;
}

static void unload(loaded l) {
    qm_model_release(l.model);
    qm_device_close(l.device);
}

static qm_context *new_context(loaded l, qm_context_options options) {
    options.size = sizeof options;
    qm_context *context = NULL;
    assert_ok(qm_context_create(l.model, &options, &context));
    return context;
}

/* A context, what its sequences should hold, and a context in which to run each of them alone. */
typedef struct history {
    uint64_t random;
    qm_context *together;
    qm_context *alone;
    int32_t tokens[SEQUENCES][CAPACITY];
    size_t lengths[SEQUENCES];
} history;

static uint32_t below(history *h, size_t bound) {
    return qm_random_below(&h->random, (uint32_t)bound);
}

/* A GPU's last bits depend on the batch, and rounding them into the cache makes more of that. */
static void assert_same_logits(const float *got, const float *expected, size_t count) {
    if (device_name == NULL || strcmp(device_name, "hexagon-sim") == 0) {
        assert_memory_equal(got, expected, count * sizeof *got);
    }
    for (size_t i = 0; i < count; i++) {
        assert_true(fabsf(got[i] - expected[i]) < 0.02F);
    }
}

static void compare_with_alone(history *h, const qm_sequence_input *input) {
    float expected[MOST_OUTPUTS * WIDTH];
    qm_context_truncate(h->alone, 0);
    assert_ok(qm_context_eval(h->alone, h->tokens[input->sequence], h->lengths[input->sequence],
                              input->outputs, expected));
    assert_same_logits(input->logits, expected, input->outputs * WIDTH);
}

/* Most sequences get a few tokens, as in decoding, and some a prompt. */
static void append_at_random(history *h) {
    qm_sequence_input inputs[SEQUENCES];
    float logits[SEQUENCES][MOST_OUTPUTS * WIDTH];
    const size_t count = 1 + below(h, SEQUENCES);
    const uint32_t first = below(h, SEQUENCES);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t sequence = (first + i) % SEQUENCES;
        int32_t *tokens = h->tokens[sequence] + h->lengths[sequence];
        const size_t wanted = below(h, 3) == 0 ? below(h, 400) : below(h, 4);
        const size_t added = qm_min(wanted, CAPACITY - h->lengths[sequence]);
        for (size_t t = 0; t < added; t++) {
            tokens[t] = (int32_t)below(h, WIDTH);
        }
        h->lengths[sequence] += added;
        const size_t outputs = qm_min(added, below(h, MOST_OUTPUTS + 1));
        inputs[i] = (qm_sequence_input){sequence, tokens, added, outputs, logits[i]};
    }
    assert_ok(qm_context_eval_sequences(h->together, inputs, count));
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].outputs > 0) {
            compare_with_alone(h, &inputs[i]);
        }
    }
}

/* By a little, as speculation does; to anywhere; or to the edge of a page. */
static void truncate_at_random(history *h) {
    const uint32_t sequence = below(h, SEQUENCES);
    const size_t length = h->lengths[sequence];
    const size_t choices[] = {length - qm_min(length, 3), below(h, length + 1),
                              qm_round_down(length, QM_PAGE_SIZE)};
    h->lengths[sequence] = choices[below(h, QM_COUNT(choices))];
    assert_ok(qm_context_truncate_sequence(h->together, sequence, h->lengths[sequence]));
}

static void fork_at_random(history *h) {
    const uint32_t from = below(h, SEQUENCES);
    const uint32_t to = below(h, SEQUENCES);
    assert_ok(qm_context_fork(h->together, from, to));
    memmove(h->tokens[to], h->tokens[from], sizeof h->tokens[to]);
    h->lengths[to] = h->lengths[from];
}

static void assert_no_page_is_held(qm_context *context) {
    for (uint32_t sequence = 0; sequence < context->options.sequences; sequence++) {
        assert_ok(qm_context_truncate_sequence(context, sequence, 0));
    }
    for (size_t i = 0; i < context->cache.pool_count; i++) {
        assert_int_equal(context->cache.pools[i].memory.free_pages,
                         context->cache.pools[i].memory.pages);
    }
    const qm_page_pool *slots = &context->cache.states.pool;
    assert_true(slots->pages - slots->free_pages <= 1); /* the empty state */
}

static void run_history(uint64_t seed, size_t steps, qm_cache_type keys, qm_cache_type values) {
    static const uint32_t batches[] = {7, 64, 256, 600};
    static void (*const actions[])(history *) = {append_at_random, append_at_random,
                                                 truncate_at_random, fork_at_random};
    static history h;
    h = (history){.random = seed};
    const loaded one = load(1);
    const loaded team = load(1 + (uint32_t)(seed % 3));
    qm_context_options options = {.capacity = CAPACITY, .key_type = keys, .value_type = values};
    h.alone = new_context(one, options);
    options.sequences = SEQUENCES;
    options.batch = batches[seed % QM_COUNT(batches)];
    h.together = new_context(team, options);
    for (size_t step = 0; step < steps; step++) {
        actions[below(&h, QM_COUNT(actions))](&h);
    }
    assert_no_page_is_held(h.together);
    qm_context_release(h.together);
    qm_context_release(h.alone);
    unload(team);
    unload(one);
}

static void every_token_has_the_bits_of_its_sequence_run_alone(void **state) {
    (void)state;
    uint64_t seed = 0;
    for (qm_cache_type type = QM_CACHE_F16; type <= QM_CACHE_Q8_0; type++) {
        for (size_t i = 0; i < 3; i++) {
            run_history(seed++, 40, type, type);
        }
        run_history(seed++, 40, type, (type + 1) % (QM_CACHE_Q8_0 + 1));
    }
}

static void a_short_history_gives_the_logits_of_each_sequence_alone(void **state) {
    (void)state;
    run_history(2, 12, QM_CACHE_F16, QM_CACHE_Q8_0);
}

static void append(qm_context *context, uint32_t sequence, size_t count) {
    static const int32_t zeros[4096];
    const qm_sequence_input input = {sequence, zeros, count};
    assert_ok(qm_context_eval_sequences(context, &input, 1));
}

static const qm_page_pool *pool_of(const qm_context *context, size_t layer) {
    return &context->cache.pools[context->cache.layers[layer].pool].memory;
}

static size_t pages_held(const qm_context *context, size_t layer) {
    return pool_of(context, layer)->pages - pool_of(context, layer)->free_pages;
}

static void memory_follows_the_tokens_and_stops_at_the_window(void **state) {
    (void)state;
    const loaded l = load(2);
    qm_context *context = new_context(l, (qm_context_options){.capacity = 1 << 24, .batch = 100});
    assert_int_equal(pool_of(context, 1)->pages, 1);
    append(context, 0, 3200);
    assert_int_equal(pages_held(context, 1), 13);
    assert_int_equal(pool_of(context, 1)->pages, 15);
    assert_int_equal(pool_of(context, 0)->pages, 2);
    assert_int_equal(pool_of(context, 2)->pages, 3);
    qm_context_release(context);
    unload(l);
}

static void forks_share_pages_until_they_write(void **state) {
    (void)state;
    const loaded l = load(2);
    qm_context *context = new_context(l, (qm_context_options){.sequences = 3});
    append(context, 0, 600);
    assert_ok(qm_context_fork(context, 0, 1));
    assert_ok(qm_context_fork(context, 1, 2));
    assert_int_equal(pages_held(context, 1), 3);
    append(context, 2, 1);
    assert_int_equal(pages_held(context, 1), 4);
    qm_context_release(context);
    unload(l);
}

static void only_a_truncation_to_before_a_window_recomputes(void **state) {
    (void)state;
    const loaded l = load(2);
    qm_context *context = new_context(l, (qm_context_options){0});
    append(context, 0, 550);
    append(context, 0, 8); /* the window of 40 now starts at 511, and would soon leave that page */
    qm_context_truncate(context, 550);
    assert_int_equal(context->sequences[0].cached, 550);
    qm_context_truncate(context, 294);
    assert_int_equal(context->sequences[0].cached, 0);
    assert_int_equal(context->sequences[0].length, 294);
    qm_context_release(context);
    unload(l);
}

static void recurrent_states_have_the_bits_of_their_sequence_run_alone(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < seeds_of(12); seed++) {
        run_history(seed, 60, QM_CACHE_F16, QM_CACHE_F16);
    }
}

static size_t cached_after_truncation(qm_context *context, size_t length) {
    assert_ok(qm_context_fork(context, 0, 1));
    assert_ok(qm_context_truncate_sequence(context, 1, length));
    return context->sequences[1].cached;
}

static void states_are_kept_for_guesses_and_for_the_end_of_a_prompt(void **state) {
    (void)state;
    const loaded l = load(2);
    qm_context *context = new_context(l, (qm_context_options){.sequences = 2});
    const int32_t tokens[8] = {0};
    float logits[QM_COUNT(tokens) * WIDTH];
    append(context, 0, 100);
    for (size_t i = 0; i < 20; i++) {
        assert_ok(qm_context_eval(context, tokens, 1, 1, logits));
    }
    assert_int_equal(context->cache.states.pool.pages, 3); /* empty, a landmark, the latest */
    assert_ok(qm_context_eval(context, tokens, 8, 8, logits));
    assert_int_equal(cached_after_truncation(context, 128), 128);
    assert_int_equal(cached_after_truncation(context, 127), 124);
    assert_int_equal(cached_after_truncation(context, 121), 121);
    assert_int_equal(cached_after_truncation(context, 96), 92);
    assert_int_equal(cached_after_truncation(context, 91), 0);
    qm_context_release(context);
    unload(l);
}

static void mistakes_are_named_and_change_no_sequence(void **state) {
    (void)state;
    const loaded l = load(1);
    qm_context *context = new_context(l, (qm_context_options){.capacity = 4, .sequences = 2});
    const int32_t tokens[5] = {0};
    const qm_sequence_input twice[] = {{1, tokens, 1}, {1, tokens, 1}};
    const qm_sequence_input too_long[] = {{0, tokens, 1}, {1, tokens, 5}};
    assert_fails(qm_context_eval_sequences(context, twice, 2), QM_ERR_ARGUMENT,
                 "sequence 1 has two inputs");
    assert_fails(qm_context_eval_sequences(context, too_long, 2), QM_ERR_LIMIT, "do not fit");
    assert_fails(qm_context_fork(context, 0, 2), QM_ERR_ARGUMENT, "no sequence 2");
    assert_fails(qm_context_truncate_sequence(context, 2, 0), QM_ERR_ARGUMENT, "no sequence 2");
    assert_int_equal(context->sequences[0].length + context->sequences[1].length, 0);
    qm_context_release(context);

    qm_context_options options = {sizeof options, .sequences = 4097};
    assert_fails(qm_context_create(l.model, &options, &context), QM_ERR_ARGUMENT, "4096 sequences");
    options = (qm_context_options){sizeof options, .value_type = (qm_cache_type)3};
    assert_fails(qm_context_create(l.model, &options, &context), QM_ERR_ARGUMENT, "unknown type 3");
    unload(l);
}

int main(int argc, char **argv) {
    const struct CMUnitTest on_the_cpu[] = {
        cmocka_unit_test(every_token_has_the_bits_of_its_sequence_run_alone),
        cmocka_unit_test(memory_follows_the_tokens_and_stops_at_the_window),
        cmocka_unit_test(forks_share_pages_until_they_write),
        cmocka_unit_test(only_a_truncation_to_before_a_window_recomputes),
        cmocka_unit_test(mistakes_are_named_and_change_no_sequence),
    };
    const struct CMUnitTest elsewhere[] = {
        cmocka_unit_test(a_short_history_gives_the_logits_of_each_sequence_alone),
    };
    const struct CMUnitTest recurrent[] = {
        cmocka_unit_test(recurrent_states_have_the_bits_of_their_sequence_run_alone),
        cmocka_unit_test(states_are_kept_for_guesses_and_for_the_end_of_a_prompt),
    };
    device_name = argc > 1 ? argv[1] : NULL;
    file = open_tiny_model(LAYERS, WIDTH);
    int failures = device_name ? cmocka_run_group_tests(elsewhere, NULL, NULL)
                               : cmocka_run_group_tests(on_the_cpu, NULL, NULL);
    qm_gguf_close(file);
    file = open_tiny_recurrent_model(LAYERS, WIDTH);
    failures += device_name ? cmocka_run_group_tests(elsewhere, NULL, NULL)
                            : cmocka_run_group_tests(recurrent, NULL, NULL);
    qm_gguf_close(file);
    return failures;
}
