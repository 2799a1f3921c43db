/* Expressions, by recursive descent, from the tightest rule to the loosest. */
#include "model/jinja/parser.h"

static _Noreturn void unexpected(jinja_parser *p, const char *wanted) {
    p->j->line = p->token->line;
    if (p->token->kind == JINJA_TOKEN_END) {
        JINJA_ERROR(p->j, "expected %s, but the template ends", wanted);
    }
    JINJA_ERROR(p->j, "expected %s, not '%.40s'", wanted,
                qm_jinja_shown(p->j, qm_jinja_to_text(p->j, p->token->value)));
}

bool qm_jinja_take(jinja_parser *p, const char *word) {
    const bool is_next = jinja_token_is(p->token, word);
    p->token += is_next;
    return is_next;
}

void qm_jinja_expect(jinja_parser *p, const char *word) {
    if (!qm_jinja_take(p, word)) {
        unexpected(p, word);
    }
}

jinja_value qm_jinja_expect_name(jinja_parser *p) {
    if (p->token->kind != JINJA_TOKEN_NAME) {
        unexpected(p, "a name");
    }
    return p->token++->value;
}

jinja_node *qm_jinja_new_node(jinja_parser *p, jinja_node_kind kind, jinja_node *first,
                              jinja_node *second) {
    jinja_node *node = qm_jinja_allocate(p->j, 1, sizeof *node);
    p->j->line = p->token->line;
    *node = (jinja_node){kind, p->token->line, .parts = {first, second}};
    return node;
}

static jinja_node *with_value(jinja_node *node, jinja_value value) {
    node->value = value;
    return node;
}

static jinja_node *constant(jinja_parser *p, jinja_value value) {
    return with_value(qm_jinja_new_node(p, JINJA_CONSTANT, NULL, NULL), value);
}

static jinja_node *collection(jinja_parser *p, jinja_kind kind, jinja_node *items) {
    return with_value(qm_jinja_new_node(p, JINJA_COLLECT, items, NULL), (jinja_value){kind});
}

/* items = (item ("," item)* ","?)? close */
static jinja_node *parse_items(jinja_parser *p, jinja_rule item, const char *close) {
    jinja_node *first = NULL;
    for (jinja_node **end = &first; !qm_jinja_take(p, close);) {
        for (*end = item(p); *end != NULL;) {
            end = &(*end)->next;
        }
        if (!jinja_token_is(p->token, close)) {
            qm_jinja_expect(p, ",");
        }
    }
    return first;
}

/* entry = expression ":" expression */
static jinja_node *parse_entry(jinja_parser *p) {
    jinja_node *key = qm_jinja_parse_expression(p);
    qm_jinja_expect(p, ":");
    key->next = qm_jinja_parse_expression(p);
    return key;
}

/* argument = (name "=")? expression */
static jinja_node *parse_argument(jinja_parser *p) {
    if (p->token->kind != JINJA_TOKEN_NAME || !jinja_token_is(p->token + 1, "=")) {
        return qm_jinja_parse_expression(p);
    }
    const jinja_value name = p->token->value;
    p->token += 2;
    return with_value(qm_jinja_new_node(p, JINJA_KEYWORD, qm_jinja_parse_expression(p), NULL),
                      name);
}

jinja_node *qm_jinja_parse_arguments(jinja_parser *p) {
    return parse_items(p, parse_argument, ")");
}

static bool ends_tuple(const jinja_token *token) {
    return jinja_token_is(token, ")") || jinja_token_is(token, "}}") || jinja_token_is(token, "%}");
}

jinja_node *qm_jinja_parse_tuple(jinja_parser *p, jinja_rule item) {
    jinja_node *first = item(p);
    if (!jinja_token_is(p->token, ",")) {
        return first;
    }
    for (jinja_node *last = first; qm_jinja_take(p, ",") && !ends_tuple(p->token);
         last = last->next) {
        last->next = item(p);
    }
    return collection(p, JINJA_TUPLE, first);
}

static jinja_node *parse_name(jinja_parser *p) {
    if (qm_jinja_take(p, "true") || qm_jinja_take(p, "True")) {
        return constant(p, jinja_boolean(true));
    }
    if (qm_jinja_take(p, "false") || qm_jinja_take(p, "False")) {
        return constant(p, jinja_boolean(false));
    }
    if (qm_jinja_take(p, "none") || qm_jinja_take(p, "None")) {
        return constant(p, jinja_none);
    }
    jinja_node *variable = qm_jinja_new_node(p, JINJA_VARIABLE, NULL, NULL);
    return with_value(variable, qm_jinja_expect_name(p));
}

