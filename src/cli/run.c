#include "base/common.h"
#include "cli/chat.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/hub_cache.h"
#include "cli/interrupt.h"
#include "cli/reply.h"
#include "cli/reply_options.h"
#include "cli/text_input.h"
#include "model/limits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_CONTEXT = 4096 };

typedef struct settings {
    const char *model_path;
    const char *hub_name;
    const char *draft_path;
    int64_t draft_max; /* -1: the generator's default */
    const char *prompt;
    const char *prompt_path;
    const char *ids;
    const char *output;
    bool raw;
    bool shows_special;
    int64_t context;
    cli_reply_options reply;
} settings;

typedef struct session {
    settings settings;
    cli_compute compute;
    qm_tokenizer *tokenizer;
    cli_chat chat; /* without a template, the text is continued as it is */
    qm_gguf *draft_file;
    qm_model *draft_model;
    qm_tokenizer *draft_tokenizer;
    qm_generator *generator;
    uint32_t capacity;
    qm_request_options request;

    qm_tokens prompt;
    size_t replies;
    bool is_conversation;
    bool warned_of_length;
    bool interrupted;
} session;

static qm_status choose_chat_format(session *s) {
    const settings *given = &s->settings;
    if (given->raw || given->ids != NULL) {
        return QM_OK;
    }
    if (!cli_chat_is_asked_for(&s->chat) &&
        qm_gguf_find_entry(s->compute.file, "tokenizer.chat_template") == NULL) {
        return QM_OK;
    }
    const qm_status status = cli_chat_open(&s->chat, s->tokenizer);
    if (status == QM_ERR_UNSUPPORTED) {
        return QM_FAIL(status,
                       "%s; give another with --chat-template or --chat-template-file, or write "
                       "the whole prompt yourself and pass --raw",
                       qm_last_error());
    }
    return status;
}

static qm_status blame_draft_model(qm_status status) {
    return status == QM_OK ? QM_OK : QM_FAIL(status, "the draft model: %s", qm_last_error());
}

static qm_status open_draft_file(session *s) {
    QM_TRY(qm_gguf_open(s->settings.draft_path, &s->draft_file));
    return blame_draft_model(qm_tokenizer_load(s->draft_file, &s->draft_tokenizer));
}

static qm_status load_draft_model(session *s, const qm_context_options *context) {
    cli_compute_record(&s->compute, false);
    const qm_status status =
        qm_model_load_for(s->compute.device, s->draft_file, context, &s->draft_model);
    cli_compute_record(&s->compute, true);
    return blame_draft_model(status);
}

/* Opens all but the weights, which are loaded only once there is a prompt that fits. */
static qm_status open_session(session *s) {
    const settings *given = &s->settings;
    QM_TRY(cli_compute_outline(&s->compute, given->model_path));
    QM_TRY(qm_tokenizer_load(s->compute.file, &s->tokenizer));
    QM_TRY(choose_chat_format(s));
    QM_TRY(given->draft_path ? open_draft_file(s) : QM_OK);
    const uint32_t trained = qm_model_get_info(s->compute.model)->trained_context;
    const uint32_t whole = trained > 0 ? trained : DEFAULT_CONTEXT;
    s->capacity = given->context > 0 ? (uint32_t)given->context : whole;
    return cli_reply_sampler(&s->settings.reply, s->compute.file);
}

static qm_status load_generator(session *s) {
    const settings *given = &s->settings;
    qm_context_options context = cli_context_options(&s->compute, s->capacity, 0);
    context.sequences = 1;
    QM_TRY(cli_compute_load(&s->compute, &context));
    QM_TRY(given->draft_path ? load_draft_model(s, &context) : QM_OK);
    qm_generator_options options = {
        .size = sizeof options,
        .context = &context,
        .draft_max = given->draft_max > 0 ? (int32_t)given->draft_max : 0,
        .draft_model = s->draft_model,
        .draft_tokenizer = s->draft_tokenizer,
    };
    if (given->draft_max == 0) {
        options.draft_max = QM_NO_DRAFTS;
    }
    return qm_generator_create(s->compute.model, s->tokenizer, &options, &s->generator);
}

static void close_session(session *s) {
    qm_tokens_release(&s->prompt);
    qm_generator_release(s->generator);
    qm_tokenizer_release(s->draft_tokenizer);
    qm_model_release(s->draft_model);
    qm_gguf_close(s->draft_file);
    cli_chat_close(&s->chat);
    qm_tokenizer_release(s->tokenizer);
}

/* `text` is NULL where --messages has the whole conversation. */
static qm_status build_prompt(session *s, const char *text, size_t length) {
    s->prompt.count = 0;
    if (s->chat.template != NULL) {
        QM_TRY(text ? cli_chat_add(&s->chat, QM_ROLE_USER, (qm_string){text, length}) : QM_OK);
        return cli_chat_encode(&s->chat, &s->prompt);
    }
    /* No EOS, even for a model that asks for one: the text is to go on. */
    const qm_tokenizer_info *info = qm_tokenizer_get_info(s->tokenizer);
    if (info->add_bos) {
        QM_TRY(qm_tokens_append(&s->prompt, info->bos));
    }
    return qm_tokenizer_encode(s->tokenizer, text, length, QM_ENCODE_PARSE_SPECIAL, &s->prompt);
}

