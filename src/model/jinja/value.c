#include "model/jinja/value.h"

jinja_value qm_jinja_container(jinja *j, jinja_kind kind) {
    return (jinja_value){kind, .list = qm_jinja_allocate(j, 1, sizeof(jinja_list))};
}

void qm_jinja_append(jinja *j, jinja_list *list, jinja_value item) {
    list->items = qm_jinja_grow(j, list->items, &list->room, list->count + 1, sizeof item);
    list->items[list->count++] = item;
}

static jinja_value pair_of(jinja *j, jinja_value first, jinja_value second) {
    const jinja_value pair = qm_jinja_container(j, JINJA_TUPLE);
    qm_jinja_append(j, pair.list, first);
    qm_jinja_append(j, pair.list, second);
    return pair;
}

jinja_value *qm_jinja_entry(jinja *j, const jinja_list *entries, jinja_value key) {
    for (size_t i = 0; i < entries->count; i += 2) {
        if (qm_jinja_equal(j, entries->items[i], key)) {
            return &entries->items[i + 1];
        }
    }
    return NULL;
}

void qm_jinja_set_entry(jinja *j, jinja_list *entries, jinja_value key, jinja_value value) {
    jinja_value *entry = qm_jinja_entry(j, entries, key);
    if (entry != NULL) {
        *entry = value;
    } else {
        qm_jinja_append(j, entries, key);
        qm_jinja_append(j, entries, value);
    }
}

jinja_value qm_jinja_dict_items(jinja *j, jinja_value dict) {
    if (dict.kind != JINJA_DICT) {
        qm_jinja_refuse(j, dict, "a dict");
    }
    const jinja_value items = qm_jinja_container(j, JINJA_VIEW);
    for (size_t i = 0; i < dict.list->count; i += 2) {
        qm_jinja_append(j, items.list, pair_of(j, dict.list->items[i], dict.list->items[i + 1]));
    }
    return items;
}

void qm_jinja_refuse(jinja *j, jinja_value value, const char *wanted) {
    static const char *const names[] = {
        [JINJA_ABSENT] = "nothing",        [JINJA_NONE] = "none",
        [JINJA_BOOLEAN] = "a boolean",     [JINJA_INTEGER] = "an integer",
        [JINJA_FLOAT] = "a float",         [JINJA_STRING] = "a string",
        [JINJA_SAFE_STRING] = "a string",  [JINJA_LIST] = "a list",
        [JINJA_TUPLE] = "a tuple",         [JINJA_VIEW] = "a range or a view",
        [JINJA_GENERATOR] = "a generator", [JINJA_DICT] = "a dict",
        [JINJA_NAMESPACE] = "a namespace", [JINJA_LOOP] = "a loop",
        [JINJA_FUNCTION] = "a function",
    };
    if (value.kind == JINJA_UNDEFINED) {
        JINJA_ERROR(j, "'%s' is undefined", qm_jinja_shown(j, value.text));
    }
    JINJA_ERROR(j, "%s is needed, not %s", wanted, names[value.kind]);
}

jinja_text qm_jinja_text_of(jinja *j, jinja_value value) {
    if (!jinja_is_string(value)) {
        qm_jinja_refuse(j, value, "a string");
    }
    return value.text;
}

int64_t qm_jinja_integer_of(jinja *j, jinja_value value) {
    if (!jinja_is_whole(value)) {
        qm_jinja_refuse(j, value, "an integer");
    }
    return value.integer;
}

double qm_jinja_real_of(jinja *j, jinja_value value) {
    if (!jinja_is_number(value)) {
        qm_jinja_refuse(j, value, "a number");
    }
    return value.kind == JINJA_FLOAT ? value.real : (double)value.integer;
}

size_t qm_jinja_length(jinja *j, jinja_value value) {
    if (jinja_is_string(value)) {
        return value.text.length;
    }
    if (value.kind == JINJA_LOOP) {
        return value.loop.items->count;
    }
    return value.kind == JINJA_DICT ? value.list->count / 2 : qm_jinja_items_of(j, value)->count;
}

