#include "base/common.h"
#include "support/testing.h"

#include <qmill/text.h>

#include <math.h>

enum { VOCAB = 600, DRAWS = 4000 };

static int32_t pick_once(qm_sampler_options options, const float *logits, uint32_t count,
                         const int32_t *history, size_t history_count) {
    options.size = sizeof options;
    qm_sampler *sampler = NULL;
    int32_t token = QM_NO_TOKEN;
    assert_ok(qm_sampler_create(count, &options, &sampler));
    assert_ok(qm_sampler_pick(sampler, logits, history, history_count, &token));
    qm_sampler_release(sampler);
    return token;
}

/* The steps as they are defined, for logits in falling order. Returns how many tokens remain. */
static size_t plain_probabilities(const qm_sampler_options *options, const float *sorted,
                                  double *probabilities) {
    const size_t k = options->top_k > 0 ? qm_min(options->top_k, VOCAB) : VOCAB;
    double total = 0;
    for (size_t i = 0; i < k; i++) {
        total += exp((double)sorted[i]);
    }
    const double wanted = options->top_p > 0 ? options->top_p * total : INFINITY;
    double mass = 0;
    double tempered_total = 0;
    size_t kept = 0;
    while (kept < k && mass < wanted && expf(sorted[kept] - sorted[0]) >= options->min_p) {
        mass += exp((double)sorted[kept]);
        probabilities[kept] = exp((double)sorted[kept] / options->temperature);
        tempered_total += probabilities[kept++];
    }
    for (size_t i = 0; i < kept; i++) {
        probabilities[i] /= tempered_total;
    }
    return kept;
}

static size_t token_of_rank(size_t rank) {
    return (rank * 77 + 401) % VOCAB;
}

static void check_distribution(qm_sampler_options options) {
    float sorted[VOCAB];
    float logits[VOCAB];
    for (size_t rank = 0; rank < VOCAB; rank++) {
        sorted[rank] = 3 - 1.5F * logf((float)rank + 1);
        logits[token_of_rank(rank)] = sorted[rank];
    }
    double expected[VOCAB] = {0};
    const size_t kept = plain_probabilities(&options, sorted, expected);

    options.size = sizeof options;
    qm_sampler *sampler = NULL;
    assert_ok(qm_sampler_create(VOCAB, &options, &sampler));
    int drawn[VOCAB] = {0};
    for (int i = 0; i < DRAWS; i++) {
        int32_t token = QM_NO_TOKEN;
        assert_ok(qm_sampler_pick(sampler, logits, NULL, 0, &token));
        drawn[token]++;
    }
    qm_sampler_release(sampler);
    for (size_t rank = 0; rank < VOCAB; rank++) {
        const double mean = expected[rank] * DRAWS;
        const double tolerance = rank < kept ? 4 * sqrt(mean) + 3 : 0;
        assert_true(fabs(drawn[token_of_rank(rank)] - mean) <= tolerance);
    }
}

static void draws_follow_the_steps_in_order(void **state) {
    (void)state;
    const qm_sampler_options cases[] = {
        QM_SAMPLER_DEFAULTS,
        {.temperature = 1},
        {.temperature = 5, .top_k = 7},
        {.temperature = 0.5F, .top_k = 100000},
        {.temperature = 5, .top_p = 0.8F},
        {.temperature = 5, .min_p = 0.02F},
        {.temperature = 5, .top_k = 20, .top_p = 0.9F},
        {.temperature = 5, .top_p = 0.75F, .min_p = 0.03F},
        {.temperature = 5, .top_p = 1e-9F},
        {.temperature = 5, .min_p = 1},
    };
    for (size_t i = 0; i < QM_COUNT(cases); i++) {
        check_distribution(cases[i]);
    }
}

static void zero_temperature_takes_the_first_best_token(void **state) {
    (void)state;
    float logits[VOCAB];
    for (size_t i = 0; i < VOCAB; i++) {
        logits[i] = (float)qm_min(i, 400);
    }
    assert_int_equal(pick_once((qm_sampler_options){0}, logits, VOCAB, NULL, 0), 400);
}

