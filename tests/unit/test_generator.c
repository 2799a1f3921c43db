/* A reply is what a plain loop over the context and the sampler gives, whatever else goes on. */
#include "base/random.h"
#include "model/generate/generator.h"
#include "support/testing.h"
#include "support/tiny_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { VOCAB = 64, CAPACITY = 700, JOBS = 6, END_TOKEN = 2, MOST_REPLY = 60 };

typedef struct rig {
    qm_device *device;
    qm_gguf *file;
    qm_model *model;
    qm_tokenizer *tokenizer;
} rig;

static int set_up_with(void **state, qm_gguf *file) {
    static rig r;
    assert_ok(qm_device_open(NULL, &(qm_device_options){sizeof(qm_device_options), 1}, &r.device));
    r.file = file;
    assert_ok(qm_model_load(r.device, r.file, &r.model));
    assert_ok(qm_tokenizer_load(r.file, &r.tokenizer));
    *state = &r;
    return 0;
}

static int set_up(void **state) {
    return set_up_with(state, open_tiny_model(2, VOCAB));
}

static int set_up_recurrent(void **state) {
    return set_up_with(state, open_tiny_recurrent_model(2, VOCAB));
}

static int tear_down(void **state) {
    rig *r = *state;
    qm_tokenizer_release(r->tokenizer);
    qm_model_release(r->model);
    qm_gguf_close(r->file);
    qm_device_close(r->device);
    return 0;
}

typedef struct job {
    qm_sampler_options sampler;
    size_t prompt_count;
    size_t max_tokens;
    size_t wanted_count;
    int32_t wanted[CAPACITY + 1]; /* the prompt, and the reply that the plain loop gives */

    qm_status status;
    qm_request *request;
    qm_piece last;
    size_t wrong_tokens;
} job;

static void run_plain_loop(const rig *r, job *j) {
    qm_context *context = NULL;
    qm_sampler *sampler = NULL;
    assert_ok(qm_context_create(r->model, NULL, &context));
    assert_ok(qm_sampler_create(VOCAB, &j->sampler, &sampler));
    size_t fed = 0;
    size_t count = j->prompt_count;
    for (; count < qm_min(j->prompt_count + j->max_tokens, CAPACITY + 1); fed = count++) {
        float logits[VOCAB];
        assert_ok(qm_context_eval(context, j->wanted + fed, count - fed, 1, logits));
        assert_ok(qm_sampler_pick(sampler, logits, j->wanted, count, &j->wanted[count]));
        if (j->wanted[count] == END_TOKEN) {
            break;
        }
    }
    j->wanted_count = count;
    qm_sampler_release(sampler);
    qm_context_release(context);
}

/* A prompt often starts with some of an earlier job's text. */
static void make_jobs(const rig *r, uint64_t *random, job jobs[JOBS]) {
    for (uint32_t i = 0; i < JOBS; i++) {
        job *j = &jobs[i];
        const bool greedy = qm_random_below(random, 3) == 0;
        *j = (job){
            .sampler = {sizeof j->sampler, 1.2F, 16, qm_random_below(random, 20), 0.9F, 0.02F,
                        greedy ? 0 : 1.5F, qm_random_next(random), 0.3F, 0.1F},
            .prompt_count = 1 + qm_random_below(random, i % 2 == 0 ? 40 : CAPACITY),
            .max_tokens = 1 + qm_random_below(random, MOST_REPLY),
        };
        const job *earlier = &jobs[qm_random_below(random, i + 1)];
        const size_t shared = qm_random_below(random, 2 * (uint32_t)earlier->wanted_count + 1);
        for (size_t at = 0; at < j->prompt_count; at++) {
            j->wanted[at] = at < qm_min(shared, earlier->wanted_count)
                                ? earlier->wanted[at]
                                : (int32_t)qm_random_below(random, VOCAB);
        }
        run_plain_loop(r, j);
    }
}

