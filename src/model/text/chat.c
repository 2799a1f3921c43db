#include "base/common.h"
#include "base/text.h"
#include "model/metadata.h"
#include "model/text/chat_format.h"
#include "model/text/grow.h"
#include "model/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

struct qm_chat {
    const qm_tokenizer *tokenizer;
    qm_chat_style style;
    qm_special_filter in_messages; /* user-defined tokens, except the format's markers */
};

static const qm_special_filter every_special = {.control = true};

static qm_string string_of(const char *text) {
    return (qm_string){text, text ? strlen(text) : 0};
}

static qm_status list_markers(qm_chat *chat, const char *markup) {
    qm_string rest = string_of(markup);
    while (rest.length > 0) {
        qm_string plain;
        const int32_t token =
            qm_vocab_take_special(&chat->tokenizer->vocab, &every_special, &rest, &plain);
        if (token != QM_NO_TOKEN) {
            QM_TRY(qm_tokens_append(&chat->in_messages.except, token));
        }
    }
    return QM_OK;
}

static qm_status load(qm_chat *chat, const char *format) {
    if (format != NULL) {
        QM_TRY(qm_chat_style_from_name(format, &chat->style));
    } else {
        qm_string source = {0};
        QM_TRY(qm_metadata_string(chat->tokenizer->file, "tokenizer.chat_template", QM_OPTIONAL,
                                  &source));
        if (source.length == 0) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "the model has no chat template");
        }
        QM_TRY(qm_chat_style_from_template(source, &chat->style));
    }
    for (size_t role = 0; role < QM_COUNT(chat->style.format.frames); role++) {
        QM_TRY(list_markers(chat, chat->style.format.frames[role].open));
        QM_TRY(list_markers(chat, chat->style.format.frames[role].close));
    }
    QM_TRY(qm_tokens_append(&chat->in_messages.except, chat->tokenizer->info.bos));
    return qm_tokens_append(&chat->in_messages.except, chat->tokenizer->info.eos);
}

qm_status qm_chat_create(const qm_tokenizer *tokenizer, const char *format, qm_chat **chat) {
    if (tokenizer == NULL || chat == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_create was given a null pointer");
    }
    *chat = calloc(1, sizeof **chat);
    if (*chat == NULL) {
        return qm_out_of_memory();
    }
    (*chat)->tokenizer = tokenizer;
    const qm_status status = load(*chat, format);
    if (status != QM_OK) {
        qm_chat_release(*chat);
        *chat = NULL;
    }
    return status;
}

void qm_chat_release(qm_chat *chat) {
    if (chat != NULL) {
        free(chat->style.default_system);
        qm_tokens_release(&chat->in_messages.except);
        free(chat);
    }
}

/* The text between two special tokens is collected and encoded in one piece, as it was in training,
 * because a token can span the end of a frame and the start of a message. */
typedef struct prompt {
    const qm_chat *chat;
    qm_text pending;
    qm_tokens *tokens;
} prompt;

static qm_status flush(prompt *p) {
    const qm_string text = {p->pending.data, p->pending.length};
    p->pending.length = 0;
    /* Mistral's formats already have the leading space that SentencePiece would add. */
    const bool prefix = text.length > 0 && text.data[0] != ' ';
    return qm_tokenizer_encode_filtered(p->chat->tokenizer, text, &p->chat->in_messages, prefix,
                                        p->tokens);
}

static qm_status add_text(prompt *p, qm_string text) {
    return qm_text_append(&p->pending, text.data, text.length);
}

static qm_status add_token(prompt *p, int32_t token) {
    if (token == QM_NO_TOKEN) {
        return QM_OK;
    }
    QM_TRY(flush(p));
    return qm_tokens_append(p->tokens, token);
}

static qm_status add_markup(prompt *p, const char *markup) {
    qm_string rest = string_of(markup);
    while (rest.length > 0) {
        qm_string plain;
        const int32_t token =
            qm_vocab_take_special(&p->chat->tokenizer->vocab, &every_special, &rest, &plain);
        QM_TRY(add_text(p, plain));
        QM_TRY(add_token(p, token));
    }
    return QM_OK;
}

static qm_string drop_front(qm_string text, size_t count) {
    return (qm_string){text.data + count, text.length - count};
}

