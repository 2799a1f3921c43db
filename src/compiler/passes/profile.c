/* profile: times each of the kernel's own loops, and each loop nest that a tensor op became. */
#include "compiler/passes/passes.h"

static const char *const kinds[IR_OPCODES] = {
    [IR_FOR] = "for",        [IR_WHILE] = "while", [IR_LOOP] = "elements",
    [IR_FOLD] = "reduction", [IR_MATMUL] = "dot",
};

static void time_block(ir_module *module, ir_block *block) {
    for (ir_op *op = block->first; op != NULL; op = op->next) {
        for (size_t i = 0; ir_has(op, IR_CONTROL) && i < ir_block_count(op); i++) {
            time_block(module, op->blocks[i]);
        }
        if (kinds[op->code] != NULL) {
            ir_builder before = ir_before(module, op);
            ir_builder after = ir_after(module, op);
            ir_value *start = ir_compute(&before, IR_CLOCK, ir_scalar(IR_I64), IR_NONE);
            ir_make(&after, IR_TIME, IR_LIST(start))->text =
                ir_format(module, "%s:%u: %s", op->location.file ? op->location.file : "?",
                          op->location.line, kinds[op->code]);
        }
    }
}

void ir_time_loops(ir_module *module) {
    time_block(module, module->kernel->blocks[0]);
}
