/* dot: gives tt.dot the kernel of prelude/matmul.c.in, which packs a panel of the right operand and
 * keeps a tile of sums in registers. Without it, a dot is three plain loops. */
#include "compiler/passes/passes.h"

static void visit(ir_op *op, void *unused) {
    (void)unused;
    if (op->code == IR_DOT) {
        op->attribute[IR_PACKED] = true;
    }
}

void ir_pack_dots(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, NULL);
}
