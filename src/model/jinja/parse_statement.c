/* Statements. Each rule starts after its tag's name, and ends after its last tag. */
#include "model/jinja/parser.h"

#include <string.h>

static jinja_node *parse_body(jinja_parser *p);

static jinja_node *node_here(jinja_parser *p, jinja_node_kind kind) {
    return qm_jinja_new_node(p, kind, NULL, NULL);
}

static bool take_tag(jinja_parser *p, const char *name) {
    const bool is_next = jinja_token_is(p->token, "{%") && jinja_token_is(p->token + 1, name);
    p->token += is_next ? 2 : 0;
    return is_next;
}

/* The end of the opening tag, and what follows up to a tag that ends or divides a block. */
static jinja_node *parse_block(jinja_parser *p) {
    qm_jinja_take(p, ":");
    qm_jinja_expect(p, "%}");
    return parse_body(p);
}

static void expect_end(jinja_parser *p, const char *name) {
    qm_jinja_take(p, "{%");
    qm_jinja_expect(p, name);
    qm_jinja_expect(p, "%}");
}

/* "break" and "continue" cannot leave such a block. */
static jinja_node *parse_closed_block(jinja_parser *p, const char *end) {
    const bool was_in_loop = p->is_in_loop;
    p->is_in_loop = false;
    jinja_node *body = parse_block(p);
    p->is_in_loop = was_in_loop;
    expect_end(p, end);
    return body;
}

/* if = tuple block ("elif" tuple block)* ("else" block)? "endif" */
static jinja_node *parse_if(jinja_parser *p) {
    jinja_node *first = NULL;
    jinja_node **branch = &first;
    do {
        jinja_node *node = *branch = node_here(p, JINJA_IF);
        node->parts[0] = qm_jinja_parse_tuple(p, qm_jinja_parse_or);
        node->parts[1] = parse_block(p);
        branch = &node->parts[2];
    } while (take_tag(p, "elif"));
    *branch = take_tag(p, "else") ? parse_block(p) : NULL;
    expect_end(p, "endif");
    return first;
}

/* for = targets "in" tuple ("if" expression)? block ("else" block)? "endfor" */
static jinja_node *parse_for(jinja_parser *p) {
    jinja_node *node = node_here(p, JINJA_FOR);
    node->parts[0] = qm_jinja_parse_tuple(p, qm_jinja_parse_primary);
    qm_jinja_expect(p, "in");
    node->parts[1] = qm_jinja_parse_tuple(p, qm_jinja_parse_or);
    node->parts[2] = qm_jinja_take(p, "if") ? qm_jinja_parse_expression(p) : NULL;
    const bool was_in_loop = p->is_in_loop;
    p->is_in_loop = true;
    node->parts[3] = parse_block(p);
    p->is_in_loop = was_in_loop;
    node->parts[4] = take_tag(p, "else") ? parse_block(p) : NULL;
    expect_end(p, "endfor");
    return node;
}

/* target = primary ("." name)? */
static jinja_node *parse_target(jinja_parser *p) {
    jinja_node *target = qm_jinja_parse_primary(p);
    if (qm_jinja_take(p, ".")) {
        target = qm_jinja_new_node(p, JINJA_ATTRIBUTE, target, NULL);
        target->value = qm_jinja_expect_name(p);
    }
    return target;
}

static jinja_node *parse_capture(jinja_parser *p, jinja_node *filter, const char *end) {
    jinja_node *capture = qm_jinja_new_node(p, JINJA_CAPTURE, NULL, filter);
    capture->parts[0] = parse_closed_block(p, end);
    return capture;
}

/* set = targets ("=" tuple | ("|" filters)? block "endset") */
static jinja_node *parse_set(jinja_parser *p) {
    jinja_node *node = node_here(p, JINJA_SET);
    node->parts[0] = qm_jinja_parse_tuple(p, parse_target);
    if (qm_jinja_take(p, "=")) {
        node->parts[1] = qm_jinja_parse_tuple(p, qm_jinja_parse_expression);
        qm_jinja_expect(p, "%}");
    } else {
        node->parts[1] = parse_capture(
            p, qm_jinja_take(p, "|") ? qm_jinja_parse_filters(p, NULL) : NULL, "endset");
    }
    return node;
}

