#include "model/text/chat_format.h"

#include "base/common.h"
#include "model/limits.h"
#include "model/text/outline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHATML_HEADER(role) "<|im_start|>" role "\n"
#define LLAMA3_HEADER(role) "<|start_header_id|>" role "<|end_header_id|>\n\n"
#define LLAMA3_CUTOFF "Cutting Knowledge Date: December 2023\n"

/* A template gets the first format here that fits it. */
static const qm_chat_format formats[] = {
    {
        .name = "chatml",
        .frames = {{CHATML_HEADER("system"), "<|im_end|>\n"},
                   {CHATML_HEADER("user"), "<|im_end|>\n"},
                   {CHATML_HEADER("assistant"), "<|im_end|>\n"}},
        .reply_start = CHATML_HEADER("assistant"),
        .signs = {CHATML_HEADER("assistant"), "<|im_end|>\n"},
        /* A template with one of these composes its own system message. */
        .vetoes = {"strftime_now", "## Metadata", "You are a function calling"},
        .markers = "<|im_start|><|im_end|><|endoftext|>",
    },
    {
        .name = "llama3",
        .frames = {{LLAMA3_HEADER("system"), "<|eot_id|>"},
                   {LLAMA3_HEADER("user"), "<|eot_id|>"},
                   {LLAMA3_HEADER("assistant"), "<|eot_id|>"}},
        .reply_start = LLAMA3_HEADER("assistant"),
        .bos = QM_BOS_ONCE,
        .trims = {true, true, true},
        .signs = {LLAMA3_HEADER("assistant") "`", "<|eot_id|>"},
        /* A template with one of these has its own syntax for tool calls. */
        .vetoes = {">>>", "functools", "<function="},
        .markers = "<|begin_of_text|><|end_of_text|><|start_header_id|><|end_header_id|>"
                   "<|eot_id|><|eom_id|><|python_tag|>",
    },
    {
        .name = "llama2",
        .frames = {{"<<SYS>>\n", "\n<</SYS>>\n\n"}, {"[INST] ", " [/INST]"}, {" ", " "}},
        .system_place = QM_SYSTEM_IN_FIRST_USER_TURN,
        .bos = QM_BOS_EACH_USER_TURN,
        .eos_after_reply = true,
        .trims = {false, true, true},
        .signs = {"`[INST] ", " [/INST]`", "<<SYS>>\n"},
    },
    {
        .name = "mistral-v7",
        .frames = {{"[SYSTEM_PROMPT] ", "[/SYSTEM_PROMPT]"}, {"[INST] ", "[/INST]"}, {" ", ""}},
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .signs = {"`[INST] `", "`[/INST]`", "`[SYSTEM_PROMPT] `"},
    },
    {
        .name = "mistral-v7-tekken",
        .frames = {{"[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"}, {"[INST]", "[/INST]"}, {"", ""}},
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .signs = {"`[INST]`", "`[/INST]`", "`[SYSTEM_PROMPT]`"},
    },
    {
        .name = "mistral-v3",
        .frames = {{"", "\n\n"}, {"[INST] ", "[/INST]"}, {" ", ""}},
        .system_place = QM_SYSTEM_IN_LAST_USER_TURN,
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .trims = {false, false, true},
        .signs = {"`[INST] `", "`[/INST]`"},
        .vetoes = {"SYS"},
    },
    {
        .name = "mistral-v3-tekken",
        .frames = {{"", "\n\n"}, {"[INST]", "[/INST]"}, {"", ""}},
        .system_place = QM_SYSTEM_IN_LAST_USER_TURN,
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .signs = {"`[INST]`", "`[/INST]`"},
        .vetoes = {"SYS"},
    },
    {
        .name = "mistral-v1",
        .frames = {{"", "\n\n"}, {" [INST] ", " [/INST]"}, {" ", ""}},
        .system_place = QM_SYSTEM_IN_FIRST_USER_TURN,
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .signs = {"` [INST] `", "` [/INST]`"},
        .vetoes = {"SYS"},
    },
    {
        .name = "mistral",
        .frames = {{"", "\n\n"}, {"[INST] ", " [/INST]"}, {"", ""}},
        .system_place = QM_SYSTEM_IN_FIRST_USER_TURN,
        .bos = QM_BOS_ONCE,
        .eos_after_reply = true,
        .signs = {"`[INST] `", "` [/INST]`"},
        .vetoes = {"SYS"},
    },
};

const char *qm_chat_format_name(size_t index) {
    return index < QM_COUNT(formats) ? formats[index].name : NULL;
}

