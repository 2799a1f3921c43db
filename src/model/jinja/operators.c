/* Arithmetic, joining and comparisons. Integers have 64 bits, and floats are always finite. */
#include "model/jinja/runtime.h"

#include <math.h>

static jinja_value join_texts(jinja *j, jinja_kind kind, jinja_text left, jinja_text right) {
    jinja_builder b = {j};
    qm_jinja_reserve(&b, left.length + right.length);
    qm_jinja_add_text(&b, left);
    qm_jinja_add_text(&b, right);
    return (jinja_value){kind, .text = jinja_built(&b)};
}

static void extend(jinja *j, jinja_list *list, const jinja_list *more) {
    for (size_t i = 0; i < more->count; i++) {
        qm_jinja_append(j, list, more->items[i]);
    }
}

static bool is_list(jinja_value value) {
    return value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static jinja_value concatenate(jinja *j, jinja_value left, jinja_value right) {
    if (jinja_is_string(left)) {
        const jinja_text more = qm_jinja_text_of(j, right);
        return left.kind == JINJA_SAFE_STRING || right.kind == JINJA_SAFE_STRING
                   ? join_texts(j, JINJA_SAFE_STRING, qm_jinja_escaped(j, left),
                                qm_jinja_escaped(j, right))
                   : join_texts(j, JINJA_STRING, left.text, more);
    }
    if (right.kind != left.kind) {
        qm_jinja_refuse(j, right, left.kind == JINJA_LIST ? "a list" : "a tuple");
    }
    const jinja_value both = qm_jinja_container(j, left.kind);
    extend(j, both.list, left.list);
    extend(j, both.list, right.list);
    return both;
}

static jinja_value repeat(jinja *j, jinja_value part, jinja_value times) {
    jinja_builder text = {j};
    const jinja_value items = qm_jinja_container(j, part.kind);
    for (int64_t i = 0; i < qm_jinja_integer_of(j, times); i++) {
        qm_jinja_spend(j, 1);
        if (is_list(part)) {
            extend(j, items.list, part.list);
        } else {
            qm_jinja_add_text(&text, part.text);
        }
    }
    return is_list(part) ? items : (jinja_value){part.kind, .text = jinja_built(&text)};
}

static bool raise_to(jinja *j, int64_t base, int64_t exponent, int64_t *result) {
    bool overflows = false;
    for (*result = 1; exponent > 0 && !overflows; exponent--) {
        qm_jinja_spend(j, 1);
        overflows = __builtin_mul_overflow(*result, base, result);
    }
    return overflows;
}

/* Division rounds down, and a remainder has the divisor's sign. */
static jinja_value integer_arithmetic(jinja *j, jinja_text sign, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflows = false;
    if (qm_jinja_text_is(sign, "+")) {
        overflows = __builtin_add_overflow(a, b, &result);
    } else if (qm_jinja_text_is(sign, "-")) {
        overflows = __builtin_sub_overflow(a, b, &result);
    } else if (qm_jinja_text_is(sign, "*")) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (qm_jinja_text_is(sign, "**")) {
        overflows = raise_to(j, a, b, &result);
    } else if (b == 0) {
        JINJA_ERROR(j, "it divides by zero");
    } else if (a == INT64_MIN) {
        overflows = true;
    } else {
        const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
        result = qm_jinja_text_is(sign, "%") ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    }
    if (overflows) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "an integer needs more than 64 bits");
    }
    return jinja_integer(result);
}

static double float_arithmetic(jinja_text sign, double a, double b) {
    const double truncated = fmod(a, b);
    const double remainder =
        truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
    switch (sign.chars[0]) {
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return sign.length == 1 ? a * b : pow(a, b);
    case '/':
        return sign.length == 1 ? a / b : round((a - remainder) / b);
    default:
        return remainder;
    }
}

static jinja_value arithmetic(jinja *j, jinja_text sign, jinja_value left, jinja_value right) {
    const double a = qm_jinja_real_of(j, left);
    const double b = qm_jinja_real_of(j, right);
    const bool gives_fraction =
        qm_jinja_text_is(sign, "/") || (qm_jinja_text_is(sign, "**") && b < 0);
    if (jinja_is_whole(left) && jinja_is_whole(right) && !gives_fraction) {
        return integer_arithmetic(j, sign, left.integer, right.integer);
    }
    qm_jinja_spend(j, 100);
    const double result = float_arithmetic(sign, a, b);
    if (!isfinite(result)) {
        JINJA_ERROR(j, "a result is not a finite number");
    }
    return jinja_float(result);
}

static bool is_in_order(jinja_text sign, int order) {
    return order == 0 ? sign.length == 2 : (order < 0) == (sign.chars[0] == '<');
}

jinja_value qm_jinja_operate(jinja *j, jinja_text sign, jinja_value left, jinja_value right) {
    const bool left_is_sequence = jinja_is_string(left) || is_list(left);
    const bool right_is_sequence = jinja_is_string(right) || is_list(right);
    switch (sign.chars[0]) {
    case '=':
    case '!':
        return jinja_boolean(qm_jinja_equal(j, left, right) == (sign.chars[0] == '='));
    case '<':
    case '>':
        return jinja_boolean(is_in_order(sign, qm_jinja_compare(j, left, right)));
    case 'i':
        return jinja_boolean(qm_jinja_contains(j, right, left));
    case '~':
        return join_texts(j, JINJA_STRING, qm_jinja_to_text(j, left), qm_jinja_to_text(j, right));
    default:
        break;
    }
    if (qm_jinja_text_is(sign, "+") && left_is_sequence) {
        return concatenate(j, left, right);
    }
    if (qm_jinja_text_is(sign, "*") && (left_is_sequence || right_is_sequence)) {
        return left_is_sequence ? repeat(j, left, right) : repeat(j, right, left);
    }
    return arithmetic(j, sign, left, right);
}
