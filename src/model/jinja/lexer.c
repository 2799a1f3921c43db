/* From a template's text to tokens, as Jinja cuts it with trim_blocks and lstrip_blocks. */
#include "model/jinja/syntax.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct lexer {
    jinja *j;
    jinja_text source;
    size_t at;
    jinja_token *tokens;
    size_t count;
    size_t room;
} lexer;

/* 0 past the end. */
static uint32_t peek(const lexer *l, size_t ahead) {
    return l->at + ahead < l->source.length ? l->source.chars[l->at + ahead] : 0;
}

static bool at_end(const lexer *l) {
    return l->at == l->source.length;
}

static uint32_t advance(lexer *l) {
    if (at_end(l)) {
        JINJA_ERROR(l->j, "it ends inside a tag");
    }
    l->j->line += peek(l, 0) == '\n';
    return l->source.chars[l->at++];
}

static bool sees(const lexer *l, const char *ascii) {
    return qm_jinja_text_is(
        jinja_slice(l->source, l->at, qm_min(l->at + strlen(ascii), l->source.length)), ascii);
}

static bool take(lexer *l, const char *ascii) {
    const bool seen = sees(l, ascii);
    for (size_t i = 0; seen && ascii[i] != '\0'; i++) {
        advance(l);
    }
    return seen;
}

static void skip_space(lexer *l) {
    while (qm_jinja_is_space(peek(l, 0))) {
        advance(l);
    }
}

static void emit(lexer *l, jinja_token_kind kind, jinja_value value) {
    l->tokens = qm_jinja_grow(l->j, l->tokens, &l->room, l->count + 1, sizeof *l->tokens);
    l->tokens[l->count++] = (jinja_token){kind, l->j->line, value};
}

static bool is_digit(uint32_t code) {
    return code >= '0' && code <= '9';
}

static bool is_name_char(uint32_t code) {
    return code == '_' || is_digit(code) || ((code | 0x20) >= 'a' && (code | 0x20) <= 'z');
}

static uint32_t read_hex(lexer *l, size_t count) {
    char digits[9] = "";
    for (size_t i = 0; i < count; i++) {
        const uint32_t digit = advance(l);
        if (digit >= 0x80 || !isxdigit((int)digit)) {
            JINJA_ERROR(l->j, "an escape needs %zu hexadecimal digits", count);
        }
        digits[i] = (char)digit;
    }
    const unsigned long code = strtoul(digits, NULL, 16);
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
        JINJA_ERROR(l->j, "the escape %s is not a character", digits);
    }
    return (uint32_t)code;
}

static uint32_t read_octal(lexer *l, uint32_t code) {
    for (int i = 1; i < 3 && peek(l, 0) >= '0' && peek(l, 0) < '8'; i++) {
        code = 8 * code + advance(l) - '0';
    }
    return code;
}

