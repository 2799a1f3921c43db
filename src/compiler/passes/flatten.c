/* flatten: merges the dimensions of a tensor that has many, as far as each op allows. tl.sort and
 * tl.flip work on cubes of 2 x 2 x ... x 2, which would be a loop for each dimension. */
#include "compiler/passes/passes.h"

enum { MOST_USUAL_RANK = 4 };

static void add_dimension(ir_type *shape, uint32_t size, bool merges) {
    if (merges && shape->rank > 0) {
        shape->shape[shape->rank - 1] *= size;
    } else {
        shape->shape[shape->rank++] = size;
    }
}

/* Neighbouring dimensions merge if both are broadcast, or neither is. */
static void merge_broadcast(ir_type from, ir_type to, ir_type *in, ir_type *out) {
    bool was_spread = false;
    for (uint32_t d = 0; d < to.rank; d++) {
        const bool is_spread = from.shape[d] != to.shape[d];
        const bool merges = is_spread == was_spread || to.shape[d] == 1;
        add_dimension(in, from.shape[d], merges);
        add_dimension(out, to.shape[d], merges);
        was_spread = to.shape[d] == 1 ? was_spread : is_spread;
    }
}

/* A reduction has what is before its axis, the axis, and what is after it. */
static void merge_around(ir_type from, uint32_t axis, ir_type *in, ir_type *out) {
    *in = (ir_type){.rank = 3, .shape = {1, from.shape[axis], 1}};
    for (uint32_t d = 0; d < from.rank; d++) {
        in->shape[d < axis ? 0 : 2] *= d == axis ? 1 : from.shape[d];
    }
    *out = (ir_type){.rank = 2, .shape = {in->shape[0], in->shape[2]}};
}

static void rebuild(ir_builder *b, ir_op *op, ir_type in, ir_type out) {
    ir_list operands = IR_NONE;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_value *operand = op->operands.at[i];
        ir_append(b->module, &operands, operand->type.rank ? ir_reshape(b, operand, in) : operand);
    }
    ir_op *merged = ir_clone(b, op, operands);
    merged->attribute[IR_AXIS] = op->code == IR_REDUCE;
    for (uint32_t i = 0; i < op->results.count; i++) {
        ir_value *result = merged->results.at[i];
        result->type = ir_shaped_like(result->type, out);
        op->results.at[i]->replacement = ir_reshape(b, result, op->results.at[i]->type);
    }
    ir_remove(op);
}

static void visit(ir_op *op, void *module) {
    ir_resolve_operands(op, NULL);
    if (op->results.count == 0 || ir_has(op, IR_READS)) {
        return;
    }
    const ir_type to = op->results.at[0]->type;
    const ir_type from = op->operands.count > 0 ? op->operands.at[0]->type : to;
    if (qm_max(from.rank, to.rank) <= MOST_USUAL_RANK) {
        return;
    }
    ir_builder b = ir_before(module, op);
    ir_type in = {0};
    ir_type out = {0};
    if (op->code == IR_RESHAPE || op->code == IR_EXPAND_DIMS) {
        op->results.at[0]->replacement = ir_reshape(&b, op->operands.at[0], to);
        ir_remove(op);
    } else if (op->code == IR_BROADCAST) {
        merge_broadcast(from, to, &in, &out);
        rebuild(&b, op, in, out);
    } else if (op->code == IR_REDUCE) {
        merge_around(from, (uint32_t)op->attribute[IR_AXIS], &in, &out);
        rebuild(&b, op, in, out);
    } else if (ir_has(op, IR_ELEMENTWISE) || op->code == IR_CONSTANT || op->code == IR_SPLAT) {
        add_dimension(&in, ir_element_count(to), false);
        rebuild(&b, op, in, in);
    }
}

void ir_flatten_cubes(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