static void warn_past_training(session *s, size_t tokens) {
    const uint32_t trained = qm_model_get_info(s->compute.model)->trained_context;
    if (trained > 0 && tokens > trained && !s->warned_of_length) {
        cli_error("warning: the text is longer than the %" PRIu32
                  " tokens that the model was trained on",
                  trained);
        s->warned_of_length = true;
    }
}

/* QM_ERR_LIMIT: the prompt or the reply did not fit, and the conversation can go on without it. */
static qm_status answer_prompt(session *s, size_t messages_before) {
    if (s->prompt.count > s->capacity) {
        cli_chat_truncate(&s->chat, messages_before);
        return QM_FAIL(QM_ERR_LIMIT,
                       "the prompt has %zu tokens, but the context holds %" PRIu32
                       "; shorten it, or run with a larger -c",
                       s->prompt.count, s->capacity);
    }
    QM_TRY(s->generator ? QM_OK : load_generator(s));
    const bool wanted_chat = !s->settings.raw && s->settings.ids == NULL && s->prompt.count > 0;
    if (wanted_chat && s->chat.template == NULL && s->replies == 0) {
        cli_error("the model has no chat template, so it continues the text, as with --raw");
    }
    const bool is_new_text = s->chat.template != NULL && !cli_chat_continues_reply(&s->chat);
    s->request.decode_flags = (is_new_text ? QM_DECODE_NEW_TEXT : 0) |
                              (s->settings.shows_special ? QM_DECODE_SHOW_SPECIAL : 0);
    s->request.prompt = s->prompt.ids;
    s->request.prompt_count = s->prompt.count;
    cli_catch_interrupts();
    if (!s->is_conversation) {
        cli_limit_interrupt_wait();
    }
    cli_reply reply;
    qm_status status =
        cli_print_reply(s->generator, &s->request, strcmp(s->settings.output, "json") == 0, &reply);
    s->replies++;
    s->settings.reply.sampler.seed++;
    s->interrupted = reply.last.finish == QM_FINISH_CANCELLED;
    if (s->interrupted && reply.text.length == 0) {
        cli_chat_truncate(&s->chat, messages_before);
    } else if (status == QM_OK && s->chat.template != NULL) {
        status = cli_chat_add_reply(&s->chat, (qm_string){reply.text.data, reply.text.length});
    }
    free(reply.text.data);
    QM_TRY(status);
    warn_past_training(s, qm_min(s->capacity, s->prompt.count + reply.last.generated));
    if (reply.last.finish == QM_FINISH_CONTEXT_FULL) {
        return QM_FAIL(QM_ERR_LIMIT,
                       "the context of %" PRIu32 " tokens is full; run with a larger -c",
                       s->capacity);
    }
    return QM_OK;
}

static qm_status answer(session *s, const char *text, size_t length) {
    const size_t messages_before = s->chat.count;
    QM_TRY(build_prompt(s, text, length));
    return answer_prompt(s, messages_before);
}

static qm_status answer_ids(session *s) {
    if (!cli_parse_numbers(s->settings.ids, &s->prompt.ids, &s->prompt.count)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "--ids takes a list of token ids, such as 1,15,7");
    }
    return answer_prompt(s, 0);
}

/* The question follows the file, as a paragraph of its own. */
static qm_status append_question(qm_text *text, const char *question) {
    QM_TRY(qm_text_append(text, "\n\n", 2));
    return qm_text_append(text, question, strlen(question));
}

static qm_status answer_file(session *s, const char *path) {
    const char *question = s->settings.prompt;
    qm_text text = {0};
    qm_status status = cli_read_prose(path, &text.data, &text.length);
    text.capacity = text.length;
    if (status == QM_OK && text.length == 0) {
        status = question ? QM_FAIL(QM_ERR_ARGUMENT, "the file that -f names is empty")
                          : QM_FAIL(QM_ERR_ARGUMENT,
                                    "the prompt is empty; give one with -p, -f or a pipe");
    }
    if (status == QM_OK && question != NULL) {
        status = append_question(&text, question);
    }
    if (status == QM_OK) {
        status = answer(s, text.data, text.length);
    }
    free(text.data);
    return status;
}

