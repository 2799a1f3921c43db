#include "model/text/splitter.h"

#include "base/common.h"
#include "base/utf8.h"
#include "model/grow.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

/* Unicode's White_Space, for use inside brackets. PCRE2's own \s also takes U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"

struct qm_splitter {
    pcre2_code *codes[QM_MOST_PATTERNS];
    size_t count;
    pcre2_match_context *limits;
};

static qm_status pcre2_failure(int error) {
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) {
        return qm_out_of_memory();
    }
    PCRE2_UCHAR message[128] = "";
    pcre2_get_error_message(error, message, sizeof message);
    return QM_FAIL(QM_ERR_UNSUPPORTED, "PCRE2 cannot run the pre-tokenizer: %s", (char *)message);
}

/* Writes a pattern with SPACE in place of \s. No pattern has \S between brackets. */
static qm_status spell_out_spaces(const char *pattern, qm_text *spelled) {
    bool in_brackets = false;
    while (*pattern != '\0') {
        const size_t length = *pattern == '\\' ? 2 : 1;
        if (length == 2 && (pattern[1] == 's' || pattern[1] == 'S')) {
            const char *outside = pattern[1] == 's' ? "[" SPACE "]" : "[^" SPACE "]";
            const char *spaces = in_brackets ? SPACE : outside;
            QM_TRY(qm_text_append(spelled, spaces, strlen(spaces)));
        } else {
            QM_TRY(qm_text_append(spelled, pattern, length));
        }
        in_brackets = *pattern == '[' || (in_brackets && *pattern != ']');
        pattern += length;
    }
    return QM_OK;
}

static qm_status compile_pattern(const char *pattern, pcre2_code **code) {
    qm_text spelled = {0};
    qm_status status = spell_out_spaces(pattern, &spelled);
    if (status == QM_OK) {
        int error = 0;
        PCRE2_SIZE offset = 0;
        *code = pcre2_compile((PCRE2_SPTR)spelled.data, spelled.length, PCRE2_UTF, &error, &offset,
                              NULL);
        status = *code ? QM_OK : pcre2_failure(error);
    }
    free(spelled.data);
    QM_TRY(status);
    pcre2_jit_compile(*code, PCRE2_JIT_COMPLETE); /* if it fails, PCRE2 interprets */
    return QM_OK;
}

static qm_status compile(qm_splitter *splitter, const char *const *patterns) {
    for (size_t i = 0; i < QM_MOST_PATTERNS && patterns[i] != NULL; i++) {
        QM_TRY(compile_pattern(patterns[i], &splitter->codes[splitter->count++]));
    }
    splitter->limits = pcre2_match_context_create(NULL);
    if (splitter->limits == NULL) {
        return qm_out_of_memory();
    }
    /* The patterns take linear time, but a long run of spaces can pass the default limit. */
    pcre2_set_match_limit(splitter->limits, UINT32_MAX);
    return QM_OK;
}

qm_status qm_splitter_create(const qm_pretokenizer *pretokenizer, qm_splitter **splitter) {
    *splitter = calloc(1, sizeof **splitter);
    if (*splitter == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = compile(*splitter, pretokenizer->patterns);
    if (status != QM_OK) {
        qm_splitter_release(*splitter);
        *splitter = NULL;
    }
    return status;
}

void qm_splitter_release(qm_splitter *splitter) {
    if (splitter != NULL) {
        for (size_t i = 0; i < splitter->count; i++) {
            pcre2_code_free(splitter->codes[i]);
        }
        pcre2_match_context_free(splitter->limits);
        free(splitter);
    }
}

/* Where the valid UTF-8 that starts at `at` ends. */
static size_t find_valid_end(qm_string text, size_t at) {
    while (at < text.length) {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(text.data + at, text.length - at, &code);
        if (bytes == 0) {
            break;
        }
        at += bytes;
    }
    return at;
}

typedef struct splitting {
    const qm_splitter *splitter;
    pcre2_match_data *match;
    qm_word_fn take;
    void *user;
} splitting;

/* Cuts valid UTF-8 by the patterns from number `level` on. None of them matches an empty text. */
static qm_status split(const splitting *s, size_t level, qm_string text) {
    if (level == s->splitter->count) {
        return text.length > 0 ? s->take(s->user, text) : QM_OK;
    }
    for (size_t at = 0; at < text.length;) {
        const int result =
            pcre2_match(s->splitter->codes[level], (PCRE2_SPTR)text.data, text.length, at,
                        PCRE2_NO_UTF_CHECK, s->match, s->splitter->limits);
        if (result < PCRE2_ERROR_NOMATCH) {
            return pcre2_failure(result);
        }
        const size_t first = result < 0 ? text.length : pcre2_get_ovector_pointer(s->match)[0];
        const size_t end = result < 0 ? text.length : pcre2_get_ovector_pointer(s->match)[1];
        QM_TRY(split(s, level + 1, (qm_string){text.data + at, first - at}));
        QM_TRY(split(s, level + 1, (qm_string){text.data + first, end - first}));
        at = end;
    }
    return QM_OK;
}

qm_status qm_splitter_run(const qm_splitter *splitter, qm_string text, qm_word_fn take,
                          void *user) {
    const splitting s = {splitter, pcre2_match_data_create(1, NULL), take, user};
    qm_status status = s.match ? QM_OK : qm_out_of_memory();
    for (size_t at = 0, end = 0; status == QM_OK && at < text.length; at = qm_max(end, at + 1)) {
        end = find_valid_end(text, at);
        status = end > at ? split(&s, 0, (qm_string){text.data + at, end - at})
                          : take(user, (qm_string){text.data + at, 1});
    }
    pcre2_match_data_free(s.match);
    return status;
}
