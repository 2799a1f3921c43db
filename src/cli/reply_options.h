/* The options of `qmill run` that shape a reply. */
#ifndef QM_CLI_REPLY_OPTIONS_H
#define QM_CLI_REPLY_OPTIONS_H

#include "cli/args.h"

#include <qmill/generate.h>

typedef struct cli_reply_options {
    int64_t max_tokens;
    double temperature;
    int64_t top_k;
    double top_p;
    double min_p;
    double repeat_penalty;
    double presence_penalty;
    double frequency_penalty;
    int64_t repeat_last_n;
    int64_t seed;
    int64_t logprobs; /* -1 for none */
    cli_list stop_words;
    cli_list bias_words;
    cli_option table[14];

    qm_sampler_options sampler;
    qm_string stops[CLI_MAX_REPEATS];
    qm_token_value biases[CLI_MAX_REPEATS];
} cli_reply_options;

/* Sets the defaults, and returns a table to splice into the command's own. */
const cli_option *cli_reply_table(cli_reply_options *options);

/* After parsing: gives a request that lacks only its prompt, and points into `options`. */
qm_status cli_reply_request(cli_reply_options *options, qm_request_options *request);

/* Completes that request's sampler: what the options left open is as the file recommends. */
qm_status cli_reply_sampler(cli_reply_options *options, const qm_gguf *file);

#endif
