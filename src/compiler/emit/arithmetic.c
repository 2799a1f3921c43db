/* Elementwise ops that touch no memory. */
#include "compiler/emit/emit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct formula {
    const char *pattern;
    bool exact; /* the result of narrow operands needs no wrapping or rounding */
} formula;

static const formula formulas[IR_OPCODES] = {
    [IR_ADDI] = {"$0 + $1"},
    [IR_SUBI] = {"$0 - $1"},
    [IR_MULI] = {"$0 * $1"},
    [IR_DIVSI] = {"quotient_#($0, $1)"},
    [IR_DIVUI] = {"unsigned_quotient_#(%0, %1)"},
    [IR_REMSI] = {"$0 - quotient_#($0, $1) * $1"},
    [IR_REMUI] = {"$0 - unsigned_quotient_#(%0, %1) * $1"},
    [IR_MULHIUI] = {"high_product_#(%0, %1)"},
    [IR_ANDI] = {"$0 & $1", true},
    [IR_ORI] = {"$0 | $1", true},
    [IR_XORI] = {"$0 ^ $1", true},
    [IR_SHLI] = {"(i#)(%0 << shift_#($1))"},
    [IR_SHRSI] = {"$0 >> (i#)shift_#($1)", true},
    [IR_SHRUI] = {"(i#)(%0 >> shift_#($1))"},
    [IR_MINSI] = {"select_i#(mask_#($0 < $1), $0, $1)", true},
    [IR_MAXSI] = {"select_i#(mask_#($0 > $1), $0, $1)", true},
    [IR_MINUI] = {"select_i#(mask_#(%0 < %1), $0, $1)", true},
    [IR_MAXUI] = {"select_i#(mask_#(%0 > %1), $0, $1)", true},
    [IR_ABSI] = {"select_i#(mask_#($0 < 0), -$0, $0)"},
    [IR_ADDF] = {"$0 + $1"},
    [IR_SUBF] = {"$0 - $1"},
    [IR_MULF] = {"$0 * $1"},
    [IR_DIVF] = {"divide_#($0, $1)"},
    [IR_NEGF] = {"-$0", true},
    [IR_MINNUMF] = {"minnum_#($0, $1)", true},
    [IR_MAXNUMF] = {"maxnum_#($0, $1)", true},
    [IR_MINIMUMF] = {"minimum_#($0, $1)", true},
    [IR_MAXIMUMF] = {"maximum_#($0, $1)", true},
};

static const char *const integer_tests[IR_PREDICATES] = {
    [IR_EQ] = "$0 == $1", [IR_NE] = "$0 != $1",  [IR_SLT] = "$0 < $1", [IR_SLE] = "$0 <= $1",
    [IR_SGT] = "$0 > $1", [IR_SGE] = "$0 >= $1", [IR_ULT] = "%0 < %1", [IR_ULE] = "%0 <= %1",
    [IR_UGT] = "%0 > %1", [IR_UGE] = "%0 >= %1",
};

static const char *const float_tests[IR_PREDICATES] = {
    [IR_OEQ] = "$0 == $1",
    [IR_UNE] = "$0 != $1",
    [IR_OLT] = "$0 < $1",
    [IR_OLE] = "$0 <= $1",
    [IR_OGT] = "$0 > $1",
    [IR_OGE] = "$0 >= $1",
    [IR_ULT] = "($0 >= $1) == 0",
    [IR_ULE] = "($0 > $1) == 0",
    [IR_UGT] = "($0 <= $1) == 0",
    [IR_UGE] = "($0 < $1) == 0",
    [IR_ONE] = "($0 < $1) | ($0 > $1)",
    [IR_UEQ] = "(($0 < $1) | ($0 > $1)) == 0",
    [IR_ORD] = "($0 == $0) & ($1 == $1)",
    [IR_UNO] = "($0 != $0) | ($1 != $1)",
};

static const char *call(ir_emitter *e, const char *function, ir_type type, const char *arguments) {
    return ir_format(e->module, "%s_%s(%s)", function, ir_c_shape(e, type), arguments);
}

