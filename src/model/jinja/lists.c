/* The filters that go through items. */
#include "model/jinja/runtime.h"

static const jinja_list *items_of(const jinja_call *call) {
    const jinja_list *items = qm_jinja_items_of(call->j, call->self);
    qm_jinja_spend(call->j, items->count);
    return items;
}

/* Follows a path such as "function.name". Without one, it gives the item itself. */
static jinja_value follow(jinja *j, jinja_value item, jinja_value path) {
    if (!jinja_is_string(path)) {
        return jinja_is_given(path) ? qm_jinja_subscript(j, item, path) : item;
    }
    for (size_t first = 0, end = 0; first <= path.text.length; first = end + 1) {
        end = qm_min(qm_jinja_find(j, path.text, (jinja_text){&(jinja_char){'.'}, 1}, first),
                     path.text.length);
        jinja_value key = jinja_string(jinja_slice(path.text, first, end));
        if (end > first && jinja_code(key.text.chars[0]) - '0' < 10) {
            key = qm_jinja_apply_filter(j, qm_jinja_ascii(j, "int"), key, &(jinja_arguments){0});
        }
        item = qm_jinja_subscript(j, item, key);
    }
    return item;
}

/* What items are ordered or told apart by. */
static const jinja_list *keys_of(jinja *j, const jinja_list *items, jinja_value path,
                                 jinja_value case_sensitive) {
    jinja_list *keys = qm_jinja_container(j, JINJA_LIST).list;
    for (size_t i = 0; i < items->count; i++) {
        const jinja_value key = follow(j, items->items[i], path);
        const bool is_folded = jinja_is_string(key) && !qm_jinja_is_true(case_sensitive);
        qm_jinja_append(j, keys, is_folded ? jinja_string(qm_jinja_lowered(j, key.text)) : key);
    }
    return keys;
}

static jinja_value length(const jinja_call *call) {
    return jinja_integer((int64_t)qm_jinja_length(call->j, call->self));
}

static jinja_value list(const jinja_call *call) {
    const jinja_list *items = items_of(call);
    const jinja_value copy = qm_jinja_container(call->j, JINJA_LIST);
    for (size_t i = 0; i < items->count; i++) {
        qm_jinja_append(call->j, copy.list, items->items[i]);
    }
    return copy;
}

static jinja_value at_index(const jinja_call *call) {
    return qm_jinja_subscript(call->j, list(call), jinja_integer(call->variant));
}

static jinja_value reverse(const jinja_call *call) {
    const bool is_string = jinja_is_string(call->self);
    const jinja_value bounds[3] = {jinja_none, jinja_none, jinja_integer(-1)};
    jinja_value reversed =
        qm_jinja_take_slice(call->j, is_string ? call->self : list(call), bounds);
    if (!is_string && call->self.kind != JINJA_GENERATOR) {
        reversed.kind = JINJA_GENERATOR;
    }
    return reversed;
}

static jinja_value items(const jinja_call *call) {
    jinja_value pairs = call->self.kind == JINJA_UNDEFINED
                            ? qm_jinja_container(call->j, JINJA_LIST)
                            : qm_jinja_dict_items(call->j, call->self);
    pairs.kind = JINJA_GENERATOR;
    return pairs;
}

static jinja_value join(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_list *parts = items_of(call);
    jinja_builder b = {j};
    for (size_t i = 0; i < parts->count; i++) {
        if (i > 0 && call->at[0].kind != JINJA_ABSENT) {
            qm_jinja_add_text(&b, qm_jinja_to_text(j, call->at[0]));
        }
        qm_jinja_add_text(&b, qm_jinja_to_text(j, follow(j, parts->items[i], call->at[1])));
    }
    return jinja_string(jinja_built(&b));
}

static jinja_value sort(const jinja_call *call) {
    const jinja_list *all = items_of(call);
    return qm_jinja_sorted(call->j, all, keys_of(call->j, all, call->at[2], call->at[1]),
                           qm_jinja_is_true(call->at[0]));
}

static jinja_value sort_dict(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_list *pairs = qm_jinja_dict_items(j, call->self).list;
    const bool by_value =
        jinja_is_given(call->at[1]) && qm_jinja_text_is(qm_jinja_text_of(j, call->at[1]), "value");
    return qm_jinja_sorted(j, pairs, keys_of(j, pairs, jinja_integer(by_value), call->at[0]),
                           qm_jinja_is_true(call->at[2]));
}

static jinja_value extreme(const jinja_call *call) {
    const jinja_list *all = items_of(call);
    const jinja_list *keys = keys_of(call->j, all, call->at[1], call->at[0]);
    return qm_jinja_subscript(call->j, qm_jinja_sorted(call->j, all, keys, call->variant),
                              jinja_integer(0));
}

