/* Finds the kernel in a file, and reads its heading. */
#include "compiler/parse/parser.h"

#include <string.h>

/* Scans the file for aliases and functions, which may be used before they are defined. Returns the
 * token after the kernel's "tt.func", or the end. */
static ir_token survey(ir_parser *p) {
    ir_token kernel = {IR_TOKEN_END};
    for (ir_skip_newlines(p); p->token.kind != IR_TOKEN_END; ir_skip_newlines(p)) {
        const ir_token first = p->token;
        ir_advance(p);
        if (first.text[0] == '#' && ir_accept(p, "=")) {
            ir_define(p, first)->start = p->token;
        } else if (ir_token_is(first, "tt.func") && ir_accept(p, "private")) {
            ir_name *function = ir_define(p, ir_take_symbol(p));
            function->start = p->token;
        } else if (ir_token_is(first, "tt.func") && kernel.kind == IR_TOKEN_END) {
            kernel = p->token;
        }
        while (!ir_at_line_end(p)) {
            ir_advance(p);
        }
    }
    return kernel;
}

/* kernel = "tt.func" "public"? "@" name arguments ("attributes" dictionary)? "{" op* "}" */
void ir_parse(ir_module *module, const char *source, size_t length, const char *name) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (length > IR_MAX_SOURCE_BYTES) {
        ir_fail(module, (ir_location){0}, QM_ERR_LIMIT, "%s is over %d MiB", name,
                IR_MAX_SOURCE_BYTES >> 20);
    }
    const bool marked = length >= 3 && memcmp(source, byte_order_mark, 3) == 0;
    ir_parser *p = ir_allocate(module, sizeof *p);
    p->module = module;
    p->source_name = name;
    p->end = source + length;
    p->token = (ir_token){IR_TOKEN_NEWLINE, source, marked ? 3 : 0};
    p->token = p->function = survey(p);
    if (p->token.kind == IR_TOKEN_END) {
        ir_fail(module, (ir_location){0}, QM_ERR_DATA, "%s is not TTIR: it has no public tt.func",
                name);
    }
    ir_builder b = {module, .location = ir_here(p)};
    ir_op *kernel = module->kernel = ir_make(&b, IR_FUNC, IR_NONE);
    ir_accept(p, "public");
    if (p->token.kind != IR_TOKEN_WORD || p->token.text[0] != '@') {
        ir_syntax_error(p, "the kernel's name");
    }
    kernel->text = ir_accept(p, "@") ? ir_take_text(p) : ir_take_text(p) + 1;
    ir_parse_arguments(p, ir_add_block(module, kernel), IR_NONE);
    if (ir_accept(p, "attributes")) {
        ir_parse_dictionary(p, kernel);
    }
    ir_expect(p, "{");
    ir_parse_ops(p, kernel->blocks[0]);
}
