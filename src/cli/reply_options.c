#include "cli/reply_options.h"

#include "base/common.h"
#include "cli/console.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { NOT_GIVEN = -2 };

const cli_option *cli_reply_table(cli_reply_options *options) {
    *options = (cli_reply_options){
        .max_tokens = -1,
        .temperature = NOT_GIVEN,
        .top_k = NOT_GIVEN,
        .top_p = NOT_GIVEN,
        .min_p = NOT_GIVEN,
        .repeat_penalty = NOT_GIVEN,
        .repeat_last_n = NOT_GIVEN,
        .seed = -1,
        .logprobs = -1,
    };
    const cli_option table[] = {
        {"-n, --predict, --n-predict", "N", "the most tokens in a reply (default -1: no limit)",
         .integer = &options->max_tokens, .least = -1, .most = INT32_MAX},
        {"--stop", "TEXT", "end the reply before this; may be repeated",
         .list = &options->stop_words},
        {"--temp", "X", "temperature (default 0.8; 0: the likeliest token)",
         .real = &options->temperature, .most = 1000},
        {"--top-k", "N", "keep the N likeliest tokens (default 40; 0: off)",
         .integer = &options->top_k, .most = INT32_MAX},
        {"--top-p", "X", "keep this much of the probability (default 0.95; 1: off)",
         .real = &options->top_p, .most = 1},
        {"--min-p", "X", "keep tokens X times as likely as the best (default 0.05; 0: off)",
         .real = &options->min_p, .most = 1},
        {"--repeat-penalty", "X", "weaken recent tokens (default 1: off)",
         .real = &options->repeat_penalty, .least = 0.01, .most = 1000},
        {"--presence-penalty", "X", "subtract X from the logits of recent tokens (default 0)",
         .real = &options->presence_penalty, .least = -1000, .most = 1000},
        {"--frequency-penalty", "X", "the same for each time that they came (default 0)",
         .real = &options->frequency_penalty, .least = -1000, .most = 1000},
        {"--repeat-last-n", "N", "how many tokens are recent (default 64; -1: all)",
         .integer = &options->repeat_last_n, .least = -1, .most = INT32_MAX},
        {"-l, --logit-bias", "ID+X", "add to a token's logit, as 15+1.5 or 15-inf; may be repeated",
         .list = &options->bias_words},
        {"-s, --seed", "N", "makes a run repeatable (default -1: a new one each time)",
         .integer = &options->seed, .least = -1, .most = (double)INT64_MAX},
        {"--logprobs", "N", "with -o json: each token's log-probability, and the N likeliest",
         .integer = &options->logprobs, .most = QM_MOST_ALTERNATIVES},
        {0},
    };
    _Static_assert(sizeof table == sizeof options->table, "the table has this size");
    return memcpy(options->table, table, sizeof table);
}

static uint64_t fresh_seed(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)now.tv_sec << 30) ^ (uint64_t)now.tv_nsec ^ ((uint64_t)getpid() << 40);
}

static qm_status parse_bias(const char *word, qm_token_value *bias) {
    char *sign = NULL;
    char *end = NULL;
    const unsigned long token = strtoul(word, &sign, 10);
    *bias = (qm_token_value){(int32_t)token, strtof(sign, &end)};
    if (!isdigit((unsigned char)word[0]) || token > INT32_MAX || (*sign != '+' && *sign != '-') ||
        *end != '\0' || !(bias->value < INFINITY)) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "--logit-bias takes a token's id and a signed number, as 15+1.5, not '%s'",
                       word);
    }
    return QM_OK;
}

static float real_or(double given, float otherwise) {
    return given == NOT_GIVEN ? otherwise : (float)given;
}

static uint32_t count_or(int64_t given, uint32_t otherwise) {
    return given == NOT_GIVEN ? otherwise : (uint32_t)given;
}

qm_status cli_reply_sampler(cli_reply_options *options, const qm_gguf *file) {
    qm_sampler_options own = {.size = sizeof own};
    const char *unused_key = NULL;
    QM_TRY(qm_sampler_defaults(file, &own, &unused_key));
    if (unused_key != NULL) {
        cli_error("warning: qmill cannot follow what the file recommends in %s", unused_key);
    }
    options->sampler = (qm_sampler_options){
        .size = sizeof options->sampler,
        .repeat_penalty = real_or(options->repeat_penalty, own.repeat_penalty),
        .repeat_last_n = count_or(options->repeat_last_n, own.repeat_last_n),
        /* To llama.cpp, a top-p of 0 is the best token alone; to the library, it is off. */
        .top_k = options->top_p == 0 ? 1 : count_or(options->top_k, own.top_k),
        .top_p = real_or(options->top_p, own.top_p),
        .min_p = real_or(options->min_p, own.min_p),
        .temperature = real_or(options->temperature, own.temperature),
        .seed = options->seed < 0 ? fresh_seed() : (uint64_t)options->seed,
        .presence_penalty = (float)options->presence_penalty,
        .frequency_penalty = (float)options->frequency_penalty,
    };
    return QM_OK;
}

qm_status cli_reply_request(cli_reply_options *options, qm_request_options *request) {
    for (size_t i = 0; i < options->stop_words.count; i++) {
        const char *word = options->stop_words.items[i];
        options->stops[i] = (qm_string){word, strlen(word)};
    }
    for (size_t i = 0; i < options->bias_words.count; i++) {
        QM_TRY(parse_bias(options->bias_words.items[i], &options->biases[i]));
    }
    *request = (qm_request_options){
        .size = sizeof *request,
        .max_tokens = options->max_tokens == 0 ? QM_PROMPT_ONLY : 0,
        .sampler = &options->sampler,
        .stops = options->stops,
        .stop_count = options->stop_words.count,
        .biases = options->biases,
        .bias_count = options->bias_words.count,
        .logprobs = options->logprobs >= 0,
        .alternatives = options->logprobs > 0 ? (uint32_t)options->logprobs : 0,
    };
    if (options->max_tokens > 0) {
        request->max_tokens = options->max_tokens;
    }
    return QM_OK;
}