static qm_string trim(qm_string text) {
    while (text.length > 0 && qm_is_space(text.data[0])) {
        text = drop_front(text, 1);
    }
    while (text.length > 0 && qm_is_space(text.data[text.length - 1])) {
        text.length--;
    }
    return text;
}

static qm_string drop_reasoning(qm_string reply) {
    const qm_string closer = string_of("</think>");
    while (reply.length > 0) {
        const char *found = memmem(reply.data, reply.length, closer.data, closer.length);
        if (found == NULL) {
            break;
        }
        reply = drop_front(reply, (size_t)(found - reply.data) + closer.length);
        while (reply.length > 0 && reply.data[0] == '\n') {
            reply = drop_front(reply, 1);
        }
    }
    return reply;
}

/* Adds a message's text and the close of its frame. The caller has opened the frame. */
static qm_status add_body(prompt *p, qm_role role, qm_string text) {
    const qm_chat_format *format = &p->chat->style.format;
    QM_TRY(add_text(p, format->trims[role] ? trim(text) : text));
    return add_markup(p, format->frames[role].close);
}

static qm_status add_system(prompt *p, qm_string text) {
    const qm_chat_style *style = &p->chat->style;
    if (text.length == 0 && style->system_preamble[0] == '\0') {
        return QM_OK;
    }
    QM_TRY(add_markup(p, style->format.frames[QM_ROLE_SYSTEM].open));
    QM_TRY(add_text(p, string_of(style->system_preamble)));
    return add_body(p, QM_ROLE_SYSTEM, text);
}

static qm_status add_reply(prompt *p, qm_string text) {
    const qm_chat_style *style = &p->chat->style;
    const qm_tokenizer_info *info = &p->chat->tokenizer->info;
    QM_TRY(add_markup(p, style->format.frames[QM_ROLE_ASSISTANT].open));
    QM_TRY(add_body(p, QM_ROLE_ASSISTANT, style->drops_reasoning ? drop_reasoning(text) : text));
    QM_TRY(add_token(p, style->format.eos_after_reply ? info->eos : QM_NO_TOKEN));
    return add_token(p, style->format.bos == QM_BOS_EACH_USER_TURN ? info->bos : QM_NO_TOKEN);
}

static qm_status add_conversation(prompt *p, qm_string system, const qm_message *turns,
                                  size_t count) {
    const qm_chat_format *format = &p->chat->style.format;
    const qm_tokenizer_info *info = &p->chat->tokenizer->info;
    if (format->bos != QM_BOS_IF_ASKED || info->add_bos) {
        QM_TRY(add_token(p, info->bos));
    }
    if (format->system_place == QM_SYSTEM_OWN_TURN) {
        QM_TRY(add_system(p, system));
    }
    for (size_t i = 0; i < count; i += 2) {
        const bool is_last = i + 1 == count;
        QM_TRY(add_markup(p, format->frames[QM_ROLE_USER].open));
        if ((format->system_place == QM_SYSTEM_IN_FIRST_USER_TURN && i == 0) ||
            (format->system_place == QM_SYSTEM_IN_LAST_USER_TURN && is_last)) {
            QM_TRY(add_system(p, system));
        }
        QM_TRY(add_body(p, QM_ROLE_USER, turns[i].text));
        QM_TRY(is_last ? add_markup(p, format->reply_start) : add_reply(p, turns[i + 1].text));
    }
    return flush(p);
}

static bool take_turns(const qm_message *turns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (turns[i].role != (i % 2 == 0 ? QM_ROLE_USER : QM_ROLE_ASSISTANT)) {
            return false;
        }
    }
    return count % 2 == 1;
}

qm_status qm_chat_encode(const qm_chat *chat, const qm_message *messages, size_t count,
                         qm_tokens *tokens) {
    if (chat == NULL || messages == NULL || tokens == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_chat_encode was given a null pointer");
    }
    qm_string system = string_of(chat->style.default_system);
    if (count > 0 && messages[0].role == QM_ROLE_SYSTEM) {
        system = messages[0].text;
        messages++;
        count--;
    }
    if (!take_turns(messages, count)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "after any system message, user and assistant must take "
                                        "turns, with the user first and last");
    }
    const size_t count_before = tokens->count;
    prompt p = {.chat = chat, .tokens = tokens};
    const qm_status status = add_conversation(&p, system, messages, count);
    free(p.pending.data);
    if (status != QM_OK) {
        tokens->count = count_before;
    }
    return status;
}
