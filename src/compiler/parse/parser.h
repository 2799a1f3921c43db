/* Reads TTIR as Triton prints it, and the IR as we print it. An op ends with its line. */
#ifndef QM_COMPILER_PARSE_PARSER_H
#define QM_COMPILER_PARSE_PARSER_H

#include "compiler/ir/ir.h"

/* Sets module->kernel. `name` is the source's, for errors. */
void ir_parse(ir_module *module, const char *source, size_t length, const char *name);

/* The rest is shared by the files of this folder. */

typedef enum ir_token_kind {
    IR_TOKEN_END,
    IR_TOKEN_NEWLINE,
    IR_TOKEN_WORD,   /* also a number, or a name that starts with one of # ! @ ^ */
    IR_TOKEN_VALUE,  /* %name */
    IR_TOKEN_STRING, /* with its quotes */
    IR_TOKEN_MARK,   /* one character, or an arrow */
} ir_token_kind;

typedef struct ir_token {
    ir_token_kind kind;
    const char *text;
    uint32_t length;
    uint32_t line;
} ir_token;

enum { IR_NAME_BUCKETS = 16381 };

/* A value, a location's alias or a function. */
typedef struct ir_name {
    ir_token token;
    uint32_t call; /* that a value belongs to */
    ir_list values;
    ir_token start;    /* of what an alias or a function stands for */
    ir_location place; /* of an alias that has been read; then `start` has no text */
    struct ir_name *next;
} ir_name;

typedef struct ir_parser {
    ir_module *module;
    const char *source_name;
    const char *end;
    ir_token token;
    ir_token op_start; /* of the op that is being read, if any */
    ir_token function; /* the start of the one that is being read */
    uint32_t nesting;
    uint32_t call; /* the one that is being read, or 0 in the kernel itself */
    uint32_t calls;
    ir_name *names[IR_NAME_BUCKETS];
} ir_parser;

/* tokens.c */

void ir_advance(ir_parser *p);
bool ir_token_is(ir_token token, const char *text);
bool ir_accept(ir_parser *p, const char *text);
void ir_expect(ir_parser *p, const char *text);
bool ir_at_line_end(const ir_parser *p);
bool ir_at_label(const ir_parser *p);
void ir_skip_newlines(ir_parser *p);

/* Consumes a token, or everything up to the match of an opening bracket. */
void ir_skip(ir_parser *p);

/* Consumes a word or a string, and returns its text without quotes, fit for a terminal. */
const char *ir_take_text(ir_parser *p);

/* Consumes @name or @"name", and returns the token by which the function is looked up. */
ir_token ir_take_symbol(ir_parser *p);

ir_name *ir_define(ir_parser *p, ir_token token);
ir_name *ir_look_up(const ir_parser *p, ir_token token);

/* The current line of the source, and a failure there. */
ir_location ir_here(const ir_parser *p);
_Noreturn void ir_syntax_error(const ir_parser *p, const char *expected);
void ir_nest(ir_parser *p);

/* phrases.c */

ir_type ir_parse_type(ir_parser *p);
ir_location ir_parse_location(ir_parser *p);

/* Fails at the place in Python that the current op came from. */
_Noreturn void ir_refuse(ir_parser *p, const char *what, const char *name);

/* Reads what follows a name, and keeps it if the name is one of our attributes. */
void ir_parse_attribute(ir_parser *p, ir_op *op, ir_token name);
void ir_parse_dictionary(ir_parser *p, ir_op *op);

/* Sets an attribute if the word is one of its values. */
bool ir_set_word(ir_op *op, ir_attribute attribute, ir_token word);
void ir_set_constant(ir_parser *p, ir_op *op, ir_token literal);

/* ops.c */

/* Gives a block its arguments. With no block, their names stand for the `given` values. */
void ir_parse_arguments(ir_parser *p, ir_block *block, ir_list given);

/* Reads up to a closing brace or a label, and ends the block with a yield if it has no ending. */
void ir_parse_ops(ir_parser *p, ir_block *block);

#endif
