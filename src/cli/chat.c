#include "cli/chat.h"

#include "base/common.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/text_input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes "chatml|llama3|...". */
static void list_formats(char *list, size_t size) {
    size_t length = 0;
    for (size_t i = 0; qm_chat_format_name(i) != NULL && length < size; i++) {
        length += (size_t)snprintf(list + length, size - length, "%s%s", i > 0 ? "|" : "",
                                   qm_chat_format_name(i));
    }
}

const cli_option *cli_chat_options(cli_chat *chat) {
    list_formats(chat->formats, sizeof chat->formats);
    const cli_option table[] = {
        {"-sys, --system-prompt", "TEXT", "replaces the model's own", .text = &chat->system},
        {"--messages", "FILE", "a conversation in JSON, perhaps with tools; - is standard input",
         .text = &chat->messages_path, .file = CLI_INPUT},
        {"--chat-template", "NAME", "chatml, llama3, llama2, mistral... (default: the model's)",
         .text = &chat->format, .choices = chat->formats},
        {"--chat-template-file", "FILE", "instead, a Jinja template", .text = &chat->template_path,
         .file = CLI_INPUT},
        {"--chat-template-kwargs", "JSON", "the template's variables, as an object",
         .text = &chat->variables_text},
        {"-rea, --reasoning", "MODE", "on or off (default: as the template has it)",
         .text = &chat->reasoning, .choices = "on|off"},
        {0},
    };
    _Static_assert(sizeof table == sizeof chat->table, "the table has this size");
    return memcpy(chat->table, table, sizeof table);
}

static bool has_variables(const cli_chat *chat) {
    return chat->messages_path != NULL || chat->variables_text != NULL || chat->reasoning != NULL;
}

bool cli_chat_is_asked_for(const cli_chat *chat) {
    return chat->system != NULL || chat->format != NULL || chat->template_path != NULL ||
           has_variables(chat);
}

const char *cli_chat_find_conflict(const cli_chat *chat) {
    if (chat->format != NULL && chat->template_path != NULL) {
        return "give either --chat-template or --chat-template-file";
    }
    if (chat->system != NULL && chat->messages_path != NULL) {
        return "with --messages, the system prompt belongs in that file";
    }
    return NULL;
}

static qm_status read_template(cli_chat *chat, const qm_tokenizer *tokenizer) {
    char *text = NULL;
    size_t length = 0;
    qm_status status = cli_read_text(chat->template_path, &text, &length);
    if (status == QM_OK) {
        status = qm_refuse_utf16(text, length, "the chat template");
    }
    if (status == QM_OK) {
        length = qm_plain_text(text, length, text);
        status = qm_chat_create_from_template(tokenizer, text, length, &chat->template);
    }
    free(text);
    return status;
}

/* A list stands for an object with "messages" alone. */
static qm_status add_variables(cli_chat *chat, const char *option, qm_string text) {
    json_error_t error;
    json_t *given =
        json_loadb(text.data, text.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (given == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes JSON: %s, at line %d", option, error.text,
                       error.line);
    }
    const int failed = json_is_array(given) ? json_object_set(chat->variables, "messages", given)
                                            : json_object_update(chat->variables, given);
    json_decref(given);
    return failed ? qm_out_of_memory() : QM_OK;
}

static qm_status read_messages(cli_chat *chat) {
    char *text = NULL;
    size_t length = 0;
    qm_status status = cli_read_prose(chat->messages_path, &text, &length);
    if (status == QM_OK) {
        status = add_variables(chat, "--messages", (qm_string){text, length});
    }
    free(text);
    return status;
}

static qm_status read_variables(cli_chat *chat) {
    chat->variables = json_pack("{s[]}", "messages");
    QM_TRY(chat->variables ? QM_OK : qm_out_of_memory());
    QM_TRY(chat->messages_path ? read_messages(chat) : QM_OK);
    if (chat->variables_text != NULL) {
        const qm_string text = {chat->variables_text, strlen(chat->variables_text)};
        if (text.data[strspn(text.data, " \t\r\n")] == '[') {
            return QM_FAIL(QM_ERR_ARGUMENT, "--chat-template-kwargs takes an object, not a list");
        }
        QM_TRY(add_variables(chat, "--chat-template-kwargs", text));
    }
    if (!json_is_array(json_object_get(chat->variables, "messages"))) {
        return QM_FAIL(QM_ERR_ARGUMENT, "\"messages\" must be a list");
    }
    if (chat->reasoning != NULL) {
        cli_json_set(&chat->variables, "enable_thinking",
                     json_boolean(strcmp(chat->reasoning, "on") == 0));
    }
    return chat->variables ? QM_OK : qm_out_of_memory();
}

