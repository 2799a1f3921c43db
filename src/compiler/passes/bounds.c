/* bounds: on request, checks before each access that it lies within the argument that its pointer
 * comes from. Where that is not known, any argument will do, unless the kernel makes pointers of
 * integers, which may lead anywhere. */
#include "compiler/passes/passes.h"

typedef struct checker {
    ir_module *module;
    bool makes_pointers;
} checker;

static void note_cast(ir_op *op, void *user) {
    ((checker *)user)->makes_pointers |= op->code == IR_INT_TO_PTR;
}

static void visit(ir_op *op, void *user) {
    const checker *c = user;
    if (op->code != IR_LOAD && op->code != IR_STORE && op->code != IR_ATOMIC_RMW &&
        op->code != IR_ATOMIC_CAS) {
        return;
    }
    ir_value *address = op->operands.at[IR_ADDRESS];
    const ir_value *origin = ir_origin(address);
    if (origin == NULL && c->makes_pointers) {
        return;
    }
    ir_builder b = ir_before(c->module, op);
    ir_op *check = ir_make(&b, IR_CHECK, IR_LIST(address));
    if (ir_mask_of(op) != NULL) {
        ir_append(c->module, &check->operands, ir_mask_of(op));
    }
    const char *access = op->code == IR_LOAD ? "load" : op->code == IR_STORE ? "store" : "atomic";
    check->text = ir_format(c->module, "%s in %.80s", access, c->module->kernel->text);
    check->attribute[IR_ARGUMENT] = origin ? (int32_t)origin->index + 1 : 0;
}

void ir_check_bounds(ir_module *module) {
    checker c = {module};
    ir_walk(module->kernel->blocks[0], note_cast, &c);
    ir_walk(module->kernel->blocks[0], visit, &c);
}