/* macro = name "(" (name ("=" expression)?),* ")" block "endmacro" */
static jinja_node *parse_macro(jinja_parser *p) {
    jinja_node *node = node_here(p, JINJA_MACRO);
    node->value = qm_jinja_expect_name(p);
    qm_jinja_expect(p, "(");
    node->parts[0] = qm_jinja_parse_arguments(p);
    for (jinja_node *parameter = node->parts[0]; parameter != NULL; parameter = parameter->next) {
        if (parameter->kind != JINJA_VARIABLE && parameter->kind != JINJA_KEYWORD) {
            JINJA_ERROR(p->j, "a macro's parameter must be a name");
        }
        parameter->kind = JINJA_KEYWORD;
    }
    node->parts[1] = parse_closed_block(p, "endmacro");
    return node;
}

static jinja_node *print(jinja_parser *p, jinja_node *value) {
    jinja_node *node = qm_jinja_new_node(p, JINJA_PRINT, value, NULL);
    node->line = value->line;
    return node;
}

/* filter = filters block "endfilter" */
static jinja_node *parse_filter(jinja_parser *p) {
    return print(p, parse_capture(p, qm_jinja_parse_filters(p, NULL), "endfilter"));
}

/* transformers marks the assistant's text with this, for training. */
static jinja_node *parse_generation(jinja_parser *p) {
    return print(p, parse_capture(p, NULL, "endgeneration"));
}

static jinja_node *parse_jump(jinja_parser *p) {
    jinja_node *node =
        node_here(p, jinja_token_is(p->token - 1, "break") ? JINJA_BREAK : JINJA_CONTINUE);
    if (!p->is_in_loop) {
        JINJA_ERROR(p->j, "there is no loop to leave");
    }
    qm_jinja_expect(p, "%}");
    return node;
}

static jinja_node *parse_tag(jinja_parser *p) {
    static const struct {
        const char *name;
        jinja_rule parse;
    } rules[] = {
        {"if", parse_if},       {"for", parse_for},       {"set", parse_set},
        {"macro", parse_macro}, {"filter", parse_filter}, {"generation", parse_generation},
        {"break", parse_jump},  {"continue", parse_jump},
    };
    for (size_t i = 0; i < QM_COUNT(rules); i++) {
        if (qm_jinja_take(p, rules[i].name)) {
            return rules[i].parse(p);
        }
    }
    p->j->line = p->token->line;
    qm_jinja_fail(p->j, QM_ERR_UNSUPPORTED, "qmill does not know the tag '%.40s'",
                  qm_jinja_shown(p->j, qm_jinja_expect_name(p).text));
}

static jinja_node *parse_statement(jinja_parser *p) {
    if (qm_jinja_take(p, "{%")) {
        return parse_tag(p);
    }
    if (qm_jinja_take(p, "{{")) {
        jinja_node *value = qm_jinja_parse_tuple(p, qm_jinja_parse_expression);
        qm_jinja_expect(p, "}}");
        return print(p, value);
    }
    jinja_node *text = node_here(p, JINJA_CONSTANT);
    text->value = p->token++->value;
    return print(p, text);
}

static bool ends_body(const jinja_token *token) {
    if (!jinja_token_is(token, "{%") || token[1].kind != JINJA_TOKEN_NAME) {
        return token->kind == JINJA_TOKEN_END;
    }
    const jinja_text name = token[1].value.text;
    return qm_jinja_text_is(name, "else") || qm_jinja_text_is(name, "elif") ||
           qm_jinja_text_is(jinja_slice(name, 0, qm_min(name.length, strlen("end"))), "end");
}

static jinja_node *parse_body(jinja_parser *p) {
    jinja_node *first = NULL;
    qm_jinja_enter(p->j);
    for (jinja_node **end = &first; !ends_body(p->token); end = &(*end)->next) {
        *end = parse_statement(p);
    }
    qm_jinja_leave(p->j);
    return first;
}

const jinja_node *qm_jinja_parse(jinja *j, const jinja_token *tokens) {
    jinja_parser p = {j, tokens};
    const jinja_node *body = parse_body(&p);
    if (p.token->kind != JINJA_TOKEN_END) {
        j->line = p.token->line;
        JINJA_ERROR(j, "'%.40s' belongs to no block", qm_jinja_shown(j, p.token[1].value.text));
    }
    return body;
}
