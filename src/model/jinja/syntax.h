/* A template's tokens, and its tree. */
#ifndef QM_MODEL_JINJA_SYNTAX_H
#define QM_MODEL_JINJA_SYNTAX_H

#include "model/jinja/value.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END,
    JINJA_TOKEN_TEXT, /* between tags, without the white space that they take */
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SIGN, /* an operator, a bracket, or one of {{ }} {% %} */
    JINJA_TOKEN_CONSTANT,
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    uint32_t line;
    jinja_value value; /* a string, except for a constant that is a number */
} jinja_token;

/* The last is JINJA_TOKEN_END. */
const jinja_token *qm_jinja_lex(jinja *j, qm_string source);

/* Each kind of node says what its parts are. Those in brackets may be NULL. */
typedef enum jinja_node_kind {
    JINJA_CONSTANT,  /* its value */
    JINJA_VARIABLE,  /* its value is the name */
    JINJA_COLLECT,   /* items; its value is the kind of container, and a dict's come in pairs */
    JINJA_ATTRIBUTE, /* object; its value is the name */
    JINJA_SUBSCRIPT, /* object, key */
    JINJA_SLICE,     /* object, [first], [end], [step] */
    JINJA_CALL,      /* function, [arguments] */
    JINJA_FILTER,    /* [input], [arguments]; its value is the name; a block gives the input */
    JINJA_TEST,      /* input, [arguments]; likewise */
    JINJA_KEYWORD,   /* [value]; its value is the name. An argument, or a macro's parameter */
    JINJA_NOT,       /* operand */
    JINJA_AND,       /* left, right */
    JINJA_OR,        /* left, right */
    JINJA_OPERATION, /* left, right; its value is the sign */
    JINJA_CHOICE,    /* condition, value if true, [value if false] */

    JINJA_PRINT,   /* value */
    JINJA_IF,      /* condition, [body], [else] */
    JINJA_FOR,     /* target, items, [condition], [body], [else] */
    JINJA_SET,     /* target, value */
    JINJA_CAPTURE, /* [body], [filter]. An expression for the text that the body writes */
    JINJA_MACRO,   /* [parameters], [body]; its value is the name */
    JINJA_BREAK,
    JINJA_CONTINUE,
} jinja_node_kind;

enum { JINJA_MOST_PARTS = 5 };

typedef struct jinja_node {
    jinja_node_kind kind;
    uint32_t line;
    jinja_value value;
    struct jinja_node *parts[JINJA_MOST_PARTS];
    struct jinja_node *next; /* in a list of statements, items or arguments */
} jinja_node;

/* Returns the first statement, or NULL. */
const jinja_node *qm_jinja_parse(jinja *j, const jinja_token *tokens);

#endif
