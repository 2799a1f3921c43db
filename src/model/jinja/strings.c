/* The methods of strings, and the filters that make or take one value. */
#include "model/jinja/runtime.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

/* A filter prints an input that is not a string. */
static jinja_text input_of(const jinja_call *call) {
    return qm_jinja_to_text(call->j, call->self);
}

static jinja_value like_input(const jinja_call *call, jinja_text text) {
    return (jinja_value){call->self.kind == JINJA_SAFE_STRING ? JINJA_SAFE_STRING : JINJA_STRING,
                         .text = text};
}

/* A negative or missing count is no limit. */
static size_t limit_of(const jinja_call *call, jinja_value count) {
    const int64_t given = jinja_is_given(count) ? qm_jinja_integer_of(call->j, count) : -1;
    return given < 0 ? SIZE_MAX : (size_t)given;
}

static jinja_value strip(const jinja_call *call) {
    const bool has_chars = jinja_is_given(call->at[0]);
    const jinja_text chars = has_chars ? qm_jinja_text_of(call->j, call->at[0]) : (jinja_text){0};
    return like_input(
        call, qm_jinja_strip(call->j, input_of(call), has_chars ? &chars : NULL, call->variant));
}

static jinja_value has_at_side(const jinja_call *call) {
    const jinja_text text = call->self.text;
    const bool has_choices = call->at[0].kind == JINJA_TUPLE;
    const jinja_value *choices = has_choices ? call->at[0].list->items : call->at;
    for (size_t i = 0; i < (has_choices ? call->at[0].list->count : 1); i++) {
        const jinja_text part = qm_jinja_text_of(call->j, choices[i]);
        qm_jinja_spend(call->j, 1);
        if (qm_jinja_has_at(call->j, text,
                            call->variant == JINJA_LEFT ? 0 : text.length - part.length, part)) {
            return jinja_boolean(true);
        }
    }
    return jinja_boolean(false);
}

static jinja_value find(const jinja_call *call) {
    return jinja_integer((int64_t)qm_jinja_find(call->j, call->self.text,
                                                qm_jinja_text_of(call->j, call->at[0]), 0));
}

static jinja_value split_words(const jinja_call *call, jinja_text rest, size_t most) {
    jinja *j = call->j;
    const jinja_value words = qm_jinja_container(j, JINJA_LIST);
    while ((rest = qm_jinja_strip(j, rest, NULL, JINJA_LEFT)).length > 0) {
        size_t end = words.list->count == most ? rest.length : 0;
        while (end < rest.length && !qm_jinja_is_space(rest.chars[end])) {
            end++;
        }
        qm_jinja_spend(j, end);
        qm_jinja_append(j, words.list, like_input(call, jinja_slice(rest, 0, end)));
        rest = jinja_slice(rest, end, rest.length);
    }
    return words;
}

static jinja_value split_at(const jinja_call *call, jinja_text text, jinja_text separator,
                            size_t most) {
    jinja *j = call->j;
    if (separator.length == 0) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "qmill cannot look for an empty string here");
    }
    const jinja_value parts = qm_jinja_container(j, JINJA_LIST);
    size_t first = 0;
    for (size_t at = 0;
         parts.list->count < most && (at = qm_jinja_find(j, text, separator, first)) != SIZE_MAX;) {
        qm_jinja_append(j, parts.list, like_input(call, jinja_slice(text, first, at)));
        first = at + separator.length;
    }
    qm_jinja_append(j, parts.list, like_input(call, jinja_slice(text, first, text.length)));
    return parts;
}

static jinja_value split(const jinja_call *call) {
    const size_t most = limit_of(call, call->at[1]);
    return jinja_is_given(call->at[0])
               ? split_at(call, call->self.text, qm_jinja_text_of(call->j, call->at[0]), most)
               : split_words(call, call->self.text, most);
}

static jinja_value count(const jinja_call *call) {
    const jinja_text part = qm_jinja_text_of(call->j, call->at[0]);
    return jinja_integer((int64_t)split_at(call, call->self.text, part, SIZE_MAX).list->count - 1);
}

static jinja_text joined(jinja *j, const jinja_list *parts, jinja_text separator) {
    jinja_builder b = {j};
    qm_jinja_spend(j, parts->count);
    for (size_t i = 0; i < parts->count; i++) {
        qm_jinja_add_text(&b, i > 0 ? separator : (jinja_text){0});
        qm_jinja_add_text(&b, qm_jinja_text_of(j, parts->items[i]));
    }
    return jinja_built(&b);
}

static jinja_value join(const jinja_call *call) {
    return jinja_string(joined(call->j, qm_jinja_items_of(call->j, call->at[0]), call->self.text));
}

