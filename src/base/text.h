/* Cleans text from files: byte-order marks, CRLF, and characters that are unsafe on a terminal.
 * Freestanding and header-only. */
#ifndef QM_BASE_TEXT_H
#define QM_BASE_TEXT_H

#include "base/common.h"
#include "base/utf8.h"

static inline bool qm_is_space(char character) {
    return character == ' ' || (character >= '\t' && character <= '\r');
}

/* Unicode's White_Space. */
static inline bool qm_is_unicode_space(uint32_t code) {
    return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85 || code == 0xA0 ||
           code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 ||
           code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

/* C0, DEL and C1: the characters that a terminal may obey. */
static inline bool qm_is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0);
}

/* Copies a string, with an escape such as \x1b for each byte of broken UTF-8 and of a control
 * character other than newline and tab. What does not fit in `capacity` is left out. */
static inline void qm_escape(const char *text, char *escaped, size_t capacity) {
    static const char digits[] = "0123456789abcdef";
    size_t used = 0;
    while (*text != '\0') {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(text, SIZE_MAX, &code); /* the terminator stops it */
        const bool is_plain = bytes > 0 && (!qm_is_control(code) || code == '\n' || code == '\t');
        const char escape[] = {'\\', 'x', digits[(uint8_t)*text >> 4], digits[*text & 0xF]};
        const size_t length = is_plain ? bytes : sizeof escape;
        if (used + length >= capacity) {
            break;
        }
        __builtin_memcpy(escaped + used, is_plain ? text : escape, length);
        used += length;
        text += is_plain ? bytes : 1;
    }
    escaped[used] = '\0';
}

/* The bytes of a UTF-8 byte-order mark at the start of the text, or 0. */
static inline size_t qm_bom_length(const char *text, size_t length) {
    return length >= 3 && __builtin_memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

static inline qm_status qm_refuse_utf16(const char *text, size_t length, const char *name) {
    if (length >= 2 && (__builtin_memcmp(text, "\xFF\xFE", 2) == 0 ||
                        __builtin_memcmp(text, "\xFE\xFF", 2) == 0)) {
        return QM_FAIL(QM_ERR_DATA, "%s is in UTF-16: save it as UTF-8", name);
    }
    return QM_OK;
}

/* Copies text without its byte-order mark, and with LF for each CRLF. Returns the new length.
 * `plain` may be `text`. */
static inline size_t qm_plain_text(const char *text, size_t length, char *plain) {
    size_t kept = 0;
    for (size_t i = qm_bom_length(text, length); i < length; i++) {
        if (text[i] != '\r' || i + 1 == length || text[i + 1] != '\n') {
            plain[kept++] = text[i];
        }
    }
    return kept;
}

#endif