const jinja_list *qm_jinja_items_of(jinja *j, jinja_value value) {
    if (jinja_has_items(value)) {
        return value.list;
    }
    jinja_list *items = qm_jinja_allocate(j, 1, sizeof *items);
    if (jinja_is_string(value)) {
        for (size_t i = 0; i < value.text.length; i++) {
            qm_jinja_append(j, items, jinja_string(jinja_slice(value.text, i, i + 1)));
        }
    } else if (value.kind == JINJA_DICT) {
        for (size_t i = 0; i < value.list->count; i += 2) {
            qm_jinja_append(j, items, value.list->items[i]);
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        qm_jinja_refuse(j, value, "something with items");
    }
    return items;
}

bool qm_jinja_is_true(jinja_value value) {
    switch (value.kind) {
    case JINJA_ABSENT:
    case JINJA_UNDEFINED:
    case JINJA_NONE:
        return false;
    case JINJA_BOOLEAN:
    case JINJA_INTEGER:
        return value.integer != 0;
    case JINJA_FLOAT:
        return value.real != 0;
    case JINJA_STRING:
    case JINJA_SAFE_STRING:
        return value.text.length > 0;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_VIEW:
    case JINJA_DICT:
        return value.list->count > 0;
    default:
        return true;
    }
}

static size_t first_difference(jinja *j, const jinja_list *a, const jinja_list *b) {
    size_t i = 0;
    while (i < a->count && i < b->count && qm_jinja_equal(j, a->items[i], b->items[i])) {
        i++;
    }
    return i;
}

static bool equal_dicts(jinja *j, const jinja_list *a, const jinja_list *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i += 2) {
        const jinja_value *other = qm_jinja_entry(j, b, a->items[i]);
        equal = other != NULL && qm_jinja_equal(j, a->items[i + 1], *other);
    }
    return equal;
}

static bool equal_of_one_kind(jinja *j, jinja_value a, jinja_value b) {
    switch (a.kind) {
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_VIEW:
        return a.list->count == b.list->count &&
               first_difference(j, a.list, b.list) == a.list->count;
    case JINJA_DICT:
        return equal_dicts(j, a.list, b.list);
    case JINJA_GENERATOR:
    case JINJA_NAMESPACE:
        return a.list == b.list;
    case JINJA_LOOP:
        return a.loop.items == b.loop.items;
    case JINJA_FUNCTION:
        return a.function == b.function;
    default:
        return true;
    }
}

bool qm_jinja_equal(jinja *j, jinja_value a, jinja_value b) {
    qm_jinja_spend(j, 1);
    if (jinja_is_string(a) && jinja_is_string(b)) {
        return a.text.length == b.text.length && qm_jinja_compare_texts(j, a.text, b.text) == 0;
    }
    if (jinja_is_number(a) && jinja_is_number(b)) {
        return qm_jinja_compare(j, a, b) == 0;
    }
    qm_jinja_enter(j);
    const bool equal = a.kind == b.kind && equal_of_one_kind(j, a, b);
    qm_jinja_leave(j);
    return equal;
}

static int compare_lists(jinja *j, const jinja_list *a, const jinja_list *b) {
    const size_t i = first_difference(j, a, b);
    if (i == a->count || i == b->count) {
        return (a->count > b->count) - (a->count < b->count);
    }
    qm_jinja_enter(j);
    const int order = qm_jinja_compare(j, a->items[i], b->items[i]);
    qm_jinja_leave(j);
    return order;
}

int qm_jinja_compare(jinja *j, jinja_value a, jinja_value b) {
    if (jinja_is_string(a)) {
        return qm_jinja_compare_texts(j, a.text, qm_jinja_text_of(j, b));
    }
    if (a.kind == b.kind && (a.kind == JINJA_LIST || a.kind == JINJA_TUPLE)) {
        return compare_lists(j, a.list, b.list);
    }
    if (jinja_is_whole(a) && jinja_is_whole(b)) {
        return (a.integer > b.integer) - (a.integer < b.integer);
    }
    const double left = qm_jinja_real_of(j, a);
    const double right = qm_jinja_real_of(j, b);
    return (left > right) - (left < right);
}

bool qm_jinja_contains(jinja *j, jinja_value container, jinja_value item) {
    if (jinja_is_string(container)) {
        return qm_jinja_find(j, container.text, qm_jinja_text_of(j, item), 0) != SIZE_MAX;
    }
    if (container.kind == JINJA_DICT) {
        return qm_jinja_entry(j, container.list, item) != NULL;
    }
    const jinja_list *items = qm_jinja_items_of(j, container);
    for (size_t i = 0; i < items->count; i++) {
        if (qm_jinja_equal(j, items->items[i], item)) {
            return true;
        }
    }
    return false;
}
