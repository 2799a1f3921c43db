/* The elements of tensors. */
#include "compiler/lower/lower.h"

#include <string.h>

ir_tensor *ir_tensor_of(ir_lowering *l, ir_value *value) {
    if (value->note == NULL) {
        value->note = ir_allocate(l->module, sizeof(ir_tensor));
    }
    return value->note;
}

static ir_index origin(const ir_lowering *l) {
    ir_index index;
    for (uint32_t d = 0; d < IR_MAX_RANK; d++) {
        index.at[d] = l->zero;
    }
    return index;
}

ir_index ir_open_nest(ir_lowering *l, ir_builder *b, ir_type shape, uint32_t ordered,
                      uint32_t skipped) {
    ir_index index = origin(l);
    for (uint32_t d = 0; d < shape.rank; d++) {
        if (shape.shape[d] > 1 && d != skipped) {
            index.at[d] = ir_enter_loop(b, shape.shape[d], d == ordered);
        }
    }
    l->visit++;
    return index;
}

ir_value *ir_flatten(ir_lowering *l, ir_builder *b, ir_type shape, const ir_index *index) {
    ir_value *place = l->zero;
    for (uint32_t d = 0; d < shape.rank; d++) {
        if (place == l->zero) {
            place = index->at[d];
        } else if (shape.shape[d] > 1) {
            ir_value *scaled = ir_binary(b, IR_MULI, place, ir_i32(b, shape.shape[d]));
            place = ir_binary(b, IR_ADDI, scaled, index->at[d]);
        }
    }
    return place;
}

ir_value *ir_new_tile(ir_builder *b, ir_type type) {
    return ir_tile(b, type.pointer ? IR_I64 : type.element, ir_element_count(type));
}

ir_value *ir_tile_for(ir_lowering *l, ir_builder *b, ir_value *result) {
    ir_value *destination = ir_tensor_of(l, result)->destination;
    return destination ? destination : ir_new_tile(b, result->type);
}

ir_value *ir_get(ir_builder *b, ir_value *tile, ir_value *place, ir_type type) {
    ir_value *element = ir_load(b, ir_binary(b, IR_ADDPTR, tile, place));
    if (type.pointer) {
        return ir_compute(b, IR_INT_TO_PTR, ir_element_type(type), IR_LIST(element));
    }
    return ir_resize(b, element, type.element);
}

void ir_put(ir_builder *b, ir_value *tile, ir_value *place, ir_value *element) {
    if (element->type.pointer) {
        element = ir_compute(b, IR_PTR_TO_INT, ir_scalar(IR_I64), IR_LIST(element));
    }
    element = ir_resize(b, element, tile->type.element);
    ir_make(b, IR_STORE, IR_LIST(ir_binary(b, IR_ADDPTR, tile, place), element));
}

/* Dimensions that a reshape leaves alone keep their indices, and the rest are divided out anew. */
static ir_index reshaped(ir_lowering *l, ir_builder *b, ir_type in, ir_type out,
                         const ir_index *index) {
    ir_index source = origin(l);
    while (in.rank > 0 && out.rank > 0) {
        if (in.shape[in.rank - 1] == out.shape[out.rank - 1]) {
            source.at[--in.rank] = index->at[--out.rank];
        } else if (in.shape[in.rank - 1] == 1) {
            in.rank--;
        } else if (out.shape[out.rank - 1] == 1) {
            out.rank--;
        } else {
            break;
        }
    }
    ir_value *place = ir_flatten(l, b, out, index);
    for (; in.rank > 0; in.rank--) {
        const uint32_t size = in.shape[in.rank - 1];
        if (ir_element_count(in) == size) {
            source.at[in.rank - 1] = place;
            break;
        }
        source.at[in.rank - 1] = ir_binary(b, IR_REMSI, place, ir_i32(b, size));
        place = ir_binary(b, IR_DIVSI, place, ir_i32(b, size));
    }
    return source;
}

static ir_value *either_operand(ir_lowering *l, ir_builder *b, const ir_op *op, ir_value *first,
                                const ir_index *index) {
    ir_value *left = ir_element_of(l, b, op->operands.at[IR_LEFT], index);
    ir_value *right = ir_element_of(l, b, op->operands.at[IR_RIGHT], index);
    return ir_select(b, first, left, right);
}