/* primary = name | constant | "[" items "]" | "{" entries "}" | "(" tuple? ")" */
jinja_node *qm_jinja_parse_primary(jinja_parser *p) {
    if (p->token->kind == JINJA_TOKEN_NAME) {
        return parse_name(p);
    }
    if (p->token->kind == JINJA_TOKEN_CONSTANT) {
        return constant(p, p->token++->value);
    }
    if (qm_jinja_take(p, "[")) {
        return collection(p, JINJA_LIST, parse_items(p, qm_jinja_parse_expression, "]"));
    }
    if (qm_jinja_take(p, "{")) {
        return collection(p, JINJA_DICT, parse_items(p, parse_entry, "}"));
    }
    if (!qm_jinja_take(p, "(")) {
        unexpected(p, "a value");
    }
    jinja_node *inner = jinja_token_is(p->token, ")")
                            ? collection(p, JINJA_TUPLE, NULL)
                            : qm_jinja_parse_tuple(p, qm_jinja_parse_expression);
    qm_jinja_expect(p, ")");
    return inner;
}

static jinja_node *parse_bound(jinja_parser *p) {
    const bool is_missing = jinja_token_is(p->token, ":") || jinja_token_is(p->token, "]");
    return is_missing ? NULL : qm_jinja_parse_expression(p);
}

/* subscript = expression "]" | expression? ":" expression? (":" expression?)? "]" */
static jinja_node *parse_subscript(jinja_parser *p, jinja_node *object) {
    jinja_node *node = qm_jinja_new_node(p, JINJA_SUBSCRIPT, object, parse_bound(p));
    for (size_t part = 2; part <= 3 && qm_jinja_take(p, ":"); part++) {
        node->kind = JINJA_SLICE;
        node->parts[part] = parse_bound(p);
    }
    if (node->kind == JINJA_SUBSCRIPT && node->parts[1] == NULL) {
        unexpected(p, "a value");
    }
    qm_jinja_expect(p, "]");
    return node;
}

static jinja_node *parse_attribute(jinja_parser *p, jinja_node *object) {
    if (p->token->kind == JINJA_TOKEN_CONSTANT && p->token->value.kind == JINJA_INTEGER) {
        return qm_jinja_new_node(p, JINJA_SUBSCRIPT, object, qm_jinja_parse_primary(p));
    }
    jinja_node *node = qm_jinja_new_node(p, JINJA_ATTRIBUTE, object, NULL);
    return with_value(node, qm_jinja_expect_name(p));
}

/* postfix = ("." (name | integer) | "[" subscript | "(" arguments)* */
static jinja_node *parse_postfix(jinja_parser *p, jinja_node *node) {
    for (;;) {
        if (qm_jinja_take(p, ".")) {
            node = parse_attribute(p, node);
        } else if (qm_jinja_take(p, "[")) {
            node = parse_subscript(p, node);
        } else if (qm_jinja_take(p, "(")) {
            node = qm_jinja_new_node(p, JINJA_CALL, node, NULL);
            node->parts[1] = qm_jinja_parse_arguments(p);
        } else {
            return node;
        }
    }
}

/* filters = name ("(" arguments)? ("|" filters)? */
jinja_node *qm_jinja_parse_filters(jinja_parser *p, jinja_node *input) {
    do {
        input = qm_jinja_new_node(p, JINJA_FILTER, input, NULL);
        input->value = qm_jinja_expect_name(p);
        input->parts[1] = qm_jinja_take(p, "(") ? qm_jinja_parse_arguments(p) : NULL;
    } while (qm_jinja_take(p, "|"));
    return input;
}

static bool starts_test_argument(const jinja_token *token) {
    if (token->kind == JINJA_TOKEN_NAME) {
        return !jinja_token_is(token, "else") && !jinja_token_is(token, "or") &&
               !jinja_token_is(token, "and");
    }
    return token->kind == JINJA_TOKEN_CONSTANT || jinja_token_is(token, "[") ||
           jinja_token_is(token, "{");
}

/* test = "not"? name ("(" arguments | primary postfix)? */
static jinja_node *parse_test(jinja_parser *p, jinja_node *input) {
    const bool is_negated = qm_jinja_take(p, "not");
    jinja_node *test = qm_jinja_new_node(p, JINJA_TEST, input, NULL);
    test->value = qm_jinja_expect_name(p);
    if (qm_jinja_take(p, "(")) {
        test->parts[1] = qm_jinja_parse_arguments(p);
    } else if (starts_test_argument(p->token)) {
        test->parts[1] = parse_postfix(p, qm_jinja_parse_primary(p));
    }
    return is_negated ? qm_jinja_new_node(p, JINJA_NOT, test, NULL) : test;
}