const char *ir_c_encode(ir_emitter *e, ir_type type, const char *expression) {
    if (!ir_is_float(type)) {
        return expression;
    }
    if (ir_element_bits(type.element) < 32) {
        return call(e, ir_format(e->module, "to_%s", ir_element_names[type.element]), type,
                    expression);
    }
    return call(e, "bits", type, expression);
}

const char *ir_c_decode(ir_emitter *e, ir_type type, const char *bits) {
    if (!ir_is_float(type)) {
        return bits;
    }
    if (ir_element_bits(type.element) < 32) {
        return call(e, ir_format(e->module, "from_%s", ir_element_names[type.element]), type, bits);
    }
    return call(e, "real", type, bits);
}

const char *ir_c_to_bits(ir_emitter *e, const ir_value *value) {
    /* Encoding rounds anyway, so a truncation from f32 just before it is skipped. */
    const ir_op *rounding = ir_made_by(value, IR_TRUNCF);
    const bool skips = rounding != NULL && rounding->operands.at[0]->type.element == IR_F32;
    return ir_c_encode(e, value->type, ir_c_value(e, skips ? rounding->operands.at[0] : value));
}

const char *ir_c_narrow(ir_emitter *e, ir_type type, const char *expression) {
    const uint32_t bits = ir_element_bits(type.element);
    if (type.pointer || bits >= 32) {
        return expression;
    }
    if (ir_is_float(type)) {
        return ir_c_decode(e, type, ir_c_encode(e, type, expression));
    }
    return call(e, "wrap", type, ir_format(e->module, "%s, %u", expression, bits));
}

const char *ir_c_arithmetic(ir_emitter *e, ir_opcode code, ir_list operands) {
    const ir_type type = operands.at[0]->type;
    const char *result = ir_expand(e, formulas[code].pattern, type, operands);
    return formulas[code].exact ? result : ir_c_narrow(e, type, result);
}

static const char *convert(ir_emitter *e, const char *expression, const char *type) {
    if (e->wide) {
        return ir_format(e->module, "__builtin_convertvector(%s, %s)", expression, type);
    }
    return ir_format(e->module, "(%s)(%s)", type, expression);
}

static const char *cast(ir_emitter *e, const ir_op *op) {
    const ir_value *operand = op->operands.at[0];
    const ir_type type = op->results.at[0]->type;
    const bool from_unsigned =
        op->code == IR_EXTUI || op->code == IR_UITOFP || operand->type.pointer;
    const char *from = (from_unsigned ? ir_c_unsigned : ir_c_value)(e, operand);
    if (op->code == IR_FPTOUI) {
        from = convert(e, from, ir_expand(e, "u#", type, IR_NONE));
    }
    const char *result = convert(e, from, ir_c_type(e, type));
    if (op->code == IR_EXTSI || op->code == IR_EXTUI || op->code == IR_EXTF) {
        return result;
    }
    if (!op->attribute[IR_ROUNDING] || !ir_is_float(type) || !ir_is_float(operand->type)) {
        return ir_c_narrow(e, type, result);
    }
    /* To round toward zero, round to nearest. Where that increased the magnitude, adding the mask
     * (-1) to the bits gives the next float toward zero. */
    const char *nearest = convert(e, ir_c_narrow(e, type, result), ir_c_type(e, operand->type));
    const char *beyond =
        call(e, "beyond", operand->type, ir_format(e->module, "%s, %s", nearest, from));
    return ir_c_decode(e, type,
                       ir_format(e->module, "%s + %s", ir_c_encode(e, type, result), beyond));
}

static const char *constant(ir_emitter *e, const ir_op *op) {
    if (!ir_is_float(op->results.at[0]->type)) {
        return op->integer == INT64_MIN ? "INT64_MIN"
                                        : ir_format(e->module, "%" PRId64, op->integer);
    }
    if (isnan(op->real)) {
        return "NOT_A_NUMBER";
    }
    if (isinf(op->real)) {
        return op->real > 0 ? "INFINITE" : "-INFINITE";
    }
    return ir_format(e->module, "%#.17g", op->real);
}

