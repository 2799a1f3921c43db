/* Values from JSON, and JSON from values as Python's json.dumps() writes it. Jansson cannot do the
 * second: its separators and floats differ, and it would lose which characters are data. */
#include "model/jinja/template.h"
#include "model/jinja/value.h"

#include <stdio.h>
#include <string.h>

/* Templates put these between the halves of a control token, as in '<|' + role + '|>'. */
static const char *const roles[] = {"system", "developer", "user",     "assistant",
                                    "tool",   "ipython",   "function", "observation"};

bool qm_is_usual_role(const json_t *value) {
    for (size_t i = 0; json_is_string(value) && i < QM_COUNT(roles); i++) {
        if (json_string_length(value) == strlen(roles[i]) &&
            strcmp(json_string_value(value), roles[i]) == 0) {
            return true;
        }
    }
    return false;
}

static jinja_value from_container(jinja *j, json_t *json, jinja_char mark) {
    const jinja_value made = qm_jinja_container(j, json_is_array(json) ? JINJA_LIST : JINJA_DICT);
    const char *key = NULL;
    json_t *item = NULL;
    qm_jinja_enter(j);
    json_object_foreach(json, key, item) {
        qm_jinja_append(j, made.list,
                        jinja_string(qm_jinja_decode(j, (qm_string){key, strlen(key)}, mark)));
        const bool is_role = strcmp(key, "role") == 0 && qm_is_usual_role(item);
        qm_jinja_append(j, made.list, qm_jinja_from_json(j, item, is_role ? 0 : mark));
    }
    for (size_t i = 0; i < json_array_size(json); i++) {
        qm_jinja_append(j, made.list, qm_jinja_from_json(j, json_array_get(json, i), mark));
    }
    qm_jinja_leave(j);
    return made;
}

jinja_value qm_jinja_from_json(jinja *j, json_t *json, jinja_char mark) {
    switch (json_typeof(json)) {
    case JSON_NULL:
        return jinja_none;
    case JSON_TRUE:
    case JSON_FALSE:
        return jinja_boolean(json_is_true(json));
    case JSON_INTEGER:
        return jinja_integer(json_integer_value(json));
    case JSON_REAL:
        return jinja_float(json_real_value(json));
    case JSON_STRING:
        return jinja_string(qm_jinja_decode(
            j, (qm_string){json_string_value(json), json_string_length(json)}, mark));
    default:
        return from_container(j, json, mark);
    }
}

typedef struct writer {
    jinja_builder out;
    const jinja_json_style *style;
    size_t level;
} writer;

static void write_ascii(writer *w, const char *ascii) {
    qm_jinja_add_ascii(&w->out, ascii, JINJA_DATA);
}

static void write_char(writer *w, jinja_char character) {
    static const char *const escapes[0x80] = {
        ['"'] = "\\\"", ['\\'] = "\\\\", ['\b'] = "\\b", ['\f'] = "\\f",
        ['\n'] = "\\n", ['\r'] = "\\r",  ['\t'] = "\\t"};
    const uint32_t code = jinja_code(character);
    char text[32];
    if (code < QM_COUNT(escapes) && escapes[code] != NULL) {
        write_ascii(w, escapes[code]);
    } else if (code >= ' ' && (code < 0x7F || !w->style->ascii_only)) {
        qm_jinja_add_char(&w->out, character);
    } else if (code < 0x10000) {
        snprintf(text, sizeof text, "\\u%04x", code);
        write_ascii(w, text);
    } else {
        snprintf(text, sizeof text, "\\u%04x\\u%04x", 0xD7C0 + (code >> 10),
                 0xDC00 + (code & 0x3FF));
        write_ascii(w, text);
    }
}

static void write_string(writer *w, jinja_text text) {
    write_ascii(w, "\"");
    for (size_t i = 0; i < text.length; i++) {
        write_char(w, text.chars[i]);
    }
    write_ascii(w, "\"");
}

static void start_line(writer *w) {
    if (w->style->indent != NULL) {
        qm_jinja_spend(w->out.j, w->level);
        write_ascii(w, "\n");
        for (size_t i = 0; i < w->level; i++) {
            qm_jinja_add_text(&w->out, *w->style->indent);
        }
    }
}

static void write_value(writer *w, jinja_value value);

static void write_entry(writer *w, const jinja_value pair[2]) {
    if (!jinja_is_string(pair[0]) && !jinja_is_number(pair[0]) && pair[0].kind != JINJA_NONE) {
        qm_jinja_refuse(w->out.j, pair[0], "a key for JSON");
    }
    const char *quote = jinja_is_string(pair[0]) ? "" : "\"";
    write_ascii(w, quote);
    write_value(w, pair[0]);
    write_ascii(w, quote);
    qm_jinja_add_text(&w->out, w->style->after_key);
    write_value(w, pair[1]);
}

static void write_container(writer *w, jinja_value container) {
    jinja *j = w->out.j;
    const bool is_dict = container.kind == JINJA_DICT;
    const jinja_list *items = is_dict ? qm_jinja_dict_items(j, container).list : container.list;
    if (is_dict && w->style->sorts_keys) {
        items = qm_jinja_sorted(j, items, qm_jinja_items_of(j, container), false).list;
    }
    qm_jinja_enter(j);
    write_ascii(w, is_dict ? "{" : "[");
    w->level++;
    for (size_t i = 0; i < items->count; i++) {
        qm_jinja_add_text(&w->out, i > 0 ? w->style->after_item : (jinja_text){0});
        start_line(w);
        if (is_dict) {
            write_entry(w, items->items[i].list->items);
        } else {
            write_value(w, items->items[i]);
        }
    }
    w->level--;
    if (items->count > 0) {
        start_line(w);
    }
    write_ascii(w, is_dict ? "}" : "]");
    qm_jinja_leave(j);
}

static void write_value(writer *w, jinja_value value) {
    switch (value.kind) {
    case JINJA_NONE:
        write_ascii(w, "null");
        break;
    case JINJA_BOOLEAN:
        write_ascii(w, value.integer ? "true" : "false");
        break;
    case JINJA_INTEGER:
    case JINJA_FLOAT:
        qm_jinja_add_text(&w->out, qm_jinja_to_text(w->out.j, value));
        break;
    case JINJA_STRING:
    case JINJA_SAFE_STRING:
        write_string(w, value.text);
        break;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_DICT:
        write_container(w, value);
        break;
    default:
        qm_jinja_refuse(w->out.j, value, "something that JSON can hold");
    }
}

jinja_text qm_jinja_to_json(jinja *j, jinja_value value, const jinja_json_style *style) {
    writer w = {{j}, style};
    write_value(&w, value);
    return jinja_built(&w.out);
}