static qm_request_options options_of(const job *j) {
    return (qm_request_options){sizeof(qm_request_options), j->wanted, j->prompt_count,
                                (int64_t)j->max_tokens, &j->sampler};
}

static void start_job(qm_generator *generator, job *j) {
    const qm_request_options options = options_of(j);
    j->last = (qm_piece){sizeof j->last};
    j->status = qm_request_start(generator, &options, &j->request);
}

static bool is_running(const job *j) {
    return j->status == QM_OK && j->last.finish == QM_FINISH_NONE;
}

static void read_piece(job *j) {
    j->status = qm_request_next(j->request, &j->last);
    if (j->status == QM_OK && j->last.token != QM_NO_TOKEN) {
        j->wrong_tokens += j->last.token != j->wanted[j->prompt_count + j->last.generated - 1];
    }
}

static void *read_all(void *argument) {
    while (is_running(argument)) {
        read_piece(argument);
    }
    return NULL;
}

static void finish_job(job *j) {
    read_all(j);
    assert_ok(j->status);
    assert_int_equal(j->wrong_tokens, 0);
    assert_int_equal(j->last.generated, j->wanted_count - j->prompt_count);
    qm_request_release(j->request);
    j->request = NULL;
}

static qm_generator *make_generator(const rig *r, uint32_t sequences, uint64_t cache_tokens) {
    const qm_context_options context = {sizeof context, CAPACITY, .sequences = sequences};
    const qm_generator_options options = {sizeof options, &context, cache_tokens};
    qm_generator *generator = NULL;
    assert_ok(qm_generator_create(r->model, r->tokenizer, &options, &generator));
    return generator;
}

/* It knows the replies, and lies in a quarter of its guesses. */
typedef struct liar {
    qm_drafter drafter;
    const job *jobs;
    uint64_t random;
} liar;

static qm_status lie(qm_drafter *drafter, const qm_question *questions, size_t count) {
    liar *self = (liar *)drafter;
    for (const qm_question *q = questions; q < questions + count; q++) {
        q->guess->token = (int32_t)qm_random_below(&self->random, VOCAB);
        q->guess->confidence = qm_random_below(&self->random, QM_CONFIDENCES);
        const bool is_honest = qm_random_below(&self->random, 4) != 0;
        for (const job *j = self->jobs; is_honest && j < self->jobs + JOBS; j++) {
            if (memcmp(j->wanted, q->text->ids, q->text->count * sizeof(int32_t)) == 0) {
                q->guess->token = j->wanted[q->text->count];
            }
        }
    }
    return QM_OK;
}

/* A tiny model's passes have no time to spare, so this makes guesses seem worth a great deal. */
static void favour_guesses(qm_generator *generator) {
    generator->speculation.recent_seconds = 1000;
}

static void replies_are_the_same_with_lies_crowds_and_little_memory(void **state) {
    size_t accepted = 0;
    size_t rejected = 0;
    size_t reused = 0;
    for (uint64_t seed = 0; seed < seeds_of(24); seed++) {
        uint64_t random = seed;
        static job jobs[JOBS];
        make_jobs(*state, &random, jobs);
        qm_generator *generator =
            make_generator(*state, 1 + qm_random_below(&random, JOBS), CAPACITY * (1 + seed % 3));
        liar drafter = {{lie, .usual_acceptance = {1, 1, 1, 1, 1, 1}}, jobs, seed};
        generator->speculation.drafters[0] = &drafter.drafter; /* beside any prediction head */
        for (size_t step = 0; step < 300; step++) {
            job *j = &jobs[qm_random_below(&random, JOBS)];
            favour_guesses(generator);
            if (j->request == NULL) {
                start_job(generator, j);
            } else if (qm_random_below(&random, 100) == 0) {
                qm_request_release(j->request);
                j->request = NULL;
            } else if (is_running(j)) {
                read_piece(j);
            }
            const size_t in_use = generator->context->cache.pools->memory.pages -
                                  generator->context->cache.pools->memory.free_pages;
            assert_true(in_use <= generator->most_pages);
        }
        for (job *j = jobs; j < jobs + JOBS; j++) {
            if (j->request != NULL) {
                finish_job(j);
                accepted += j->last.accepted;
                rejected += j->last.drafted - j->last.accepted;
                reused += j->last.prompt_reused;
            }
        }
        qm_generator_release(generator);
    }
    assert_true(qm_min(accepted, qm_min(rejected, reused)) > 20 * seeds_of(24));
}

