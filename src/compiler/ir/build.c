/* Making, moving and copying ops. */
#include "compiler/ir/ir.h"

#include <string.h>

ir_builder ir_before(ir_module *module, ir_op *op) {
    return (ir_builder){module, op->parent, op, op->location};
}

ir_builder ir_after(ir_module *module, ir_op *op) {
    return (ir_builder){module, op->parent, op->next, op->location};
}

/* A list's capacity is the next power of two, and at least two. */
void ir_append(ir_module *module, ir_list *list, ir_value *value) {
    if ((list->count & (list->count - 1)) == 0 && list->count != 1) {
        ir_value **longer = ir_allocate(module, qm_max(2, 2 * list->count) * sizeof(void *));
        list->at = list->count ? memcpy(longer, list->at, list->count * sizeof(void *)) : longer;
    }
    list->at[list->count++] = value;
}

static void insert(ir_builder *b, ir_op *op) {
    op->parent = b->block;
    op->next = b->before;
    op->previous = b->before ? b->before->previous : b->block->last;
    *(op->previous ? &op->previous->next : &b->block->first) = op;
    *(op->next ? &op->next->previous : &b->block->last) = op;
}

void ir_remove(ir_op *op) {
    *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
}

void ir_move(ir_builder *b, ir_op *op) {
    ir_remove(op);
    insert(b, op);
}

ir_op *ir_make(ir_builder *b, ir_opcode code, ir_list operands) {
    if (++b->module->ops_made > IR_MAX_OPS) {
        ir_fail(b->module, b->location, QM_ERR_LIMIT, "the kernel needs over %d ops", IR_MAX_OPS);
    }
    ir_op *op = ir_allocate(b->module, sizeof *op);
    op->code = code;
    op->location = b->location;
    for (uint32_t i = 0; i < operands.count; i++) {
        ir_append(b->module, &op->operands, operands.at[i]);
    }
    if (b->block != NULL) {
        insert(b, op);
    }
    return op;
}

static ir_value *add_value(ir_module *module, ir_list *list, ir_type type) {
    ir_value *value = ir_allocate(module, sizeof *value);
    value->type = type;
    value->index = list->count;
    ir_append(module, list, value);
    return value;
}

ir_value *ir_add_result(ir_module *module, ir_op *op, ir_type type) {
    ir_value *value = add_value(module, &op->results, type);
    value->op = op;
    return value;
}

ir_value *ir_add_argument(ir_module *module, ir_block *block, ir_type type) {
    ir_value *value = add_value(module, &block->arguments, type);
    value->block = block;
    return value;
}

ir_block *ir_add_block(ir_module *module, ir_op *op) {
    ir_block *block = ir_allocate(module, sizeof *block);
    block->module = module;
    block->owner = op;
    op->blocks[op->blocks[0] != NULL] = block;
    return block;
}

ir_builder ir_add_body(const ir_builder *b, ir_op *op) {
    ir_builder body = {b->module, ir_add_block(b->module, op), NULL, b->location};
    body.before = ir_make(&body, IR_YIELD, IR_NONE);
    return body;
}

ir_value *ir_compute(ir_builder *b, ir_opcode code, ir_type type, ir_list operands) {
    return ir_add_result(b->module, ir_make(b, code, operands), type);
}

ir_value *ir_integer(ir_builder *b, ir_element element, int64_t value) {
    ir_value *constant = ir_compute(b, IR_CONSTANT, ir_scalar(element), IR_NONE);
    constant->op->integer = ir_wrap(element, value);
    return constant;
}

ir_value *ir_i32(ir_builder *b, int64_t value) {
    return ir_integer(b, IR_I32, value);
}

ir_value *ir_binary(ir_builder *b, ir_opcode code, ir_value *left, ir_value *right) {
    return ir_compute(b, code, left->type, IR_LIST(left, right));
}

ir_value *ir_compare(ir_builder *b, ir_predicate predicate, ir_value *left, ir_value *right) {
    const ir_opcode code = ir_is_float(left->type) ? IR_CMPF : IR_CMPI;
    const ir_type type = ir_shaped_like(ir_scalar(IR_I1), left->type);
    ir_value *truth = ir_compute(b, code, type, IR_LIST(left, right));
    truth->op->attribute[IR_PREDICATE] = predicate;
    return truth;
}

ir_value *ir_select(ir_builder *b, ir_value *condition, ir_value *yes, ir_value *no) {
    return ir_compute(b, IR_SELECT, yes->type, IR_LIST(condition, yes, no));
}

