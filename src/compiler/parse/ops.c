/* Regions and ops. Most ops share one loose grammar, since TTIR's many forms differ only in
 * punctuation. scf.for, scf.while and scf.if have grammars of their own. Branches become scf.if,
 * and calls are inlined. */
#include "compiler/parse/parser.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    ir_opcode code;
} other_names[] = {
    {"tt.return", IR_YIELD},
    {"tt.reduce.return", IR_YIELD},
    {"tt.scan.return", IR_YIELD},
    {"ttg.barrier", IR_HINT},
    {"gpu.barrier", IR_HINT},
    {"ttg.local_barrier", IR_HINT},
    {"arith.bitcast", IR_BITCAST},
    {"ub.poison", IR_CONSTANT},
    {"tt.map_elementwise.return", IR_YIELD},
};

static void check_length(const ir_parser *p, size_t count) {
    if (count >= IR_MAX_LIST) {
        ir_fail(p->module, ir_here(p), QM_ERR_LIMIT, "a list has over %d items", IR_MAX_LIST);
    }
}

static ir_token take_value_name(ir_parser *p) {
    const ir_token name = p->token;
    if (name.kind != IR_TOKEN_VALUE) {
        ir_syntax_error(p, "a value");
    }
    ir_advance(p);
    return name;
}

static void bind(ir_parser *p, ir_token name, ir_value *value) {
    ir_append(p->module, &ir_define(p, name)->values, value);
}

/* use = "%" name ("#" index)? */
static void parse_use(ir_parser *p, ir_list *list) {
    const ir_token token = p->token;
    const ir_name *name = ir_look_up(p, take_value_name(p));
    const bool indexed = p->token.kind == IR_TOKEN_WORD && p->token.text[0] == '#';
    const size_t index = indexed ? strtoul(ir_take_text(p) + 1, NULL, 10) : 0;
    if (name == NULL || index >= name->values.count) {
        p->token = token;
        ir_syntax_error(p, "a value that has been defined");
    }
    check_length(p, list->count);
    ir_append(p->module, list, name->values.at[index]);
}

/* arguments = "(" (name ":" type dictionary? location? ","?)* ")" */
void ir_parse_arguments(ir_parser *p, ir_block *block, ir_list given) {
    ir_expect(p, "(");
    for (uint32_t i = 0; !ir_accept(p, ")"); i++) {
        check_length(p, i);
        const ir_token name = take_value_name(p);
        ir_expect(p, ":");
        const ir_type type = ir_parse_type(p);
        if (block == NULL && i >= given.count) {
            ir_syntax_error(p, "as many arguments as the branch or the call has");
        }
        bind(p, name, block ? ir_add_argument(p->module, block, type) : given.at[i]);
        if (ir_token_is(p->token, "{")) {
            ir_skip(p);
        }
        ir_parse_location(p);
        ir_accept(p, ",");
    }
}

static void parse_label(ir_parser *p, ir_block *block, ir_list given) {
    ir_advance(p);
    if (ir_token_is(p->token, "(")) {
        ir_parse_arguments(p, block, given);
    }
    ir_expect(p, ":");
}

/* region = "{" label? op* "}" */
static void parse_region(ir_parser *p, ir_block *block) {
    ir_expect(p, "{");
    ir_skip_newlines(p);
    if (ir_at_label(p)) {
        parse_label(p, block, IR_NONE);
    }
    ir_parse_ops(p, block);
    while (!ir_accept(p, "}")) { /* the blocks that branches have led to */
        ir_skip(p);
    }
}

/* results = type ("," type)* | "(" that ")" | "()" */
static void parse_result_types(ir_parser *p, ir_op *op) {
    const bool bracketed = ir_accept(p, "(");
    while (!ir_token_is(p->token, ")")) {
        check_length(p, op->results.count);
        ir_add_result(p->module, op, ir_parse_type(p));
        if (!ir_accept(p, ",")) {
            break;
        }
    }
    if (bracketed) {
        ir_expect(p, ")");
    }
}

/* carried = "(" (name "=" use ","?)* ")" */
static void parse_carried(ir_parser *p, ir_op *op, ir_block *block) {
    ir_expect(p, "(");
    while (!ir_accept(p, ")")) {
        const ir_token name = take_value_name(p);
        ir_expect(p, "=");
        parse_use(p, &op->operands);
        const ir_type type = op->operands.at[op->operands.count - 1]->type;
        bind(p, name, ir_add_argument(p->module, block, type));
        ir_accept(p, ",");
    }
}

