/* What follows "is". */
#include "model/jinja/runtime.h"

/* Sets of kinds. An undefined value has a length and can be called, if only to fail. */
enum {
    UNDEFINED = 1 << JINJA_UNDEFINED,
    STRINGS = 1 << JINJA_STRING | 1 << JINJA_SAFE_STRING,
    NUMBERS = 1 << JINJA_BOOLEAN | 1 << JINJA_INTEGER | 1 << JINJA_FLOAT,
    SEQUENCES = UNDEFINED | STRINGS | 1 << JINJA_LIST | 1 << JINJA_TUPLE | 1 << JINJA_DICT,
    ITERABLES = SEQUENCES | 1 << JINJA_VIEW | 1 << JINJA_GENERATOR | 1 << JINJA_LOOP,
};

static jinja_value is_of_kinds(const jinja_call *call) {
    return jinja_boolean(call->variant & 1 << call->self.kind);
}

static jinja_value is_boolean(const jinja_call *call) {
    return jinja_boolean(call->self.kind == JINJA_BOOLEAN && call->self.integer == call->variant);
}

static jinja_value other_of(const jinja_call *call) {
    if (call->at[0].kind == JINJA_ABSENT) {
        qm_jinja_refuse(call->j, call->at[0], "an argument");
    }
    return call->at[0];
}

static jinja_value has_remainder(const jinja_call *call, jinja_value divisor, int64_t remainder) {
    const jinja_value rest =
        qm_jinja_operate(call->j, qm_jinja_ascii(call->j, "%"), call->self, divisor);
    return jinja_boolean(qm_jinja_equal(call->j, rest, jinja_integer(remainder)));
}

static jinja_value has_parity(const jinja_call *call) {
    return has_remainder(call, jinja_integer(2), call->variant);
}

static jinja_value is_divisible(const jinja_call *call) {
    return has_remainder(call, other_of(call), 0);
}

enum { EQUAL, UNEQUAL, LESS, AT_MOST, GREATER, AT_LEAST, INSIDE };

static jinja_value compares(const jinja_call *call) {
    static const char *const signs[] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    return qm_jinja_operate(call->j, qm_jinja_ascii(call->j, signs[call->variant]), call->self,
                            other_of(call));
}

/* Only for these is Python's identity the same as equality. */
static jinja_value is_same(const jinja_call *call) {
    const jinja_value other = other_of(call);
    if (other.kind != JINJA_NONE && other.kind != JINJA_BOOLEAN) {
        qm_jinja_refuse(call->j, other, "true, false or none");
    }
    return jinja_boolean(call->self.kind == other.kind &&
                         qm_jinja_equal(call->j, call->self, other));
}

const jinja_builtin qm_jinja_tests[] = {
    {"defined", is_of_kinds, .variant = ~UNDEFINED},
    {"undefined", is_of_kinds, .variant = UNDEFINED},
    {"none", is_of_kinds, .variant = 1 << JINJA_NONE},
    {"string", is_of_kinds, .variant = STRINGS},
    {"mapping", is_of_kinds, .variant = 1 << JINJA_DICT},
    {"sequence", is_of_kinds, .variant = SEQUENCES},
    {"iterable", is_of_kinds, .variant = ITERABLES},
    {"boolean", is_of_kinds, .variant = 1 << JINJA_BOOLEAN},
    {"integer", is_of_kinds, .variant = 1 << JINJA_INTEGER},
    {"float", is_of_kinds, .variant = 1 << JINJA_FLOAT},
    {"number", is_of_kinds, .variant = NUMBERS},
    {"callable", is_of_kinds, .variant = UNDEFINED | 1 << JINJA_FUNCTION | 1 << JINJA_LOOP},
    {"true", is_boolean, .variant = true},
    {"false", is_boolean, .variant = false},
    {"odd", has_parity, .variant = 1},
    {"even", has_parity, .variant = 0},
    {"divisibleby", is_divisible, {"num"}},
    {"sameas", is_same, {"other"}},
    {"in", compares, {"seq"}, INSIDE},
    {"==", compares, {"b"}, EQUAL},
    {"eq", compares, {"b"}, EQUAL},
    {"equalto", compares, {"b"}, EQUAL},
    {"!=", compares, {"b"}, UNEQUAL},
    {"ne", compares, {"b"}, UNEQUAL},
    {"<", compares, {"b"}, LESS},
    {"lt", compares, {"b"}, LESS},
    {"<=", compares, {"b"}, AT_MOST},
    {"le", compares, {"b"}, AT_MOST},
    {">", compares, {"b"}, GREATER},
    {"gt", compares, {"b"}, GREATER},
    {">=", compares, {"b"}, AT_LEAST},
    {"ge", compares, {"b"}, AT_LEAST},
    {NULL},
};