static void warn_if_reasoning_is_ignored(const cli_chat *chat) {
    static const char *const ways[] = {
        "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}], \"enable_thinking\": true}",
        "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}], \"enable_thinking\": false}"};
    qm_tokens on = {0};
    qm_tokens off = {0};
    if (qm_chat_encode_json(chat->template, ways[0], strlen(ways[0]), &on) == QM_OK &&
        qm_chat_encode_json(chat->template, ways[1], strlen(ways[1]), &off) == QM_OK &&
        on.count == off.count && on.count > 0 &&
        memcmp(on.ids, off.ids, on.count * sizeof *on.ids) == 0) {
        cli_error("warning: --reasoning changes nothing in this chat template");
    }
    qm_tokens_release(&on);
    qm_tokens_release(&off);
}

bool cli_chat_continues_reply(const cli_chat *chat) {
    const json_t *messages = json_object_get(chat->variables, "messages");
    const char *role = json_string_value(
        json_object_get(json_array_get(messages, json_array_size(messages) - 1), "role"));
    return chat->count == 0 && role != NULL && strcmp(role, "assistant") == 0 &&
           !json_is_true(json_object_get(chat->variables, "add_generation_prompt"));
}

qm_status cli_chat_open(cli_chat *chat, const qm_tokenizer *tokenizer) {
    QM_TRY(chat->template_path ? read_template(chat, tokenizer)
                               : qm_chat_create(tokenizer, chat->format, &chat->template));
    if (chat->reasoning != NULL) {
        warn_if_reasoning_is_ignored(chat);
    }
    return has_variables(chat) ? read_variables(chat) : QM_OK;
}

void cli_chat_close(cli_chat *chat) {
    cli_chat_truncate(chat, 0);
    free(chat->messages);
    json_decref(chat->variables);
    qm_chat_release(chat->template);
}

static qm_string without_reasoning(qm_string reply) {
    static const char *const ends[] = {"</think>",         "[/THINK]",
                                       "</seed:think>",    "<channel|>",
                                       "<|END_THINKING|>", "<|channel|>final<|message|>"};
    for (size_t i = 0; i < QM_COUNT(ends) && reply.length > 0; i++) {
        const char *end = memmem(reply.data, reply.length, ends[i], strlen(ends[i]));
        if (end != NULL) {
            size_t start = (size_t)(end - reply.data) + strlen(ends[i]);
            while (start < reply.length && reply.data[start] == '\n') {
                start++;
            }
            return (qm_string){reply.data + start, reply.length - start};
        }
    }
    /* gpt-oss's template refuses reasoning that was cut off before its answer. */
    const bool is_cut_off = reply.length >= strlen("<|channel|>") &&
                            memcmp(reply.data, "<|channel|>", strlen("<|channel|>")) == 0;
    return is_cut_off ? (qm_string){0} : reply;
}

static qm_status append(cli_chat *chat, qm_role role, qm_string text) {
    qm_message *messages = reallocarray(chat->messages, chat->count + 1, sizeof *messages);
    QM_TRY(messages ? QM_OK : qm_out_of_memory());
    chat->messages = messages;
    char *copy = malloc(text.length + 1);
    QM_TRY(copy ? QM_OK : qm_out_of_memory());
    memcpy(copy, text.length > 0 ? text.data : "", text.length);
    messages[chat->count++] = (qm_message){role, {copy, text.length}};
    return QM_OK;
}

qm_status cli_chat_add(cli_chat *chat, qm_role role, qm_string text) {
    if (chat->count == 0 && chat->system != NULL) {
        QM_TRY(append(chat, QM_ROLE_SYSTEM, (qm_string){chat->system, strlen(chat->system)}));
    }
    return append(chat, role, text);
}

qm_status cli_chat_add_reply(cli_chat *chat, qm_string reply) {
    return cli_chat_add(chat, QM_ROLE_ASSISTANT, without_reasoning(reply));
}

void cli_chat_truncate(cli_chat *chat, size_t count) {
    while (chat->count > count) {
        free((char *)chat->messages[--chat->count].text.data);
    }
}

static json_t *all_variables(const cli_chat *chat) {
    static const char *const roles[] = {"system", "user", "assistant"};
    json_t *messages = json_copy(json_object_get(chat->variables, "messages"));
    for (const qm_message *message = chat->messages; message != chat->messages + chat->count;
         message++) {
        cli_json_append(&messages,
                        json_pack("{ssso}", "role", roles[message->role], "content",
                                  cli_json_bytes(message->text.data, message->text.length)));
    }
    json_t *variables = json_copy(chat->variables);
    cli_json_set(&variables, "messages", messages);
    return variables;
}

/* Plain messages do not go through JSON, which could not carry bytes that are not UTF-8. */
qm_status cli_chat_encode(const cli_chat *chat, qm_tokens *tokens) {
    if (chat->variables == NULL) {
        return qm_chat_encode(chat->template, chat->messages, chat->count, tokens);
    }
    json_t *variables = all_variables(chat);
    char *text = json_dumps(variables, JSON_COMPACT);
    json_decref(variables);
    QM_TRY(text ? QM_OK : qm_out_of_memory());
    const qm_status status = qm_chat_encode_json(chat->template, text, strlen(text), tokens);
    free(text);
    return status;
}
