/* nontemporal: marks the stores of long rows to buffers that the kernel never reads. When a
 * launch's buffers are too large to stay in the caches, these become non-temporal stores, which
 * save fetching each cache line first. */
#include "compiler/passes/passes.h"

enum { SHORTEST_ROW = 256 };

/* A buffer's `note` points to one of these, or to neither. */
static char read_mark;
static char nontemporal_mark;

static void note_read(ir_op *op, void *unused) {
    (void)unused;
    if (ir_has(op, IR_READS)) {
        ir_value *origin = ir_origin(op->operands.at[IR_ADDRESS]);
        if (origin != NULL) {
            origin->note = &read_mark;
        }
    }
}

static void mark_write(ir_op *op, void *unused) {
    (void)unused;
    const bool is_unmasked_write = op->code == IR_WRITE && ir_mask_of(op) == NULL;
    const ir_op *loop = op->parent->owner;
    if (is_unmasked_write && ir_is_constant(op->operands.at[IR_STRIDE], 1) &&
        ir_element_bytes(op->operands.at[IR_ADDRESS]->type.element) == 4 &&
        loop->attribute[IR_LANES] > 0 && loop->attribute[IR_EXTENT] >= SHORTEST_ROW) {
        ir_value *parameter = ir_parameter_of(op);
        if (parameter != NULL && parameter->note != &read_mark) {
            op->attribute[IR_NONTEMPORAL] = true;
            parameter->note = &nontemporal_mark;
        }
    }
}

/* Fetching ahead the lines of a buffer that gets such stores would undo the saving. */
static void mark_prefetch(ir_op *op, void *unused) {
    (void)unused;
    if (op->code == IR_PREFETCH) {
        const ir_value *parameter = ir_parameter_of(op);
        op->attribute[IR_NONTEMPORAL] = parameter != NULL && parameter->note == &nontemporal_mark;
    }
}

void ir_mark_nontemporal(ir_module *module) {
    if (!module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], note_read, NULL);
        ir_walk(module->kernel->blocks[0], mark_write, NULL);
        ir_walk(module->kernel->blocks[0], mark_prefetch, NULL);
    }
}
