#include "base/common.h"
#include "cli/args.h"
#include "cli/chat.h"
#include "cli/console.h"
#include "cli/text_input.h"

#include <qmill/text.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct job {
    const char *model_path;
    const char *text_path;
    cli_list prompts;
    bool as_chat;
    bool add_special;
    bool parse_special;

    qm_gguf *file;
    qm_tokenizer *tokenizer;
    cli_chat chat;
    char *file_text;
    qm_tokens tokens;
} job;

static qm_string prompt_at(const job *j, size_t index) {
    return (qm_string){j->prompts.items[index], strlen(j->prompts.items[index])};
}

static qm_status encode_chat(job *j) {
    QM_TRY(cli_chat_open(&j->chat, j->tokenizer));
    for (size_t i = 0; i < j->prompts.count; i++) {
        QM_TRY(
            cli_chat_add(&j->chat, i % 2 == 0 ? QM_ROLE_USER : QM_ROLE_ASSISTANT, prompt_at(j, i)));
    }
    if (j->text_path != NULL) {
        size_t length = 0;
        QM_TRY(cli_read_prose(j->text_path, &j->file_text, &length));
        QM_TRY(cli_chat_add(&j->chat, QM_ROLE_USER, (qm_string){j->file_text, length}));
    }
    return cli_chat_encode(&j->chat, &j->tokens);
}

static qm_status encode_text(job *j) {
    qm_string text = {0};
    if (j->text_path != NULL) {
        QM_TRY(cli_read_text(j->text_path, &j->file_text, &text.length));
        text.data = j->file_text;
    } else {
        text = prompt_at(j, 0);
    }
    const uint32_t flags = (j->add_special ? QM_ENCODE_ADD_SPECIAL : 0) |
                           (j->parse_special ? QM_ENCODE_PARSE_SPECIAL : 0);
    return qm_tokenizer_encode(j->tokenizer, text.data, text.length, flags, &j->tokens);
}

static qm_status print_tokens(job *j) {
    QM_TRY(qm_gguf_open(j->model_path, &j->file));
    QM_TRY(qm_tokenizer_load(j->file, &j->tokenizer));
    QM_TRY(j->as_chat ? encode_chat(j) : encode_text(j));
    for (size_t i = 0; i < j->tokens.count; i++) {
        printf("%s%" PRId32, i > 0 ? " " : "", j->tokens.ids[i]);
    }
    putchar('\n');
    return QM_OK;
}

static int tokenize(const cli_command *command, int argc, char **argv) {
    job j = {0};
    const cli_option options[] = {
        {"-m, --model", "FILE", "a GGUF file; it needs no tensors", .required = true,
         .text = &j.model_path, .file = CLI_MODEL},
        {"-f, --file", "FILE", "the text, byte for byte unless --chat; - is standard input",
         .text = &j.text_path, .file = CLI_INPUT},
        {"-p, --prompt", "TEXT", "the text itself, instead of a file", .list = &j.prompts},
        {"--add-special", NULL, "add BOS and EOS where the model asks for them",
         .flag = &j.add_special},
        {"--parse-special", NULL, "read <|im_start|> and the like as control tokens",
         .flag = &j.parse_special},
        {"--chat", NULL, "as 'qmill run' would; repeat -p for the turns of a conversation",
         .flag = &j.as_chat},
        {.more = cli_chat_options(&j.chat)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    const bool has_text =
        j.text_path != NULL || j.prompts.count > 0 || j.chat.messages_path != NULL;
    if (!has_text || (j.text_path != NULL && j.prompts.count > 0)) {
        return cli_misuse(command, "give either --file or --prompt");
    }
    if (!j.as_chat && (j.prompts.count > 1 || cli_chat_is_asked_for(&j.chat))) {
        return cli_misuse(
            command, "a system prompt, a template, messages or a second --prompt needs --chat");
    }
    if (j.as_chat && (j.add_special || j.parse_special)) {
        return cli_misuse(command, "with --chat, the format decides on special tokens");
    }
    if (cli_chat_find_conflict(&j.chat) != NULL) {
        return cli_misuse(command, "%s", cli_chat_find_conflict(&j.chat));
    }
    const int code = cli_exit_code(print_tokens(&j));
    qm_tokens_release(&j.tokens);
    free(j.file_text);
    cli_chat_close(&j.chat);
    qm_tokenizer_release(j.tokenizer);
    qm_gguf_close(j.file);
    return code;
}

const cli_command cli_tokenize = {
    .name = "tokenize",
    .summary = "Print the token ids of a text",
    .usage = "-m MODEL (-f FILE | -p TEXT) [OPTIONS]",
    .examples = "  qmill tokenize -m model.gguf -p 'Hello, world'\n"
                "  qmill tokenize -m model.gguf -f essay.txt | wc -w\n"
                "  qmill tokenize -m model.gguf -p '<|im_start|>user' --parse-special\n"
                "  qmill tokenize -m model.gguf --chat -sys 'Be brief.' -p 'Hello'\n",
    .run = tokenize,
};
