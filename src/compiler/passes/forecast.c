#include "compiler/passes/forecast.h"

#include "base/common.h"

enum { DEEPEST_ADDRESS = 12 };

typedef struct copier {
    ir_forecast forecast;
    bool moves; /* the address changes from turn to turn */
} copier;

static ir_value *copy_value(copier *c, ir_value *value, uint32_t depth);

static ir_value *on_turn(copier *c, ir_value *counter, ir_value *step) {
    c->moves = true;
    return c->forecast.next_turn ? ir_binary(&c->forecast.b, IR_ADDI, counter, step) : counter;
}

/* In the next turn, it is what this one yields. */
static ir_value *copy_carried(copier *c, ir_value *carried, uint32_t depth) {
    c->moves = true;
    if (!c->forecast.next_turn) {
        return carried;
    }
    c->forecast.next_turn = false;
    ir_value *yielded =
        copy_value(c, c->forecast.turn->last->operands.at[carried->index - 1], depth);
    c->forecast.next_turn = true;
    return yielded;
}

static ir_value *copy_result(copier *c, const ir_op *op, uint32_t depth) {
    if (op == NULL || !ir_has(op, IR_PURE) || op->results.count > 1 || depth > DEEPEST_ADDRESS) {
        return NULL;
    }
    ir_builder *b = &c->forecast.b;
    ir_list operands = IR_NONE;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_value *operand = copy_value(c, op->operands.at[i], depth + 1);
        if (operand == NULL) {
            return NULL;
        }
        ir_append(b->module, &operands, operand);
    }
    ir_value *copy = ir_clone(b, op, operands)->results.at[0];
    const bool counts_turns = op->code == IR_PROGRAM_ID && op->attribute[IR_AXIS] == 0 &&
                              c->forecast.turn->owner->code == IR_FUNC;
    return counts_turns ? on_turn(c, copy, ir_i32(b, 1)) : copy;
}

static ir_value *copy_value(copier *c, ir_value *value, uint32_t depth) {
    const ir_forecast *f = &c->forecast;
    const ir_op *owner = f->turn->owner;
    for (size_t i = 0; i < QM_COUNT(f->loops); i++) {
        if (f->loops[i] != NULL && value->block == f->loops[i]->blocks[0]) {
            return f->indices[i];
        }
    }
    if (value->block == f->turn && owner->code == IR_FOR) {
        return value->index == 0 ? on_turn(c, value, owner->operands.at[IR_FOR_STEP])
                                 : copy_carried(c, value, depth);
    }
    if (value->block == f->turn || !ir_is_inside(value, owner)) {
        return value;
    }
    return copy_result(c, value->op, depth);
}

ir_value *ir_forecast_address(ir_forecast forecast, const ir_op *access) {
    copier c = {forecast};
    ir_value *address = copy_value(&c, access->operands.at[IR_ADDRESS], 0);
    return c.moves ? address : NULL;
}
