/* Prints the IR in a regular dialect of TTIR, which the parser reads back:
 *
 *     %3 = arith.cmpi %1, %2 {predicate = slt} -> i1 loc("add.py":7)
 */
#include "compiler/ir/ir.h"

#include <inttypes.h>
#include <math.h>

static void print_type(ir_text *text, ir_type type) {
    ir_text_printf(text, "%s", type.rank > 0 ? "tensor<" : "");
    for (uint32_t d = 0; d < type.rank; d++) {
        ir_text_printf(text, "%ux", type.shape[d]);
    }
    ir_text_printf(text, type.pointer ? "!tt.ptr<%s>" : "%s", ir_element_names[type.element]);
    ir_text_printf(text, "%s", type.rank > 0 ? ">" : "");
}

static void print_string(ir_text *text, const char *string) {
    ir_text_add(text, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c != '\0'; c++) {
        const bool plain = *c >= ' ' && *c <= '~' && *c != '"' && *c != '\\';
        ir_text_printf(text, plain ? "%c" : "\\%02X", *c);
    }
    ir_text_add(text, "\"", 1);
}

static void print_values(ir_text *text, ir_list values, bool names, bool types) {
    for (uint32_t i = 0; i < values.count; i++) {
        ir_text_printf(text, "%s", i > 0 ? ", " : "");
        if (names) {
            ir_text_printf(text, "%%%u%s", values.at[i]->number, types ? ": " : "");
        }
        if (types) {
            print_type(text, values.at[i]->type);
        }
    }
}

static void print_attribute(ir_text *text, const ir_op *op, ir_attribute attribute) {
    const ir_attribute_info *info = &ir_attributes[attribute];
    const int32_t value = op->attribute[attribute];
    ir_text_printf(text, "%s = ", info->name);
    if (info->words != NULL) {
        ir_text_printf(text, "%s", info->words[value]);
    } else if (attribute == IR_ORDER && op->code == IR_TRANS) {
        for (uint32_t d = 0; d < op->results.at[0]->type.rank; d++) {
            ir_text_printf(text, "%s%u", d == 0 ? "array<i32: " : ", ", ir_source_axis(op, d));
        }
        ir_text_add(text, ">", 1);
    } else {
        ir_text_printf(text, "%d", value);
    }
}

static void print_attributes(ir_text *text, const ir_op *op) {
    bool any = false;
    for (ir_attribute a = 0; a < IR_ATTRIBUTES; a++) {
        const bool is_shown_at_zero = a == IR_PREDICATE && op->code == IR_CMPI;
        if ((op->attribute[a] != 0 || is_shown_at_zero) && a != IR_FUNCTION) {
            ir_text_printf(text, "%s", any ? ", " : " {");
            print_attribute(text, op, a);
            any = true;
        }
    }
    ir_text_printf(text, "%s", any ? "}" : "");
}

static void print_constant(ir_text *text, const ir_op *op) {
    if (ir_is_float(op->results.at[0]->type)) {
        ir_text_printf(text, " %.17g", isnan(op->real) ? NAN : op->real);
    } else {
        ir_text_printf(text, " %" PRId64, op->integer);
    }
}

const char *ir_op_name(ir_module *module, const ir_op *op) {
    if (op->code == IR_MATH) {
        return ir_format(module, "math.%s", ir_functions[op->attribute[IR_FUNCTION]].name);
    }
    return ir_opcodes[op->code].name;
}

static void print_op(ir_text *text, const ir_op *op, int indent);

static void print_ops(ir_text *text, const ir_block *block, int indent) {
    for (const ir_op *op = block->first; op != NULL; op = op->next) {
        if (op->code != IR_YIELD || op->operands.count > 0) {
            print_op(text, op, indent + 2);
        }
    }
    ir_text_printf(text, "%*s}", indent, "");
}

static void print_blocks(ir_text *text, const ir_op *op, int indent) {
    for (size_t i = 0; i < QM_COUNT(op->blocks) && op->blocks[i] != NULL; i++) {
        ir_text_printf(text, "%s", i == 0 ? " ({" : ", {");
        if (op->blocks[i]->arguments.count > 0) {
            ir_text_printf(text, " ^bb(");
            print_values(text, op->blocks[i]->arguments, true, true);
            ir_text_printf(text, "):");
        }
        ir_text_add(text, "\n", 1);
        print_ops(text, op->blocks[i], indent);
    }
    ir_text_printf(text, "%s", op->blocks[0] ? ")" : "");
}

static void print_op(ir_text *text, const ir_op *op, int indent) {
    ir_text_printf(text, "%*s", indent, "");
    print_values(text, op->results, true, false);
    ir_text_printf(text, "%s", op->results.count > 0 ? " = " : "");
    ir_text_printf(text, op->blocks[0] ? "\"%s\"" : "%s", ir_op_name(text->module, op));
    if (op->code == IR_CONSTANT) {
        print_constant(text, op);
    }
    if (op->text != NULL) {
        ir_text_add(text, " ", 1);
        print_string(text, op->text);
    }
    ir_text_printf(text, "%s", op->operands.count > 0 ? " " : "");
    print_values(text, op->operands, true, false);
    print_attributes(text, op);
    print_blocks(text, op, indent);
    ir_text_printf(text, "%s", op->results.count > 0 ? " -> " : "");
    print_values(text, op->results, false, true);
    if (op->location.file != NULL) {
        ir_text_printf(text, " loc(");
        print_string(text, op->location.file);
        ir_text_printf(text, ":%u)", op->location.line);
    } else {
        ir_text_printf(text, " loc(unknown)");
    }
    ir_text_add(text, "\n", 1);
}

const char *ir_print(ir_module *module) {
    const ir_op *kernel = module->kernel;
    ir_text text = {module};
    ir_normalize(module);
    ir_text_printf(&text, "tt.func @");
    print_string(&text, kernel->text);
    ir_text_add(&text, "(", 1);
    print_values(&text, kernel->blocks[0]->arguments, true, true);
    ir_text_printf(&text, ")%s {\n", kernel->attribute[IR_TEAM] ? " attributes {team = true}" : "");
    print_ops(&text, kernel->blocks[0], 0);
    ir_text_add(&text, "\n", 1);
    return text.data;
}
