/* vectorize: runs innermost loops, their reductions and matmuls on vectors of the target's width.
 * Every type takes a lane of at least 32 bits, so one loop has one number of lanes. */
#include "compiler/passes/passes.h"

static bool has_lanes_for(const ir_target *target, ir_type type) {
    if (target->dsp && !type.pointer && ir_element_bits(type.element) == 64) {
        return false;
    }
    return !(target->scalar_floats && ir_is_float(type));
}

static bool has_vector_form(const ir_target *target, const ir_block *block) {
    for (const ir_op *op = block->first; op != NULL; op = op->next) {
        if (ir_has(op, IR_SERIAL) || op->blocks[0] != NULL) {
            return false;
        }
        for (uint32_t i = 0; i < op->operands.count; i++) {
            if (!has_lanes_for(target, op->operands.at[i]->type)) {
                return false;
            }
        }
    }
    return true;
}

static void vectorize_loop(const ir_target *target, ir_op *loop) {
    ir_op *fold = loop->parent->owner->code == IR_FOLD ? loop->parent->owner : NULL;
    if (loop->attribute[IR_ORDERED] || (uint32_t)loop->attribute[IR_EXTENT] % target->lanes != 0 ||
        !has_vector_form(target, loop->blocks[0])) {
        return;
    }
    if (fold != NULL) {
        if (!has_vector_form(target, fold->blocks[1])) {
            return;
        }
        fold->attribute[IR_LANES] = (int32_t)target->lanes;
        fold->attribute[IR_EXTENT] = loop->attribute[IR_EXTENT];
    }
    loop->attribute[IR_LANES] = (int32_t)target->lanes;
}

static void visit(ir_op *op, void *user) {
    const ir_module *module = user;
    const ir_target *target = module->options->target;
    if (op->code == IR_LOOP) {
        vectorize_loop(target, op);
    } else if (op->code == IR_MATMUL && (uint32_t)op->attribute[IR_COLUMNS] % target->lanes == 0 &&
               has_lanes_for(target, ir_scalar(op->operands.at[0]->type.element))) {
        op->attribute[IR_LANES] = (int32_t)target->lanes;
    }
}

void ir_vectorize(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
