/* Tokens, and the table of names. */
#include "compiler/parse/parser.h"

#include "base/utf8.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS_PER_TOKEN = 4, BYTES_PER_STEP = 4, QUOTED_BYTES = 40 };

static bool is_one_of(char c, const char *set) {
    return c != '\0' && strchr(set, c) != NULL;
}

ir_location ir_here(const ir_parser *p) {
    return (ir_location){p->source_name, p->token.line};
}

/* Text of the input ends up on terminals, in errors and as a kernel's prints. So control characters
 * and broken UTF-8 are spelt out, but for newlines and tabs. */
static const char *printable(ir_module *module, const char *bytes, size_t length) {
    ir_text text = {module};
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        const size_t size = qm_utf8_decode(bytes + at, length - at, &code);
        const bool control = code < ' ' || (code >= 0x7F && code < 0xA0);
        if (size > 0 && (!control || code == '\n' || code == '\t')) {
            at += size;
            continue;
        }
        ir_text_add(&text, bytes + copied, at - copied);
        ir_text_printf(&text, "\\x%02x", (unsigned char)bytes[at]);
        copied = ++at;
    }
    ir_text_add(&text, bytes + copied, length - copied);
    return text.data;
}

void ir_syntax_error(const ir_parser *p, const char *expected) {
    if (ir_at_line_end(p)) {
        ir_fail(p->module, ir_here(p), QM_ERR_DATA, "expected %s before the end of the %s",
                expected, p->token.kind == IR_TOKEN_END ? "text" : "line");
    }
    ir_fail(p->module, ir_here(p), QM_ERR_DATA, "expected %s, not '%s'", expected,
            printable(p->module, p->token.text, qm_min(p->token.length, QUOTED_BYTES)));
}

