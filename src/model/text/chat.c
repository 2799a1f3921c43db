/* From a conversation, through a template, to tokens. */
#include "base/common.h"
#include "model/metadata.h"
#include "model/text/builtin_templates.h"
#include "model/text/conversation.h"
#include "model/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

struct qm_chat {
    const qm_tokenizer *tokenizer;
    qm_template *usual;
    qm_template *for_tools; /* a few files have one; otherwise NULL */
    json_t *markup;         /* the variables that are not the caller's */
    bool *is_marker;        /* for each token: it frames messages, so their text cannot make it */
};

static qm_status add_token_variable(qm_chat *chat, const char *name, int32_t token) {
    if (token == QM_NO_TOKEN) {
        return QM_OK;
    }
    const qm_string spelling = chat->tokenizer->vocab.spellings[token];
    json_t *text = json_stringn_nocheck(spelling.length > 0 ? spelling.data : "", spelling.length);
    chat->is_marker[token] = true;
    return json_object_set_new(chat->markup, name, text) == 0 ? QM_OK : qm_out_of_memory();
}

static qm_status make_markup(qm_chat *chat, bool is_builtin) {
    const qm_tokenizer *tokenizer = chat->tokenizer;
    chat->markup = json_object();
    if (json_object_set_new(chat->markup, "tools", json_null()) != 0 ||
        json_object_set_new(chat->markup, "documents", json_null()) != 0 ||
        (is_builtin && json_object_set_new(chat->markup, "add_bos_token",
                                           json_boolean(tokenizer->info.add_bos)) != 0)) {
        return qm_out_of_memory();
    }
    QM_TRY(add_token_variable(chat, "bos_token", tokenizer->info.bos));
    QM_TRY(add_token_variable(chat, "eos_token", tokenizer->info.eos));
    QM_TRY(add_token_variable(chat, "pad_token", tokenizer->padding));
    return add_token_variable(chat, "unk_token", tokenizer->unknown);
}

/* Makes a marker of each special token in the text. <think> and </think> are spared, since callers
 * write them in messages: to send reasoning back, or to begin a reply. */
static void note_markers(qm_chat *chat, qm_string text) {
    const qm_vocab *vocab = &chat->tokenizer->vocab;
    while (text.length > 0) {
        qm_string plain;
        const int32_t token =
            qm_vocab_take_special(vocab, &(qm_special_filter){.control = true}, &text, &plain);
        if (token != QM_NO_TOKEN && !qm_is_blank(vocab->spellings[token]) &&
            !qm_string_is(vocab->spellings[token], "<think>") &&
            !qm_string_is(vocab->spellings[token], "</think>")) {
            chat->is_marker[token] = true;
        }
    }
}

static qm_status note_markers_of(qm_chat *chat, const qm_message *messages, size_t count) {
    json_t *variables = NULL;
    qm_rendering rendering = {0};
    qm_status status = qm_conversation_of_messages(messages, count, &variables);
    if (status == QM_OK) {
        status = qm_conversation_render(chat->usual, chat->markup, variables, &rendering);
    }
    if (status == QM_OK) {
        note_markers(chat, (qm_string){rendering.text, rendering.length});
    }
    qm_rendering_release(&rendering);
    json_decref(variables);
    return status;
}

/* The markers are the special tokens that a template spells, and those that it puts together for a
 * plain conversation, unless it refuses that. */
static qm_status find_markers(qm_chat *chat, qm_string usual, qm_string for_tools) {
    static const qm_message plain[] = {{QM_ROLE_SYSTEM, {"a", 1}},
                                       {QM_ROLE_USER, {"a", 1}},
                                       {QM_ROLE_ASSISTANT, {"a", 1}},
                                       {QM_ROLE_USER, {"a", 1}}};
    qm_status status = note_markers_of(chat, plain, QM_COUNT(plain));
    if (status != QM_OK && status != QM_ERR_MEMORY) {
        status = note_markers_of(chat, plain + 1, QM_COUNT(plain) - 1);
    }
    note_markers(chat, usual);
    note_markers(chat, for_tools);
    return status == QM_ERR_MEMORY ? status : QM_OK;
}

typedef struct sources {
    qm_string usual;
    qm_string for_tools;
    bool is_builtin;
} sources;

