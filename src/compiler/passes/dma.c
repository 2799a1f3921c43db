/* dma: on a target with a copy engine, stages a loop's contiguous reads through scratch a strip at
 * a time. Each read has two buffers, and the next strip's copy starts before this one is used.
 * Only reads with no mask are staged, so a copy touches nothing that the kernel would not. */
#include "compiler/passes/passes.h"

typedef struct stager {
    ir_op *loop;
    ir_list reads; /* their results */
    ir_list buffers;
    ir_value *strip;
} stager;

static bool can_stage(const ir_op *op, const ir_op *loop) {
    if (op->code != IR_READ || ir_mask_of(op) != NULL ||
        !ir_is_constant(op->operands.at[IR_STRIDE], 1) ||
        ir_is_inside(op->operands.at[IR_ADDRESS], loop)) {
        return false;
    }
    return ir_parameter_of(op) != NULL;
}

/* Starts copying the strip at `first` into one half of the buffers. Returns the last ticket. */
static ir_value *start_copies(ir_builder *b, const stager *s, ir_value *first, ir_value *half) {
    ir_value *left = ir_binary(b, IR_SUBI, s->loop->operands.at[IR_LOOP_END], first);
    ir_value *count = ir_binary(b, IR_MINSI, left, s->strip);
    ir_value *ticket = NULL;
    for (uint32_t i = 0; i < s->reads.count; i++) {
        ir_value *to = ir_binary(b, IR_ADDPTR, s->buffers.at[i], half);
        ir_value *from =
            ir_binary(b, IR_ADDPTR, s->reads.at[i]->op->operands.at[IR_ADDRESS], first);
        ticket = ir_compute(b, IR_COPY, ir_scalar(IR_I32), IR_LIST(to, from, count));
    }
    return ticket;
}

static void stage(ir_module *module, stager *s) {
    const ir_type index = ir_scalar(IR_I32);
    ir_op *loop = s->loop;
    ir_builder outside = ir_before(module, loop);
    ir_value *zero = ir_i32(&outside, 0);
    s->strip = ir_i32(&outside, loop->attribute[IR_STRIP]);
    for (uint32_t i = 0; i < s->reads.count; i++) {
        ir_value *buffer = ir_tile(&outside, s->reads.at[i]->type.element,
                                   2 * (uint32_t)loop->attribute[IR_STRIP]);
        buffer->op->attribute[IR_OWN] = true;
        ir_append(module, &s->buffers, buffer);
    }
    ir_value *begin = loop->operands.at[IR_LOOP_BEGIN];
    ir_value *end = loop->operands.at[IR_LOOP_END];
    ir_value *first_ticket = start_copies(&outside, s, begin, zero);
    ir_op *strips = ir_make(&outside, IR_FOR, IR_LIST(begin, end, s->strip, first_ticket, zero));
    strips->attribute[IR_EXTENT] = loop->attribute[IR_EXTENT];
    ir_add_result(module, strips, index);
    ir_add_result(module, strips, index);

    ir_builder b = ir_add_body(&outside, strips);
    ir_value *first = ir_add_argument(module, b.block, index);
    ir_value *ticket = ir_add_argument(module, b.block, index);
    ir_value *half = ir_add_argument(module, b.block, index);
    ir_value *stop = ir_binary(&b, IR_MINSI, ir_binary(&b, IR_ADDI, first, s->strip), end);
    ir_value *other_half = ir_binary(&b, IR_SUBI, s->strip, half);
    ir_append(module, &b.before->operands, start_copies(&b, s, stop, other_half));
    ir_append(module, &b.before->operands, other_half);
    ir_make(&b, IR_WAIT, IR_LIST(ticket));

    ir_value *shift = ir_binary(&b, IR_SUBI, half, first);
    for (uint32_t i = 0; i < s->reads.count; i++) {
        s->reads.at[i]->op->operands.at[IR_ADDRESS] =
            ir_binary(&b, IR_ADDPTR, s->buffers.at[i], shift);
    }
    loop->operands.at[IR_LOOP_BEGIN] = first;
    loop->operands.at[IR_LOOP_END] = stop;
    loop->attribute[IR_EXTENT] = loop->attribute[IR_STRIP];
    ir_move(&b, loop);
}

static void visit(ir_op *loop, void *module) {
    if (!ir_is_innermost_loop(loop) || loop->attribute[IR_STRIP] <= 0) {
        return;
    }
    stager s = {loop};
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        if (can_stage(op, loop)) {
            ir_append(module, &s.reads, op->results.at[0]);
        }
    }
    if (s.reads.count > 0) {
        stage(module, &s);
    }
}

void ir_stage_copies(ir_module *module) {
    if (module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], visit, module);
    }
}
