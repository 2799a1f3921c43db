#include "cli/generator.h"

#include "base/common.h"
#include "cli/console.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A prompt is fed in slices, with a check for Ctrl-C between them. Slices grow while they are
 * fast. */
enum { FIRST_SLICE = 64, LARGEST_SLICE = 512 };
static const double QUICK_SECONDS = 0.5;

qm_status cli_generator_open(cli_generator *generator, qm_model *model,
                             const qm_tokenizer *tokenizer, const cli_generator_options *options) {
    generator->options = *options;
    generator->tokenizer = tokenizer;
    generator->on_terminal = isatty(STDOUT_FILENO);
    const uint32_t vocab_size = qm_model_get_info(model)->vocab_size;
    generator->logits = calloc(vocab_size, sizeof(float));
    if (generator->logits == NULL) {
        return qm_out_of_memory();
    }
    QM_TRY(qm_context_create(model, &options->context, &generator->context));
    QM_TRY(qm_detokenizer_create(tokenizer, options->decode_flags, &generator->detokenizer));
    return qm_sampler_create(vocab_size, &options->sampler, &generator->sampler);
}

void cli_generator_close(cli_generator *generator) {
    qm_sampler_release(generator->sampler);
    qm_detokenizer_release(generator->detokenizer);
    qm_context_release(generator->context);
    qm_tokens_release(&generator->cached);
    free(generator->logits);
}

/* Tokens that went through the model, and how long they took. */
typedef struct speed {
    size_t tokens;
    double seconds;
} speed;

typedef struct turn {
    cli_generator *generator;
    cli_reply *reply;
    FILE *transcript; /* writes to reply->text */
    speed reading;
    speed writing;
    size_t generated;
} turn;

static qm_status feed(cli_generator *g, const int32_t *tokens, size_t count, size_t outputs) {
    QM_TRY(qm_context_eval(g->context, tokens, count, outputs, g->logits));
    for (size_t i = 0; i < count; i++) {
        QM_TRY(qm_tokens_append(&g->cached, tokens[i]));
    }
    return QM_OK;
}

/* Keeps what the context shares with the prompt, short of its last token, whose logits we need. */
static void keep_shared_start(cli_generator *g, const qm_tokens *prompt) {
    const size_t most = qm_min(g->cached.count, prompt->count - 1);
    size_t shared = 0;
    while (shared < most && g->cached.ids[shared] == prompt->ids[shared]) {
        shared++;
    }
    g->cached.count = shared;
    qm_context_truncate(g->context, shared);
}

static bool is_interrupted(turn *t) {
    if (cli_take_interrupt()) {
        t->reply->ending = CLI_INTERRUPTED;
    }
    return t->reply->ending == CLI_INTERRUPTED;
}

static qm_status read_prompt(turn *t, const qm_tokens *prompt) {
    cli_generator *g = t->generator;
    keep_shared_start(g, prompt);
    const size_t total = prompt->count - g->cached.count;
    size_t slice = FIRST_SLICE;
    while (t->reading.tokens < total && !is_interrupted(t)) {
        if (total > FIRST_SLICE) {
            cli_progress("reading the prompt", (double)t->reading.tokens / (double)total);
        }
        const size_t left = total - t->reading.tokens;
        const size_t count = qm_min(slice, left);
        const double start = cli_seconds();
        QM_TRY(feed(g, prompt->ids + g->cached.count, count, count == left ? 1 : 0));
        const double seconds = cli_seconds() - start;
        t->reading.tokens += count;
        t->reading.seconds += seconds;
        if (seconds < QUICK_SECONDS) {
            slice = qm_min(2 * slice, LARGEST_SLICE);
        }
    }
    cli_progress_clear();
    return QM_OK;
}

/* A model must not be able to drive the terminal, so it gets no control but newline and tab. */
static void print_for_terminal(qm_string text) {
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (text.data[at] == '\n' || text.data[at] == '\t') {
            cli_print_escaped(stdout, text.data + start, at - start);
            putchar(text.data[at]);
            start = at + 1;
        }
    }
    cli_print_escaped(stdout, text.data + start, text.length - start);
}

static qm_status show(turn *t, qm_string text) {
    if (t->generator->on_terminal) {
        print_for_terminal(text);
    } else {
        fwrite(text.data, 1, text.length, stdout);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        if (errno != EINTR) {
            return QM_FAIL(QM_ERR_IO, "cannot write to standard output: %s", strerror(errno));
        }
        clearerr(stdout); /* Ctrl-C came while the write was blocked */
    }
    const size_t kept = fwrite(text.data, 1, text.length, t->transcript);
    return kept == text.length ? QM_OK : qm_out_of_memory();
}

static qm_status write_reply(turn *t) {
    cli_generator *g = t->generator;
    const double start = cli_seconds();
    while (t->generated < g->options.max_tokens && !is_interrupted(t)) {
        int32_t token = QM_NO_TOKEN;
        QM_TRY(qm_sampler_pick(g->sampler, g->logits, g->cached.ids, g->cached.count, &token));
        if (qm_tokenizer_is_end(g->tokenizer, token)) {
            break;
        }
        qm_string text;
        QM_TRY(qm_detokenizer_push(g->detokenizer, token, &text));
        QM_TRY(show(t, text));
        t->generated++;
        if (g->cached.count == g->options.context.capacity) {
            t->reply->ending =
                t->generated < g->options.max_tokens ? CLI_CONTEXT_FULL : CLI_FINISHED;
            break;
        }
        QM_TRY(feed(g, &token, 1, 1));
        t->writing = (speed){t->generated, cli_seconds() - start};
    }
    /* Discards the first bytes of a character that a limit or Ctrl-C cut short. */
    qm_string cut_short;
    qm_detokenizer_finish(g->detokenizer, &cut_short);
    return QM_OK;
}

static double per_second(speed measured) {
    return measured.seconds > 0 ? (double)measured.tokens / measured.seconds : 0;
}

qm_status cli_generate(cli_generator *generator, const qm_tokens *prompt, cli_reply *reply) {
    *reply = (cli_reply){.ending = CLI_FINISHED};
    turn t = {generator, reply, .transcript = open_memstream(&reply->text, &reply->length)};
    if (t.transcript == NULL) {
        return qm_out_of_memory();
    }
    qm_status status = read_prompt(&t, prompt);
    if (status == QM_OK) {
        status = write_reply(&t);
    }
    if (status == QM_OK || t.generated > 0) {
        putchar('\n');
        fflush(stdout);
    }
    if ((fclose(t.transcript) != 0 || reply->text == NULL) && status == QM_OK) {
        return qm_out_of_memory();
    }
    if (status == QM_OK) {
        fprintf(stderr,
                "prompt: %zu tokens, %.1f tokens/s; generation: %zu tokens, %.1f tokens/s\n",
                t.reading.tokens, per_second(t.reading), t.generated, per_second(t.writing));
    }
    return status;
}