/* for = name "=" use "to" use "step" use ("iter_args" carried "->" results)? (":" type)? region */
static void parse_for(ir_parser *p, ir_op *op) {
    static const char *const before_bound[] = {"=", "to", "step"};
    ir_block *body = ir_add_block(p->module, op);
    const ir_token index = take_value_name(p);
    for (size_t i = 0; i < QM_COUNT(before_bound); i++) {
        ir_expect(p, before_bound[i]);
        parse_use(p, &op->operands);
    }
    bind(p, index, ir_add_argument(p->module, body, op->operands.at[IR_LOOP_BEGIN]->type));
    if (ir_accept(p, "iter_args")) {
        parse_carried(p, op, body);
        ir_expect(p, "->");
        parse_result_types(p, op);
    }
    if (ir_accept(p, ":")) {
        ir_parse_type(p);
    }
    parse_region(p, body);
}

/* while = carried? ":" types "->" results region "do" region */
static void parse_while(ir_parser *p, ir_op *op) {
    ir_block *test = ir_add_block(p->module, op);
    if (ir_token_is(p->token, "(")) {
        parse_carried(p, op, test);
    }
    ir_expect(p, ":");
    ir_skip(p);
    ir_expect(p, "->");
    parse_result_types(p, op);
    parse_region(p, test);
    ir_expect(p, "do");
    parse_region(p, ir_add_block(p->module, op));
}

/* if = use ("->" results)? region ("else" region)? */
static void parse_if(ir_parser *p, ir_op *op) {
    parse_use(p, &op->operands);
    if (ir_accept(p, "->")) {
        parse_result_types(p, op);
    }
    parse_region(p, ir_add_block(p->module, op));
    if (ir_accept(p, "else")) {
        parse_region(p, ir_add_block(p->module, op));
    } else {
        ir_add_body(&(ir_builder){p->module}, op);
    }
}

/* Regions reuse labels. So this finds the label's next definition in the function, or failing that
 * its first. */
static ir_token find_label(ir_parser *p, ir_token label) {
    for (int turn = 0; turn < 2; turn++, p->token = p->function) {
        bool starts_line = false;
        for (; p->token.kind != IR_TOKEN_END && !ir_token_is(p->token, "tt.func"); ir_advance(p)) {
            if (starts_line && p->token.length == label.length &&
                memcmp(p->token.text, label.text, label.length) == 0) {
                return p->token;
            }
            starts_line = p->token.kind == IR_TOKEN_NEWLINE;
        }
    }
    p->token = label;
    ir_syntax_error(p, "the label of a block");
}

/* target = label ("(" uses ":" types ")")?
 * An early return makes branches. Their target is read again for each, into `block`. */
static void parse_target(ir_parser *p, ir_block *block) {
    const ir_token label = p->token;
    if (!ir_at_label(p)) {
        ir_syntax_error(p, "the label of a block");
    }
    ir_advance(p);
    ir_list given = IR_NONE;
    if (ir_accept(p, "(")) {
        do {
            parse_use(p, &given);
        } while (ir_accept(p, ","));
        while (!ir_accept(p, ")")) {
            ir_skip(p);
        }
    }
    const ir_token rest = p->token;
    p->token = find_label(p, label);
    parse_label(p, NULL, given);
    ir_parse_ops(p, block);
    p->token = rest;
}

static void parse_word(ir_parser *p, ir_op *op, ir_token *literal) {
    const ir_token word = p->token;
    ir_advance(p);
    if (ir_accept(p, "=")) {
        ir_parse_attribute(p, op, word);
    } else if (op->code == IR_CONSTANT) {
        *literal = word;
    } else if (op->code == IR_CMPI || op->code == IR_CMPF) {
        ir_set_word(op, IR_PREDICATE, word);
    } else if (op->code == IR_ATOMIC_RMW) {
        ir_set_word(op, IR_ATOMIC, word);
    } else if (op->code == IR_PROGRAM_ID || op->code == IR_NUM_PROGRAMS) {
        op->attribute[IR_AXIS] = word.text[0] - 'x';
    }
}

static void parse_regions(ir_parser *p, ir_op *op) {
    do {
        if (op->blocks[1] != NULL) {
            ir_syntax_error(p, "at most two regions");
        }
        parse_region(p, ir_add_block(p->module, op));
    } while (ir_accept(p, ","));
}

static bool at_op_end(const ir_parser *p) {
    return ir_at_line_end(p) || ir_token_is(p->token, "loc") || ir_token_is(p->token, "}");
}