static void threads_get_their_own_replies(void **state) {
    for (uint64_t random = 0, round = 0; round < 6; round++) {
        static job jobs[JOBS];
        make_jobs(*state, &random, jobs);
        qm_generator *generator = make_generator(*state, JOBS - (uint32_t)round, 2 * CAPACITY);
        pthread_t threads[JOBS];
        for (size_t i = 0; i < JOBS; i++) {
            start_job(generator, &jobs[i]);
            assert_int_equal(pthread_create(&threads[i], NULL, read_all, &jobs[i]), 0);
        }
        for (size_t i = 0; i < JOBS; i++) {
            pthread_join(threads[i], NULL);
            finish_job(&jobs[i]);
        }
        qm_generator_release(generator);
    }
}

/* A job whose reply has all its tokens, since the first seed that gives one is taken. */
static void make_job(const rig *r, int32_t filler, size_t prompt_count, size_t max_tokens, job *j) {
    for (uint64_t seed = 0; seed == 0 || j->wanted_count < prompt_count + max_tokens; seed++) {
        *j = (job){{sizeof j->sampler, .temperature = 1, .seed = seed}, prompt_count, max_tokens};
        for (size_t at = 0; at < prompt_count; at++) {
            j->wanted[at] = at < 10 ? 5 : filler;
        }
        run_plain_loop(r, j);
    }
}

static void conversations_that_alternate_read_only_what_is_new(void **state) {
    qm_generator *generator = make_generator(*state, 0, 0);
    static job talks[2];
    for (size_t turn = 0; turn < 3; turn++) {
        for (int32_t i = 0; i < 2; i++) {
            make_job(*state, 10 + i, 300 + 17 * turn, 4, &talks[i]);
            start_job(generator, &talks[i]);
            finish_job(&talks[i]);
            const size_t reused = turn > 0 ? 300 + 17 * (turn - 1) : 10 * (size_t)i;
            assert_in_range(talks[i].last.prompt_reused, reused, reused + 3);
        }
    }
    assert_int_equal(generator->context->sequences[2].length, 0);
    qm_generator_release(generator);
}

static void a_long_prompt_stalls_nobody_and_can_be_cancelled(void **state) {
    qm_generator *generator = make_generator(*state, 0, 0);
    static job brief;
    static job long_one;
    make_job(*state, 10, 12, 8, &brief);
    make_job(*state, 11, 690, 1, &long_one);
    start_job(generator, &brief);
    read_piece(&brief);
    start_job(generator, &long_one);
    read_piece(&brief);
    assert_int_equal(brief.last.generated, 2);
    read_piece(&long_one);
    assert_in_range(long_one.last.prompt_read, 32, 600);

    qm_request_cancel(long_one.request);
    read_piece(&long_one);
    assert_int_equal(long_one.last.finish, QM_FINISH_CANCELLED);
    assert_in_range(long_one.last.prompt_read, 32, 600);
    qm_request_release(long_one.request);
    finish_job(&brief);
    qm_generator_release(generator);
}

static qm_status fail_at_third(const int32_t *reply, size_t count, uint32_t *allowed, void *user) {
    (void)reply;
    (void)user;
    allowed[0] = 1 << 7;
    allowed[1] = 0;
    return count < 2 ? QM_OK : qm_fail(QM_ERR_DATA, "the mask gave up");
}

