/* tt.dot. Its operands are stored in the type of the sums: f32 for narrow floats, i32 for bytes. */
#include "compiler/lower/lower.h"

enum { PANEL_VECTORS = 2 }; /* as in prelude/matmul.c.in */

typedef struct product {
    uint32_t rows;
    uint32_t columns;
    uint32_t depth;
    ir_value *a;
    ir_value *b;
    ir_value *c;
    ir_value *out;
    bool of_halves;
} product;

static ir_value *at(ir_builder *b, ir_value *tile, ir_value *row, uint32_t length) {
    return ir_binary(b, IR_ADDPTR, tile, ir_binary(b, IR_MULI, row, ir_i32(b, length)));
}

static void multiply_plainly(ir_builder b, const product *p) {
    const ir_type type = ir_scalar(p->out->type.element);
    const bool real = ir_is_float(type);
    ir_value *i = ir_enter_loop(&b, p->rows, false);
    ir_value *k = ir_enter_loop(&b, p->depth, true);
    ir_value *j = ir_enter_loop(&b, p->columns, false);
    ir_value *left = ir_get(&b, at(&b, p->a, i, p->depth), k, type);
    ir_value *right = ir_get(&b, at(&b, p->b, k, p->columns), j, type);
    ir_value *term = ir_binary(&b, real ? IR_MULF : IR_MULI, left, right);
    ir_value *sums = at(&b, p->out, i, p->columns);
    ir_put(&b, sums, j, ir_binary(&b, real ? IR_ADDF : IR_ADDI, ir_get(&b, sums, j, type), term));
}

static void multiply_packed(ir_lowering *l, ir_builder b, const product *p) {
    const uint32_t width =
        (uint32_t)qm_min(p->columns, PANEL_VECTORS * l->module->options->target->lanes);
    ir_value *panel = ir_tile(&b, p->out->type.element, p->depth * width);
    panel->op->attribute[IR_OWN] = true;
    ir_op *matmul = ir_make(&b, IR_MATMUL,
                            IR_LIST(p->a, p->b, p->c, p->out, panel, l->zero, ir_i32(&b, p->rows)));
    matmul->attribute[IR_EXTENT] = (int32_t)p->rows;
    matmul->attribute[IR_COLUMNS] = (int32_t)p->columns;
    matmul->attribute[IR_DEPTH] = (int32_t)p->depth;
    matmul->attribute[IR_HALVES] = p->of_halves && l->module->options->target->dsp;
}

static ir_element element_of_sums(ir_type type) {
    if (ir_element_bits(type.element) == 64) {
        return type.element;
    }
    return ir_is_float(type) ? IR_F32 : IR_I32;
}

void ir_lower_dot(ir_lowering *l, ir_op *op) {
    ir_value **operands = op->operands.at;
    ir_value *result = op->results.at[0];
    const ir_type type = result->type;
    const ir_element element = element_of_sums(type);
    ir_builder b = ir_before(l->module, op);
    product p = {type.shape[type.rank - 2], type.shape[type.rank - 1],
                 operands[IR_DOT_A]->type.shape[type.rank - 1]};
    p.of_halves = operands[IR_DOT_A]->type.element == IR_F16 && element == IR_F32;
    p.a = ir_stored_as(l, &b, operands[IR_DOT_A], element);
    p.b = ir_stored_as(l, &b, operands[IR_DOT_B], element);
    p.out = element == type.element ? ir_tile_for(l, &b, result)
                                    : ir_tile(&b, element, ir_element_count(type));
    p.c = ir_tensor_of(l, operands[IR_DOT_C])->tile;
    if (p.c == NULL || element != type.element || !op->attribute[IR_PACKED]) {
        ir_fill(l, b, p.out, operands[IR_DOT_C]);
        p.c = p.out;
    }
    ir_tensor_of(l, result)->tile = p.out;

    if (type.rank == 3) {
        ir_value *slice = ir_enter_loop(&b, type.shape[0], false);
        p.a = at(&b, p.a, slice, p.rows * p.depth);
        p.b = at(&b, p.b, slice, p.depth * p.columns);
        p.c = at(&b, p.c, slice, p.rows * p.columns);
        p.out = at(&b, p.out, slice, p.rows * p.columns);
    }
    if (op->attribute[IR_PACKED]) {
        multiply_packed(l, b, &p);
    } else {
        multiply_plainly(b, &p);
    }
}