static qm_status converse(session *s) {
    QM_TRY(load_generator(s));
    fputs("Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D leaves.\n", stderr);
    s->is_conversation = true;
    char *line = NULL;
    size_t line_capacity = 0;
    qm_status status = QM_OK;
    while (status == QM_OK) {
        cli_catch_interrupts();
        cli_take_interrupt(); /* a Ctrl-C after the last reply must not stop the next */
        fputs("\n> ", stderr);
        fflush(stderr);
        const ssize_t got = getline(&line, &line_capacity, stdin);
        if (got < 0 || strcmp(line, "/exit\n") == 0) {
            fputs(got < 0 ? "\n" : "", stderr);
            break;
        }
        const bool clears = strcmp(line, "/clear\n") == 0;
        const size_t length = cli_tidy_prose(line, (size_t)got);
        if (clears) {
            cli_chat_truncate(&s->chat, 0);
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

static qm_status answer_arguments(session *s) {
    const settings *given = &s->settings;
    if (given->ids != NULL) {
        return answer_ids(s);
    }
    if (given->prompt_path != NULL) {
        return answer_file(s, given->prompt_path);
    }
    return answer(s, given->prompt, given->prompt ? strlen(given->prompt) : 0);
}

static bool warn_of_unread_input(const settings *given) {
    const bool warns = cli_input_waits(given->prompt_path);
    if (warns) {
        cli_error("warning: the text on standard input is not read; '-f -' puts it in the prompt");
    }
    return warns;
}

static qm_status run_session(session *s) {
    const settings *given = &s->settings;
    QM_TRY(open_session(s));
    if (given->prompt == NULL && given->prompt_path == NULL && given->ids == NULL &&
        s->chat.messages_path == NULL) {
        return isatty(STDIN_FILENO) ? converse(s) : answer_file(s, "-");
    }
    const bool warned = warn_of_unread_input(given);
    QM_TRY(answer_arguments(s));
    if (!warned) { /* the program before the pipe may have been slow */
        warn_of_unread_input(given);
    }
    return QM_OK;
}

/* Returns what is wrong with the options together, or NULL. */
static const char *find_conflict(const settings *given, const cli_chat *chat) {
    const bool shapes_chat = cli_chat_is_asked_for(chat);
    if ((given->model_path == NULL) == (given->hub_name == NULL)) {
        return "give a model, with either --model or -hf";
    }
    if (given->raw && shapes_chat) {
        return "--raw takes no system prompt or chat template";
    }
    if (given->ids != NULL &&
        (given->prompt != NULL || given->prompt_path != NULL || shapes_chat)) {
        return "--ids is the whole prompt, and takes no text or chat template";
    }
    if (given->reply.logprobs >= 0 && strcmp(given->output, "json") != 0) {
        return "--logprobs needs -o json";
    }
    return cli_chat_find_conflict(chat);
}

static qm_status find_model(settings *given) {
    static char path[PATH_MAX];
    QM_TRY(cli_find_in_hub_cache(given->hub_name, path));
    given->model_path = path;
    return cli_files_add_late_model("-hf", path);
}

static int run(const cli_command *command, int argc, char **argv) {
    session s = {.settings = {.draft_max = -1, .output = "text", .context = DEFAULT_CONTEXT}};
    settings *given = &s.settings;
    const cli_option options[] = {
        {"-m, --model", "FILE", "a GGUF file", .text = &given->model_path, .file = CLI_MODEL},
        {"-hf, --hf-repo", "REPO:TYPE",
         "instead, one in the Hugging Face cache (default type: Q4_K_M)", .text = &given->hub_name},
        {"-p, --prompt", "TEXT", "what to answer; without it, chat or read a pipe",
         .text = &given->prompt},
        {"-f, --file", "FILE", "the prompt, or with -p its start; - is standard input",
         .text = &given->prompt_path, .file = CLI_INPUT},
        {"--ids", "LIST", "instead, the prompt's token ids", .text = &given->ids},
        {.more = cli_chat_options(&s.chat)},
        {"-c, --ctx-size", "N", "tokens of context (default 4096; 0: as the model was trained)",
         .integer = &given->context, .most = QM_MAX_CONTEXT},
        {"--raw", NULL, "continue the text as it is, with no chat format", .flag = &given->raw},
        {"-sp, --special", NULL, "show the reply's control tokens", .flag = &given->shows_special},
        {"-md, --model-draft", "FILE", "a small model that guesses ahead, for speed alone",
         .text = &given->draft_path, .file = CLI_MODEL},
        {"--draft-max", "N", "the most guesses in a pass (default 15; 0: none)",
         .integer = &given->draft_max, .most = QM_MOST_DRAFTS},
        {"-o, --output", "FORMAT", "text or json", .text = &given->output, .choices = "text|json"},
        {.more = cli_reply_table(&given->reply)},
        {.more = cli_cache_options(&s.compute)},
        {.more = cli_compute_options(&s.compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    const char *conflict = find_conflict(given, &s.chat);
    if (conflict != NULL) {
        return cli_misuse(command, "%s", conflict);
    }
    if (cli_reply_request(&given->reply, &s.request) != QM_OK) {
        return cli_misuse(command, "%s", qm_last_error());
    }
    qm_status status = given->hub_name ? find_model(given) : QM_OK;
    if (status == QM_OK) {
        status = run_session(&s);
    }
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
                "  qmill run -m model.gguf -f report.txt -p 'Summarize this.' -c 8192\n"
                "  qmill run -m model.gguf -md small.gguf -p 'Write a quicksort in C.'\n"
                "  qmill run -m model.gguf --raw -p 'Once upon a time' -n 100 --temp 0\n"
                "\nWhere the file recommends settings for sampling, those are the defaults.\n",
    .run = run,
};