static void a_failure_follows_its_pieces_and_spares_the_others(void **state) {
    qm_generator *generator = make_generator(*state, 0, 0);
    static job sound;
    make_job(*state, 10, 12, 8, &sound);
    qm_request_options options = options_of(&sound);
    options.mask = fail_at_third;
    qm_request *failing = NULL;
    assert_ok(qm_request_start(generator, &options, &failing));
    start_job(generator, &sound);
    finish_job(&sound);
    qm_piece piece = {sizeof piece};
    for (int i = 0; i < 2; i++) {
        assert_ok(qm_request_next(failing, &piece));
        assert_int_equal(piece.token, 7);
    }
    assert_fails(qm_request_next(failing, &piece), QM_ERR_DATA, "the mask gave up");
    qm_request_release(failing);
    qm_generator_release(generator);
}

static void bad_requests_are_refused_before_any_work(void **state) {
    qm_generator *generator = make_generator(*state, 0, 0);
    static const int32_t zeros[CAPACITY + 1];
    const size_t size = sizeof(qm_request_options);
    const struct {
        qm_request_options options;
        qm_status status;
        const char *words;
    } cases[] = {
        {{size, zeros, CAPACITY + 1}, QM_ERR_LIMIT, "701 tokens, but the context holds 700"},
        {{size, zeros, 0}, QM_ERR_ARGUMENT, "empty"},
        {{size, &(int32_t){VOCAB}, 1}, QM_ERR_ARGUMENT, "token 64 of the prompt"},
        {{size, zeros, 1, -2}, QM_ERR_ARGUMENT, "max_tokens"},
        {{size, zeros, 1, .stops = &(qm_string){"", 0}, 1}, QM_ERR_ARGUMENT, "1 to 1024 bytes"},
        {{size, zeros, 1, .stops = &(qm_string){"\x80", 1}, 1}, QM_ERR_ARGUMENT, "UTF-8"},
        {{size, zeros, 1, .biases = &(qm_token_value){-1}, 1}, QM_ERR_ARGUMENT, "of the biases"},
        {{size, zeros, 1, .biases = &(qm_token_value){1, NAN}, 1}, QM_ERR_ARGUMENT, "nan"},
        {{size, zeros, 1, .alternatives = 1}, QM_ERR_ARGUMENT, "only with logprobs"},
    };
    for (size_t i = 0; i < QM_COUNT(cases); i++) {
        assert_fails(qm_request_start(generator, &cases[i].options, &(qm_request *){NULL}),
                     cases[i].status, cases[i].words);
    }
    assert_int_equal(generator->passes, 0);
    qm_generator_release(generator);
}

static void costs_are_learnt_from_noisy_passes(void **state) {
    (void)state;
    static const double knees[] = {1, 4, 24};
    for (size_t i = 0; i < QM_COUNT(knees); i++) {
        qm_pass_costs costs = {0};
        uint64_t random = 1;
        for (int pass = 0; pass < 150; pass++) {
            const size_t tokens = 1 + qm_random_below(&random, 12);
            const double noise = 1 + 0.2 * qm_random_signed(&random);
            qm_pass_costs_learn(&costs, tokens, 0.03 * noise * fmax(1, (double)tokens / knees[i]));
        }
        const double ratio = qm_pass_seconds(&costs, 12) / qm_pass_seconds(&costs, 2);
        assert_true(fabs(log(ratio * fmax(1, 2 / knees[i]) / fmax(1, 12 / knees[i]))) < 0.25);
    }
}

/* It guesses nothing, and reports a time that the test sets. */
typedef struct timed_drafter {
    qm_drafter drafter;
    double true_seconds;
    size_t calls;
} timed_drafter;

static qm_status report_time(qm_drafter *drafter, const qm_question *questions, size_t count) {
    (void)questions;
    (void)count;
    timed_drafter *self = (timed_drafter *)drafter;
    self->calls++;
    qm_drafter_learn_time(drafter, self->true_seconds);
    return QM_OK;
}

