/* Lines of C, and the names and types of values. */
#include "compiler/emit/emit.h"

#include <stdarg.h>
#include <string.h>

enum { INDENT = 4 };

/* A value's `note` points to one of these, or to neither if the value is the same in every lane. */
static char vector_mark;
static char index_mark;

void ir_line(ir_emitter *e, const char *format, ...) {
    e->indent -= format[0] == '}' ? INDENT : 0;
    ir_text_printf(&e->code, "%*s", e->indent, "");
    va_list arguments;
    va_start(arguments, format);
    ir_text_vprintf(&e->code, format, arguments);
    va_end(arguments);
    ir_text_add(&e->code, "\n", 1);
    e->indent += format[strlen(format) - 1] == '{' ? INDENT : 0;
}

const char *ir_c_string(ir_emitter *e, const char *data, size_t length) {
    ir_text text = {e->module};
    ir_text_add(&text, "\"", 1);
    for (size_t i = 0; i < length; i++) {
        const unsigned char c = (unsigned char)data[i];
        const bool plain = c >= ' ' && c <= '~' && strchr("\"\\?", c) == NULL;
        ir_text_printf(&text, plain ? "%c" : "\\%03o", c);
    }
    ir_text_add(&text, "\"", 1);
    return text.data;
}

uint32_t ir_lane_bits(const ir_emitter *e, ir_type type) {
    if (type.pointer) {
        return e->target->dsp ? 32 : 8 * sizeof(void *);
    }
    return ir_element_bits(type.element) == 64 ? 64 : 32;
}

const char *ir_c_shape(const ir_emitter *e, ir_type type) {
    static const char *const shapes[2][2] = {{"32", "64"}, {"v32", "v64"}};
    return shapes[e->wide][ir_lane_bits(e, type) == 64];
}

const char *ir_c_type(ir_emitter *e, ir_type type) {
    return ir_format(e->module, "%c%s", ir_is_float(type) ? 'f' : 'i', ir_c_shape(e, type));
}

void ir_mark_index(ir_value *index) {
    index->note = &index_mark;
}

bool ir_varies(const ir_value *value) {
    return value->note != NULL;
}

const char *ir_c_name(ir_emitter *e, const ir_value *value) {
    return ir_format(e->module, "x%u", value->number);
}

const char *ir_c_value(ir_emitter *e, const ir_value *value) {
    if (!e->wide || value->note == &vector_mark) {
        return ir_c_name(e, value);
    }
    if (value->note == &index_mark) {
        return ir_format(e->module, "(x%u + lane_numbers())", value->number);
    }
    return ir_format(e->module, "SPLAT(%s, x%u)", ir_c_type(e, value->type), value->number);
}

const char *ir_c_unsigned(ir_emitter *e, const ir_value *value) {
    const ir_type type = value->type;
    const char *cast = ir_format(e->module, "(u%s)%s", ir_c_shape(e, type), ir_c_value(e, value));
    if (type.pointer || ir_element_bits(type.element) >= 32) {
        return cast;
    }
    return ir_format(e->module, "(%s & %#x)", cast, (1U << ir_element_bits(type.element)) - 1);
}

void ir_declare(ir_emitter *e, ir_value *value, const char *initial) {
    value->note = e->wide ? &vector_mark : NULL;
    ir_line(e, "%s x%u = %s;", ir_c_type(e, value->type), value->number, initial ? initial : "{0}");
}

const char *ir_expand(ir_emitter *e, const char *pattern, ir_type type, ir_list values) {
    ir_text text = {e->module};
    for (const char *c = pattern; *c != '\0'; c++) {
        if (*c == '#') {
            ir_text_printf(&text, "%s", ir_c_shape(e, type));
        } else if (*c == '$') {
            ir_text_printf(&text, "%s", ir_c_value(e, values.at[*++c - '0']));
        } else if (*c == '%') {
            ir_text_printf(&text, "%s", ir_c_unsigned(e, values.at[*++c - '0']));
        } else {
            ir_text_add(&text, c, 1);
        }
    }
    return text.data;
}
