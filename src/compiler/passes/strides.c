/* strides: finds the loads and stores whose address is a base plus a stride times the loop's index.
 * With a stride of one, known or not, they move whole vectors. The rest stay gathers. */
#include "compiler/passes/affine.h"

static void visit(ir_op *op, void *module) {
    if (ir_is_innermost_loop(op) && !op->attribute[IR_ORDERED]) {
        ir_affine a = ir_analyse(module, op);
        ir_use_strides(&a, false);
    }
}

void ir_find_strides(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
