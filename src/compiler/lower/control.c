/* Tensors that scf.for, scf.while and scf.if pass along get tiles outside them, and only scalars
 * are passed. */
#include "compiler/lower/lower.h"

/* A tile for each tensor in the list, and NULL for each scalar. */
static ir_list tiles_for(ir_builder *b, ir_list values) {
    ir_list tiles = IR_NONE;
    for (uint32_t i = 0; i < values.count; i++) {
        const ir_type type = values.at[i]->type;
        ir_append(b->module, &tiles, type.rank > 0 ? ir_new_tile(b, type) : NULL);
    }
    return tiles;
}

static void keep_scalars(ir_list *list, bool defines) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        if (list->at[i]->type.rank == 0) {
            list->at[i]->index = defines ? kept : list->at[i]->index;
            list->at[kept++] = list->at[i];
        }
    }
    list->count = kept;
}

/* Assigns tiles to the tensors among a list of results or arguments, and drops them from the list.
 * `tiles` corresponds to the end of the list. */
static void receive(ir_lowering *l, ir_list *values, ir_list tiles) {
    const uint32_t first = values->count - tiles.count;
    for (uint32_t i = 0; i < tiles.count; i++) {
        if (tiles.at[i] != NULL) {
            ir_tensor_of(l, values->at[first + i])->tile = tiles.at[i];
        }
    }
    keep_scalars(values, true);
}

/* Writes the tensors among an op's last operands to their tiles, and drops those operands. */
static void send(ir_lowering *l, ir_op *op, ir_list tiles) {
    const uint32_t first = op->operands.count - tiles.count;
    ir_builder b = ir_before(l->module, op);
    for (uint32_t i = 0; i < tiles.count; i++) {
        ir_value *value = op->operands.at[first + i];
        if (tiles.at[i] != NULL) {
            b.location = value->op && value->op->location.file ? value->op->location : op->location;
            ir_fill(l, b, tiles.at[i], value);
        }
    }
    keep_scalars(&op->operands, false);
}

static void lower_region(ir_lowering *l, ir_block *block, ir_list tiles) {
    const ir_list sent = ir_from(block->last->operands, block->last->code == IR_CONDITION);
    for (uint32_t i = 0; i < tiles.count; i++) {
        if (tiles.at[i] != NULL && sent.at[i]->op != NULL && sent.at[i]->op->parent == block) {
            ir_tensor_of(l, sent.at[i])->destination = tiles.at[i];
        }
    }
    ir_lower_block(l, block);
    send(l, block->last, tiles);
}

/* Whether `carried` is only ever read at the index at which `value` is being computed from it. */
static bool updates_in_place(const ir_value *value, const ir_value *carried, uint32_t depth) {
    const ir_op *op = value->op;
    if (value->uses != 1 || op == NULL || op->parent != carried->block ||
        depth > IR_DEEPEST_EXPRESSION) {
        return value == carried && value->uses == 1;
    }
    if (op->code == IR_DOT) {
        return updates_in_place(op->operands.at[IR_DOT_C], carried, depth + 1);
    }
    for (uint32_t i = 0; ir_has(op, IR_ELEMENTWISE) && i < op->operands.count; i++) {
        if (updates_in_place(op->operands.at[i], carried, depth + 1)) {
            return true;
        }
    }
    return false;
}

/* Makes the loop carry one more pointer. Returns it as the body sees it. */
static ir_value *carry(ir_module *module, ir_op *loop, ir_value *tile) {
    ir_append(module, &loop->operands, tile);
    ir_add_result(module, loop, tile->type);
    return ir_add_argument(module, loop->blocks[0], tile->type);
}

/* A carried tensor has one tile if it is updated in place, and otherwise two that change roles. */
static void lower_for(ir_lowering *l, ir_op *loop) {
    ir_block *body = loop->blocks[0];
    ir_builder b = ir_before(l->module, loop);
    const ir_list tiles = tiles_for(&b, loop->results);
    send(l, loop, tiles);

    ir_list next = IR_NONE;
    ir_list swapped = IR_NONE;
    for (uint32_t i = 0; i < tiles.count; i++) {
        ir_value *carried = body->arguments.at[i + 1];
        ir_append(l->module, &next, tiles.at[i]);
        if (tiles.at[i] == NULL) {
            continue;
        }
        ir_tensor *current = ir_tensor_of(l, carried);
        ir_tensor *last = ir_tensor_of(l, loop->results.at[i]);
        current->tile = tiles.at[i];
        last->tile = tiles.at[i];
        if (!updates_in_place(body->last->operands.at[i], carried, 0)) {
            current->tile = carry(l->module, loop, tiles.at[i]);
            last->tile = loop->results.at[loop->results.count - 1];
            next.at[i] = carry(l->module, loop, ir_new_tile(&b, carried->type));
            ir_append(l->module, &swapped, next.at[i]);
            ir_append(l->module, &swapped, current->tile);
        }
    }
    lower_region(l, body, next);
    for (uint32_t i = 0; i < swapped.count; i++) {
        ir_append(l->module, &body->last->operands, swapped.at[i]);
    }
    keep_scalars(&body->arguments, true);
    keep_scalars(&loop->results, true);
}

void ir_lower_control(ir_lowering *l, ir_op *op) {
    if (op->code == IR_FOR) {
        lower_for(l, op);
        return;
    }
    ir_builder b = ir_before(l->module, op);
    const ir_list results = tiles_for(&b, op->results);
    ir_list second_sends = results;
    if (op->code == IR_WHILE) {
        second_sends = tiles_for(&b, op->operands);
        send(l, op, second_sends);
        receive(l, &op->blocks[0]->arguments, second_sends);
        receive(l, &op->blocks[1]->arguments, results);
    }
    lower_region(l, op->blocks[0], results);
    lower_region(l, op->blocks[1], second_sends);
    receive(l, &op->results, results);
}