static jinja_value replace(const jinja_call *call) {
    const jinja_value parts = split_at(call, input_of(call), qm_jinja_to_text(call->j, call->at[0]),
                                       limit_of(call, call->at[2]));
    return jinja_string(joined(call->j, parts.list, qm_jinja_to_text(call->j, call->at[1])));
}

static jinja_value lower(const jinja_call *call) {
    return like_input(call, qm_jinja_lowered(call->j, input_of(call)));
}

/* Which letters become capitals. The method and the filter differ in what starts a word. */
enum { EVERY_LETTER, FIRST_LETTER, AFTER_NON_LETTERS, AFTER_SEPARATORS };

static bool gets_capital(const jinja_call *call, jinja_text text, size_t at) {
    if (at == 0 || call->variant == EVERY_LETTER) {
        return true;
    }
    const uint32_t before = jinja_code(text.chars[at - 1]);
    if (call->variant == AFTER_NON_LETTERS) {
        return !iswlower_l(before, qm_jinja_unicode(call->j));
    }
    return call->variant == AFTER_SEPARATORS &&
           (qm_jinja_is_space(before) ||
            (before > 0 && before < 0x80 && strchr("-({[<", (int)before)));
}

static jinja_value capitalize(const jinja_call *call) {
    const jinja_text text =
        call->variant == EVERY_LETTER ? input_of(call) : qm_jinja_lowered(call->j, input_of(call));
    jinja_builder b = {call->j};
    for (size_t i = 0; i < text.length; i++) {
        qm_jinja_add_char(&b, gets_capital(call, text, i) ? qm_jinja_upper(call->j, text.chars[i])
                                                          : text.chars[i]);
    }
    return like_input(call, jinja_built(&b));
}

/* Only with fields that are a bare {}. */
static jinja_value format(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_list *values = &call->arguments->positional;
    const jinja_list *parts =
        split_at(call, call->self.text, qm_jinja_ascii(j, "{}"), SIZE_MAX).list;
    jinja_builder b = {j};
    for (size_t i = 0; i < parts->count; i++) {
        if (i > values->count ||
            qm_jinja_contains(j, parts->items[i], jinja_string(qm_jinja_ascii(j, "{"))) ||
            qm_jinja_contains(j, parts->items[i], jinja_string(qm_jinja_ascii(j, "}")))) {
            qm_jinja_fail(j, QM_ERR_UNSUPPORTED,
                          "qmill's 'format' needs an argument for each bare {}");
        }
        qm_jinja_add_text(&b, i > 0 ? qm_jinja_to_text(j, values->items[i - 1]) : (jinja_text){0});
        qm_jinja_add_text(&b, parts->items[i].text);
    }
    return jinja_string(jinja_built(&b));
}

const jinja_builtin qm_jinja_string_methods[] = {
    {"strip", strip, {"chars"}, JINJA_LEFT | JINJA_RIGHT},
    {"lstrip", strip, {"chars"}, JINJA_LEFT},
    {"rstrip", strip, {"chars"}, JINJA_RIGHT},
    {"startswith", has_at_side, {"prefix"}, JINJA_LEFT},
    {"endswith", has_at_side, {"suffix"}, JINJA_RIGHT},
    {"split", split, {"sep", "maxsplit"}},
    {"replace", replace, {"old", "new", "count"}},
    {"find", find, {"sub"}},
    {"count", count, {"sub"}},
    {"join", join, {"iterable"}},
    {"format", format, {"*"}},
    {"lower", lower},
    {"upper", capitalize, .variant = EVERY_LETTER},
    {"capitalize", capitalize, .variant = FIRST_LETTER},
    {"title", capitalize, .variant = AFTER_NON_LETTERS},
    {NULL},
};

static jinja_value string(const jinja_call *call) {
    return like_input(call, input_of(call));
}

static jinja_value make_safe(const jinja_call *call) {
    return (jinja_value){JINJA_SAFE_STRING, .text = call->variant
                                                        ? qm_jinja_escaped(call->j, call->self)
                                                        : input_of(call)};
}

static jinja_value or_default(const jinja_call *call) {
    const bool is_missing = call->self.kind == JINJA_UNDEFINED ||
                            (qm_jinja_is_true(call->at[1]) && !qm_jinja_is_true(call->self));
    if (!is_missing) {
        return call->self;
    }
    return call->at[0].kind != JINJA_ABSENT ? call->at[0] : jinja_string((jinja_text){0});
}

/* A string as it is, or that many spaces. */
static jinja_text indent_of(jinja *j, jinja_value width) {
    const jinja_value space = jinja_string(qm_jinja_ascii(j, " "));
    return jinja_is_string(width) ? width.text
                                  : qm_jinja_operate(j, qm_jinja_ascii(j, "*"), space, width).text;
}

