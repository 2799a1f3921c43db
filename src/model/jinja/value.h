/* The values of a template, which behave as Python's do. */
#ifndef QM_MODEL_JINJA_VALUE_H
#define QM_MODEL_JINJA_VALUE_H

#include "model/jinja/text.h"

#include <jansson.h>

typedef enum jinja_kind {
    JINJA_ABSENT, /* an argument that was not given */
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOLEAN,
    JINJA_INTEGER,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_SAFE_STRING, /* what is added to it is escaped for HTML */
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_VIEW,      /* a range, or the keys, values or items of a dict */
    JINJA_GENERATOR, /* true even when it is empty */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_FUNCTION,
} jinja_kind;

typedef struct jinja_list jinja_list;
typedef struct jinja_function jinja_function;

typedef struct jinja_value {
    jinja_kind kind;
    union {
        int64_t integer; /* also of a boolean */
        double real;
        jinja_text text;  /* of an undefined value, the name that was looked for */
        jinja_list *list; /* a dict's or a namespace's has keys and values in turn */
        struct {
            const jinja_list *items;
            size_t index;
        } loop;
        const jinja_function *function;
    };
} jinja_value;

struct jinja_list {
    jinja_value *items;
    size_t count;
    size_t room;
};

static const jinja_value jinja_none = {JINJA_NONE};

static inline jinja_value jinja_undefined(jinja_text name) {
    return (jinja_value){JINJA_UNDEFINED, .text = name};
}

static inline jinja_value jinja_boolean(bool truth) {
    return (jinja_value){JINJA_BOOLEAN, .integer = truth};
}

static inline jinja_value jinja_integer(int64_t integer) {
    return (jinja_value){JINJA_INTEGER, .integer = integer};
}

static inline jinja_value jinja_float(double real) {
    return (jinja_value){JINJA_FLOAT, .real = real};
}

static inline jinja_value jinja_string(jinja_text text) {
    return (jinja_value){JINJA_STRING, .text = text};
}

static inline bool jinja_is_whole(jinja_value value) {
    return value.kind == JINJA_BOOLEAN || value.kind == JINJA_INTEGER;
}

static inline bool jinja_is_number(jinja_value value) {
    return jinja_is_whole(value) || value.kind == JINJA_FLOAT;
}

static inline bool jinja_is_string(jinja_value value) {
    return value.kind == JINJA_STRING || value.kind == JINJA_SAFE_STRING;
}

static inline bool jinja_has_items(jinja_value value) {
    return value.kind >= JINJA_LIST && value.kind <= JINJA_GENERATOR;
}

/* Neither absent nor none. */
static inline bool jinja_is_given(jinja_value value) {
    return value.kind != JINJA_ABSENT && value.kind != JINJA_NONE;
}

/* An empty list, dict or the like. */
jinja_value qm_jinja_container(jinja *j, jinja_kind kind);
void qm_jinja_append(jinja *j, jinja_list *list, jinja_value item);

/* For the list of a dict or a namespace. NULL if it lacks the key. */
jinja_value *qm_jinja_entry(jinja *j, const jinja_list *entries, jinja_value key);
void qm_jinja_set_entry(jinja *j, jinja_list *entries, jinja_value key, jinja_value value);
jinja_value qm_jinja_dict_items(jinja *j, jinja_value dict);

/* Fails with "WANTED is needed, not a list", or with the name that is undefined. */
_Noreturn void qm_jinja_refuse(jinja *j, jinja_value value, const char *wanted);

/* These refuse a value of another kind. */
jinja_text qm_jinja_text_of(jinja *j, jinja_value value);
int64_t qm_jinja_integer_of(jinja *j, jinja_value value);
double qm_jinja_real_of(jinja *j, jinja_value value);
size_t qm_jinja_length(jinja *j, jinja_value value);

/* What a loop over the value goes through. */
const jinja_list *qm_jinja_items_of(jinja *j, jinja_value value);

bool qm_jinja_is_true(jinja_value value);
bool qm_jinja_equal(jinja *j, jinja_value a, jinja_value b);
int qm_jinja_compare(jinja *j, jinja_value a, jinja_value b);
bool qm_jinja_contains(jinja *j, jinja_value container, jinja_value item);

/* In print.c: Python's str(), and the same made safe for HTML. */
jinja_text qm_jinja_to_text(jinja *j, jinja_value value);
jinja_text qm_jinja_escaped(jinja *j, jinja_value value);

/* In json.c. */

typedef struct jinja_json_style {
    bool ascii_only;
    bool sorts_keys;
    const jinja_text *indent; /* NULL for one line */
    jinja_text after_item;
    jinja_text after_key;
} jinja_json_style;

jinja_text qm_jinja_to_json(jinja *j, jinja_value value, const jinja_json_style *style);
jinja_value qm_jinja_from_json(jinja *j, json_t *json, jinja_char mark);

/* In sort.c. It keeps the order of items whose keys are equal. */
jinja_value qm_jinja_sorted(jinja *j, const jinja_list *items, const jinja_list *keys,
                            bool reversed);

#endif
