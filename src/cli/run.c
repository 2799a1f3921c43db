#include "base/common.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/generator.h"
#include "cli/text_input.h"
#include "model/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_CONTEXT = 4096 };

typedef struct settings {
    const char *model_path;
    const char *prompt;
    const char *prompt_path;
    const char *system;
    const char *format;
    bool raw;
    int64_t max_tokens;
    int64_t context;
    double temperature;
    int64_t top_k;
    double top_p;
    double min_p;
    double repeat_penalty;
    int64_t repeat_last_n;
    int64_t seed;
} settings;

typedef struct session {
    settings settings;
    cli_compute compute;
    qm_tokenizer *tokenizer;
    qm_chat *chat; /* NULL when the text is continued as it is */
    cli_generator generator;
    qm_message *messages; /* the session owns their text */
    size_t message_count;
    qm_tokens prompt;
    bool warned_of_length;
    bool interrupted;
} session;

static qm_status choose_chat_format(session *s) {
    const settings *given = &s->settings;
    if (given->raw) {
        return QM_OK;
    }
    if (given->format == NULL && given->system == NULL &&
        qm_gguf_find_entry(s->compute.file, "tokenizer.chat_template") == NULL) {
        return QM_OK;
    }
    const qm_status status = qm_chat_create(s->tokenizer, given->format, &s->chat);
    if (status == QM_ERR_UNSUPPORTED) {
        return QM_FAIL(status,
                       "%s; name a format with --chat-template, or write the whole prompt "
                       "yourself and pass --raw",
                       qm_last_error());
    }
    return status;
}

static uint64_t fresh_seed(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)now.tv_sec << 30) ^ (uint64_t)now.tv_nsec ^ ((uint64_t)getpid() << 40);
}

static qm_status open_session(session *s) {
    const settings *given = &s->settings;
    QM_TRY(cli_compute_load(&s->compute, given->model_path));
    const qm_model_info *model = qm_model_get_info(s->compute.model);
    QM_TRY(qm_tokenizer_load(s->compute.file, &s->tokenizer));
    QM_TRY(choose_chat_format(s));

    const uint32_t trained = model->trained_context > 0 ? model->trained_context : DEFAULT_CONTEXT;
    const cli_generator_options options = {
        .context = cli_context_options(&s->compute,
                                       given->context > 0 ? (size_t)given->context : trained, 0),
        .max_tokens = given->max_tokens < 0 ? SIZE_MAX : (size_t)given->max_tokens,
        .decode_flags = s->chat != NULL ? QM_DECODE_NEW_TEXT : 0,
        .sampler =
            {
                .size = sizeof options.sampler,
                .repeat_penalty = (float)given->repeat_penalty,
                .repeat_last_n = (uint32_t)given->repeat_last_n,
                /* To llama.cpp, a top-p of 0 is the best token alone; to the library, it is off. */
                .top_k = given->top_p == 0 ? 1 : (uint32_t)given->top_k,
                .top_p = (float)given->top_p,
                .min_p = (float)given->min_p,
                .temperature = (float)given->temperature,
                .seed = given->seed < 0 ? fresh_seed() : (uint64_t)given->seed,
            },
    };
    return cli_generator_open(&s->generator, s->compute.model, s->tokenizer, &options);
}

static qm_status remember(session *s, qm_role role, const char *text, size_t length) {
    qm_message *messages = reallocarray(s->messages, s->message_count + 1, sizeof *messages);
    if (messages == NULL) {
        return qm_out_of_memory();
    }
    s->messages = messages;
    char *copy = malloc(length + 1);
    if (copy == NULL) {
        return qm_out_of_memory();
    }
    memcpy(copy, text, length);
    messages[s->message_count++] = (qm_message){role, {copy, length}};
    return QM_OK;
}

static void forget_all_but(session *s, size_t count) {
    while (s->message_count > count) {
        free((char *)s->messages[--s->message_count].text.data);
    }
}

static void close_session(session *s) {
    forget_all_but(s, 0);
    free(s->messages);
    qm_tokens_release(&s->prompt);
    cli_generator_close(&s->generator);
    qm_chat_release(s->chat);
    qm_tokenizer_release(s->tokenizer);
}