static const char *comparison(ir_emitter *e, const ir_op *op) {
    const char *test =
        (op->code == IR_CMPI ? integer_tests : float_tests)[op->attribute[IR_PREDICATE]];
    if (test == NULL) {
        ir_fail(e->module, op->location, QM_ERR_DATA, "%s has the wrong kind of predicate",
                ir_op_name(e->module, op));
    }
    const ir_type type = op->operands.at[0]->type;
    return call(e, "mask", type, ir_expand(e, test, type, op->operands));
}

static const char *arguments_of(ir_emitter *e, const ir_op *op, const char *subscript) {
    ir_text text = {e->module};
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_text_printf(&text, "%s%s%s", i > 0 ? ", " : "", ir_c_value(e, op->operands.at[i]),
                       subscript);
    }
    return text.data;
}

static bool needs_instruction(const ir_function *function) {
    return strstr(function->name, "sqrt") != NULL || strcmp(function->name, "fma") == 0 ||
           strcmp(function->name, "divide") == 0;
}

static const char *function_call(ir_emitter *e, const ir_op *op) {
    const ir_function *function = &ir_functions[op->attribute[IR_FUNCTION]];
    const ir_type type = op->operands.at[0]->type;
    const bool is_double = type.element == IR_F64;
    const bool inlined = op->attribute[IR_INLINE] || e->target->dsp;
    const bool is_soft = e->target->dsp && is_double && needs_instruction(function);
    if (!is_soft && (function->source == IR_EXACT ||
                     (function->source == IR_EITHER && inlined && !is_double))) {
        return call(e, function->name, type, arguments_of(e, op, ""));
    }
    e->needs_soft_libm |= e->target->dsp;
    const char *libm = e->target->dsp ? ir_format(e->module, "soft_%s", function->name)
                                      : ir_format(e->module, "__builtin_%s%s", function->name,
                                                  is_double ? "" : "f");
    if (!e->wide) {
        return ir_format(e->module, "%s(%s)", libm, arguments_of(e, op, ""));
    }
    const uint32_t number = op->results.at[0]->number;
    ir_line(e, "%s lanes%u;", ir_c_type(e, type), number);
    ir_line(e, "for (int lane = 0; lane < LANES; lane++) {");
    ir_line(e, "lanes%u[lane] = %s(%s);", number, libm, arguments_of(e, op, "[lane]"));
    ir_line(e, "}");
    return ir_format(e->module, "lanes%u", number);
}

static const char *result_of(ir_emitter *e, const ir_op *op) {
    const ir_list operands = op->operands;
    const ir_type type = op->results.at[0]->type;
    switch (op->code) {
    case IR_CONSTANT:
        return constant(e, op);
    case IR_CMPI:
    case IR_CMPF:
        return comparison(e, op);
    case IR_SELECT:
        return ir_expand(e, ir_is_float(type) ? "select_f#($0, $1, $2)" : "select_i#($0, $1, $2)",
                         type, operands);
    case IR_CLAMPF:
        return ir_expand(e,
                         op->attribute[IR_KEEPS_NAN] ? "minimum_#(maximum_#($0, $1), $2)"
                                                     : "minnum_#(maxnum_#($0, $1), $2)",
                         type, operands);
    case IR_MATH:
        return ir_c_narrow(e, type, function_call(e, op));
    case IR_BITCAST: {
        const char *bits = ir_c_to_bits(e, operands.at[0]);
        return (ir_is_float(type) ? ir_c_decode : ir_c_narrow)(e, type, bits);
    }
    case IR_ADDPTR:
        return ir_format(
            e->module, "%s + %s * %u", ir_c_value(e, operands.at[IR_ADDPTR_BASE]),
            convert(e, ir_c_value(e, operands.at[IR_ADDPTR_OFFSET]), ir_c_type(e, type)),
            ir_element_bytes(type.element));
    default:
        return formulas[op->code].pattern ? ir_c_arithmetic(e, op->code, operands) : cast(e, op);
    }
}

void ir_emit_arithmetic(ir_emitter *e, const ir_op *op) {
    ir_value *result = op->results.at[0];
    if (e->target->dsp && op->code == IR_DIVF && result->type.element == IR_F64) {
        e->needs_soft_libm = true;
        ir_declare(e, result, ir_expand(e, "soft_divide($0, $1)", result->type, op->operands));
        return;
    }
    ir_declare(e, result, result_of(e, op));
}