static void the_penalty_weakens_recent_tokens_once(void **state) {
    (void)state;
    const qm_sampler_options options = {.repeat_penalty = 2, .repeat_last_n = 2};
    const int32_t history[] = {1, 0, 0};
    assert_int_equal(pick_once(options, (float[]){4, 3}, 2, history, 3), 1);
    assert_int_equal(pick_once(options, (float[]){7, 3}, 2, history, 3), 0);
    assert_int_equal(pick_once(options, (float[]){-2, -3}, 2, history, 3), 1);
    assert_int_equal(pick_once(options, (float[]){4, 3}, 2, history, 2), 0);
}

static void the_seed_decides_the_draws(void **state) {
    (void)state;
    const float logits[VOCAB] = {0};
    const qm_sampler_options one = {.temperature = 1, .seed = 1};
    const qm_sampler_options two = {.temperature = 1, .seed = 2};
    const int32_t token = pick_once(one, logits, VOCAB, NULL, 0);
    assert_int_equal(pick_once(one, logits, VOCAB, NULL, 0), token);
    assert_int_not_equal(pick_once(two, logits, VOCAB, NULL, 0), token);
}

static void logits_that_are_not_numbers_are_errors(void **state) {
    (void)state;
    const qm_sampler_options defaults = QM_SAMPLER_DEFAULTS;
    const qm_sampler_options *cases[] = {NULL, &defaults};
    for (size_t i = 0; i < QM_COUNT(cases); i++) {
        qm_sampler *sampler = NULL;
        int32_t token = QM_NO_TOKEN;
        assert_ok(qm_sampler_create(2, cases[i], &sampler));
        assert_fails(qm_sampler_pick(sampler, (float[]){9, NAN}, NULL, 0, &token), QM_ERR_DATA,
                     "token 1 is NaN");
        assert_fails(qm_sampler_pick(sampler, (float[]){INFINITY, 0}, NULL, 0, &token), QM_ERR_DATA,
                     "infinite");
        assert_fails(qm_sampler_pick(sampler, (float[]){-INFINITY, -INFINITY}, NULL, 0, &token),
                     QM_ERR_DATA, "every logit");
        assert_ok(qm_sampler_pick(sampler, (float[]){-INFINITY, -1e30F}, NULL, 0, &token));
        assert_int_equal(token, 1);
        qm_sampler_release(sampler);
    }
}

static void settings_and_history_out_of_range_are_refused(void **state) {
    (void)state;
    qm_sampler *sampler = NULL;
    qm_sampler_options options = {.size = sizeof options, .top_p = 1.5F};
    assert_fails(qm_sampler_create(2, &options, &sampler), QM_ERR_ARGUMENT, "top_p");
    options = (qm_sampler_options){.size = sizeof options, .temperature = NAN};
    assert_fails(qm_sampler_create(2, &options, &sampler), QM_ERR_ARGUMENT, "temperature");
    assert_fails(qm_sampler_create(0, NULL, &sampler), QM_ERR_ARGUMENT, "0 tokens");

    options = (qm_sampler_options){sizeof options, .repeat_penalty = 2, .repeat_last_n = 1};
    int32_t token = QM_NO_TOKEN;
    assert_ok(qm_sampler_create(2, &options, &sampler));
    assert_fails(qm_sampler_pick(sampler, (float[]){0, 0}, (int32_t[]){-1}, 1, &token),
                 QM_ERR_ARGUMENT, "outside the vocabulary");
    qm_sampler_release(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_steps_in_order),
        cmocka_unit_test(zero_temperature_takes_the_first_best_token),
        cmocka_unit_test(the_penalty_weakens_recent_tokens_once),
        cmocka_unit_test(the_seed_decides_the_draws),
        cmocka_unit_test(logits_that_are_not_numbers_are_errors),
        cmocka_unit_test(settings_and_history_out_of_range_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
