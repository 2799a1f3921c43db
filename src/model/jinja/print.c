/* Values as Python prints them. Numbers and punctuation always count as data, so that they cannot
 * help to spell a control token. */
#include "model/jinja/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

enum { MOST_DIGITS = 17, NUMBER_BYTES = 40 };

/* Writes the fewest digits that read back as the number, and returns its decimal exponent. */
static int shortest_digits(double magnitude, char digits[NUMBER_BYTES]) {
    char printed[NUMBER_BYTES];
    for (int count = 1; count <= MOST_DIGITS; count++) {
        snprintf(printed, sizeof printed, "%.*e", count - 1, magnitude);
        if (strtod(printed, NULL) == magnitude) {
            break;
        }
    }
    const char *at = printed;
    for (; *at != 'e'; at++) {
        if (*at >= '0' && *at <= '9') {
            *digits++ = *at;
        }
    }
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

static void print_float(jinja_builder *b, double real) {
    static const char zeros[] = "0000000000000000";
    char digits[NUMBER_BYTES];
    char text[3 * NUMBER_BYTES];
    const int exponent = shortest_digits(fabs(real), digits);
    const int count = (int)strlen(digits);
    if (exponent < -4 || exponent >= 16) {
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1,
                 exponent);
    } else if (exponent < 0) {
        snprintf(text, sizeof text, "0.%.*s%s", -exponent - 1, zeros, digits);
    } else if (exponent + 1 < count) {
        snprintf(text, sizeof text, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
    } else {
        snprintf(text, sizeof text, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    }
    qm_jinja_add_ascii(b, signbit(real) ? "-" : "", JINJA_DATA);
    qm_jinja_add_ascii(b, text, JINJA_DATA);
}

/* Python also escapes spaces other than the plain one, format characters, and private ones. */
static bool is_printable(jinja *j, uint32_t code) {
    static const uint32_t hidden[][2] = {
        {0xAD, 0xAD},     {0x600, 0x605},   {0x61C, 0x61C},     {0x180E, 0x180E},
        {0x200B, 0x200F}, {0x202A, 0x202E}, {0x2060, 0x206F},   {0xE000, 0xF8FF},
        {0xFEFF, 0xFEFF}, {0xFFF9, 0xFFFB}, {0xE0000, 0xE00FF}, {0xF0000, 0x10FFFF},
    };
    if (code < 0x80) {
        return code >= ' ' && code != 0x7F;
    }
    bool printable = iswprint_l(code, qm_jinja_unicode(j)) && !qm_jinja_is_space(code);
    for (size_t i = 0; i < QM_COUNT(hidden); i++) {
        printable &= code < hidden[i][0] || code > hidden[i][1];
    }
    return printable;
}

static void print_escape(jinja_builder *b, uint32_t code) {
    static const char letters[] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r'};
    char text[16];
    if (code < QM_COUNT(letters) && letters[code] != 0) {
        snprintf(text, sizeof text, "\\%c", letters[code]);
    } else if (code < 0x100) {
        snprintf(text, sizeof text, "\\x%02x", code);
    } else {
        snprintf(text, sizeof text, code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    }
    qm_jinja_add_ascii(b, text, JINJA_DATA);
}

static bool has_char(jinja *j, jinja_text text, jinja_char character) {
    return qm_jinja_find(j, text, (jinja_text){&character, 1}, 0) != SIZE_MAX;
}

static void print_quoted(jinja_builder *b, jinja_text text) {
    const jinja_char quote = has_char(b->j, text, '\'') && !has_char(b->j, text, '"') ? '"' : '\'';
    qm_jinja_add_char(b, quote | JINJA_DATA);
    for (size_t i = 0; i < text.length; i++) {
        const uint32_t code = jinja_code(text.chars[i]);
        qm_jinja_add_ascii(b, code == quote || code == '\\' ? "\\" : "", JINJA_DATA);
        if (is_printable(b->j, code)) {
            qm_jinja_add_char(b, text.chars[i]);
        } else {
            print_escape(b, code);
        }
    }
    qm_jinja_add_char(b, quote | JINJA_DATA);
}

static void print_value(jinja_builder *b, jinja_value value);

static void print_items(jinja_builder *b, jinja_value container, const char *open,
                        const char *close) {
    qm_jinja_enter(b->j);
    qm_jinja_add_ascii(b, open, JINJA_DATA);
    for (size_t i = 0; i < container.list->count; i++) {
        const char *separator = container.kind == JINJA_DICT && i % 2 == 1 ? ": " : ", ";
        qm_jinja_add_ascii(b, i > 0 ? separator : "", JINJA_DATA);
        print_value(b, container.list->items[i]);
    }
    qm_jinja_add_ascii(b, close, JINJA_DATA);
    qm_jinja_leave(b->j);
}

/* Python's repr(). */
static void print_value(jinja_builder *b, jinja_value value) {
    char digits[NUMBER_BYTES];
    switch (value.kind) {
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        qm_jinja_add_ascii(b, value.kind == JINJA_NONE ? "None" : "Undefined", JINJA_DATA);
        break;
    case JINJA_BOOLEAN:
        qm_jinja_add_ascii(b, value.integer ? "True" : "False", JINJA_DATA);
        break;
    case JINJA_INTEGER:
        snprintf(digits, sizeof digits, "%" PRId64, value.integer);
        qm_jinja_add_ascii(b, digits, JINJA_DATA);
        break;
    case JINJA_FLOAT:
        qm_jinja_spend(b->j, 1000);
        print_float(b, value.real);
        break;
    case JINJA_STRING:
        print_quoted(b, value.text);
        break;
    case JINJA_LIST:
        print_items(b, value, "[", "]");
        break;
    case JINJA_TUPLE:
        print_items(b, value, "(", value.list->count == 1 ? ",)" : ")");
        break;
    case JINJA_DICT:
        print_items(b, value, "{", "}");
        break;
    default:
        qm_jinja_refuse(b->j, value, "something that can be printed");
    }
}

jinja_text qm_jinja_to_text(jinja *j, jinja_value value) {
    if (jinja_is_string(value)) {
        return value.text;
    }
    jinja_builder b = {j};
    if (value.kind != JINJA_UNDEFINED) {
        print_value(&b, value);
    }
    return jinja_built(&b);
}

jinja_text qm_jinja_escaped(jinja *j, jinja_value value) {
    static const char *const entities[0x80] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['\''] = "&#39;", ['"'] = "&#34;"};
    const jinja_text text = qm_jinja_to_text(j, value);
    if (value.kind == JINJA_SAFE_STRING) {
        return text;
    }
    jinja_builder b = {j};
    for (size_t i = 0; i < text.length; i++) {
        const uint32_t code = jinja_code(text.chars[i]);
        if (code < QM_COUNT(entities) && entities[code] != NULL) {
            qm_jinja_add_ascii(&b, entities[code], JINJA_DATA);
        } else {
            qm_jinja_add_char(&b, text.chars[i]);
        }
    }
    return jinja_built(&b);
}