static bool breaks_line(jinja_char character) {
    const uint32_t code = jinja_code(character);
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

static jinja_value indent(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_text text = qm_jinja_text_of(j, call->self);
    const jinja_text margin =
        indent_of(j, call->at[0].kind != JINJA_ABSENT ? call->at[0] : jinja_integer(4));
    jinja_builder b = {j};
    qm_jinja_add_text(&b, qm_jinja_is_true(call->at[1]) ? margin : (jinja_text){0});
    for (size_t i = 0; i < text.length; i++) {
        const jinja_char character = text.chars[i];
        const jinja_char next = i + 1 < text.length ? text.chars[i + 1] : '\n';
        if (!breaks_line(character)) {
            qm_jinja_add_char(&b, character);
        } else if (jinja_code(character) != '\r' || jinja_code(next) != '\n') {
            qm_jinja_add_char(&b, '\n' | (character & JINJA_DATA));
            qm_jinja_add_text(
                &b, qm_jinja_is_true(call->at[2]) || !breaks_line(next) ? margin : (jinja_text){0});
        }
    }
    return like_input(call, jinja_built(&b));
}

static jinja_value to_json(const jinja_call *call) {
    jinja *j = call->j;
    const bool is_indented = jinja_is_given(call->at[1]);
    const jinja_text margin = is_indented ? indent_of(j, call->at[1]) : (jinja_text){0};
    jinja_json_style style = {
        .ascii_only = qm_jinja_is_true(call->at[0]),
        .sorts_keys = qm_jinja_is_true(call->at[3]),
        .indent = is_indented ? &margin : NULL,
        .after_item = qm_jinja_ascii(j, is_indented ? "," : ", "),
        .after_key = qm_jinja_ascii(j, ": "),
    };
    if (jinja_is_given(call->at[2])) {
        style.after_item =
            qm_jinja_text_of(j, qm_jinja_subscript(j, call->at[2], jinja_integer(0)));
        style.after_key = qm_jinja_text_of(j, qm_jinja_subscript(j, call->at[2], jinja_integer(1)));
    }
    return jinja_string(qm_jinja_to_json(j, call->self, &style));
}

/* Of strings with digits, it reads only plain integers. */
static jinja_value to_integer(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_value input = call->self;
    if (jinja_is_whole(input)) {
        return jinja_integer(input.integer);
    }
    if (input.kind == JINJA_FLOAT && fabs(input.real) < 0x1p63) {
        return jinja_integer((int64_t)input.real);
    }
    if (input.kind == JINJA_FLOAT || input.kind == JINJA_UNDEFINED) {
        qm_jinja_refuse(j, input, "a number of at most 64 bits");
    }
    const char *text =
        jinja_is_string(input)
            ? qm_jinja_shown(j, qm_jinja_strip(j, input.text, NULL, JINJA_LEFT | JINJA_RIGHT))
            : "";
    if (strpbrk(text, "0123456789") == NULL) {
        return call->at[0].kind != JINJA_ABSENT ? call->at[0] : jinja_integer(0);
    }
    char *end = NULL;
    errno = 0;
    const int64_t integer = strtoll(text, &end, 10);
    if (*end != '\0' || errno != 0) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "qmill's 'int' cannot read '%.40s'", text);
    }
    return jinja_integer(integer);
}

static jinja_value to_float(const jinja_call *call) {
    return jinja_float(qm_jinja_real_of(call->j, call->self));
}

static jinja_value absolute(const jinja_call *call) {
    const char *sign = qm_jinja_real_of(call->j, call->self) < 0 ? "-" : "+";
    return qm_jinja_operate(call->j, qm_jinja_ascii(call->j, sign), jinja_integer(0), call->self);
}

const jinja_builtin qm_jinja_text_filters[] = {
    {"trim", strip, {"chars"}, JINJA_LEFT | JINJA_RIGHT},
    {"tojson", to_json, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"default", or_default, {"default_value", "boolean"}},
    {"d", or_default, {"default_value", "boolean"}},
    {"string", string},
    {"safe", make_safe, .variant = false},
    {"escape", make_safe, .variant = true},
    {"e", make_safe, .variant = true},
    {"replace", replace, {"old", "new", "count"}},
    {"indent", indent, {"width", "first", "blank"}},
    {"lower", lower},
    {"upper", capitalize, .variant = EVERY_LETTER},
    {"capitalize", capitalize, .variant = FIRST_LETTER},
    {"title", capitalize, .variant = AFTER_SEPARATORS},
    {"int", to_integer, {"default"}},
    {"float", to_float},
    {"abs", absolute},
    {NULL},
};