static qm_status build_prompt(session *s, const char *text, size_t length) {
    s->prompt.count = 0;
    if (s->chat != NULL) {
        const char *system = s->settings.system;
        if (s->message_count == 0 && system != NULL) {
            QM_TRY(remember(s, QM_ROLE_SYSTEM, system, strlen(system)));
        }
        QM_TRY(remember(s, QM_ROLE_USER, text, length));
        return qm_chat_encode(s->chat, s->messages, s->message_count, &s->prompt);
    }
    /* No EOS, even for a model that asks for one: the text is to go on. */
    const qm_tokenizer_info *info = qm_tokenizer_get_info(s->tokenizer);
    if (info->add_bos) {
        QM_TRY(qm_tokens_append(&s->prompt, info->bos));
    }
    return qm_tokenizer_encode(s->tokenizer, text, length, QM_ENCODE_PARSE_SPECIAL, &s->prompt);
}

static void warn_past_training(session *s) {
    const uint32_t trained = qm_model_get_info(s->compute.model)->trained_context;
    if (trained > 0 && s->generator.cached.count > trained && !s->warned_of_length) {
        cli_error("warning: the text is longer than the %" PRIu32
                  " tokens that the model was trained on",
                  trained);
        s->warned_of_length = true;
    }
}

/* QM_ERR_LIMIT: the prompt or the reply did not fit, and the conversation can go on without it. */
static qm_status answer(session *s, const char *text, size_t length) {
    const uint32_t capacity = s->generator.options.context.capacity;
    const size_t messages_before = s->message_count;
    QM_TRY(build_prompt(s, text, length));
    if (s->prompt.count == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the prompt is empty");
    }
    if (s->prompt.count > capacity) {
        forget_all_but(s, messages_before);
        return QM_FAIL(QM_ERR_LIMIT,
                       "the prompt has %zu tokens, but the context holds %" PRIu32
                       "; shorten it, or run with a larger -c",
                       s->prompt.count, capacity);
    }
    if (s->chat == NULL && !s->settings.raw && s->generator.cached.count == 0) {
        cli_error("the model has no chat template, so it continues the text, as with --raw");
    }

    cli_reply reply;
    qm_status status = cli_generate(&s->generator, &s->prompt, &reply);
    s->interrupted = reply.ending == CLI_INTERRUPTED;
    if (s->interrupted && reply.length == 0) {
        forget_all_but(s, messages_before);
    } else if (status == QM_OK && s->chat != NULL) {
        status = remember(s, QM_ROLE_ASSISTANT, reply.text, reply.length);
    }
    free(reply.text);
    QM_TRY(status);
    warn_past_training(s);
    if (reply.ending == CLI_CONTEXT_FULL) {
        return QM_FAIL(QM_ERR_LIMIT,
                       "the context of %" PRIu32 " tokens is full; run with a larger -c", capacity);
    }
    return QM_OK;
}

static qm_status answer_file(session *s, const char *path) {
    char *text = NULL;
    size_t length = 0;
    qm_status status = cli_read_prose(path, &text, &length);
    if (status == QM_OK && length == 0) {
        status = QM_FAIL(QM_ERR_ARGUMENT, "the prompt is empty; give one with -p, -f or a pipe");
    }
    if (status == QM_OK) {
        cli_catch_interrupts();
        status = answer(s, text, length);
    }
    free(text);
    return status;
}

static qm_status converse(session *s) {
    fputs("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n", stderr);
    cli_catch_interrupts();
    char *line = NULL;
    size_t line_capacity = 0;
    qm_status status = QM_OK;
    while (status == QM_OK) {
        cli_take_interrupt(); /* a Ctrl-C after the last reply must not stop the next */
        fputs("\n> ", stderr);
        const ssize_t got = getline(&line, &line_capacity, stdin);
        if (got < 0 || strcmp(line, "/exit\n") == 0) {
            fputs(got < 0 ? "\n" : "", stderr);
            break;
        }
        const bool clears = strcmp(line, "/clear\n") == 0;
        const size_t length = cli_tidy_prose(line, (size_t)got);
        if (clears) {
            forget_all_but(s, 0);
        } else if (length > 0) {
            status = answer(s, line, length);
        }
        if (status == QM_ERR_LIMIT) {
            cli_error("%s, or type /clear to start afresh", qm_last_error());
            status = QM_OK;
        }
    }
    free(line);
    s->interrupted = false;
    return status;
}

static qm_status run_session(session *s) {
    const settings *given = &s->settings;
    QM_TRY(open_session(s));
    if (given->prompt != NULL) {
        cli_catch_interrupts();
        return answer(s, given->prompt, strlen(given->prompt));
    }
    if (given->prompt_path != NULL) {
        return answer_file(s, given->prompt_path);
    }
    return isatty(STDIN_FILENO) ? converse(s) : answer_file(s, "-");
}