/* As in Python, a backslash that escapes nothing stays. */
static void read_escape(lexer *l, jinja_builder *b) {
    static const char simple[0x80] = {
        ['\\'] = '\\', ['\''] = '\'', ['"'] = '"',  ['a'] = '\a', ['b'] = '\b',
        ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t', ['v'] = '\v'};
    static const uint8_t hex_digits[0x80] = {['x'] = 2, ['u'] = 4, ['U'] = 8};
    const uint32_t code = advance(l);
    if (code >= 0x80 || code == 'N') {
        qm_jinja_fail(l->j, QM_ERR_UNSUPPORTED, "qmill does not know this escape");
    }
    if (simple[code] != 0) {
        qm_jinja_add_char(b, (uint8_t)simple[code]);
    } else if (hex_digits[code] != 0) {
        qm_jinja_add_char(b, read_hex(l, hex_digits[code]));
    } else if (code >= '0' && code < '8') {
        qm_jinja_add_char(b, read_octal(l, code - '0'));
    } else if (code != '\n') {
        qm_jinja_add_char(b, '\\');
        qm_jinja_add_char(b, code);
    }
}

/* Strings that follow each other are one. */
static jinja_value read_strings(lexer *l) {
    jinja_builder b = {l->j};
    while (peek(l, 0) == '"' || peek(l, 0) == '\'') {
        const uint32_t quote = advance(l);
        for (uint32_t code = advance(l); code != quote; code = advance(l)) {
            if (code == '\\') {
                read_escape(l, &b);
            } else {
                qm_jinja_add_char(&b, code);
            }
        }
        skip_space(l);
    }
    return jinja_string(jinja_built(&b));
}

typedef struct digits {
    char text[64];
    int count;
} digits;

static void read_digits(lexer *l, digits *d) {
    enum { MOST_DIGITS = 18 };
    while (is_digit(peek(l, 0)) || (peek(l, 0) == '_' && is_digit(peek(l, 1)))) {
        take(l, "_");
        if (d->count == MOST_DIGITS) {
            qm_jinja_fail(l->j, QM_ERR_UNSUPPORTED, "a number has over %d digits", MOST_DIGITS);
        }
        d->text[d->count++] = (char)advance(l);
    }
}

/* A float goes to strtod() without its point, which the locale may spell otherwise. After a dot, as
 * in x.0.1, a number is whole. */
static jinja_value read_number(lexer *l) {
    const bool may_be_float = l->source.chars[l->at - 1] != '.';
    digits mantissa = {""};
    digits exponent = {""};
    read_digits(l, &mantissa);
    const int whole_digits = mantissa.count;
    if (may_be_float && is_digit(peek(l, 1)) && take(l, ".")) {
        read_digits(l, &mantissa);
    }
    const bool is_negative = peek(l, 1) == '-';
    const bool has_sign = is_negative || peek(l, 1) == '+';
    if (may_be_float && (peek(l, 0) | 0x20) == 'e' && is_digit(peek(l, 1 + has_sign))) {
        l->at += 1 + has_sign;
        read_digits(l, &exponent);
    }
    if (mantissa.count == whole_digits && exponent.count == 0) {
        return jinja_integer(strtoll(mantissa.text, NULL, 10));
    }
    const long long power = strtoll(exponent.text, NULL, 10) * (is_negative ? -1 : 1);
    snprintf(mantissa.text + mantissa.count, sizeof mantissa.text - (size_t)mantissa.count, "e%lld",
             power + whole_digits - mantissa.count);
    const double real = strtod(mantissa.text, NULL);
    if (!isfinite(real)) {
        JINJA_ERROR(l->j, "a number is too large");
    }
    return jinja_float(real);
}

/* Returns by how much it changes the depth of braces. */
static int read_token(lexer *l) {
    const size_t first = l->at;
    const uint32_t code = peek(l, 0);
    if (code == '"' || code == '\'' || is_digit(code)) {
        emit(l, JINJA_TOKEN_CONSTANT, is_digit(code) ? read_number(l) : read_strings(l));
        return 0;
    }
    while (is_name_char(peek(l, 0))) {
        advance(l);
    }
    if (l->at == first && !take(l, "==") && !take(l, "!=") && !take(l, "<=") && !take(l, ">=") &&
        !take(l, "//") && !take(l, "**")) {
        advance(l);
    }
    emit(l, is_name_char(code) ? JINJA_TOKEN_NAME : JINJA_TOKEN_SIGN,
         jinja_string(jinja_slice(l->source, first, l->at)));
    return (code == '{') - (code == '}');
}

/* Takes a tag's end if it is next, with the white space that it strips. */
static bool take_close(lexer *l, const char *close) {
    const bool is_block = close[0] != '}';
    const uint32_t sign = peek(l, 0);
    const size_t signs = sign == '-' || (sign == '+' && is_block);
    if (peek(l, signs) != (uint8_t)close[0] || peek(l, signs + 1) != '}') {
        return false;
    }
    l->at += signs + 2;
    if (sign == '-') {
        skip_space(l);
    } else if (is_block && sign != '+') {
        take(l, "\n");
    }
    return true;
}

static void read_code(lexer *l, const char *open, const char *close) {
    emit(l, JINJA_TOKEN_SIGN, jinja_string(qm_jinja_ascii(l->j, open)));
    for (int braces = 0;; braces += read_token(l)) {
        skip_space(l);
        const uint32_t line = l->j->line;
        if (braces == 0 && take_close(l, close)) {
            emit(l, JINJA_TOKEN_SIGN, jinja_string(qm_jinja_ascii(l->j, close)));
            l->tokens[l->count - 1].line = line;
            return;
        }
    }
}

/* Emits the text from `first` up to a tag, less the white space that the tag strips. */
static void emit_text(lexer *l, size_t first) {
    jinja_text text = jinja_slice(l->source, first, l->at);
    size_t indent = l->at;
    while (indent > first && l->source.chars[indent - 1] != '\n' &&
           qm_jinja_is_space(l->source.chars[indent - 1])) {
        indent--;
    }
    const bool starts_line = indent == 0 || l->source.chars[indent - 1] == '\n';
    if (peek(l, 2) == '-') {
        text = qm_jinja_strip(l->j, text, NULL, JINJA_RIGHT);
    } else if (!at_end(l) && peek(l, 1) != '{' && peek(l, 2) != '+' && starts_line) {
        text.length = indent - first;
    }
    if (text.length > 0) {
        emit(l, JINJA_TOKEN_TEXT, jinja_string(text));
    }
}

static void skip_open(lexer *l) {
    l->at += 2 + (peek(l, 2) == '-' || peek(l, 2) == '+');
}

/* Moves past a tag such as {% raw %}, if it is next. */
static bool take_lone_tag(lexer *l, const char *name) {
    const size_t at = l->at;
    const uint32_t line = l->j->line;
    if (sees(l, "{%")) {
        skip_open(l);
        skip_space(l);
        if (take(l, name)) {
            skip_space(l);
            if (take_close(l, "%}")) {
                return true;
            }
        }
    }
    l->at = at;
    l->j->line = line;
    return false;
}

/* The line break after {% raw %} is part of the text. */
static void read_raw(lexer *l) {
    const bool took_break = l->source.chars[l->at - 1] == '\n' &&
                            l->source.chars[l->at - 4] != '-' && l->source.chars[l->at - 2] == '}';
    const size_t first = l->at - took_break;
    size_t end = l->at;
    for (; !take_lone_tag(l, "endraw"); end = l->at) {
        advance(l);
    }
    const size_t after = l->at;
    l->at = end;
    emit_text(l, first);
    l->at = after;
}

static void read_tag(lexer *l) {
    if (take_lone_tag(l, "raw")) {
        read_raw(l);
        return;
    }
    const uint32_t kind = peek(l, 1);
    skip_open(l);
    if (kind == '#') {
        while (!take_close(l, "#}")) {
            advance(l);
        }
    } else {
        read_code(l, kind == '{' ? "{{" : "{%", kind == '{' ? "}}" : "%}");
    }
}

/* Every kind of line break becomes a newline, and one at the very end goes. */
static jinja_text with_plain_lines(jinja *j, jinja_text text) {
    jinja_builder b = {j};
    qm_jinja_reserve(&b, text.length);
    for (size_t i = 0; i < text.length; i++) {
        if (text.chars[i] != '\n' || i == 0 || text.chars[i - 1] != '\r') {
            qm_jinja_add_char(&b, text.chars[i] == '\r' ? '\n' : text.chars[i]);
        }
    }
    b.length -= b.length > 0 && b.chars[b.length - 1] == '\n';
    return jinja_built(&b);
}

const jinja_token *qm_jinja_lex(jinja *j, qm_string source) {
    j->line = 1;
    lexer l = {j, with_plain_lines(j, qm_jinja_decode(j, source, 0))};
    while (!at_end(&l)) {
        const size_t first = l.at;
        while (!at_end(&l) && !sees(&l, "{{") && !sees(&l, "{%") && !sees(&l, "{#")) {
            advance(&l);
        }
        emit_text(&l, first);
        if (!at_end(&l)) {
            read_tag(&l);
        }
    }
    emit(&l, JINJA_TOKEN_END, jinja_none);
    return l.tokens;
}