static jinja_node *operation(jinja_parser *p, jinja_value sign, jinja_node *left,
                             jinja_node *right) {
    return with_value(qm_jinja_new_node(p, JINJA_OPERATION, left, right), sign);
}

/* signed = ("-" | "+") signed | primary postfix */
static jinja_node *parse_signed(jinja_parser *p) {
    const jinja_value sign = p->token->value;
    if (!qm_jinja_take(p, "-") && !qm_jinja_take(p, "+")) {
        return parse_postfix(p, qm_jinja_parse_primary(p));
    }
    qm_jinja_enter(p->j);
    jinja_node *node = operation(p, sign, constant(p, jinja_integer(0)), parse_signed(p));
    qm_jinja_leave(p->j);
    return node;
}

/* filtered = signed ("|" filters | "is" test)* */
static jinja_node *parse_filtered(jinja_parser *p) {
    jinja_node *node = parse_signed(p);
    for (;;) {
        if (qm_jinja_take(p, "|")) {
            node = qm_jinja_parse_filters(p, node);
        } else if (qm_jinja_take(p, "is")) {
            node = parse_test(p, node);
        } else {
            return node;
        }
    }
}

enum { MOST_SIGNS = 8 };

static bool take_any(jinja_parser *p, const char *const signs[MOST_SIGNS]) {
    for (size_t i = 0; i < MOST_SIGNS && signs[i] != NULL; i++) {
        if (qm_jinja_take(p, signs[i])) {
            return true;
        }
    }
    return false;
}

/* Each level's operands are of the next, and all group to the left. */
static jinja_node *parse_arithmetic(jinja_parser *p, size_t level) {
    static const char *const levels[][MOST_SIGNS] = {
        {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
    if (level == QM_COUNT(levels)) {
        return parse_filtered(p);
    }
    jinja_node *node = parse_arithmetic(p, level + 1);
    while (take_any(p, levels[level])) {
        node = operation(p, p->token[-1].value, node, NULL);
        node->parts[1] = parse_arithmetic(p, level + 1);
    }
    return node;
}

/* comparison = arithmetic (("==" | "<" | "in" | "not" "in" | ...) arithmetic)*
 * In a chain, a < b < c is a < b and b < c. */
static jinja_node *parse_comparison(jinja_parser *p) {
    static const char *const signs[MOST_SIGNS] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    jinja_node *left = parse_arithmetic(p, 0);
    for (jinja_node *chain = NULL;;) {
        const bool is_negated =
            jinja_token_is(p->token, "not") && jinja_token_is(p->token + 1, "in");
        p->token += is_negated;
        if (!take_any(p, signs)) {
            return chain ? chain : left;
        }
        jinja_node *link = operation(p, p->token[-1].value, left, NULL);
        left = link->parts[1] = parse_arithmetic(p, 0);
        link = is_negated ? qm_jinja_new_node(p, JINJA_NOT, link, NULL) : link;
        chain = chain ? qm_jinja_new_node(p, JINJA_AND, chain, link) : link;
    }
}

/* not = "not" not | comparison */
static jinja_node *parse_not(jinja_parser *p) {
    qm_jinja_enter(p->j);
    jinja_node *node = qm_jinja_take(p, "not") ? qm_jinja_new_node(p, JINJA_NOT, parse_not(p), NULL)
                                               : parse_comparison(p);
    qm_jinja_leave(p->j);
    return node;
}

static jinja_node *parse_and(jinja_parser *p) {
    jinja_node *node = parse_not(p);
    while (qm_jinja_take(p, "and")) {
        node = qm_jinja_new_node(p, JINJA_AND, node, parse_not(p));
    }
    return node;
}

jinja_node *qm_jinja_parse_or(jinja_parser *p) {
    jinja_node *node = parse_and(p);
    while (qm_jinja_take(p, "or")) {
        node = qm_jinja_new_node(p, JINJA_OR, node, parse_and(p));
    }
    return node;
}

/* expression = or ("if" or ("else" expression)?)* */
jinja_node *qm_jinja_parse_expression(jinja_parser *p) {
    qm_jinja_enter(p->j);
    jinja_node *node = qm_jinja_parse_or(p);
    while (qm_jinja_take(p, "if")) {
        node = qm_jinja_new_node(p, JINJA_CHOICE, qm_jinja_parse_or(p), node);
        node->parts[2] = qm_jinja_take(p, "else") ? qm_jinja_parse_expression(p) : NULL;
    }
    qm_jinja_leave(p->j);
    return node;
}
