#include "cli/reply.h"

#include "base/clock.h"
#include "base/common.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/json_output.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct printer {
    const qm_request_options *options;
    bool as_json;
    cli_reply *reply;
    json_t *tokens;
    json_t *logprobs;

    /* On the clock of qm_seconds_now(). The prompt's last pass gives the first token. */
    double start;
    double prompt_end;
    double end;
} printer;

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

static qm_status print_text(qm_string text) {
    if (isatty(STDOUT_FILENO)) {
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
    return QM_OK;
}

static json_t *logprob_json(qm_token_value logprob) {
    return json_pack("{siso}", "token", logprob.token, "logprob", cli_json_real(logprob.value));
}

static void note_token(printer *p, const qm_piece *piece) {
    cli_json_append(&p->tokens, json_integer(piece->token));
    if (!p->options->logprobs) {
        return;
    }
    json_t *alternatives = json_array();
    for (size_t i = 0; i < piece->alternative_count; i++) {
        cli_json_append(&alternatives, logprob_json(piece->alternatives[i]));
    }
    json_t *json = logprob_json((qm_token_value){piece->token, piece->logprob});
    cli_json_set(&json, "alternatives", alternatives);
    cli_json_append(&p->logprobs, json);
}

static qm_status read_pieces(printer *p, qm_request *request) {
    qm_piece *piece = &p->reply->last;
    const size_t prompt = p->options->prompt_count;
    while (piece->finish == QM_FINISH_NONE) {
        if (cli_take_interrupt()) {
            qm_request_cancel(request);
        }
        const bool is_reading = piece->prompt_read < prompt;
        QM_TRY(qm_request_next(request, piece));
        p->end = qm_seconds_now();
        p->prompt_end = is_reading ? p->end : p->prompt_end;
        if (piece->prompt_read < prompt) {
            cli_progress("reading the prompt", (double)piece->prompt_read / (double)prompt);
            continue;
        }
        cli_progress_clear();
        QM_TRY(qm_text_append(&p->reply->text, piece->text.data, piece->text.length));
        if (!p->as_json) {
            QM_TRY(print_text(piece->text));
        } else if (piece->token != QM_NO_TOKEN) {
            note_token(p, piece);
        }
    }
    return QM_OK;
}

static double per_second(uint32_t tokens, double seconds) {
    return seconds > 0 ? tokens / seconds : 0;
}

static double prompt_speed(const printer *p) {
    const qm_piece *last = &p->reply->last;
    return per_second(last->prompt_read - last->prompt_reused, p->prompt_end - p->start);
}

static double generation_speed(const printer *p) {
    const qm_piece *last = &p->reply->last;
    const uint32_t picked = last->generated + (last->finish == QM_FINISH_END);
    return per_second(picked > 0 ? picked - 1 : 0, p->end - p->prompt_end);
}

static qm_status print_json(const printer *p) {
    static const char *const reasons[] = {
        [QM_FINISH_END] = "end",
        [QM_FINISH_STOP] = "stop",
        [QM_FINISH_MAX_TOKENS] = "max_tokens",
        [QM_FINISH_CONTEXT_FULL] = "context_full",
        [QM_FINISH_CANCELLED] = "cancelled",
    };
    const qm_piece *last = &p->reply->last;
    const qm_text *text = &p->reply->text;
    json_t *json = json_object();
    cli_json_set(&json, "text", cli_json_bytes(text->data ? text->data : "", text->length));
    cli_json_set(&json, "finish_reason", json_string(reasons[last->finish]));
    cli_json_set(&json, "tokens", json_incref(p->tokens));
    if (p->options->logprobs) {
        cli_json_set(&json, "logprobs", json_incref(p->logprobs));
    }
    cli_json_set(&json, "prompt_tokens", cli_json_count(p->options->prompt_count));
    cli_json_set(&json, "drafted", cli_json_count(last->drafted));
    cli_json_set(&json, "accepted", cli_json_count(last->accepted));
    cli_json_set(&json, "prompt_ts", cli_json_real(prompt_speed(p)));
    cli_json_set(&json, "generation_ts", cli_json_real(generation_speed(p)));
    return cli_json_print(json);
}

static void print_closing_line(const printer *p) {
    const qm_piece *last = &p->reply->last;
    fprintf(stderr,
            "prompt: %u tokens, %.1f tokens/s; generation: %u tokens, %.1f tokens/s; "
            "drafted: %u tokens, %u accepted\n",
            last->prompt_read - last->prompt_reused, prompt_speed(p), last->generated,
            generation_speed(p), last->drafted, last->accepted);
}

qm_status cli_print_reply(qm_generator *generator, const qm_request_options *options, bool as_json,
                          cli_reply *reply) {
    *reply = (cli_reply){.last.size = sizeof reply->last};
    qm_request *request = NULL;
    QM_TRY(qm_request_start(generator, options, &request));
    printer p = {options, as_json, reply, json_array(), json_array(), .start = qm_seconds_now()};
    qm_status status = read_pieces(&p, request);
    qm_request_release(request);
    cli_progress_clear();
    if (as_json && status == QM_OK) {
        status = print_json(&p);
    } else if (!as_json && (status == QM_OK || reply->last.generated > 0)) {
        putchar('\n');
    }
    fflush(stdout);
    json_decref(p.tokens);
    json_decref(p.logprobs);
    if (status == QM_OK) {
        print_closing_line(&p);
    }
    return status;
}
