/* What the parsers of expressions and of statements share. */
#ifndef QM_MODEL_JINJA_PARSER_H
#define QM_MODEL_JINJA_PARSER_H

#include "model/jinja/syntax.h"

typedef struct jinja_parser {
    jinja *j;
    const jinja_token *token; /* the next one */
    bool is_in_loop;
} jinja_parser;

/* A word is a name or a sign. */
static inline bool jinja_token_is(const jinja_token *token, const char *word) {
    return (token->kind == JINJA_TOKEN_NAME || token->kind == JINJA_TOKEN_SIGN) &&
           qm_jinja_text_is(token->value.text, word);
}

bool qm_jinja_take(jinja_parser *p, const char *word);
void qm_jinja_expect(jinja_parser *p, const char *word);
jinja_value qm_jinja_expect_name(jinja_parser *p);

/* At the line of the next token. */
jinja_node *qm_jinja_new_node(jinja_parser *p, jinja_node_kind kind, jinja_node *first,
                              jinja_node *second);

typedef jinja_node *(*jinja_rule)(jinja_parser *p);

jinja_node *qm_jinja_parse_expression(jinja_parser *p);
jinja_node *qm_jinja_parse_or(jinja_parser *p);
jinja_node *qm_jinja_parse_primary(jinja_parser *p);

/* One item, or with commas a tuple of them. */
jinja_node *qm_jinja_parse_tuple(jinja_parser *p, jinja_rule item);

/* From a filter's name on, with any that follow it. */
jinja_node *qm_jinja_parse_filters(jinja_parser *p, jinja_node *input);

/* From after the opening bracket. */
jinja_node *qm_jinja_parse_arguments(jinja_parser *p);

#endif