void ir_nest(ir_parser *p) {
    if (++p->nesting > IR_MAX_NESTING) {
        ir_fail(p->module, ir_here(p), QM_ERR_LIMIT, "nested over %d deep", IR_MAX_NESTING);
    }
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

static const char *skip_blanks(const char *c, const char *end) {
    while (c < end && (*c == ' ' || *c == '\t')) {
        c++;
    }
    if (end - c >= 2 && c[0] == '/' && c[1] == '/') {
        while (c < end && !ends_line(*c)) {
            c++;
        }
    }
    return c;
}

static const char *end_of_word(const char *c, const char *end) {
    const bool number = isdigit((unsigned char)*c) || *c == '-';
    const char *punctuation = *c == '%' ? "_.$-" : "_.$";
    for (c++; c < end; c++) {
        const bool exponent = number && is_one_of(*c, "+-") && is_one_of(c[-1], "eE");
        if (!isalnum((unsigned char)*c) && !is_one_of(*c, punctuation) && !exponent) {
            break;
        }
    }
    return c;
}

static const char *end_of_string(const ir_parser *p, const char *c) {
    for (c++; c < p->end && *c != '"' && !ends_line(*c); c++) {
        c += *c == '\\' && c + 1 < p->end;
    }
    if (c == p->end || *c != '"') {
        ir_fail(p->module, ir_here(p), QM_ERR_DATA, "a string does not end");
    }
    return c + 1;
}

void ir_advance(ir_parser *p) {
    ir_token *token = &p->token;
    const char *start = skip_blanks(token->text + token->length, p->end);
    const char *end = start + (start < p->end);
    token->line += token->kind == IR_TOKEN_NEWLINE;
    token->kind = IR_TOKEN_MARK;
    if (start == p->end) {
        token->kind = IR_TOKEN_END;
    } else if (ends_line(*start)) {
        token->kind = IR_TOKEN_NEWLINE;
        end += *start == '\r' && end < p->end && *end == '\n';
    } else if (*start == '"') {
        token->kind = IR_TOKEN_STRING;
        end = end_of_string(p, start);
    } else if (*start == '-' && end < p->end && *end == '>') {
        end++;
    } else if (isalnum((unsigned char)*start) || is_one_of(*start, "_-#!@^%")) {
        token->kind = *start == '%' ? IR_TOKEN_VALUE : IR_TOKEN_WORD;
        end = end_of_word(start, p->end);
    }
    ir_spend(p->module, STEPS_PER_TOKEN + (size_t)(end - token->text) / BYTES_PER_STEP);
    token->text = start;
    token->length = (uint32_t)(end - start);
}

bool ir_token_is(ir_token token, const char *text) {
    return strlen(text) == token.length && memcmp(token.text, text, token.length) == 0;
}

bool ir_accept(ir_parser *p, const char *text) {
    const bool found = ir_token_is(p->token, text);
    if (found) {
        ir_advance(p);
    }
    return found;
}

void ir_expect(ir_parser *p, const char *text) {
    if (!ir_accept(p, text)) {
        ir_syntax_error(p, ir_format(p->module, "'%s'", text));
    }
}

bool ir_at_line_end(const ir_parser *p) {
    return p->token.kind == IR_TOKEN_NEWLINE || p->token.kind == IR_TOKEN_END;
}

bool ir_at_label(const ir_parser *p) {
    return p->token.kind == IR_TOKEN_WORD && p->token.text[0] == '^';
}

void ir_skip_newlines(ir_parser *p) {
    while (p->token.kind == IR_TOKEN_NEWLINE) {
        ir_advance(p);
    }
}

void ir_skip(ir_parser *p) {
    size_t open = 0;
    do {
        if (p->token.kind == IR_TOKEN_END) {
            ir_syntax_error(p, "a closing bracket");
        }
        if (p->token.kind == IR_TOKEN_MARK) {
            open += is_one_of(p->token.text[0], "([{<");
            open -= open > 0 && is_one_of(p->token.text[0], ")]}>");
        }
        ir_advance(p);
    } while (open > 0);
}

/* Reads what follows a backslash. */
static char unescape(const char **c) {
    const char digits[] = {(*c)[0], (*c)[1], '\0'};
    if (isxdigit((unsigned char)digits[0]) && isxdigit((unsigned char)digits[1])) {
        ++*c;
        return (char)strtol(digits, NULL, 16);
    }
    if (digits[0] == 'n') {
        return '\n';
    }
    return digits[0] == 't' ? '\t' : digits[0];
}

const char *ir_take_text(ir_parser *p) {
    const bool quoted = p->token.kind == IR_TOKEN_STRING;
    if (!quoted && p->token.kind != IR_TOKEN_WORD) {
        ir_syntax_error(p, "a name");
    }
    if (p->token.length > IR_MAX_STRING_BYTES) {
        ir_fail(p->module, ir_here(p), QM_ERR_LIMIT, "a name or a string has over %d bytes",
                IR_MAX_STRING_BYTES);
    }
    char text[IR_MAX_STRING_BYTES];
    const char *end = p->token.text + p->token.length - quoted;
    size_t length = 0;
    for (const char *c = p->token.text + quoted; c < end; c++) {
        if (*c == '\\') {
            c++;
            text[length++] = unescape(&c);
        } else {
            text[length++] = *c;
        }
    }
    ir_advance(p);
    return printable(p->module, text, length);
}

static size_t bucket_of(ir_token token) {
    size_t hash = 0;
    for (uint32_t i = 0; i < token.length; i++) {
        hash = hash * 131 + (unsigned char)token.text[i];
    }
    return hash % IR_NAME_BUCKETS;
}

ir_token ir_take_symbol(ir_parser *p) {
    ir_accept(p, "@");
    const ir_token symbol = p->token;
    ir_take_text(p);
    return symbol;
}

static uint32_t call_of(const ir_parser *p, ir_token token) {
    return token.kind == IR_TOKEN_VALUE ? p->call : 0;
}

ir_name *ir_look_up(const ir_parser *p, ir_token token) {
    ir_name *name = p->names[bucket_of(token)];
    while (name != NULL && (name->call != call_of(p, token) || name->token.length != token.length ||
                            memcmp(name->token.text, token.text, token.length) != 0)) {
        ir_spend(p->module, STEPS_PER_TOKEN + token.length / (8 * BYTES_PER_STEP));
        name = name->next;
    }
    return name;
}

/* MLIR reuses a name only once it is out of scope, so the latest meaning is the one in force. */
ir_name *ir_define(ir_parser *p, ir_token token) {
    ir_name *name = ir_look_up(p, token);
    if (name == NULL) {
        name = ir_allocate(p->module, sizeof *name);
        name->token = token;
        name->call = call_of(p, token);
        name->next = p->names[bucket_of(token)];
        p->names[bucket_of(token)] = name;
    }
    name->values = IR_NONE;
    return name;
}
