/* Blocks, loops and branches. */
#include "compiler/emit/emit.h"

static void declare_all(ir_emitter *e, ir_list variables, ir_list initial) {
    for (uint32_t i = 0; i < variables.count; i++) {
        ir_declare(e, variables.at[i], i < initial.count ? ir_c_name(e, initial.at[i]) : NULL);
    }
}

/* Reads every value before it assigns any, since a value may be one of the variables. */
static void assign_all(ir_emitter *e, ir_list variables, ir_list values) {
    for (uint32_t i = 0; i < variables.count; i++) {
        ir_line(e, "%s next%u = %s;", ir_c_type(e, variables.at[i]->type), variables.at[i]->number,
                ir_c_name(e, values.at[i]));
    }
    for (uint32_t i = 0; i < variables.count; i++) {
        ir_line(e, "%s = next%u;", ir_c_name(e, variables.at[i]), variables.at[i]->number);
    }
}

/* A loop of the user's has no extent, and may never end. So it checks now and then whether the
 * launch has been stopped. */
static void poll(ir_emitter *e, const ir_op *loop) {
    if (loop->attribute[IR_EXTENT] != 0) {
        return;
    }
    ir_line(e, "if (UNLIKELY(++turns %% 64 == 0) && k->is_stopped(k)) {");
    ir_line(e, "return;");
    ir_line(e, "}");
}

static void emit_for(ir_emitter *e, const ir_op *op) {
    const ir_block *body = op->blocks[0];
    const ir_list carried = ir_from(body->arguments, 1);
    ir_value **bounds = op->operands.at;
    const ir_list header = IR_LIST(body->arguments.at[0], bounds[IR_LOOP_BEGIN],
                                   bounds[IR_LOOP_END], bounds[IR_FOR_STEP]);
    declare_all(e, carried, ir_from(op->operands, IR_FOR_CARRIED));
    ir_line(
        e, "%s {",
        ir_expand(e, "for (i# $0 = $1; $0 < $2; $0 += $3)", bounds[IR_LOOP_BEGIN]->type, header));
    poll(e, op);
    ir_emit_block(e, body);
    assign_all(e, carried, body->last->operands);
    ir_line(e, "}");
    declare_all(e, op->results, carried);
}

static void emit_while(ir_emitter *e, const ir_op *op) {
    const ir_block *test = op->blocks[0];
    const ir_block *body = op->blocks[1];
    declare_all(e, test->arguments, op->operands);
    declare_all(e, op->results, IR_NONE);
    ir_line(e, "for (;;) {");
    poll(e, op);
    ir_emit_block(e, test);
    assign_all(e, op->results, ir_from(test->last->operands, 1));
    ir_line(e, "if (!%s) {", ir_c_name(e, test->last->operands.at[0]));
    ir_line(e, "break;");
    ir_line(e, "}");
    declare_all(e, body->arguments, op->results);
    ir_emit_block(e, body);
    assign_all(e, test->arguments, body->last->operands);
    ir_line(e, "}");
}

static void emit_if(ir_emitter *e, const ir_op *op) {
    declare_all(e, op->results, IR_NONE);
    ir_line(e, "if (%s) {", ir_c_name(e, op->operands.at[0]));
    ir_emit_block(e, op->blocks[0]);
    assign_all(e, op->results, op->blocks[0]->last->operands);
    if (op->results.count > 0 || op->blocks[1]->first != op->blocks[1]->last) {
        ir_line(e, "} else {");
        ir_emit_block(e, op->blocks[1]);
        assign_all(e, op->results, op->blocks[1]->last->operands);
    }
    ir_line(e, "}");
}

static void emit_loop(ir_emitter *e, const ir_op *op) {
    ir_value *index = op->blocks[0]->arguments.at[0];
    const char *name = ir_c_name(e, index);
    const bool wide = op->attribute[IR_LANES] > 0;
    ir_emit_unrolling(e, op);
    /* A pointer-sized index saves the C compiler from proving that addresses do not wrap. */
    ir_line(e, "for (intptr_t at%u = %s; at%u < %s; at%u += %s) {", index->number,
            ir_c_name(e, op->operands.at[IR_LOOP_BEGIN]), index->number,
            ir_c_name(e, op->operands.at[IR_LOOP_END]), index->number, wide ? "LANES" : "1");
    ir_line(e, "i32 %s = (i32)at%u;", name, index->number);
    if (wide) {
        ir_mark_index(index);
    }
    ir_emit_block(e, op->blocks[0]);
    ir_line(e, "}");
}

static void emit_op(ir_emitter *e, const ir_op *op) {
    switch (op->code) {
    case IR_FOR:
        emit_for(e, op);
        break;
    case IR_WHILE:
        emit_while(e, op);
        break;
    case IR_IF:
        emit_if(e, op);
        break;
    case IR_LOOP:
        emit_loop(e, op);
        break;
    case IR_FOLD:
        ir_emit_fold(e, op);
        break;
    case IR_ACCUMULATE:
        ir_emit_accumulate(e, op);
        break;
    case IR_LOAD:
    case IR_STORE:
    case IR_READ:
    case IR_WRITE:
    case IR_PREFETCH:
    case IR_ATOMIC_RMW:
    case IR_ATOMIC_CAS:
        ir_emit_memory(e, op);
        break;
    default:
        if (op->code == IR_CONSTANT || (ir_has(op, IR_ELEMENTWISE) && ir_has(op, IR_PURE))) {
            ir_emit_arithmetic(e, op);
        } else {
            ir_emit_service(e, op);
        }
    }
}

void ir_emit_block(ir_emitter *e, const ir_block *block) {
    const bool was_wide = e->wide;
    for (const ir_op *op = block->first; op != block->last; op = op->next) {
        e->wide = false;
        for (uint32_t i = 0; i < op->operands.count; i++) {
            e->wide |= ir_varies(op->operands.at[i]);
        }
        emit_op(e, op);
    }
    e->wide = was_wide;
}