/* How often a drafter is asked in 1,000 passes of 0.1 s, after its first call took 10 s. */
static size_t calls_after_a_stall(double true_seconds) {
    timed_drafter timed = {{report_time}, true_seconds};
    qm_drafter_learn_time(&timed.drafter, 10);
    qm_question question;
    qm_speculation speculation = {{&timed.drafter}, 1, .questions = &question};
    qm_pass_costs_learn(&speculation.costs, 1, 0.1);
    qm_speculation_learn(&speculation, 1, 0.1);
    qm_draft draft = {0};
    qm_tokens text = {0};
    for (int pass = 0; pass < 1000; pass++) {
        qm_draft *drafts[] = {&draft};
        qm_draft_begin(&draft, 0, &text, 4);
        assert_ok(qm_speculate(&speculation, drafts, 1, 16));
    }
    return timed.calls;
}

static void a_drafter_that_seemed_slow_is_timed_again(void **state) {
    (void)state;
    assert_in_range(calls_after_a_stall(0.001), 900, 1000);
    assert_in_range(calls_after_a_stall(10), 1, 5);
}

static int32_t first_guess(qm_generator *generator, qm_request *request) {
    qm_guess guess = {QM_NO_TOKEN};
    const uint32_t seat = (uint32_t)(request->seat - generator->seats);
    const qm_question question = {seat, &request->reply.tokens, &guess};
    assert_ok(generator->observer->guess(generator->observer, &question, 1));
    return guess.token;
}

/* One head has followed a reply through its own wrong guesses. The other reads it as a prompt. */
static void a_prediction_head_guesses_the_same_after_any_passes(void **state) {
    static job jobs[JOBS];
    make_jobs(*state, &(uint64_t){1}, jobs);
    size_t compared = 0;
    size_t drafted = 0;
    for (job *j = jobs; j < jobs + JOBS; j++) {
        qm_generator *generator = make_generator(*state, 1, 0);
        start_job(generator, j);
        for (read_piece(j); is_running(j) && j->request->seat != NULL; read_piece(j)) {
            static job anew;
            qm_generator *fresh = make_generator(*state, 1, 0);
            anew = *j;
            anew.prompt_count = j->request->reply.tokens.count - 1;
            anew.sampler = (qm_sampler_options){sizeof anew.sampler};
            qm_request_options options = options_of(&anew);
            options.max_tokens = 0;
            options.biases = &(qm_token_value){j->wanted[anew.prompt_count], 1e9F};
            options.bias_count = 1;
            assert_ok(qm_request_start(fresh, &options, &anew.request));
            for (anew.last.generated = 0; anew.last.generated == 0;) {
                read_piece(&anew);
            }
            const int32_t guess = first_guess(fresh, anew.request);
            assert_int_not_equal(guess, QM_NO_TOKEN);
            if (j->last.generated > 0 && j->request->unread.count == 0 && compared++ % 2 == 0) {
                assert_int_equal(first_guess(generator, j->request), guess);
            }
            qm_request_release(anew.request);
            qm_generator_release(fresh);
            favour_guesses(generator);
        }
        finish_job(j);
        drafted += j->last.drafted;
        qm_generator_release(generator);
    }
    assert_true(compared > 50 && drafted > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_the_same_with_lies_crowds_and_little_memory),
        cmocka_unit_test(threads_get_their_own_replies),
        cmocka_unit_test(conversations_that_alternate_read_only_what_is_new),
        cmocka_unit_test(a_long_prompt_stalls_nobody_and_can_be_cancelled),
        cmocka_unit_test(a_failure_follows_its_pieces_and_spares_the_others),
        cmocka_unit_test(bad_requests_are_refused_before_any_work),
        cmocka_unit_test(costs_are_learnt_from_noisy_passes),
        cmocka_unit_test(a_drafter_that_seemed_slow_is_timed_again),
    };
    const struct CMUnitTest recurrent[] = {
        cmocka_unit_test(replies_are_the_same_with_lies_crowds_and_little_memory),
        cmocka_unit_test(threads_get_their_own_replies),
        cmocka_unit_test(a_prediction_head_guesses_the_same_after_any_passes),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down) +
           cmocka_run_group_tests(recurrent, set_up_recurrent, tear_down);
}