ir_value *ir_load(ir_builder *b, ir_value *pointer) {
    return ir_compute(b, IR_LOAD, ir_scalar(pointer->type.element), IR_LIST(pointer));
}

ir_value *ir_tile(ir_builder *b, ir_element element, uint32_t count) {
    ir_value *tile = ir_compute(b, IR_TILE, ir_pointer_to(element), IR_NONE);
    tile->op->attribute[IR_EXTENT] = (int32_t)count;
    return tile;
}

ir_value *ir_resize(ir_builder *b, ir_value *value, ir_element element) {
    if (value->type.element == element) {
        return value;
    }
    const bool wider = ir_element_bits(element) > ir_element_bits(value->type.element);
    const ir_opcode of_floats = wider ? IR_EXTF : IR_TRUNCF;
    const ir_opcode of_integers = wider ? IR_EXTSI : IR_TRUNCI;
    return ir_compute(b, ir_is_float(value->type) ? of_floats : of_integers,
                      ir_shaped_like(ir_scalar(element), value->type), IR_LIST(value));
}

ir_value *ir_reshape(ir_builder *b, ir_value *value, ir_type shape) {
    value = ir_made_by(value, IR_RESHAPE) ? value->op->operands.at[0] : value;
    return ir_same_shape(value->type, shape)
               ? value
               : ir_compute(b, IR_RESHAPE, ir_shaped_like(value->type, shape), IR_LIST(value));
}

ir_value *ir_enter_loop(ir_builder *b, uint32_t extent, bool ordered) {
    ir_op *loop = ir_make(b, IR_LOOP, IR_LIST(ir_i32(b, 0), ir_i32(b, extent)));
    loop->attribute[IR_EXTENT] = (int32_t)extent;
    loop->attribute[IR_ORDERED] = ordered;
    *b = ir_add_body(b, loop);
    return ir_add_argument(b->module, b->block, ir_scalar(IR_I32));
}

/* The op's operands, with those that are defined inside `root` replaced by their copies. */
static ir_list copied_operands(ir_module *module, const ir_op *op, const ir_op *root) {
    ir_list operands = IR_NONE;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_value *operand = ir_resolve(op->operands.at[i]);
        ir_append(module, &operands, ir_is_inside(operand, root) ? operand->copy : operand);
    }
    return operands;
}

static void clone_block(ir_module *module, ir_block *block, ir_op *owner, const ir_op *root);

static ir_op *clone_op(ir_builder *b, const ir_op *op, ir_list operands, const ir_op *root) {
    ir_op *clone = ir_make(b, op->code, operands);
    memcpy(clone->attribute, op->attribute, sizeof op->attribute);
    clone->integer = op->integer;
    clone->real = op->real;
    clone->text = op->text;
    clone->location = op->location;
    for (uint32_t i = 0; i < op->results.count; i++) {
        op->results.at[i]->copy = ir_add_result(b->module, clone, op->results.at[i]->type);
    }
    for (size_t i = 0; i < ir_block_count(op); i++) {
        clone_block(b->module, op->blocks[i], clone, root);
    }
    return clone;
}

static void clone_block(ir_module *module, ir_block *block, ir_op *owner, const ir_op *root) {
    ir_builder b = {module, ir_add_block(module, owner)};
    for (uint32_t i = 0; i < block->arguments.count; i++) {
        ir_value *argument = block->arguments.at[i];
        argument->copy = ir_add_argument(module, b.block, argument->type);
    }
    for (const ir_op *op = block->first; op != NULL; op = op->next) {
        clone_op(&b, op, copied_operands(module, op, root), root);
    }
}

ir_op *ir_clone(ir_builder *b, const ir_op *op, ir_list operands) {
    return clone_op(b, op, operands, op);
}

void ir_clone_block(ir_module *module, ir_block *block, ir_op *owner) {
    clone_block(module, block, owner, block->owner);
}

ir_list ir_inline(ir_builder *b, ir_block *block, ir_list arguments) {
    for (uint32_t i = 0; i < arguments.count; i++) {
        block->arguments.at[i]->copy = arguments.at[i];
    }
    for (const ir_op *op = block->first; op != block->last; op = op->next) {
        clone_op(b, op, copied_operands(b->module, op, block->owner), block->owner);
    }
    return copied_operands(b->module, block->last, block->owner);
}
