#include "base/common.h"
#include "base/utf8.h"
#include "model/text/tokenizer.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REPLACEMENT "\xEF\xBF\xBD"

enum {
    REPLACEMENT_BYTES = sizeof REPLACEMENT - 1,
    MAX_BYTES = 3 + QM_MOST_TOKEN_BYTES, /* an unfinished character, and one token */
};

struct qm_detokenizer {
    const qm_tokenizer *tokenizer;
    uint32_t flags;
    bool started;
    size_t held; /* bytes that wait for the rest of their character */
    char bytes[MAX_BYTES];
    char text[MAX_BYTES * REPLACEMENT_BYTES];
};

qm_status qm_detokenizer_create(const qm_tokenizer *tokenizer, uint32_t flags,
                                qm_detokenizer **detokenizer) {
    if (tokenizer == NULL || detokenizer == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_detokenizer_create was given a null pointer");
    }
    *detokenizer = NULL;
    if (flags & ~(uint32_t)(QM_DECODE_NEW_TEXT | QM_DECODE_SHOW_SPECIAL)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "unknown decoding flags 0x%" PRIx32, flags);
    }
    *detokenizer = calloc(1, sizeof **detokenizer);
    if (*detokenizer == NULL) {
        return qm_out_of_memory();
    }
    (*detokenizer)->tokenizer = tokenizer;
    (*detokenizer)->flags = flags;
    return QM_OK;
}

void qm_detokenizer_release(qm_detokenizer *detokenizer) {
    free(detokenizer);
}

/* Reads a spelling such as "<0x0A>". */
static bool parse_byte(qm_string spelling, char *byte) {
    if (spelling.length != 6 || memcmp(spelling.data, "<0x", 3) != 0) {
        return false;
    }
    const char digits[] = {spelling.data[3], spelling.data[4], '\0'};
    *byte = (char)strtoul(digits, NULL, 16);
    return isxdigit((unsigned char)digits[0]) && isxdigit((unsigned char)digits[1]);
}

/* Writes the bytes that a token stands for, and returns how many. */
static size_t decode_token(const qm_tokenizer *tokenizer, bool shows_control, int32_t token,
                           char *bytes) {
    const qm_string spelling = tokenizer->vocab.spellings[token];
    const qm_token_kind kind = tokenizer->vocab.kinds[token];
    if (kind == QM_TOKEN_BYTE && parse_byte(spelling, bytes)) {
        return 1;
    }
    if (kind == QM_TOKEN_NORMAL || kind == QM_TOKEN_BYTE) {
        return tokenizer->scheme->decode(tokenizer, spelling, bytes);
    }
    if (kind == QM_TOKEN_USER_DEFINED || shows_control) {
        memcpy(bytes, spelling.data, spelling.length);
        return spelling.length;
    }
    return 0;
}

static qm_status check_token(const qm_tokenizer *tokenizer, int32_t token) {
    if ((size_t)token >= tokenizer->vocab.count) {
        return QM_FAIL(QM_ERR_ARGUMENT, "token %" PRId32 " is outside the vocabulary of %zu", token,
                       tokenizer->vocab.count);
    }
    return QM_OK;
}

qm_status qm_tokenizer_token_bytes(const qm_tokenizer *tokenizer, int32_t token,
                                   char bytes[QM_MOST_TOKEN_BYTES], size_t *length) {
    if (tokenizer == NULL || bytes == NULL || length == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_tokenizer_token_bytes was given a null pointer");
    }
    QM_TRY(check_token(tokenizer, token));
    *length = decode_token(tokenizer, false, token, bytes);
    return QM_OK;
}

/* How many of the leading bytes are a valid UTF-8 character, or a valid start of one. */
static size_t count_plausible(const char *bytes, size_t length) {
    const size_t most = qm_min(length, qm_utf8_length(bytes[0]));
    /* An unfinished character is checked by completing it with 0x80, which is always valid as a
     * third or fourth byte. */
    char completed[] = {bytes[0], '\x80', '\x80', '\x80'};
    for (size_t count = 1; count < most; count++) {
        uint32_t code = 0;
        completed[count] = bytes[count];
        if (qm_utf8_decode(completed, sizeof completed, &code) == 0) {
            return count;
        }
    }
    return most;
}

/* Turns bytes[at..end) into text, and holds back a last character that is not yet whole. */
static qm_string take_characters(qm_detokenizer *self, size_t at, size_t end) {
    size_t length = 0;
    while (at < end) {
        const size_t plausible = count_plausible(self->bytes + at, end - at);
        if (plausible > 0 && plausible == qm_utf8_length(self->bytes[at])) {
            memcpy(self->text + length, self->bytes + at, plausible);
            length += plausible;
        } else if (at + plausible == end) {
            break;
        } else {
            memcpy(self->text + length, REPLACEMENT, REPLACEMENT_BYTES);
            length += REPLACEMENT_BYTES;
        }
        at += qm_max(plausible, 1);
    }
    self->held = end - at;
    memmove(self->bytes, self->bytes + at, self->held);
    return (qm_string){self->text, length};
}

qm_status qm_detokenizer_push(qm_detokenizer *detokenizer, int32_t token, qm_string *text) {
    QM_TRY(qm_check_pointer(detokenizer, "detokenizer"));
    QM_TRY(qm_check_pointer(text, "text"));
    const qm_tokenizer *tokenizer = detokenizer->tokenizer;
    QM_TRY(check_token(tokenizer, token));
    const size_t held = detokenizer->held;
    const bool shows_control = (detokenizer->flags & QM_DECODE_SHOW_SPECIAL) ||
                               (tokenizer->vocab.roles[token] & QM_IS_TAG);
    const size_t end =
        held + decode_token(tokenizer, shows_control, token, detokenizer->bytes + held);
    size_t start = 0;
    if (end > 0 && !detokenizer->started) {
        const bool has_prefix =
            tokenizer->space_prefix && (detokenizer->flags & QM_DECODE_NEW_TEXT);
        start = has_prefix && detokenizer->bytes[0] == ' ' ? 1 : 0;
        detokenizer->started = true;
    }
    *text = take_characters(detokenizer, start, end);
    return QM_OK;
}

void qm_detokenizer_finish(qm_detokenizer *detokenizer, qm_string *text) {
    *text = (qm_string){REPLACEMENT, detokenizer->held > 0 ? REPLACEMENT_BYTES : 0};
    detokenizer->held = 0;
    detokenizer->started = false;
}