/* Writes "chatml|llama3|...". */
static void list_chat_formats(char *list, size_t size) {
    size_t length = 0;
    for (size_t i = 0; qm_chat_format_name(i) != NULL && length < size; i++) {
        length += (size_t)snprintf(list + length, size - length, "%s%s", i > 0 ? "|" : "",
                                   qm_chat_format_name(i));
    }
}

static int run(const cli_command *command, int argc, char **argv) {
    const qm_sampler_options defaults = QM_SAMPLER_DEFAULTS;
    session s = {
        .settings = {.max_tokens = -1,
                     .context = DEFAULT_CONTEXT,
                     .temperature = defaults.temperature,
                     .top_k = defaults.top_k,
                     .top_p = defaults.top_p,
                     .min_p = defaults.min_p,
                     .repeat_penalty = defaults.repeat_penalty,
                     .repeat_last_n = defaults.repeat_last_n,
                     .seed = -1},
    };
    settings *given = &s.settings;
    char formats[256];
    list_chat_formats(formats, sizeof formats);
    const cli_option options[] = {
        {"-m, --model", "FILE", "a GGUF file", .required = true, .text = &given->model_path,
         .file = CLI_MODEL},
        {"-p, --prompt", "TEXT", "what to answer; without it, chat or read a pipe",
         .text = &given->prompt},
        {"-f, --file", "FILE", "the prompt, from a file", .text = &given->prompt_path,
         .file = CLI_INPUT},
        {"-sys, --system-prompt", "TEXT", "replaces the model's own", .text = &given->system},
        {"-n, --predict, --n-predict", "N", "the most tokens in a reply (default -1: no limit)",
         .integer = &given->max_tokens, .least = -1, .most = INT32_MAX},
        {"-c, --ctx-size", "N", "tokens of context (default 4096; 0: as the model was trained)",
         .integer = &given->context, .most = QM_MAX_CONTEXT},
        {"--raw", NULL, "continue the text as it is, with no chat format", .flag = &given->raw},
        {"--chat-template", "NAME", "chatml, llama3, llama2, mistral... (default: the model's)",
         .text = &given->format, .choices = formats},
        {"--temp", "X", "temperature (default 0.8; 0: the likeliest token)",
         .real = &given->temperature, .most = 1000},
        {"--top-k", "N", "keep the N likeliest tokens (default 40; 0: off)",
         .integer = &given->top_k, .most = INT32_MAX},
        {"--top-p", "X", "keep this much of the probability (default 0.95; 1: off)",
         .real = &given->top_p, .most = 1},
        {"--min-p", "X", "keep tokens X times as likely as the best (default 0.05; 0: off)",
         .real = &given->min_p, .most = 1},
        {"--repeat-penalty", "X", "weaken recent tokens (default 1: off)",
         .real = &given->repeat_penalty, .least = 0.01, .most = 1000},
        {"--repeat-last-n", "N", "how many tokens are recent (default 64; -1: all)",
         .integer = &given->repeat_last_n, .least = -1, .most = INT32_MAX},
        {"-s, --seed", "N", "makes a run repeatable (default -1: a new one each time)",
         .integer = &given->seed, .least = -1, .most = (double)INT64_MAX},
        {.more = cli_cache_options(&s.compute)},
        {.more = cli_compute_options(&s.compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    if (given->prompt != NULL && given->prompt_path != NULL) {
        return cli_misuse(command, "give --prompt or --file, not both");
    }
    if (given->raw && (given->system != NULL || given->format != NULL)) {
        return cli_misuse(command, "--raw takes no system prompt or chat template");
    }
    const qm_status status = run_session(&s);
    close_session(&s);
    const int code = cli_compute_finish(&s.compute, status);
    return code == 0 && s.interrupted ? CLI_EXIT_INTERRUPTED : code;
}

const cli_command cli_run = {
    .name = "run",
    .summary = "Answer a prompt, or chat",
    .usage = "-m MODEL [-p TEXT] [OPTIONS]",
    .examples = "  qmill run -m model.gguf -p 'Why is the sky blue?'\n"
                "  qmill run -m model.gguf -sys 'Answer in French.'\n"
                "  qmill run -m model.gguf -sys 'Summarize this.' -c 8192 < report.txt\n"
                "  qmill run -m model.gguf --raw -p 'Once upon a time' -n 100 --temp 0\n",
    .run = run,
};