/* Without "->", TTIR states one type, and the result's type is derived from it. */
static ir_type implied_type(const ir_op *op, ir_type stated) {
    if (op->code == IR_SELECT && op->operands.count > 1) {
        return op->operands.at[IR_SELECT_TRUE]->type;
    }
    if (op->code == IR_CMPI || op->code == IR_CMPF) {
        return ir_shaped_like(ir_scalar(IR_I1), stated);
    }
    if (op->code == IR_LOAD) {
        return ir_shaped_like(ir_scalar(stated.element), stated);
    }
    return op->code == IR_UNSPLAT ? ir_element_type(stated) : stated;
}

/* plain = (use | word | word "=" value | string | dictionary | "(" regions ")" | punctuation)*
 *         (":" types)? (("->" | "to") results)? */
static void parse_plain(ir_parser *p, ir_op *op, uint32_t result_count) {
    ir_token literal = {IR_TOKEN_WORD, "0", 1};
    ir_type stated = ir_scalar(IR_I1);
    while (!at_op_end(p) && op->results.count == 0) {
        if (ir_accept(p, "->") || ir_accept(p, "to")) {
            parse_result_types(p, op);
        } else if (ir_accept(p, ":")) {
            if (op->code != IR_PRINT && p->token.kind == IR_TOKEN_WORD) {
                stated = ir_parse_type(p);
            }
        } else if (p->token.kind == IR_TOKEN_VALUE) {
            parse_use(p, &op->operands);
        } else if (p->token.kind == IR_TOKEN_STRING) {
            op->text = ir_take_text(p);
        } else if (p->token.kind == IR_TOKEN_WORD) {
            parse_word(p, op, &literal);
        } else if (ir_token_is(p->token, "{")) {
            ir_parse_dictionary(p, op);
        } else if (op->code == IR_CONSTANT && ir_token_is(p->token, "[")) {
            ir_refuse(p, "a list of elements in", "arith.constant");
        } else if (!ir_accept(p, "(")) {
            ir_advance(p);
        } else if (ir_token_is(p->token, "{")) {
            parse_regions(p, op);
        }
    }
    while (op->results.count < result_count) {
        ir_add_result(p->module, op, implied_type(op, stated));
    }
    if (op->code == IR_SPLIT && result_count == 2) {
        op->results.at[1]->type = op->results.at[0]->type;
    }
    if (op->code == IR_CONSTANT && op->results.count == 1) {
        ir_set_constant(p, op, literal);
    }
}

static ir_op *make_named(ir_parser *p, ir_builder *b, const char *name) {
    ir_spend(p->module, IR_OPCODES);
    for (ir_opcode code = 0; code < IR_OPCODES; code++) {
        if (strcmp(name, ir_opcodes[code].name) == 0) {
            return ir_make(b, code, IR_NONE);
        }
    }
    for (size_t i = 0; i < QM_COUNT(other_names); i++) {
        if (strcmp(name, other_names[i].name) == 0) {
            return ir_make(b, other_names[i].code, IR_NONE);
        }
    }
    const int function = strchr(name, '.') ? ir_find_function(name) : -1;
    if (function < 0) {
        ir_refuse(p, "the op", name);
    }
    ir_op *op = ir_make(b, IR_MATH, IR_NONE);
    op->attribute[IR_FUNCTION] = function;
    return op;
}

static void skip_to_op_end(ir_parser *p) {
    while (!at_op_end(p)) {
        ir_skip(p);
    }
}

/* Gives the op a result for each value that the block yields. */
static void add_yielded_results(ir_parser *p, ir_op *op, const ir_block *block) {
    for (uint32_t i = 0; i < block->last->operands.count; i++) {
        ir_add_result(p->module, op, block->last->operands.at[i]->type);
    }
}

/* branch = use "," target "," target
 * Each target is read to the end of its function or region, which then returns what they do. */
static void parse_branch(ir_parser *p, ir_block *block) {
    ir_builder b = {p->module, block, NULL, ir_here(p)};
    ir_op *branch = ir_make(&b, IR_IF, IR_NONE);
    parse_use(p, &branch->operands);
    for (size_t i = 0; i < QM_COUNT(branch->blocks); i++) {
        ir_expect(p, ",");
        parse_target(p, ir_add_block(p->module, branch));
    }
    add_yielded_results(p, branch, branch->blocks[0]);
    ir_make(&b, IR_YIELD, branch->results);
}