qm_status qm_chat_style_from_name(const char *name, qm_chat_style *style) {
    for (size_t i = 0; i < QM_COUNT(formats); i++) {
        if (strcmp(name, formats[i].name) == 0) {
            style->format = formats[i];
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_ARGUMENT, "there is no chat format '%s'", name);
}

static bool has(const char *outline, const char *text) {
    return strstr(outline, text) != NULL;
}

static bool has_only_markers(const char *outline, const char *markers) {
    for (const char *at = strstr(outline, "<|"); at != NULL; at = strstr(at + 2, "<|")) {
        const size_t length = 2 + strcspn(at + 2, "|`");
        if (markers == NULL || memmem(markers, strlen(markers), at, length + 1) == NULL) {
            return false;
        }
    }
    return true;
}

static bool fits(const qm_chat_format *format, const char *outline) {
    for (const char *const *sign = format->signs; *sign != NULL; sign++) {
        if (!has(outline, *sign)) {
            return false;
        }
    }
    for (const char *const *veto = format->vetoes; *veto != NULL; veto++) {
        if (has(outline, *veto)) {
            return false;
        }
    }
    return has_only_markers(outline, format->markers);
}

/* Finds the first text between `open` and `close` that is a plain constant: it lies within one
 * string of the outline, and has no unknown escape and no brace. Empty if there is none. */
static qm_string find_constant(const char *outline, const char *open, const char *close) {
    for (const char *at = strstr(outline, open); at != NULL; at = strstr(at, open)) {
        at += strlen(open);
        const size_t exact = strcspn(at, "`\\{");
        const char *end =
            memmem(at, exact + strnlen(at + exact, strlen(close)), close, strlen(close));
        if (end != NULL && end > at) {
            return (qm_string){at, (size_t)(end - at)};
        }
        at += exact;
    }
    return (qm_string){0};
}

static qm_status read_default_system(const char *outline, qm_chat_style *style) {
    const qm_chat_frame *frame = &style->format.frames[QM_ROLE_SYSTEM];
    qm_string text = {0};
    if (style->format.system_place == QM_SYSTEM_OWN_TURN) {
        text = find_constant(outline, frame->open, frame->close);
    }
    /* Llama 2's template has a default, behind a condition that switches it off. */
    if (text.length == 0 && !has(outline, "false==true")) {
        text = find_constant(outline, "system_message=`", "`%}");
    }
    if (text.length == 0) {
        return QM_OK;
    }
    style->default_system = strndup(text.data, text.length);
    return style->default_system ? QM_OK : qm_out_of_memory();
}

/* Llama 3.1 has a fixed date in its system message, and Llama 3.2 has today's. */
static void write_llama3_preamble(const char *outline, qm_chat_style *style) {
    char date[32] = "26 Jul 2024";
    const time_t now = time(NULL);
    struct tm today;
    if (has(outline, "strftime_now") && localtime_r(&now, &today) != NULL) {
        strftime(date, sizeof date, "%d %b %Y", &today);
    }
    snprintf(style->system_preamble, sizeof style->system_preamble,
             LLAMA3_CUTOFF "Today Date: %s\n\n", date);
}

static qm_status read_outline(const char *outline, qm_chat_style *style) {
    size_t row = 0;
    while (row < QM_COUNT(formats) && !fits(&formats[row], outline)) {
        row++;
    }
    if (row == QM_COUNT(formats)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the model's chat template is not ChatML, Llama 3 or [INST]");
    }
    style->format = formats[row];
    if (style->format.bos == QM_BOS_IF_ASKED && has(outline, "{{bos_token")) {
        style->format.bos = QM_BOS_ONCE;
    }
    if (has(outline, LLAMA3_CUTOFF)) {
        write_llama3_preamble(outline, style);
    }
    if (has(outline, "`" CHATML_HEADER("assistant") "<think>\n`}}")) {
        style->format.reply_start = CHATML_HEADER("assistant") "<think>\n";
    }
    style->drops_reasoning = has(outline, ".split(`</think>`)[-1]");
    return read_default_system(outline, style);
}

qm_status qm_check_template_length(size_t length) {
    if (length > QM_MAX_TEMPLATE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "the chat template has %zu bytes; the limit is %d", length,
                       QM_MAX_TEMPLATE_BYTES);
    }
    return QM_OK;
}

qm_status qm_chat_style_from_template(qm_string source, qm_chat_style *style) {
    QM_TRY(qm_check_template_length(source.length));
    char *outline = qm_outline_template(source);
    if (outline == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = read_outline(outline, style);
    free(outline);
    return status;
}
