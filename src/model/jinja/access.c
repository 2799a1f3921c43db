/* Attributes, subscripts and slices. x.name tries Python's attributes first, and then items;
 * x[name] goes the other way. So d['items'] is a method if the dict lacks that key, and templates
 * meet it. */
#include "model/jinja/runtime.h"

static const jinja_value absent = {JINJA_ABSENT};

static jinja_value neighbour(jinja_value loop, size_t index, jinja_text name) {
    return index < loop.loop.items->count ? loop.loop.items->items[index] : jinja_undefined(name);
}

static jinja_value loop_attribute(jinja *j, jinja_value loop, jinja_text name) {
    const int64_t index = (int64_t)loop.loop.index;
    const int64_t count = (int64_t)loop.loop.items->count;
    const struct {
        const char *name;
        jinja_value value;
    } attributes[] = {
        {"first", jinja_boolean(index == 0)},
        {"last", jinja_boolean(index + 1 == count)},
        {"index0", jinja_integer(index)},
        {"index", jinja_integer(index + 1)},
        {"revindex0", jinja_integer(count - index - 1)},
        {"revindex", jinja_integer(count - index)},
        {"length", jinja_integer(count)},
        {"depth0", jinja_integer(0)},
        {"depth", jinja_integer(1)},
        {"previtem", neighbour(loop, loop.loop.index - 1, name)},
        {"nextitem", neighbour(loop, loop.loop.index + 1, name)},
    };
    qm_jinja_spend(j, QM_COUNT(attributes));
    for (size_t i = 0; i < QM_COUNT(attributes); i++) {
        if (qm_jinja_text_is(name, attributes[i].name)) {
            return attributes[i].value;
        }
    }
    return absent;
}

static jinja_value entry_of(jinja *j, jinja_value object, jinja_value key) {
    const jinja_value *entry = qm_jinja_entry(j, object.list, key);
    return entry ? *entry : absent;
}

static jinja_value method_of(jinja *j, const jinja_builtin *methods, jinja_value object,
                             jinja_text name) {
    const jinja_builtin *method = qm_jinja_find_builtin(j, methods, name);
    return method ? qm_jinja_bind(j, method, object) : absent;
}

static jinja_value python_attribute(jinja *j, jinja_value object, jinja_value name) {
    switch (jinja_is_string(name) ? object.kind : JINJA_NONE) {
    case JINJA_STRING:
    case JINJA_SAFE_STRING:
        return method_of(j, qm_jinja_string_methods, object, name.text);
    case JINJA_LIST:
        return method_of(j, qm_jinja_list_methods, object, name.text);
    case JINJA_DICT:
        return method_of(j, qm_jinja_dict_methods, object, name.text);
    case JINJA_NAMESPACE:
        return entry_of(j, object, name);
    case JINJA_LOOP:
        return loop_attribute(j, object, name.text);
    default:
        return absent;
    }
}

static bool is_sequence(jinja_value value) {
    return jinja_is_string(value) || (jinja_has_items(value) && value.kind != JINJA_GENERATOR);
}

static jinja_value python_item(jinja *j, jinja_value object, jinja_value key) {
    if (object.kind == JINJA_DICT) {
        return entry_of(j, object, key);
    }
    if (!is_sequence(object) || !jinja_is_whole(key)) {
        return absent;
    }
    const size_t length = qm_jinja_length(j, object);
    const size_t at = (size_t)key.integer + (key.integer < 0 ? length : 0);
    if (at >= length) {
        return absent;
    }
    return jinja_is_string(object) ? jinja_string(jinja_slice(object.text, at, at + 1))
                                   : object.list->items[at];
}

typedef jinja_value (*lookup)(jinja *j, jinja_value object, jinja_value key);

static jinja_value look_up(jinja *j, jinja_value object, jinja_value key, lookup first,
                           lookup second) {
    if (object.kind == JINJA_UNDEFINED) {
        qm_jinja_refuse(j, object, "a value");
    }
    jinja_value found = first(j, object, key);
    found = found.kind != JINJA_ABSENT ? found : second(j, object, key);
    if (found.kind != JINJA_ABSENT) {
        return found;
    }
    return jinja_undefined(jinja_is_string(key) ? key.text : qm_jinja_ascii(j, "that item"));
}

jinja_value qm_jinja_attribute(jinja *j, jinja_value object, jinja_value name) {
    return look_up(j, object, name, python_attribute, python_item);
}

jinja_value qm_jinja_subscript(jinja *j, jinja_value object, jinja_value key) {
    return look_up(j, object, key, python_item, python_attribute);
}

/* A bound as an index from -1 or 0, as the direction needs, up to one past the last. */
static int64_t bound_of(jinja *j, jinja_value bound, int64_t length, bool backwards, bool is_end) {
    const int64_t least = backwards ? -1 : 0;
    const int64_t most = length + least;
    if (!jinja_is_given(bound)) {
        return backwards == is_end ? least : most;
    }
    const int64_t given = qm_jinja_integer_of(j, bound);
    const int64_t index = given < 0 ? given + length : given;
    if (index < least) {
        return least;
    }
    return index > most ? most : index;
}

jinja_value qm_jinja_take_slice(jinja *j, jinja_value object, const jinja_value bounds[3]) {
    if (!is_sequence(object)) {
        qm_jinja_refuse(j, object, "a string or a list");
    }
    const int64_t length = (int64_t)qm_jinja_length(j, object);
    const int64_t step = jinja_is_given(bounds[2]) ? qm_jinja_integer_of(j, bounds[2]) : 1;
    if (step == 0 || step > INT32_MAX || step < -INT32_MAX) {
        JINJA_ERROR(j, "a slice cannot have this step");
    }
    const int64_t first = bound_of(j, bounds[0], length, step < 0, false);
    const int64_t end = bound_of(j, bounds[1], length, step < 0, true);
    if (jinja_is_string(object) && step == 1) {
        object.text = jinja_slice(object.text, (size_t)first, (size_t)end);
        return object;
    }
    jinja_builder text = {j};
    const jinja_value items = qm_jinja_container(j, object.kind);
    for (int64_t at = first; step > 0 ? at < end : at > end; at += step) {
        if (jinja_is_string(object)) {
            qm_jinja_add_char(&text, object.text.chars[at]);
        } else {
            qm_jinja_append(j, items.list, object.list->items[at]);
        }
    }
    return jinja_is_string(object) ? jinja_string(jinja_built(&text)) : items;
}
