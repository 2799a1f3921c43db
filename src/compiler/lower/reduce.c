/* Reductions and scans, with any region for combining. */
#include "compiler/lower/lower.h"

static ir_list tiles_for_results(ir_lowering *l, ir_builder *b, const ir_op *op) {
    ir_list tiles = IR_NONE;
    for (uint32_t i = 0; i < op->results.count; i++) {
        ir_append(l->module, &tiles, ir_tile_for(l, b, op->results.at[i]));
        ir_tensor_of(l, op->results.at[i])->tile = tiles.at[i];
    }
    return tiles;
}

/* Maps an index into a reduction's operand to the offset in its result. */
static ir_value *reduced_place(ir_lowering *l, ir_builder *b, const ir_op *op, ir_index index) {
    ir_type shape = op->operands.at[0]->type;
    shape.shape[op->attribute[IR_AXIS]] = 1;
    index.at[op->attribute[IR_AXIS]] = l->zero;
    return ir_flatten(l, b, shape, &index);
}

/* Along the innermost axis, each result is a qm.fold, whose sums stay in registers. */
static void fold_rows(ir_lowering *l, ir_op *op) {
    const ir_type shape = op->operands.at[0]->type;
    const uint32_t axis = (uint32_t)op->attribute[IR_AXIS];
    ir_builder b = ir_before(l->module, op);
    const ir_list tiles = shape.rank > 1 ? tiles_for_results(l, &b, op) : IR_NONE;
    ir_index index = ir_open_nest(l, &b, shape, IR_NO_AXIS, axis);

    ir_op *fold = ir_make(&b, IR_FOLD, IR_NONE);
    ir_builder inside = ir_add_body(&b, fold);
    ir_clone_block(l->module, op->blocks[0], fold);
    index.at[axis] = ir_enter_loop(&inside, shape.shape[axis], false);
    ir_make(&inside, IR_ACCUMULATE, ir_elements_of(l, &inside, op->operands, &index));

    for (uint32_t i = 0; i < op->results.count; i++) {
        ir_value *result = op->results.at[i];
        ir_value *total = ir_add_result(l->module, fold, ir_element_type(result->type));
        if (tiles.count == 0) {
            result->replacement = total;
        } else {
            ir_put(&b, tiles.at[i], reduced_place(l, &b, op, index), total);
        }
    }
}

/* Otherwise each step along the axis combines a slice with the results of the step before. */
static void combine_slices(ir_lowering *l, ir_op *op) {
    const ir_type shape = op->operands.at[0]->type;
    const uint32_t axis = (uint32_t)op->attribute[IR_AXIS];
    ir_builder b = ir_before(l->module, op);
    const ir_list tiles = tiles_for_results(l, &b, op);
    ir_index index = ir_open_nest(l, &b, shape, axis, IR_NO_AXIS);
    ir_value *is_first = ir_compare(&b, IR_EQ, index.at[axis], l->zero);

    ir_value *place = reduced_place(l, &b, op, index);
    ir_value *earlier = place;
    if (op->code == IR_SCAN) {
        const bool reverse = op->attribute[IR_REVERSE];
        if (reverse) {
            ir_value *last = ir_i32(&b, shape.shape[axis] - 1);
            index.at[axis] = ir_binary(&b, IR_SUBI, last, index.at[axis]);
        }
        ir_index before = index;
        ir_value *back = ir_select(&b, is_first, l->zero, ir_i32(&b, reverse ? 1 : -1));
        before.at[axis] = ir_binary(&b, IR_ADDI, index.at[axis], back);
        place = ir_flatten(l, &b, shape, &index);
        earlier = ir_flatten(l, &b, shape, &before);
    }

    const ir_list elements = ir_elements_of(l, &b, op->operands, &index);
    ir_list arguments = IR_NONE;
    for (uint32_t i = 0; i < tiles.count; i++) {
        ir_append(l->module, &arguments, ir_get(&b, tiles.at[i], earlier, elements.at[i]->type));
    }
    for (uint32_t i = 0; i < tiles.count; i++) {
        ir_append(l->module, &arguments, elements.at[i]);
    }
    const ir_list combined = ir_inline(&b, op->blocks[0], arguments);
    for (uint32_t i = 0; i < tiles.count; i++) {
        ir_put(&b, tiles.at[i], place, ir_select(&b, is_first, elements.at[i], combined.at[i]));
    }
}

void ir_lower_reduction(ir_lowering *l, ir_op *op) {
    const ir_type shape = op->operands.at[0]->type;
    ir_lower_block(l, op->blocks[0]);
    if (op->code == IR_REDUCE && ir_is_innermost_axis(shape, (uint32_t)op->attribute[IR_AXIS])) {
        fold_rows(l, op);
    } else {
        combine_slices(l, op);
    }
}
