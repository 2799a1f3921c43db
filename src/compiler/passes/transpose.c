/* transpose: on a CPU, has a matrix of f32 transposed in registers, a square of vectors at a time.
 * Without it, a transposition is a view, and whoever reads one gathers its lanes one by one.
 * Integers stay views, since they are mostly offsets, whose strides later passes must see. */
#include "compiler/passes/passes.h"

enum { SWAPPED_AXES = 1 }; /* as an IR_ORDER */

static void visit(ir_op *op, void *module) {
    if (op->code != IR_TRANS || op->attribute[IR_ORDER] != SWAPPED_AXES) {
        return;
    }
    const uint32_t lanes = ((ir_module *)module)->options->target->lanes;
    const ir_type type = op->results.at[0]->type;
    op->attribute[IR_SHUFFLED] = type.rank == 2 && type.element == IR_F32 && !type.pointer &&
                                 type.shape[0] % lanes == 0 && type.shape[1] % lanes == 0;
}

void ir_shuffle_transpositions(ir_module *module) {
    if (!module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], visit, module);
    }
}