/* call = symbol "(" uses ")"
 * The function is read again for each call. The op that is returned only has its results. */
static ir_op *parse_call(ir_parser *p, ir_builder *b) {
    const ir_token symbol = p->token;
    const ir_name *function = ir_look_up(p, ir_take_symbol(p));
    if (function == NULL || function->token.text[0] == '#') {
        p->token = symbol;
        ir_syntax_error(p, "a private function of this file");
    }
    ir_list given = IR_NONE;
    for (ir_expect(p, "("); !ir_accept(p, ")"); ir_accept(p, ",")) {
        parse_use(p, &given);
    }
    const ir_token rest = p->token;
    const ir_token outer = p->function;
    const uint32_t caller = p->call;
    p->call = ++p->calls;
    p->token = p->function = function->start;
    ir_parse_arguments(p, NULL, given);
    while (!ir_token_is(p->token, "{")) {
        ir_accept(p, "attributes");
        ir_skip(p);
    }
    ir_advance(p);
    ir_op *call = ir_make(b, IR_HINT, IR_NONE);
    ir_block *body = ir_add_block(p->module, call);
    ir_parse_ops(p, body);
    p->call = caller;
    p->function = outer;
    p->token = rest;

    add_yielded_results(p, call, body);
    for (uint32_t i = 0; i < call->results.count; i++) {
        call->results.at[i]->replacement = body->last->operands.at[i];
    }
    while (body->first != body->last) {
        ir_move(b, body->first);
    }
    ir_remove(call);
    return call;
}

static ir_op *parse_operation(ir_parser *p, ir_builder *b, uint32_t result_count) {
    if (ir_accept(p, "tt.call")) {
        return parse_call(p, b);
    }
    const bool quoted = p->token.kind == IR_TOKEN_STRING;
    ir_op *op = make_named(p, b, ir_take_text(p));
    if (quoted || !ir_has(op, IR_CONTROL)) {
        parse_plain(p, op, result_count);
    } else if (op->code == IR_FOR) {
        parse_for(p, op);
    } else if (op->code == IR_WHILE) {
        parse_while(p, op);
    } else {
        parse_if(p, op);
    }
    return op;
}

/* names = (name (":" count)? ","? ... "=")?
 * Returns how many results they name, and binds those of the op if there is one. */
static uint32_t parse_result_names(ir_parser *p, const ir_op *op) {
    uint32_t total = 0;
    while (p->token.kind == IR_TOKEN_VALUE) {
        ir_name *name = op ? ir_define(p, p->token) : NULL;
        ir_advance(p);
        const size_t count = ir_accept(p, ":") ? strtoul(ir_take_text(p), NULL, 10) : 1;
        for (size_t i = 0; i < qm_max(count, 1); i++, total++) {
            check_length(p, total);
            if (name != NULL) {
                ir_append(p->module, &name->values, op->results.at[total]);
            }
        }
        if (!ir_accept(p, ",")) {
            ir_expect(p, "=");
        }
    }
    return total;
}

/* op = names operation location?
 * The names are read twice, since the op's regions may use them for other values. */
static void parse_op(ir_parser *p, ir_block *block) {
    ir_builder b = {p->module, block, NULL, ir_here(p)};
    const ir_token start = p->token;
    p->op_start = start;
    const uint32_t result_count = parse_result_names(p, NULL);
    ir_op *op = parse_operation(p, &b, result_count);
    if (op->results.count != result_count) {
        ir_syntax_error(p, "a name for each result");
    }
    const ir_token rest = p->token;
    p->token = start;
    parse_result_names(p, op);
    p->token = rest;
    skip_to_op_end(p);
    if (ir_token_is(p->token, "loc")) {
        op->location = ir_parse_location(p);
    }
}

void ir_parse_ops(ir_parser *p, ir_block *block) {
    ir_nest(p);
    for (ir_skip_newlines(p); !ir_token_is(p->token, "}") && !ir_at_label(p); ir_skip_newlines(p)) {
        const bool jumps = ir_accept(p, "cf.br");
        if (jumps || ir_accept(p, "cf.cond_br")) {
            (jumps ? parse_target : parse_branch)(p, block);
            skip_to_op_end(p);
            ir_parse_location(p);
        } else {
            parse_op(p, block);
        }
    }
    if (block->last == NULL ||
        (block->last->code != IR_YIELD && block->last->code != IR_CONDITION)) {
        ir_make(&(ir_builder){p->module, block}, IR_YIELD, IR_NONE);
    }
    p->nesting--;
}
