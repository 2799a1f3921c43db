/* Tokens, and the table of names. */
#include "compiler/parse/parser.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_one_of(char c, const char *set) {
    return c != '\0' && strchr(set, c) != NULL;
}

static ir_location here(const ir_parser *p) {
    return (ir_location){p->source_name, p->token.line};
}

void ir_syntax_error(const ir_parser *p, const char *expected) {
    if (ir_at_line_end(p)) {
        ir_fail(p->module, here(p), QM_ERR_DATA, "expected %s before the end of the %s", expected,
                p->token.kind == IR_TOKEN_END ? "text" : "line");
    }
    ir_fail(p->module, here(p), QM_ERR_DATA, "expected %s, not '%.*s'", expected,
            (int)qm_min(p->token.length, 40), p->token.text);
}

void ir_nest(ir_parser *p) {
    if (++p->nesting > IR_MAX_NESTING) {
        ir_fail(p->module, here(p), QM_ERR_LIMIT, "nested over %d deep", IR_MAX_NESTING);
    }
}

static const char *skip_blanks(const char *c, const char *end) {
    while (c < end && is_one_of(*c, " \t\r")) {
        c++;
    }
    if (end - c >= 2 && c[0] == '/' && c[1] == '/') {
        const char *newline = memchr(c, '\n', (size_t)(end - c));
        return newline ? newline : end;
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
    for (c++; c < p->end && *c != '"' && *c != '\n'; c++) {
        c += *c == '\\' && c + 1 < p->end;
    }
    if (c == p->end || *c != '"') {
        ir_fail(p->module, here(p), QM_ERR_DATA, "a string does not end");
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
    } else if (*start == '\n') {
        token->kind = IR_TOKEN_NEWLINE;
    } else if (*start == '"') {
        token->kind = IR_TOKEN_STRING;
        end = end_of_string(p, start);
    } else if (*start == '-' && end < p->end && *end == '>') {
        end++;
    } else if (isalnum((unsigned char)*start) || is_one_of(*start, "_-#!@^%")) {
        token->kind = *start == '%' ? IR_TOKEN_VALUE : IR_TOKEN_WORD;
        end = end_of_word(start, p->end);
    }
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
    char *text = ir_allocate(p->module, p->token.length + 1);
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
    return text;
}

static size_t bucket_of(ir_token token) {
    size_t hash = 0;
    for (uint32_t i = 0; i < token.length; i++) {
        hash = hash * 131 + (unsigned char)token.text[i];
    }
    return hash % IR_NAME_BUCKETS;
}

ir_name *ir_look_up(const ir_parser *p, ir_token token) {
    ir_name *name = p->names[bucket_of(token)];
    while (name != NULL && (name->token.length != token.length ||
                            memcmp(name->token.text, token.text, token.length) != 0)) {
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
        name->next = p->names[bucket_of(token)];
        p->names[bucket_of(token)] = name;
    }
    name->values = IR_NONE;
    return name;
}
