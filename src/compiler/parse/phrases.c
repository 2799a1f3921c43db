/* Types, locations, attributes and constants. */
#include "compiler/parse/parser.h"

#include "format/half.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void ir_refuse(ir_parser *p, const char *what, const char *name) {
    ir_location where = ir_here(p);
    if (p->op_start.text != NULL) {
        p->token = p->op_start;
        while (!ir_at_line_end(p) && !ir_token_is(p->token, "loc")) {
            ir_skip(p);
        }
        const ir_location python = ir_parse_location(p);
        where = python.file ? python : where;
    }
    ir_fail(p->module, where, QM_ERR_UNSUPPORTED, "%s '%.80s' is not supported", what, name);
}

static ir_type parse_element(ir_parser *p) {
    const bool pointer = ir_accept(p, "!tt.ptr");
    if (pointer) {
        ir_expect(p, "<");
    }
    ir_element element = 0;
    while (element < IR_ELEMENTS && !ir_accept(p, ir_element_names[element])) {
        element++;
    }
    if (element == IR_ELEMENTS) {
        if (p->token.kind != IR_TOKEN_WORD) {
            ir_syntax_error(p, "a type");
        }
        ir_refuse(p, pointer ? "a pointer to" : "the type", ir_take_text(p));
    }
    if (pointer) {
        if (ir_accept(p, ",")) {
            ir_skip(p); /* an address space */
        }
        ir_expect(p, ">");
    }
    return (ir_type){.element = element, .pointer = pointer};
}

/* type = element | "tensor<" (size "x")* element ">" */
ir_type ir_parse_type(ir_parser *p) {
    if (!ir_accept(p, "tensor")) {
        return parse_element(p);
    }
    ir_expect(p, "<");
    ir_type shape = {0};
    uint64_t count = 1;
    const char *c = p->token.text;
    while (c < p->end && isdigit((unsigned char)*c)) {
        uint64_t size = 0;
        for (; c < p->end && isdigit((unsigned char)*c); c++) {
            size = qm_min(size * 10 + (uint64_t)(*c - '0'), IR_MAX_ELEMENTS + 1);
        }
        if (c == p->end || *c++ != 'x') {
            ir_syntax_error(p, "a shape");
        }
        count *= size;
        if (count == 0 || count > IR_MAX_ELEMENTS || shape.rank == IR_MAX_RANK) {
            ir_fail(p->module, ir_here(p), QM_ERR_LIMIT,
                    "a tensor must have 1 to %d elements, in at most %d dimensions",
                    IR_MAX_ELEMENTS, IR_MAX_RANK);
        }
        shape.shape[shape.rank++] = (uint32_t)size;
    }
    p->token.length = (uint32_t)(c - p->token.text); /* consume only the sizes */
    ir_advance(p);
    const ir_type type = ir_shaped_like(parse_element(p), shape);
    ir_expect(p, ">");
    return type;
}

static int64_t parse_integer(ir_parser *p) {
    const ir_token token = p->token;
    char *end = NULL;
    const int64_t value = strtoll(ir_take_text(p), &end, 10);
    if (*end != '\0' || value < INT32_MIN || value > INT32_MAX) {
        p->token = token;
        ir_syntax_error(p, "an integer of 32 bits");
    }
    return value;
}

static bool is_users(ir_parser *p, ir_location location) {
    ir_spend(p->module, location.file ? strlen(location.file) / 16 : 0);
    return location.file != NULL && strstr(location.file, "/triton/language/") == NULL;
}

/* place = alias | file ":" line ... | name "(" place ")" | "callsite(" place "at" place ")"
 * Of a call, it gives the innermost place that is not in Triton's own library. */
static ir_location parse_place(ir_parser *p) {
    ir_location place = {0};
    ir_nest(p);
    ir_name *alias = p->token.kind == IR_TOKEN_WORD ? ir_look_up(p, p->token) : NULL;
    if (alias != NULL && alias->token.text[0] == '#') {
        if (alias->start.text != NULL) {
            const ir_token reference = p->token;
            p->token = alias->start;
            alias->place = ir_parse_location(p);
            alias->start.text = NULL;
            p->token = reference;
        }
        place = alias->place;
        ir_advance(p);
    } else if (ir_accept(p, "callsite")) {
        ir_expect(p, "(");
        const ir_location callee = parse_place(p);
        ir_expect(p, "at");
        const ir_location caller = parse_place(p);
        place = is_users(p, callee) || caller.file == NULL ? callee : caller;
        ir_expect(p, ")");
    } else if (p->token.kind == IR_TOKEN_STRING) {
        const char *text = ir_take_text(p);
        if (ir_accept(p, ":")) {
            place = (ir_location){text, (uint32_t)parse_integer(p)};
        } else if (ir_accept(p, "(")) {
            place = parse_place(p);
            ir_expect(p, ")");
        }
    }
    while (!ir_token_is(p->token, ")") && !ir_token_is(p->token, "at")) {
        ir_skip(p); /* a column, or a kind of place that names no line */
    }
    p->nesting--;
    return place;
}

