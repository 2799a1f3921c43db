/* pointers: where a loop moves a whole tensor of pointers or indices along by one amount, as in
 * `a_ptrs += BLOCK_K * stride`, carries that amount instead. The tensor stays an expression of its
 * indices, whose strides later passes can see. */
#include "compiler/passes/passes.h"

/* The one scalar that a tensor holds, as a new value; NULL if it may hold several. */
static ir_value *uniform_scalar(ir_builder *b, ir_value *tensor) {
    if (ir_made_by(tensor, IR_SPLAT)) {
        return tensor->op->operands.at[0];
    }
    if (ir_made_by(tensor, IR_CONSTANT)) {
        return ir_integer(b, tensor->type.element, tensor->op->integer);
    }
    return NULL;
}

/* If `moved` is `carried` plus uniform offsets, returns their sum; otherwise NULL. */
static ir_value *distance(ir_builder *b, ir_value *moved, const ir_value *carried, ir_value *sum) {
    while (moved != carried) {
        if (!ir_made_by(moved, IR_ADDPTR) && !ir_made_by(moved, IR_ADDI)) {
            return NULL;
        }
        ir_value *step = uniform_scalar(b, moved->op->operands.at[IR_RIGHT]);
        if (step == NULL) {
            return NULL;
        }
        sum = ir_binary(b, IR_ADDI, sum, ir_resize(b, step, sum->type.element));
        moved = moved->op->operands.at[IR_LEFT];
    }
    return sum;
}

/* Puts a scalar in the place of `*slot`, and rebuilds the tensor from it. */
static void rebuild(ir_builder b, ir_value **slot, ir_value *scalar, ir_value *start) {
    ir_value *tensor = *slot;
    *scalar = (ir_value){scalar->type, tensor->op, tensor->block, tensor->index};
    *slot = scalar;
    ir_value *offsets =
        ir_compute(&b, IR_SPLAT, ir_shaped_like(scalar->type, start->type), IR_LIST(scalar));
    tensor->replacement = ir_binary(&b, start->type.pointer ? IR_ADDPTR : IR_ADDI, start, offsets);
}

static ir_value *new_scalar(ir_module *module, ir_element element) {
    ir_value *scalar = ir_allocate(module, sizeof *scalar);
    scalar->type = ir_scalar(element);
    return scalar;
}

static void carry_offset(ir_module *module, ir_op *loop, uint32_t slot) {
    ir_block *body = loop->blocks[0];
    ir_value *start = loop->operands.at[IR_FOR_CARRIED + slot];
    if (start->type.rank == 0 || ir_is_float(start->type)) {
        return;
    }
    const ir_element element = start->type.pointer ? IR_I64 : start->type.element;
    ir_builder b = ir_before(module, body->last);
    ir_value *step = distance(&b, body->last->operands.at[slot], body->arguments.at[slot + 1],
                              ir_integer(&b, element, 0));
    if (step == NULL) {
        return;
    }
    ir_value *offset = new_scalar(module, element);
    body->last->operands.at[slot] = ir_binary(&b, IR_ADDI, offset, step);
    rebuild(ir_before(module, body->first), &body->arguments.at[slot + 1], offset, start);
    rebuild(ir_after(module, loop), &loop->results.at[slot], new_scalar(module, element), start);
    b = ir_before(module, loop);
    loop->operands.at[IR_FOR_CARRIED + slot] = ir_integer(&b, element, 0);
}

static void visit(ir_op *op, void *module) {
    if (op->code == IR_FOR) {
        ir_walk(op->blocks[0], ir_resolve_operands, NULL);
        for (uint32_t slot = 0; slot < op->results.count; slot++) {
            carry_offset(module, op, slot);
        }
    }
}

void ir_track_pointers(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
