/* Checks types, shapes, nesting and that values are defined before they are used. */
#include "compiler/ir/ir.h"

#include <string.h>

typedef struct checker {
    ir_module *module;
    const ir_op *op;
    const ir_type *same;    /* the type of the signature's I, F or T */
    const ir_type *pointer; /* and of its P */
} checker;

static void require(const checker *c, bool holds, const char *complaint) {
    if (!holds) {
        ir_fail(c->module, c->op->location, QM_ERR_DATA, "%s %s", ir_op_name(c->module, c->op),
                complaint);
    }
}

static bool binds(const ir_type **bound, const ir_type *type) {
    *bound = *bound ? *bound : type;
    return (*bound)->element == type->element && (*bound)->pointer == type->pointer;
}

static bool is(const ir_type *type, ir_element element) {
    return !type->pointer && type->element == element;
}

static bool fits(checker *c, char letter, const ir_type *type) {
    switch (letter) {
    case 'I':
        return ir_is_integer(*type) && binds(&c->same, type);
    case 'F':
        return ir_is_float(*type) && binds(&c->same, type);
    case 'T':
        return binds(&c->same, type);
    case 'P':
        return type->pointer && binds(&c->pointer, type);
    case 'E':
        return c->pointer != NULL && is(type, c->pointer->element);
    case 'i':
        return ir_is_integer(*type);
    case 'f':
        return ir_is_float(*type);
    case 'p':
        return type->pointer;
    case 'b':
        return is(type, IR_I1);
    case 'w':
        return is(type, IR_I32);
    case 'l':
        return is(type, IR_I64);
    default:
        return true;
    }
}

static bool matches(checker *c, const char *letters, ir_list values) {
    bool optional = false;
    uint32_t i = 0;
    for (; *letters != ':' && *letters != '\0' && *letters != '*'; letters++) {
        if (*letters == '|') {
            optional = true;
        } else if (i == values.count) {
            return optional;
        } else if (!fits(c, *letters, &values.at[i++]->type)) {
            return false;
        }
    }
    return *letters == '*' || i == values.count;
}

static bool same_types(ir_list a, ir_list b) {
    for (uint32_t i = 0; i < a.count && a.count == b.count; i++) {
        if (!ir_same_type(a.at[i]->type, b.at[i]->type)) {
            return false;
        }
    }
    return a.count == b.count;
}

static bool all_have_shape(ir_list values, ir_type shape) {
    for (uint32_t i = 0; i < values.count; i++) {
        if (!ir_same_shape(values.at[i]->type, shape)) {
            return false;
        }
    }
    return true;
}

static ir_type without_axis(ir_type type, uint32_t axis) {
    type.rank--;
    memmove(&type.shape[axis], &type.shape[axis + 1], (type.rank - axis) * sizeof *type.shape);
    return type;
}

static bool is_pair_of(ir_type pair, ir_type half) {
    return pair.rank > 0 && pair.shape[pair.rank - 1] == 2 &&
           ir_same_shape(without_axis(pair, pair.rank - 1), half);
}

static bool is_broadcast(ir_type in, ir_type out) {
    for (uint32_t d = 0; d < in.rank; d++) {
        in.shape[d] = in.shape[d] == 1 ? out.shape[d] : in.shape[d];
    }
    return ir_same_shape(in, out);
}

static bool is_transposition(const ir_op *op, ir_type in, ir_type out) {
    uint32_t seen = 0;
    for (uint32_t d = 0; d < out.rank; d++) {
        const uint32_t source = ir_source_axis(op, d);
        seen |= (uint32_t)(in.shape[source] == out.shape[d]) << source;
    }
    return in.rank == out.rank && seen == (1U << in.rank) - 1;
}

static bool is_product(ir_type a, ir_type b, ir_type out) {
    const uint32_t rank = out.rank;
    if ((rank != 2 && rank != 3) || a.rank != rank || b.rank != rank ||
        a.shape[rank - 1] != b.shape[rank - 2] || a.pointer || b.pointer || out.pointer) {
        return false;
    }
    a.shape[rank - 1] = out.shape[rank - 1];
    b.shape[rank - 2] = out.shape[rank - 2];
    return ir_same_shape(a, out) && ir_same_shape(b, out) && ir_is_float(a) == ir_is_float(out) &&
           ir_is_float(b) == ir_is_float(out);
}

static bool is_gather(ir_type source, ir_type indices, uint32_t axis) {
    return axis < source.rank && source.rank == indices.rank &&
           ir_same_shape(without_axis(source, axis), without_axis(indices, axis));
}

