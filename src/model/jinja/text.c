#include "model/jinja/text.h"

#include "base/text.h"

#include <string.h>
#include <wctype.h>

enum { ESCAPED_BYTES = 0xDC00, MOST_SHOWN = 300 };

void qm_jinja_reserve(jinja_builder *b, size_t more) {
    b->chars = qm_jinja_grow(b->j, b->chars, &b->room, b->length + more, sizeof *b->chars);
}

void qm_jinja_add_char(jinja_builder *b, jinja_char character) {
    qm_jinja_reserve(b, 1);
    b->chars[b->length++] = character;
}

void qm_jinja_add_text(jinja_builder *b, jinja_text text) {
    if (text.length > 0) {
        qm_jinja_reserve(b, text.length);
        memcpy(b->chars + b->length, text.chars, text.length * sizeof *text.chars);
        b->length += text.length;
    }
}

void qm_jinja_add_ascii(jinja_builder *b, const char *ascii, jinja_char mark) {
    qm_jinja_reserve(b, strlen(ascii));
    for (; *ascii != '\0'; ascii++) {
        qm_jinja_add_char(b, (uint8_t)*ascii | mark);
    }
}

jinja_text qm_jinja_decode(jinja *j, qm_string utf8, jinja_char mark) {
    jinja_builder b = {j};
    qm_jinja_reserve(&b, utf8.length);
    for (size_t at = 0; at < utf8.length;) {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(utf8.data + at, utf8.length - at, &code);
        qm_jinja_add_char(&b, (bytes > 0 ? code : ESCAPED_BYTES | (uint8_t)utf8.data[at]) | mark);
        at += qm_max(bytes, 1);
    }
    return jinja_built(&b);
}

jinja_text qm_jinja_ascii(jinja *j, const char *ascii) {
    return qm_jinja_decode(j, (qm_string){ascii, strlen(ascii)}, 0);
}

size_t qm_jinja_encode_char(jinja_char character, char *bytes) {
    const uint32_t code = jinja_code(character);
    if (code < 0x80 || (code & ~0x7FU) == (ESCAPED_BYTES | 0x80)) {
        bytes[0] = (char)code;
        return 1;
    }
    const size_t count = 2 + (code >= 0x800) + (code >= 0x10000);
    bytes[0] = (char)(0xF00 >> count | code >> 6 * (count - 1));
    for (size_t i = 1; i < count; i++) {
        bytes[i] = (char)(0x80 | (code >> 6 * (count - 1 - i) & 0x3F));
    }
    return count;
}

const char *qm_jinja_shown(jinja *j, jinja_text text) {
    const size_t count = qm_min(text.length, MOST_SHOWN);
    char *shown = qm_jinja_allocate(j, 4 * count + 1, 1);
    for (size_t i = 0, length = 0; i < count; i++) {
        length += qm_jinja_encode_char(text.chars[i], shown + length);
    }
    return shown;
}

bool qm_jinja_text_is(jinja_text text, const char *ascii) {
    size_t i = 0;
    while (i < text.length && ascii[i] != '\0' && jinja_code(text.chars[i]) == (uint8_t)ascii[i]) {
        i++;
    }
    return i == text.length && ascii[i] == '\0';
}

int qm_jinja_compare_texts(jinja *j, jinja_text a, jinja_text b) {
    size_t i = 0;
    while (i < a.length && i < b.length && jinja_code(a.chars[i]) == jinja_code(b.chars[i])) {
        i++;
    }
    qm_jinja_spend(j, i + 1);
    if (i < a.length && i < b.length) {
        return jinja_code(a.chars[i]) < jinja_code(b.chars[i]) ? -1 : 1;
    }
    return (a.length > b.length) - (a.length < b.length);
}

bool qm_jinja_has_at(jinja *j, jinja_text text, size_t at, jinja_text part) {
    return at <= text.length && part.length <= text.length - at &&
           qm_jinja_compare_texts(j, jinja_slice(text, at, at + part.length), part) == 0;
}

size_t qm_jinja_find(jinja *j, jinja_text text, jinja_text part, size_t from) {
    for (size_t at = from; at + part.length <= text.length; at++) {
        if (qm_jinja_has_at(j, text, at, part)) {
            return at;
        }
    }
    return SIZE_MAX;
}

/* Python also counts ASCII's four separators. */
bool qm_jinja_is_space(jinja_char character) {
    const uint32_t code = jinja_code(character);
    return qm_is_unicode_space(code) || (code >= 0x1C && code <= 0x1F);
}

static bool is_stripped(jinja *j, const jinja_char *character, const jinja_text *chars) {
    qm_jinja_spend(j, 1);
    return chars ? qm_jinja_find(j, *chars, (jinja_text){character, 1}, 0) != SIZE_MAX
                 : qm_jinja_is_space(*character);
}

jinja_text qm_jinja_strip(jinja *j, jinja_text text, const jinja_text *chars, int sides) {
    size_t first = 0;
    size_t end = text.length;
    while ((sides & JINJA_LEFT) && first < end && is_stripped(j, text.chars + first, chars)) {
        first++;
    }
    while ((sides & JINJA_RIGHT) && first < end && is_stripped(j, text.chars + end - 1, chars)) {
        end--;
    }
    return jinja_slice(text, first, end);
}

/* A few lower-case letters, such as the sharp s, have no capital of one character. */
jinja_char qm_jinja_upper(jinja *j, jinja_char character) {
    const uint32_t code = jinja_code(character);
    const uint32_t upper = towupper_l(code, qm_jinja_unicode(j));
    if (upper == code && (code == 0xDF || code == 0x149 || (code >= 0xFB00 && code <= 0xFB17))) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "qmill cannot turn U+%04X into capitals", code);
    }
    return upper | (character & JINJA_DATA);
}

static bool is_letter_at(jinja *j, jinja_text text, size_t at) {
    return at < text.length && iswalpha_l(jinja_code(text.chars[at]), qm_jinja_unicode(j));
}

jinja_text qm_jinja_lowered(jinja *j, jinja_text text) {
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    jinja_builder b = {j};
    qm_jinja_reserve(&b, text.length);
    for (size_t i = 0; i < text.length; i++) {
        const uint32_t code = jinja_code(text.chars[i]);
        const jinja_char mark = text.chars[i] & JINJA_DATA;
        const bool is_final =
            code == SIGMA && is_letter_at(j, text, i - 1) && !is_letter_at(j, text, i + 1);
        qm_jinja_add_char(&b,
                          (is_final ? FINAL_SIGMA : towlower_l(code, qm_jinja_unicode(j))) | mark);
        if (code == DOTTED_I) {
            qm_jinja_add_char(&b, DOT_ABOVE | mark);
        }
    }
    return jinja_built(&b);
}
