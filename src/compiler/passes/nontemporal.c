/* nontemporal: marks the stores of long rows to buffers that the kernel never reads. When a
 * launch's buffers are too large to stay in the caches, these become non-temporal stores, which
 * save fetching each cache line first. */
#include "compiler/passes/passes.h"

enum { SHORTEST_ROW = 256 };

static void note_read(ir_op *op, void *unused) {
    (void)unused;
    if (ir_has(op, IR_READS) || op->code == IR_PREFETCH) {
        ir_value *origin = ir_origin(op->operands.at[0]);
        if (origin != NULL) {
            origin->note = op;
        }
    }
}

static void mark_write(ir_op *op, void *unused) {
    (void)unused;
    const ir_op *loop = op->parent->owner;
    if (op->code == IR_WRITE && op->operands.count == 4 && ir_is_constant(op->operands.at[2], 1) &&
        ir_element_bytes(op->operands.at[0]->type.element) == 4 && loop->attribute[IR_LANES] > 0 &&
        loop->attribute[IR_EXTENT] >= SHORTEST_ROW) {
        const ir_value *origin = ir_origin(op->operands.at[0]);
        op->attribute[IR_NONTEMPORAL] =
            origin != NULL && origin->op == NULL && origin->note == NULL;
    }
}

void ir_mark_nontemporal(ir_module *module) {
    if (!module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], note_read, NULL);
        ir_walk(module->kernel->blocks[0], mark_write, NULL);
    }
}