static bool shapes_agree(const ir_op *op) {
    const ir_list operands = op->operands;
    const ir_type none = ir_scalar(IR_I1);
    const ir_type in = operands.count > 0 ? operands.at[0]->type : none;
    const ir_type out = op->results.count > 0 ? op->results.at[0]->type : in;
    const uint32_t axis = (uint32_t)op->attribute[IR_AXIS];
    switch (op->code) {
    case IR_CONSTANT:
        return !out.pointer;
    case IR_RANGE:
        return out.rank == 1;
    case IR_SPLAT:
        return in.rank == 0 && out.rank > 0;
    case IR_UNSPLAT:
        return in.rank > 0 && ir_element_count(in) == 1 && out.rank == 0;
    case IR_BROADCAST:
        return in.rank > 0 && is_broadcast(in, out);
    case IR_EXPAND_DIMS:
    case IR_RESHAPE:
        return in.rank > 0 && out.rank > 0 && ir_element_count(in) == ir_element_count(out);
    case IR_TRANS:
        return in.rank > 0 && qm_max(in.rank, out.rank) <= IR_MAX_TRANSPOSED_RANK &&
               is_transposition(op, in, out);
    case IR_JOIN:
        return all_have_shape(operands, in) && is_pair_of(out, in);
    case IR_SPLIT:
        return all_have_shape(op->results, out) && is_pair_of(in, out);
    case IR_CAT:
        return all_have_shape(operands, in) && in.rank == 1 && out.rank == 1 &&
               out.shape[0] == 2 * in.shape[0];
    case IR_GATHER:
        return ir_same_shape(operands.at[IR_GATHER_INDICES]->type, out) && is_gather(in, out, axis);
    case IR_DOT:
        return ir_same_shape(operands.at[IR_DOT_C]->type, out) &&
               is_product(in, operands.at[IR_DOT_B]->type, out);
    case IR_REDUCE:
    case IR_SCAN:
        return axis < in.rank && all_have_shape(operands, in) &&
               all_have_shape(op->results, op->code == IR_SCAN ? in : without_axis(in, axis));
    case IR_HISTOGRAM:
        return in.rank == 1 && out.rank == 1 && all_have_shape(operands, in);
    case IR_MAP:
        return in.rank > 0 && all_have_shape(operands, in) && all_have_shape(op->results, in);
    case IR_SELECT:
        return all_have_shape(ir_from(operands, in.rank == 0), out);
    case IR_PROGRAM_ID:
    case IR_NUM_PROGRAMS:
        return axis < 3 && out.rank == 0;
    case IR_IF:
    case IR_CONDITION:
        return in.rank == 0;
    case IR_FOR:
        return all_have_shape((ir_list){operands.at, IR_FOR_CARRIED}, none);
    default:
        if (op->code >= IR_TILE) {
            return all_have_shape(operands, none) && all_have_shape(op->results, none);
        }
        return !ir_has(op, IR_ELEMENTWISE) || all_have_shape(operands, out);
    }
}

/* A block that combines two scalars of each type into one. */
static void check_combiner(const checker *c, const ir_block *block, ir_list values) {
    const ir_list yielded = block->last->operands;
    require(c, block->arguments.count == 2 * values.count && yielded.count == values.count,
            "needs a region that combines two of each operand");
    for (uint32_t i = 0; i < block->arguments.count; i++) {
        const ir_type type = ir_element_type(values.at[i % values.count]->type);
        require(c,
                ir_same_type(block->arguments.at[i]->type, type) &&
                    ir_same_type(yielded.at[i % values.count]->type, type),
                "has a region of other types than its operands");
    }
}

/* Whether the scalars are `pack` elements of each of the tensors. */
static bool are_packs_of(ir_list scalars, ir_list tensors, int64_t pack) {
    bool are = pack > 0 && scalars.count == tensors.count * pack;
    for (uint32_t i = 0; are && i < scalars.count; i++) {
        are = ir_same_type(scalars.at[i]->type, ir_element_type(tensors.at[i / pack]->type));
    }
    return are;
}

static void check_control(const checker *c) {
    const ir_op *op = c->op;
    const ir_block *first = op->blocks[0];
    const ir_block *second = op->blocks[1];
    bool agree = true;
    if (op->code == IR_FOR) {
        /* The index has the type of the step, which the carried values follow. */
        agree = first->arguments.count > 0 &&
                same_types(first->arguments, ir_from(op->operands, IR_FOR_STEP)) &&
                same_types(op->results, ir_from(op->operands, IR_FOR_CARRIED)) &&
                same_types(op->results, first->last->operands);
    } else if (op->code == IR_WHILE) {
        agree = same_types(op->operands, first->arguments) &&
                same_types(op->operands, second->last->operands) &&
                same_types(op->results, ir_from(first->last->operands, 1)) &&
                same_types(op->results, second->arguments);
    } else if (op->code == IR_IF) {
        agree = first->arguments.count + second->arguments.count == 0 &&
                same_types(op->results, first->last->operands) &&
                same_types(op->results, second->last->operands);
    } else if (op->code == IR_LOOP) {
        agree = same_types(first->arguments, ir_from(op->operands, 1));
    } else if (op->code == IR_MAP) {
        agree = are_packs_of(first->arguments, op->operands, op->attribute[IR_PACK]) &&
                are_packs_of(first->last->operands, op->results, op->attribute[IR_PACK]);
    } else if (op->code == IR_FOLD) {
        check_combiner(c, second, op->results);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        check_combiner(c, first, op->operands);
        check_combiner(c, first, op->results);
    }
    require(c, agree, "has operands, arguments and results whose types differ");
}