static ir_value *evaluate_view(ir_lowering *l, ir_builder *b, ir_value *value,
                               const ir_index *index) {
    const ir_op *op = value->op;
    ir_value *operand = op->operands.at[0];
    const ir_type in = operand->type;
    ir_index source = *index;
    switch (op->code) {
    case IR_BROADCAST:
        for (uint32_t d = 0; d < in.rank; d++) {
            source.at[d] = in.shape[d] == 1 ? l->zero : index->at[d];
        }
        break;
    case IR_TRANS:
        for (uint32_t d = 0; d < in.rank; d++) {
            source.at[ir_source_axis(op, d)] = index->at[d];
        }
        break;
    case IR_EXPAND_DIMS:
    case IR_RESHAPE:
        source = reshaped(l, b, in, value->type, index);
        break;
    case IR_SPLIT:
        source.at[in.rank - 1] = ir_i32(b, value->index);
        break;
    case IR_UNSPLAT:
        source = origin(l);
        break;
    case IR_GATHER: {
        const uint32_t axis = (uint32_t)op->attribute[IR_AXIS];
        ir_value *wanted =
            ir_resize(b, ir_element_of(l, b, op->operands.at[IR_GATHER_INDICES], index), IR_I32);
        source.at[axis] = ir_binary(b, IR_MINUI, wanted, ir_i32(b, in.shape[axis] - 1));
        break;
    }
    case IR_JOIN:
        source.at[in.rank] = l->zero;
        return either_operand(l, b, op, ir_compare(b, IR_EQ, index->at[in.rank], l->zero), &source);
    case IR_CAT: {
        ir_value *half = ir_i32(b, in.shape[0]);
        source.at[0] = ir_binary(b, IR_REMSI, index->at[0], half);
        return either_operand(l, b, op, ir_compare(b, IR_SLT, index->at[0], half), &source);
    }
    default:
        break;
    }
    return ir_element_of(l, b, operand, &source);
}

ir_value *ir_evaluate(ir_lowering *l, ir_builder *b, ir_value *value, const ir_index *index) {
    const ir_op *op = value->op;
    if (op->code == IR_RANGE) {
        return ir_binary(b, IR_ADDI, index->at[0], ir_i32(b, op->attribute[IR_START]));
    }
    if (op->code != IR_CONSTANT && !ir_has(op, IR_ELEMENTWISE)) {
        return evaluate_view(l, b, value, index);
    }
    ir_op *scalar = ir_clone(b, op, ir_elements_of(l, b, op->operands, index));
    scalar->attribute[IR_FUSED] = false;
    scalar->results.at[0]->type = ir_element_type(value->type);
    return scalar->results.at[0];
}

ir_value *ir_element_of(ir_lowering *l, ir_builder *b, ir_value *value, const ir_index *index) {
    if (value->type.rank == 0) {
        return ir_resolve(value);
    }
    ir_tensor *tensor = ir_tensor_of(l, value);
    if (tensor->visit == l->visit &&
        memcmp(tensor->index.at, index->at, value->type.rank * sizeof(void *)) == 0) {
        return tensor->element;
    }
    ir_spend(l->module, 8);
    if (++l->depth > IR_DEEPEST_EXPRESSION) {
        ir_fail(l->module, b->location, QM_ERR_LIMIT, "an expression is over %d deep",
                IR_DEEPEST_EXPRESSION);
    }
    if (tensor->tile != NULL) {
        tensor->element =
            ir_get(b, tensor->tile, ir_flatten(l, b, value->type, index), value->type);
    } else {
        tensor->element = ir_evaluate(l, b, value, index);
    }
    l->depth--;
    tensor->visit = l->visit;
    tensor->index = *index;
    return tensor->element;
}

ir_list ir_elements_of(ir_lowering *l, ir_builder *b, ir_list values, const ir_index *index) {
    ir_list elements = IR_NONE;
    for (uint32_t i = 0; i < values.count; i++) {
        ir_append(l->module, &elements, ir_element_of(l, b, values.at[i], index));
    }
    return elements;
}

void ir_fill(ir_lowering *l, ir_builder b, ir_value *tile, ir_value *value) {
    if (ir_tensor_of(l, value)->tile != tile) {
        const ir_index index = ir_open_nest(l, &b, value->type, IR_NO_AXIS, IR_NO_AXIS);
        ir_value *element = ir_element_of(l, &b, value, &index);
        ir_put(&b, tile, ir_flatten(l, &b, value->type, &index), element);
    }
}

ir_value *ir_stored_as(ir_lowering *l, ir_builder *b, ir_value *value, ir_element element) {
    ir_value *tile = ir_tensor_of(l, value)->tile;
    if (tile == NULL || tile->type.element != element) {
        tile = ir_tile(b, element, ir_element_count(value->type));
        ir_fill(l, *b, tile, value);
    }
    return tile;
}

void ir_store_result(ir_lowering *l, ir_builder b, ir_value *result) {
    ir_value *tile = ir_tile_for(l, &b, result);
    ir_fill(l, b, tile, result);
    ir_tensor_of(l, result)->tile = tile;
}
