/* tt.histogram, tt.map_elementwise and a shuffled tt.trans, whose results are always stored. */
#include "compiler/lower/lower.h"

void ir_lower_histogram(ir_lowering *l, ir_op *op) {
    ir_value *result = op->results.at[0];
    ir_builder b = ir_before(l->module, op);
    ir_value *bins = ir_new_tile(&b, result->type);
    ir_builder clearing = b;
    ir_value *bin = ir_enter_loop(&clearing, result->type.shape[0], false);
    ir_put(&clearing, bins, bin, ir_integer(&clearing, result->type.element, 0));

    const ir_index index = ir_open_nest(l, &b, op->operands.at[0]->type, 0, IR_NO_AXIS);
    const ir_list elements = ir_elements_of(l, &b, op->operands, &index);
    const bool is_narrow = ir_element_bits(elements.at[0]->type.element) < 32;
    bin = is_narrow ? ir_compute(&b, IR_EXTUI, ir_scalar(IR_I32), IR_LIST(elements.at[0]))
                    : elements.at[0];
    ir_value *counts =
        ir_compare(&b, IR_ULT, bin, ir_integer(&b, bin->type.element, result->type.shape[0]));
    counts = elements.count > 1 ? ir_binary(&b, IR_ANDI, counts, elements.at[1]) : counts;
    bin = ir_select(&b, counts, ir_resize(&b, bin, IR_I32), l->zero);
    ir_value *one = ir_compute(&b, IR_EXTUI, ir_element_type(result->type), IR_LIST(counts));
    ir_put(&b, bins, bin, ir_binary(&b, IR_ADDI, ir_get(&b, bins, bin, result->type), one));
    ir_tensor_of(l, result)->tile = bins;
}

/* The first element of a square, whose `row` and `column` count squares. */
static ir_value *square_at(ir_builder *b, ir_value *tile, ir_value *row, ir_value *column,
                           ir_value *row_length) {
    ir_value *side = ir_i32(b, b->module->options->target->lanes);
    ir_value *place = ir_binary(b, IR_ADDI, ir_binary(b, IR_MULI, row, row_length), column);
    return ir_binary(b, IR_ADDPTR, tile, ir_binary(b, IR_MULI, place, side));
}

void ir_lower_transposition(ir_lowering *l, ir_op *op) {
    const uint32_t side = l->module->options->target->lanes;
    const ir_type type = op->operands.at[0]->type;
    ir_builder b = ir_before(l->module, op);
    ir_value *from = ir_stored_as(l, &b, op->operands.at[0], type.element);
    ir_value *to = ir_new_tile(&b, type);
    ir_value *rows = ir_i32(&b, type.shape[0]);
    ir_value *columns = ir_i32(&b, type.shape[1]);
    ir_value *i = ir_enter_loop(&b, type.shape[0] / side, false);
    ir_value *j = ir_enter_loop(&b, type.shape[1] / side, false);
    ir_value *source = square_at(&b, from, i, j, columns);
    ir_make(&b, IR_TRANSPOSE, IR_LIST(source, columns, square_at(&b, to, j, i, rows), rows));
    ir_tensor_of(l, op->results.at[0])->tile = to;
}

/* The region maps `pack` neighbouring elements of each operand to as many of each result. */
void ir_lower_map(ir_lowering *l, ir_op *op) {
    const uint32_t pack = (uint32_t)op->attribute[IR_PACK];
    const ir_type shape = op->operands.at[0]->type;
    const uint32_t last = shape.rank - 1;
    if (shape.shape[last] % pack != 0) {
        ir_fail(l->module, op->location, QM_ERR_UNSUPPORTED,
                "tt.map_elementwise needs a pack that divides the last dimension");
    }
    ir_lower_block(l, op->blocks[0]);
    ir_builder b = ir_before(l->module, op);
    ir_list tiles = IR_NONE;
    for (uint32_t i = 0; i < op->results.count; i++) {
        ir_append(l->module, &tiles, ir_new_tile(&b, op->results.at[i]->type));
        ir_tensor_of(l, op->results.at[i])->tile = tiles.at[i];
    }
    ir_type packs = shape;
    packs.shape[last] /= pack;
    ir_index index = ir_open_nest(l, &b, packs, IR_NO_AXIS, IR_NO_AXIS);
    ir_value *first = ir_binary(&b, IR_MULI, index.at[last], ir_i32(&b, pack));
    ir_list arguments = IR_NONE;
    for (uint32_t n = 0; n < op->operands.count * pack; n++) {
        index.at[last] = ir_binary(&b, IR_ADDI, first, ir_i32(&b, n % pack));
        ir_append(l->module, &arguments, ir_element_of(l, &b, op->operands.at[n / pack], &index));
    }
    const ir_list mapped = ir_inline(&b, op->blocks[0], arguments);
    for (uint32_t n = 0; n < tiles.count * pack; n++) {
        index.at[last] = ir_binary(&b, IR_ADDI, first, ir_i32(&b, n % pack));
        ir_put(&b, tiles.at[n / pack], ir_flatten(l, &b, shape, &index), mapped.at[n]);
    }
}