ir_location ir_parse_location(ir_parser *p) {
    ir_location place = {0};
    if (ir_accept(p, "loc")) {
        ir_expect(p, "(");
        place = parse_place(p);
        ir_expect(p, ")");
    }
    return place;
}

bool ir_set_word(ir_op *op, ir_attribute attribute, ir_token word) {
    const char *const *words = ir_attributes[attribute].words;
    for (int32_t i = 0; words[i] != NULL; i++) {
        if (ir_token_is(word, words[i])) {
            op->attribute[attribute] = i;
            return true;
        }
    }
    return false;
}

/* array = "<" type (":" integer ("," integer)*)? ">", which is packed into one number. */
static int32_t parse_array(ir_parser *p, uint32_t bits) {
    uint32_t packed = 0;
    ir_expect(p, "<");
    ir_skip(p);
    for (uint32_t shift = 0; ir_accept(p, ":") || ir_accept(p, ","); shift += bits) {
        const uint32_t item = (uint32_t)parse_integer(p) & ((1U << bits) - 1);
        packed |= shift < 32 ? item << shift : 0;
    }
    ir_expect(p, ">");
    return (int32_t)packed;
}

void ir_parse_attribute(ir_parser *p, ir_op *op, ir_token name) {
    ir_attribute attribute = 0;
    ir_spend(p->module, IR_ATTRIBUTES);
    while (attribute < IR_ATTRIBUTES && !ir_token_is(name, ir_attributes[attribute].name)) {
        attribute++;
    }
    if (attribute == IR_ATTRIBUTES) {
        ir_skip(p);
    } else if (attribute == IR_FUNCTION) {
        const char *symbol = ir_take_text(p);
        ir_spend(p->module, (size_t)ir_function_count());
        op->attribute[attribute] = ir_find_function(symbol);
        if (op->attribute[attribute] < 0) {
            ir_refuse(p, "the function", symbol);
        }
    } else if (ir_attributes[attribute].words != NULL) {
        if (!ir_set_word(op, attribute, p->token)) {
            ir_syntax_error(p,
                            ir_format(p->module, "a value of %s", ir_attributes[attribute].name));
        }
        ir_advance(p);
    } else if (ir_accept(p, "array")) {
        op->attribute[attribute] = parse_array(p, attribute == IR_ORDER ? IR_ORDER_BITS : 1);
    } else {
        op->attribute[attribute] = (int32_t)parse_integer(p);
    }
}

/* dictionary = "{" (name ("=" value (":" type)?)? ","?)* "}" */
void ir_parse_dictionary(ir_parser *p, ir_op *op) {
    ir_expect(p, "{");
    while (!ir_accept(p, "}")) {
        const ir_token name = p->token;
        ir_take_text(p);
        if (ir_accept(p, "=")) {
            ir_parse_attribute(p, op, name);
        }
        while (!ir_accept(p, ",") && !ir_token_is(p->token, "}")) {
            ir_skip(p);
        }
    }
}

static double float_from_bits(ir_element element, uint64_t bits) {
    if (element == IR_F64) {
        double real = 0;
        memcpy(&real, &bits, sizeof real);
        return real;
    }
    if (element == IR_F16 || element == IR_F8E5M2) {
        return qm_half_to_float((uint16_t)(element == IR_F16 ? bits : bits << 8));
    }
    if (element == IR_F8E4M3) {
        const uint16_t half = (uint16_t)((bits & 0x80) << 8 | (bits & 0x7F) << 7);
        return (bits & 0x7F) == 0x7F ? NAN : 256 * qm_half_to_float(half);
    }
    return qm_float_from_bits((uint32_t)(element == IR_BF16 ? bits << 16 : bits));
}

static double round_to(ir_element element, double real) {
    if (element == IR_F16) {
        return qm_half_to_float(qm_float_to_half((float)real));
    }
    if (element == IR_BF16) {
        return qm_bfloat_to_float(qm_float_to_bfloat((float)real));
    }
    return element == IR_F32 ? (float)real : real;
}

/* MLIR prints a float as the hexadecimal of its bits when decimals would not do. */
void ir_set_constant(ir_parser *p, ir_op *op, ir_token literal) {
    const ir_type type = op->results.at[0]->type;
    const char *text = ir_format(p->module, "%.*s", (int)literal.length, literal.text);
    const bool hexadecimal = strncmp(text, "0x", 2) == 0;
    char *end = NULL;
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        op->integer = text[0] == 't' ? -1 : 0;
        return;
    }
    if (!ir_is_float(type)) {
        op->integer = ir_wrap(type.element, strtoull(text, &end, hexadecimal ? 16 : 10));
    } else if (hexadecimal) {
        op->real = float_from_bits(type.element, strtoull(text, &end, 16));
    } else {
        op->real = round_to(type.element, strtod(text, &end));
    }
    if (end == text || *end != '\0') {
        p->token = literal;
        ir_syntax_error(p, "a number");
    }
}
