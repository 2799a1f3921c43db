/* maths: takes exp, log, sin and the like from prelude/maths.c.in, where they are inline and work
 * on whole vectors. Without it, each lane calls libm; a DSP has none, and always inlines them. */
#include "compiler/passes/passes.h"

static void visit(ir_op *op, void *unused) {
    (void)unused;
    if (op->code == IR_MATH && ir_functions[op->attribute[IR_FUNCTION]].source == IR_EITHER) {
        op->attribute[IR_INLINE] = op->results.at[0]->type.element != IR_F64;
    }
}

void ir_inline_maths(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, NULL);
}