static bool is_bitcast(ir_type in, ir_type out) {
    return in.pointer == out.pointer &&
           (in.pointer || ir_element_bits(in.element) == ir_element_bits(out.element));
}

/* A value's `note` points to the value itself while it is in scope. Non-NULL would not do, since
 * the result of a removed op may still have a pass's note. */
static void set_scope(ir_list values, bool visible) {
    for (uint32_t i = 0; i < values.count; i++) {
        values.at[i]->note = visible ? values.at[i] : NULL;
    }
}

static bool is_in_scope(const ir_value *value) {
    return value->note == value;
}

static void check_op(ir_module *module, const ir_op *op);

static void check_block(const checker *c, const ir_block *block) {
    const bool tests = c->op->code == IR_WHILE && block == c->op->blocks[0];
    require(c, block->last != NULL && block->last->code == (tests ? IR_CONDITION : IR_YIELD),
            "has a region with the wrong ending");
    set_scope(block->arguments, true);
    for (const ir_op *op = block->first; op != NULL; op = op->next) {
        const bool ends = op->code == IR_YIELD || op->code == IR_CONDITION;
        require(c, ends == (op == block->last), "has ops after the end of a region");
        ir_spend_on(op);
        check_op(c->module, op);
    }
    set_scope(block->arguments, false);
    for (const ir_op *op = block->first; op != NULL; op = op->next) {
        ir_spend_on(op);
        set_scope(op->results, false);
    }
}

static void check_op(ir_module *module, const ir_op *op) {
    checker c = {module, op};
    const ir_opcode_info *info = &ir_opcodes[op->code];
    const char *signature =
        op->code == IR_MATH ? ir_functions[op->attribute[IR_FUNCTION]].signature : info->signature;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        require(&c, is_in_scope(op->operands.at[i]), "uses a value that is out of scope");
    }
    require(&c, matches(&c, signature, op->operands), "has the wrong operands");
    require(&c, matches(&c, strchr(signature, ':') + 1, op->results), "has the wrong results");
    require(&c, shapes_agree(op), "has shapes that do not fit together");
    require(&c,
            op->code != IR_BITCAST || is_bitcast(op->operands.at[0]->type, op->results.at[0]->type),
            "changes the size of its operand");
    require(&c, !op->attribute[IR_VOLATILE] || op->code == IR_LOAD, "cannot be volatile");
    require(&c, !op->attribute[IR_FUSED] || ir_has(op, IR_ELEMENTWISE), "cannot be fused");
    require(&c, ir_block_count(op) == info->blocks, "has the wrong number of regions");
    require(&c, (op->code == IR_FUNC) == (op->parent == NULL), "cannot be nested");
    for (size_t i = 0; i < info->blocks; i++) {
        check_block(&c, op->blocks[i]);
    }
    if (info->blocks > 0) {
        check_control(&c);
    }
    set_scope(op->results, true);
}

void ir_verify(ir_module *module) {
    const ir_op *kernel = module->kernel;
    ir_normalize(module);
    require(&(checker){module, kernel},
            all_have_shape(kernel->blocks[0]->arguments, ir_scalar(IR_I1)),
            "takes only scalars and pointers");
    check_op(module, kernel);
    require(&(checker){module, kernel}, kernel->blocks[0]->last->operands.count == 0,
            "cannot return a value");
}

static void refuse_lowered(ir_op *op, void *module) {
    bool lowered = op->code >= IR_TILE || op->code == IR_CHECK;
    for (ir_attribute attribute = IR_FUSED; attribute < IR_ATTRIBUTES; attribute++) {
        lowered |= op->attribute[attribute] != 0;
    }
    require(&(checker){module, op}, !lowered, "has been through passes: compile the TTIR instead");
}

void ir_refuse_lowered(ir_module *module) {
    refuse_lowered(module->kernel, module);
    ir_walk(module->kernel->blocks[0], refuse_lowered, module);
}
