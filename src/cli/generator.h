/* Continues prompts, and prints the text as it is generated. */
#ifndef QM_CLI_GENERATOR_H
#define QM_CLI_GENERATOR_H

#include <qmill/model.h>
#include <qmill/text.h>

#include <stdio.h>

typedef struct cli_generator_options {
    qm_context_options context;
    size_t max_tokens; /* in one reply */
    uint32_t decode_flags;
    qm_sampler_options sampler;
} cli_generator_options;

typedef struct cli_generator {
    cli_generator_options options;
    const qm_tokenizer *tokenizer;
    qm_context *context;
    qm_sampler *sampler;
    qm_detokenizer *detokenizer;
    float *logits;
    qm_tokens cached; /* what the context holds */
    bool on_terminal;
} cli_generator;

/* Fills a zeroed struct. Close it even after a failure. */
qm_status cli_generator_open(cli_generator *generator, qm_model *model,
                             const qm_tokenizer *tokenizer, const cli_generator_options *options);
void cli_generator_close(cli_generator *generator);

typedef enum cli_ending { CLI_FINISHED, CLI_INTERRUPTED, CLI_CONTEXT_FULL } cli_ending;

typedef struct cli_reply {
    cli_ending ending;
    char *text; /* free it, even after a failure */
    size_t length;
} cli_reply;

/* Continues a prompt of 1 token up to the capacity, and reports the speed on standard error. The
 * start that it shares with the last prompt and reply is not computed again. */
qm_status cli_generate(cli_generator *generator, const qm_tokens *prompt, cli_reply *reply);

#endif
