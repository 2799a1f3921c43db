/* The global functions, and the methods of dicts and lists. */
#include "model/jinja/runtime.h"

#include <time.h>

static jinja_value raise_exception(const jinja_call *call) {
    qm_jinja_fail(call->j, QM_ERR_ARGUMENT, "%s",
                  qm_jinja_shown(call->j, qm_jinja_to_text(call->j, call->at[0])));
}

static jinja_value strftime_now(const jinja_call *call) {
    const char *format = qm_jinja_shown(call->j, qm_jinja_text_of(call->j, call->at[0]));
    const time_t now = time(NULL);
    struct tm local;
    char text[256];
    qm_jinja_spend(call->j, 1000);
    localtime_r(&now, &local);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    const size_t length = strftime_l(text, sizeof text, format, &local, qm_jinja_unicode(call->j));
#pragma GCC diagnostic pop
    if (length == 0 && format[0] != '\0') {
        JINJA_ERROR(call->j, "the date is too long");
    }
    return jinja_string(qm_jinja_decode(call->j, (qm_string){text, length}, JINJA_DATA));
}

static void add_entries(jinja *j, jinja_list *entries, const jinja_list *more) {
    for (size_t i = 0; i < more->count; i += 2) {
        qm_jinja_set_entry(j, entries, more->items[i], more->items[i + 1]);
    }
}

/* A dict or a namespace, from other dicts and from keywords. */
static jinja_value make_entries(const jinja_call *call) {
    const jinja_list *positional = &call->arguments->positional;
    const jinja_value made = qm_jinja_container(call->j, (jinja_kind)call->variant);
    for (size_t i = 0; i < positional->count; i++) {
        if (positional->items[i].kind != JINJA_DICT) {
            qm_jinja_refuse(call->j, positional->items[i], "a dict");
        }
        add_entries(call->j, made.list, positional->items[i].list);
    }
    add_entries(call->j, made.list, &call->arguments->keywords);
    return made;
}

/* The limit is that of Jinja's sandbox. */
static jinja_value range(const jinja_call *call) {
    enum { MOST_ITEMS = 100000 };
    jinja *j = call->j;
    const bool has_start = call->at[1].kind != JINJA_ABSENT;
    const int64_t end = qm_jinja_integer_of(j, call->at[has_start]);
    const int64_t step = call->at[2].kind != JINJA_ABSENT ? qm_jinja_integer_of(j, call->at[2]) : 1;
    const jinja_value numbers = qm_jinja_container(j, JINJA_VIEW);
    for (int64_t at = has_start ? qm_jinja_integer_of(j, call->at[0]) : 0;
         step < 0 ? at > end : at < end;) {
        qm_jinja_append(j, numbers.list, jinja_integer(at));
        if (numbers.list->count > MOST_ITEMS || __builtin_add_overflow(at, step, &at)) {
            JINJA_ERROR(j, "a range has at most %d items", MOST_ITEMS);
        }
    }
    return numbers;
}

const jinja_builtin qm_jinja_functions[] = {
    {"raise_exception", raise_exception, {"message"}},   {"strftime_now", strftime_now, {"format"}},
    {"namespace", make_entries, {"*"}, JINJA_NAMESPACE}, {"dict", make_entries, {"*"}, JINJA_DICT},
    {"range", range, {"start", "stop", "step"}},         {NULL},
};

static jinja_value get(const jinja_call *call) {
    const jinja_value *entry = qm_jinja_entry(call->j, call->self.list, call->at[0]);
    if (entry != NULL) {
        return *entry;
    }
    return call->at[1].kind != JINJA_ABSENT ? call->at[1] : jinja_none;
}

static jinja_value items(const jinja_call *call) {
    return qm_jinja_dict_items(call->j, call->self);
}

static jinja_value keys_or_values(const jinja_call *call) {
    const jinja_value view = qm_jinja_container(call->j, JINJA_VIEW);
    for (size_t i = (size_t)call->variant; i < call->self.list->count; i += 2) {
        qm_jinja_append(call->j, view.list, call->self.list->items[i]);
    }
    return view;
}

const jinja_builtin qm_jinja_dict_methods[] = {
    {"get", get, {"key", "default"}},
    {"items", items},
    {"keys", keys_or_values, .variant = 0},
    {"values", keys_or_values, .variant = 1},
    {NULL},
};

static jinja_value append(const jinja_call *call) {
    if (call->at[0].kind == JINJA_ABSENT) {
        qm_jinja_refuse(call->j, call->at[0], "an item");
    }
    qm_jinja_append(call->j, call->self.list, call->at[0]);
    return jinja_none;
}

static jinja_value pop(const jinja_call *call) {
    jinja_list *list = call->self.list;
    const int64_t index =
        call->at[0].kind != JINJA_ABSENT ? qm_jinja_integer_of(call->j, call->at[0]) : -1;
    size_t at = (size_t)index + (index < 0 ? list->count : 0);
    if (at >= list->count) {
        JINJA_ERROR(call->j, "the list has no such item to pop");
    }
    const jinja_value popped = list->items[at];
    qm_jinja_spend(call->j, list->count - at);
    for (list->count--; at < list->count; at++) {
        list->items[at] = list->items[at + 1];
    }
    return popped;
}

/* transformers forbids these, but templates that were written for llama.cpp use them. */
const jinja_builtin qm_jinja_list_methods[] = {
    {"append", append, {"item"}},
    {"pop", pop, {"index"}},
    {NULL},
};