static jinja_value unique(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_list *all = items_of(call);
    const jinja_list *keys = keys_of(j, all, call->at[1], call->at[0]);
    const jinja_value seen = qm_jinja_container(j, JINJA_LIST);
    const jinja_value kept = qm_jinja_container(j, JINJA_GENERATOR);
    for (size_t i = 0; i < all->count; i++) {
        if (!qm_jinja_contains(j, seen, keys->items[i])) {
            qm_jinja_append(j, seen.list, keys->items[i]);
            qm_jinja_append(j, kept.list, all->items[i]);
        }
    }
    return kept;
}

static jinja_value sum(const jinja_call *call) {
    jinja *j = call->j;
    const jinja_list *terms = items_of(call);
    jinja_value total = call->at[1].kind != JINJA_ABSENT ? call->at[1] : jinja_integer(0);
    for (size_t i = 0; i < terms->count; i++) {
        total = qm_jinja_operate(j, qm_jinja_ascii(j, "+"), total,
                                 follow(j, terms->items[i], call->at[0]));
    }
    return total;
}

/* Takes the first of the positional arguments, which is absent if there is none. */
static jinja_value take_first(jinja_arguments *arguments) {
    jinja_list *positional = &arguments->positional;
    if (positional->count == 0) {
        return (jinja_value){JINJA_ABSENT};
    }
    positional->count--;
    return *positional->items++;
}

/* For these filters, anything false has no items. */
static const jinja_list *items_if_true(const jinja_call *call) {
    return qm_jinja_is_true(call->self) ? items_of(call)
                                        : qm_jinja_container(call->j, JINJA_LIST).list;
}

static jinja_value map_attribute(const jinja_call *call) {
    const jinja_list *all = items_if_true(call);
    const jinja_value mapped = qm_jinja_container(call->j, JINJA_GENERATOR);
    for (size_t i = 0; i < all->count; i++) {
        const jinja_value found = follow(call->j, all->items[i], call->at[0]);
        const bool is_replaced = found.kind == JINJA_UNDEFINED && jinja_is_given(call->at[1]);
        qm_jinja_append(call->j, mapped.list, is_replaced ? call->at[1] : found);
    }
    return mapped;
}

static jinja_value map(const jinja_call *call) {
    static const jinja_builtin by_attribute = {"map", map_attribute, {"attribute", "default"}};
    jinja *j = call->j;
    jinja_arguments rest = *call->arguments;
    const jinja_value filter = take_first(&rest);
    if (filter.kind == JINJA_ABSENT) {
        return qm_jinja_call_builtin(j, &by_attribute, call->self, &rest);
    }
    const jinja_list *all = items_if_true(call);
    const jinja_value mapped = qm_jinja_container(j, JINJA_GENERATOR);
    for (size_t i = 0; i < all->count; i++) {
        qm_jinja_append(
            j, mapped.list,
            qm_jinja_apply_filter(j, qm_jinja_text_of(j, filter), all->items[i], &rest));
    }
    return mapped;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static jinja_value select_items(const jinja_call *call) {
    jinja *j = call->j;
    jinja_arguments rest = *call->arguments;
    const jinja_value path = call->variant & BY_ATTRIBUTE ? take_first(&rest) : jinja_none;
    const jinja_value test = take_first(&rest);
    const jinja_list *all = items_if_true(call);
    const jinja_value kept = qm_jinja_container(j, JINJA_GENERATOR);
    for (size_t i = 0; i < all->count; i++) {
        const jinja_value tested = follow(j, all->items[i], path);
        const bool passes = test.kind == JINJA_ABSENT
                                ? qm_jinja_is_true(tested)
                                : qm_jinja_apply_test(j, qm_jinja_text_of(j, test), tested, &rest);
        if (passes != (call->variant & REJECTS)) {
            qm_jinja_append(j, kept.list, all->items[i]);
        }
    }
    return kept;
}

const jinja_builtin qm_jinja_list_filters[] = {
    {"length", length},
    {"count", length},
    {"list", list},
    {"items", items},
    {"first", at_index, .variant = 0},
    {"last", at_index, .variant = -1},
    {"reverse", reverse},
    {"join", join, {"d", "attribute"}},
    {"map", map, {"*"}},
    {"select", select_items, {"*"}},
    {"reject", select_items, {"*"}, REJECTS},
    {"selectattr", select_items, {"*"}, BY_ATTRIBUTE},
    {"rejectattr", select_items, {"*"}, BY_ATTRIBUTE | REJECTS},
    {"sort", sort, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", sort_dict, {"case_sensitive", "by", "reverse"}},
    {"unique", unique, {"case_sensitive", "attribute"}},
    {"min", extreme, {"case_sensitive", "attribute"}, false},
    {"max", extreme, {"case_sensitive", "attribute"}, true},
    {"sum", sum, {"attribute", "start"}},
    {NULL},
};
