#include "model/text/conversation.h"

#include "base/text.h"
#include "model/grow.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Ends a message that is to be continued, so that the prompt can be cut there. The space shows
 * whether the template trims. */
#define CUT_MARK "CONTINUE_FINAL_MESSAGE_TAG "

enum { MOST_JSON_BYTES = 256 << 20 };

/* Takes the value, which is NULL if memory ran out. */
static qm_status set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? QM_OK : qm_out_of_memory();
}

static json_t *any_string(qm_string text) {
    return json_stringn_nocheck(text.length > 0 ? text.data : "", text.length);
}

qm_status qm_conversation_of_messages(const qm_message *messages, size_t count,
                                      json_t **variables) {
    static const char *const roles[] = {"system", "user", "assistant"};
    *variables = json_object();
    json_t *list = json_array();
    QM_TRY(set(*variables, "messages", list));
    for (const qm_message *message = messages; message != messages + count; message++) {
        if ((size_t)message->role >= QM_COUNT(roles)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "there is no role %d", message->role);
        }
        json_t *object = json_object();
        QM_TRY(json_array_append_new(list, object) == 0 ? QM_OK : qm_out_of_memory());
        QM_TRY(set(object, "role", json_string(roles[message->role])));
        QM_TRY(set(object, "content", any_string(message->text)));
    }
    return QM_OK;
}

qm_status qm_conversation_of_json(qm_string text, json_t **variables) {
    if (text.length > MOST_JSON_BYTES) {
        return QM_FAIL(QM_ERR_LIMIT, "the conversation has %zu bytes; the limit is %d MiB",
                       text.length, MOST_JSON_BYTES >> 20);
    }
    QM_TRY(qm_refuse_utf16(text.data, text.length, "the conversation"));
    const size_t bom = qm_bom_length(text.data, text.length);
    json_error_t error;
    errno = 0;
    *variables = json_loadb(text.data + bom, text.length - bom,
                            JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (errno == ENOMEM) {
        return qm_out_of_memory();
    }
    if (*variables == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the conversation is not JSON: %s, at line %d", error.text,
                       error.line);
    }
    if (json_is_array(*variables)) {
        json_t *messages = *variables;
        *variables = json_object();
        return set(*variables, "messages", messages);
    }
    return QM_OK;
}

/* Templates know a message's reasoning by different names. The one that reads "thinking" takes the
 * content of a message with tool calls for its reasoning, and refuses to have both. */
static qm_status alias_reasoning(json_t *message) {
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    const bool content_is_thinking = json_array_size(json_object_get(message, "tool_calls")) > 0 &&
                                     json_string_length(json_object_get(message, "content")) > 0;
    for (size_t i = 0; i < QM_COUNT(keys); i++) {
        json_t *reasoning = json_object_get(message, keys[i]);
        if (reasoning != NULL && !json_is_null(reasoning)) {
            if (!content_is_thinking && json_object_get(message, "thinking") == NULL) {
                QM_TRY(set(message, "thinking", json_incref(reasoning)));
            }
            return set(message, "reasoning_content", json_incref(reasoning));
        }
    }
    return QM_OK;
}

static qm_status check_messages(const json_t *messages) {
    if (json_array_size(messages) == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the conversation needs a list of one or more messages");
    }
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (!json_is_string(json_object_get(message, "role"))) {
            return QM_FAIL(QM_ERR_ARGUMENT, "message %zu is not an object with a \"role\"", i);
        }
        QM_TRY(alias_reasoning(message));
    }
    return QM_OK;
}

static qm_status append_cut_mark(json_t *owner, const char *key) {
    const json_t *text = json_object_get(owner, key);
    qm_text marked = {0};
    qm_status status = qm_text_append(&marked, json_string_value(text), json_string_length(text));
    if (status == QM_OK) {
        status = qm_text_append(&marked, CUT_MARK, strlen(CUT_MARK));
    }
    if (status == QM_OK) {
        status = set(owner, key, any_string((qm_string){marked.data, marked.length}));
    }
    free(marked.data);
    return status;
}

static qm_status mark_cut(json_t *message) {
    const json_t *content = json_object_get(message, "content");
    for (size_t i = json_array_size(content); i-- > 0;) {
        if (json_is_string(json_object_get(json_array_get(content, i), "text"))) {
            return append_cut_mark(json_array_get(content, i), "text");
        }
    }
    return json_is_string(content)
               ? append_cut_mark(message, "content")
               : QM_FAIL(QM_ERR_ARGUMENT, "the last message has no text to continue");
}

static qm_status cut(qm_rendering *rendering) {
    const size_t length = strlen(CUT_MARK) - 1;
    for (size_t end = rendering->length; end >= length; end--) {
        if (memcmp(rendering->text + end - length, CUT_MARK, length) == 0) {
            const bool was_trimmed = rendering->text[end] != ' ';
            rendering->length = end - length;
            while (was_trimmed && rendering->length > 0 &&
                   qm_is_space(rendering->text[rendering->length - 1])) {
                rendering->length--;
            }
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_ARGUMENT,
                   "the chat template leaves out the message that is to be continued");
}

/* Many templates skip a message whose role they do not know, as when it is misspelt. */
static qm_status check_nothing_is_skipped(const json_t *messages, const qm_rendering *rendering) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *role = json_object_get(json_array_get(messages, i), "role");
        const char *content =
            json_string_value(json_object_get(json_array_get(messages, i), "content"));
        if (content == NULL || qm_is_usual_role(role)) {
            continue;
        }
        content += strspn(content, " \t\r\n");
        const size_t word = strcspn(content, " \t\r\n");
        if (word > 0 && memmem(rendering->text, rendering->length, content, word) == NULL) {
            return QM_FAIL(QM_ERR_ARGUMENT, "the chat template does not know the role '%.40s'",
                           json_string_value(role));
        }
    }
    return QM_OK;
}

static qm_status read_flag(const json_t *variables, const char *key, bool *flag) {
    const json_t *given = json_object_get(variables, key);
    if (given != NULL && !json_is_boolean(given)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "\"%s\" must be true or false", key);
    }
    *flag = given ? json_is_true(given) : *flag;
    return QM_OK;
}

qm_status qm_conversation_render(const qm_template *parsed, json_t *markup, json_t *variables,
                                 qm_rendering *rendering) {
    const json_t *messages = json_object_get(variables, "messages");
    QM_TRY(check_messages(messages));
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    bool continues = strcmp(json_string_value(json_object_get(last, "role")), "assistant") == 0 &&
                     json_object_get(variables, "add_generation_prompt") == NULL;
    QM_TRY(read_flag(variables, "continue_final_message", &continues));
    bool starts_reply = !continues;
    QM_TRY(read_flag(variables, "add_generation_prompt", &starts_reply));
    if (continues && starts_reply) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "continue_final_message and add_generation_prompt exclude each other");
    }
    QM_TRY(set(variables, "add_generation_prompt", json_boolean(starts_reply)));
    QM_TRY(continues ? mark_cut(last) : QM_OK);
    QM_TRY(qm_template_render(parsed, markup, variables, rendering));
    QM_TRY(check_nothing_is_skipped(messages, rendering));
    return continues ? cut(rendering) : QM_OK;
}
