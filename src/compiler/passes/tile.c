/* tile: cuts long loops into strips that fit the scratch budget. An innermost loop is given a strip
 * length, for the dma pass. A long reduction is split into one for each strip and one over their
 * results, so that it rounds the same however many workers share it. */
#include "compiler/passes/passes.h"

enum { SHORTEST_STRIP = 128, LEAST_STRIPS = 4, REDUCTION_STRIP = 8192 };

static void choose_strip(ir_op *loop, size_t budget) {
    size_t bytes = 0;
    for (ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        bytes += op->code == IR_LOAD ? ir_element_bytes(op->results.at[0]->type.element) : 0;
    }
    /* Half of the budget is for two strips of everything loaded, and half for tiles. */
    int32_t strip = loop->attribute[IR_EXTENT] / LEAST_STRIPS;
    while (4 * bytes * (size_t)strip > budget) {
        strip /= 2;
    }
    if (bytes > 0 && strip >= SHORTEST_STRIP && strip % SHORTEST_STRIP == 0) {
        loop->attribute[IR_STRIP] = strip;
    }
}

static void combine_partials(ir_builder b, ir_op *fold, ir_list partials, uint32_t count) {
    ir_op *total = ir_make(&b, IR_FOLD, IR_NONE);
    ir_builder inside = ir_add_body(&b, total);
    ir_clone_block(b.module, fold->blocks[1], total);
    ir_value *index = ir_enter_loop(&inside, count, false);
    ir_list values = IR_NONE;
    for (uint32_t i = 0; i < partials.count; i++) {
        ir_value *result = fold->results.at[i];
        ir_append(b.module, &values,
                  ir_load(&inside, ir_binary(&inside, IR_ADDPTR, partials.at[i], index)));
        result->replacement = ir_add_result(b.module, total, result->type);
    }
    ir_make(&inside, IR_ACCUMULATE, values);
}

static void split_reduction(ir_module *module, ir_op *fold) {
    const ir_op *whole = fold->blocks[0]->last->previous;
    const int32_t extent = whole && whole->code == IR_LOOP ? whole->attribute[IR_EXTENT] : 0;
    bool splits = extent >= LEAST_STRIPS * REDUCTION_STRIP && extent % REDUCTION_STRIP == 0;
    for (uint32_t i = 0; i < fold->results.count; i++) {
        splits &= !fold->results.at[i]->type.pointer;
    }
    if (!splits || fold->parent->owner->code == IR_LOOP) {
        return;
    }
    const uint32_t count = (uint32_t)extent / REDUCTION_STRIP;
    ir_builder b = ir_before(module, fold);
    ir_list partials = IR_NONE;
    for (uint32_t i = 0; i < fold->results.count; i++) {
        ir_append(module, &partials, ir_tile(&b, fold->results.at[i]->type.element, count));
    }
    ir_value *index = ir_enter_loop(&b, count, false);
    ir_value *begin = ir_binary(&b, IR_MULI, index, ir_i32(&b, REDUCTION_STRIP));
    ir_value *end = ir_binary(&b, IR_ADDI, begin, ir_i32(&b, REDUCTION_STRIP));
    const ir_op *part = ir_clone(&b, fold, IR_NONE);
    ir_op *loop = part->blocks[0]->last->previous;
    loop->operands.at[IR_LOOP_BEGIN] = begin;
    loop->operands.at[IR_LOOP_END] = end;
    loop->attribute[IR_EXTENT] = REDUCTION_STRIP;
    for (uint32_t i = 0; i < partials.count; i++) {
        ir_value *place = ir_binary(&b, IR_ADDPTR, partials.at[i], index);
        ir_make(&b, IR_STORE, IR_LIST(place, part->results.at[i]));
    }
    combine_partials(ir_before(module, fold), fold, partials, count);
    ir_remove(fold);
}

static void visit_fold(ir_op *op, void *module) {
    if (op->code == IR_FOLD) {
        split_reduction(module, op);
    }
}

static void visit_loop(ir_op *op, void *user) {
    const ir_module *module = user;
    if (ir_is_innermost_loop(op) && !op->attribute[IR_ORDERED]) {
        choose_strip(op, module->options->scratch_bytes);
    }
}

void ir_cut_strips(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit_fold, module);
    ir_walk(module->kernel->blocks[0], visit_loop, module);
}
