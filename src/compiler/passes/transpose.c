/* transpose: on a CPU, marks the matrices of f32 that are to be transposed in registers, a square
 * of vectors at a time. Without it, a transposition is a view, whose readers gather its lanes one
 * by one. Integers stay views: they are mostly offsets, whose strides later passes must see. */
#include "compiler/passes/passes.h"

static void visit(ir_op *op, void *user) {
    const ir_module *module = user;
    if (op->code != IR_TRANS || ir_source_axis(op, 0) != 1) {
        return;
    }
    const uint32_t lanes = module->options->target->lanes;
    const ir_type type = op->results.at[0]->type;
    op->attribute[IR_SHUFFLED] = type.rank == 2 && type.element == IR_F32 && !type.pointer &&
                                 type.shape[0] % lanes == 0 && type.shape[1] % lanes == 0;
}

void ir_shuffle_transpositions(ir_module *module) {
    if (!module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], visit, module);
    }
}