static qm_status load(qm_chat *chat, sources given) {
    chat->is_marker = calloc(chat->tokenizer->vocab.count, sizeof *chat->is_marker);
    QM_TRY(chat->is_marker ? QM_OK : qm_out_of_memory());
    QM_TRY(make_markup(chat, given.is_builtin));
    QM_TRY(qm_template_parse(given.usual, &chat->usual));
    QM_TRY(given.for_tools.length > 0 ? qm_template_parse(given.for_tools, &chat->for_tools)
                                      : QM_OK);
    return find_markers(chat, given.usual, given.for_tools);
}

static qm_status create(const qm_tokenizer *tokenizer, sources given, qm_chat **chat) {
    qm_chat *made = calloc(1, sizeof *made);
    QM_TRY(made ? QM_OK : qm_out_of_memory());
    made->tokenizer = tokenizer;
    const qm_status status = load(made, given);
    if (status != QM_OK) {
        qm_chat_release(made);
        return status;
    }
    *chat = made;
    return QM_OK;
}

qm_status qm_chat_create(const qm_tokenizer *tokenizer, const char *format, qm_chat **chat) {
    if (tokenizer == NULL || chat == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_create was given a null pointer");
    }
    *chat = NULL;
    if (format != NULL) {
        const char *source = qm_builtin_template(format);
        return source ? create(tokenizer, (sources){{source, strlen(source)}, .is_builtin = true},
                               chat)
                      : QM_FAIL(QM_ERR_ARGUMENT, "there is no chat format '%s'", format);
    }
    sources own = {0};
    QM_TRY(qm_metadata_string(tokenizer->file, "tokenizer.chat_template", QM_OPTIONAL, &own.usual));
    QM_TRY(qm_metadata_string(tokenizer->file, "tokenizer.chat_template.tool_use", QM_OPTIONAL,
                              &own.for_tools));
    if (own.usual.length == 0) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the model has no chat template");
    }
    return create(tokenizer, own, chat);
}

qm_status qm_chat_create_from_template(const qm_tokenizer *tokenizer, const char *source,
                                       size_t length, qm_chat **chat) {
    if (tokenizer == NULL || source == NULL || chat == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_create_from_template was given a null pointer");
    }
    *chat = NULL;
    if (length == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the chat template is empty");
    }
    return create(tokenizer, (sources){{source, length}}, chat);
}

void qm_chat_release(qm_chat *chat) {
    if (chat != NULL) {
        qm_template_release(chat->usual);
        qm_template_release(chat->for_tools);
        json_decref(chat->markup);
        free(chat->is_marker);
        free(chat);
    }
}

static qm_status encode(const qm_chat *chat, json_t *variables, qm_tokens *tokens) {
    const bool has_tools = json_is_array(json_object_get(variables, "tools"));
    const qm_template *parsed = has_tools && chat->for_tools ? chat->for_tools : chat->usual;
    const size_t count_before = tokens->count;
    qm_rendering prompt = {0};
    qm_status status = qm_conversation_render(parsed, chat->markup, variables, &prompt);
    if (status == QM_OK) {
        const qm_special_filter filter = {true, prompt.text, prompt.is_data, chat->is_marker};
        status = qm_tokenizer_encode_filtered(
            chat->tokenizer, (qm_string){prompt.text, prompt.length}, &filter, tokens);
    }
    qm_rendering_release(&prompt);
    tokens->count = status == QM_OK ? tokens->count : count_before;
    return status;
}

qm_status qm_chat_encode(const qm_chat *chat, const qm_message *messages, size_t count,
                         qm_tokens *tokens) {
    if (chat == NULL || messages == NULL || tokens == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_encode was given a null pointer");
    }
    json_t *variables = NULL;
    qm_status status = qm_conversation_of_messages(messages, count, &variables);
    if (status == QM_OK) {
        status = encode(chat, variables, tokens);
    }
    json_decref(variables);
    return status;
}

qm_status qm_chat_encode_json(const qm_chat *chat, const char *json, size_t length,
                              qm_tokens *tokens) {
    if (chat == NULL || json == NULL || tokens == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_encode_json was given a null pointer");
    }
    json_t *variables = NULL;
    qm_status status = qm_conversation_of_json((qm_string){json, length}, &variables);
    if (status == QM_OK) {
        status = encode(chat, variables, tokens);
    }
    json_decref(variables);
    return status;
}
