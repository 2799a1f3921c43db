/* hoist: moves what does not depend on a loop's index out of the loop. Unlike a C compiler, it
 * knows that a loop which is not ordered writes nothing that such a load reads. */
#include "compiler/passes/passes.h"

static bool is_invariant(const ir_op *op, const ir_op *loop) {
    for (uint32_t i = 0; i < op->operands.count; i++) {
        if (ir_is_inside(op->operands.at[i], loop)) {
            return false;
        }
    }
    const bool plain_load = op->code == IR_LOAD && !ir_has(op, IR_WRITES);
    return ir_has(op, IR_PURE) || (plain_load && !loop->attribute[IR_ORDERED]);
}

static void visit(ir_op *loop, void *module) {
    if (loop->code != IR_LOOP && loop->code != IR_FOLD) {
        return;
    }
    ir_builder outside = ir_before(module, loop);
    ir_op *next = NULL;
    for (ir_op *op = loop->blocks[0]->first; op != NULL; op = next) {
        next = op->next;
        if (is_invariant(op, loop)) {
            ir_move(&outside, op);
        }
    }
}

void ir_hoist(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
