/* Walking the IR, and asking questions of it. */
#include "compiler/ir/ir.h"

size_t ir_block_count(const ir_op *op) {
    return (op->blocks[0] != NULL) + (op->blocks[1] != NULL);
}

void ir_walk(ir_block *block, ir_visitor visit, void *user) {
    ir_op *next = NULL;
    for (ir_op *op = block->first; op != NULL; op = next) {
        ir_spend_on(op);
        next = op->next;
        for (size_t i = 0; i < ir_block_count(op); i++) {
            ir_walk(op->blocks[i], visit, user);
        }
        visit(op, user);
    }
}

ir_list ir_from(ir_list list, uint32_t first) {
    return list.count > first ? (ir_list){list.at + first, list.count - first} : IR_NONE;
}

bool ir_is_listed(ir_list list, const ir_value *value) {
    for (uint32_t i = 0; i < list.count; i++) {
        if (list.at[i] == value) {
            return true;
        }
    }
    return false;
}

ir_value *ir_resolve(ir_value *value) {
    while (value->replacement != NULL) {
        value = value->replacement;
    }
    return value;
}

void ir_resolve_operands(ir_op *op, void *unused) {
    (void)unused;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        op->operands.at[i] = ir_resolve(op->operands.at[i]);
    }
}

static void renew(ir_list values, uint32_t *count) {
    for (uint32_t i = 0; i < values.count; i++) {
        values.at[i]->note = NULL;
        values.at[i]->uses = 0;
        values.at[i]->number = (*count)++;
    }
}

/* Values are numbered in the order in which they are printed. */
static void normalize(ir_op *op, uint32_t *count) {
    ir_resolve_operands(op, NULL);
    renew(op->results, count);
    for (size_t b = 0; b < ir_block_count(op); b++) {
        ir_spend(op->blocks[b]->module, 2 * op->blocks[b]->arguments.count);
        renew(op->blocks[b]->arguments, count);
        for (ir_op *inner = op->blocks[b]->first; inner != NULL; inner = inner->next) {
            ir_spend_on(inner);
            normalize(inner, count);
        }
    }
}

void ir_normalize(ir_module *module) {
    uint32_t count = 0;
    normalize(module->kernel, &count);
}

static void count_operands(ir_op *op, void *unused) {
    (void)unused;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        op->operands.at[i]->uses++;
    }
}

void ir_count_uses(ir_module *module) {
    ir_normalize(module);
    ir_walk(module->kernel->blocks[0], count_operands, NULL);
}

bool ir_has(const ir_op *op, ir_trait trait) {
    return (ir_opcodes[op->code].traits & trait) != 0 ||
           (op->attribute[IR_VOLATILE] && (trait & (IR_WRITES | IR_SERIAL)) != 0);
}

bool ir_contains(const ir_op *op, ir_trait trait) {
    for (size_t b = 0; b < ir_block_count(op); b++) {
        for (const ir_op *inner = op->blocks[b]->first; inner != NULL; inner = inner->next) {
            ir_spend_on(inner);
            if (ir_contains(inner, trait)) {
                return true;
            }
        }
    }
    return ir_has(op, trait);
}

bool ir_is_inside(const ir_value *value, const ir_op *op) {
    const ir_block *block = value->op ? value->op->parent : value->block;
    while (block != NULL && block->owner != op) {
        ir_spend(block->module, 1);
        block = block->owner->parent;
    }
    return block != NULL;
}

bool ir_is_innermost_loop(const ir_op *op) {
    if (op->code != IR_LOOP) {
        return false;
    }
    for (const ir_op *inner = op->blocks[0]->first; inner != NULL; inner = inner->next) {
        if (inner->blocks[0] != NULL) {
            return false;
        }
    }
    return true;
}

ir_op *ir_made_by(const ir_value *value, ir_opcode code) {
    return value->op != NULL && value->op->code == code ? value->op : NULL;
}

bool ir_is_constant(const ir_value *value, int64_t integer) {
    return ir_made_by(value, IR_CONSTANT) && ir_is_integer(value->type) &&
           value->op->integer == integer;
}

uint32_t ir_mask_position(const ir_op *op) {
    static const uint8_t positions[IR_OPCODES] = {
        [IR_LOAD] = 1,
        [IR_STORE] = 2,
        [IR_ATOMIC_RMW] = 2,
        [IR_READ] = IR_STRIDED_OPERANDS,
        [IR_WRITE] = IR_STRIDED_OPERANDS + 1,
    };
    return positions[op->code];
}

ir_value *ir_mask_of(const ir_op *op) {
    const uint32_t position = ir_mask_position(op);
    return position > 0 && position < op->operands.count ? op->operands.at[position] : NULL;
}

uint32_t ir_source_axis(const ir_op *transposition, uint32_t axis) {
    const uint32_t order = (uint32_t)transposition->attribute[IR_ORDER];
    return (order >> IR_ORDER_BITS * axis) % IR_MAX_TRANSPOSED_RANK;
}

/* Steps back over the ops that keep a pointer within its buffer. */
static ir_value *strip_offsets(ir_value *pointer) {
    pointer = ir_resolve(pointer);
    for (const ir_op *op = pointer->op; op != NULL; op = pointer->op) {
        ir_spend_on(op);
        const bool rearranges = ir_has(op, IR_VIEW) && op->operands.count == 1;
        if (op->code != IR_ADDPTR && op->code != IR_BITCAST && !rearranges) {
            break;
        }
        pointer = ir_resolve(op->operands.at[0]);
    }
    return pointer;
}

ir_value *ir_origin(ir_value *pointer) {
    for (;;) {
        pointer = strip_offsets(pointer);
        const ir_op *owner = pointer->op ? pointer->op : pointer->block->owner;
        if (owner->code == IR_FUNC || owner->code == IR_TILE) {
            return pointer;
        }
        if (owner->code != IR_FOR || !pointer->type.pointer) {
            return NULL;
        }
        /* A pointer that a loop carries keeps its origin if the loop only adds offsets to it. */
        const ir_block *body = owner->blocks[0];
        ir_spend_on(owner);
        const uint32_t slot = pointer->op ? pointer->index : pointer->index - 1;
        if (slot >= body->last->operands.count ||
            strip_offsets(body->last->operands.at[slot]) != body->arguments.at[slot + 1]) {
            return NULL;
        }
        pointer = owner->operands.at[IR_FOR_CARRIED + slot];
    }
}

ir_value *ir_parameter_of(const ir_op *access) {
    ir_value *origin = ir_origin(access->operands.at[IR_ADDRESS]);
    return origin != NULL && origin->op == NULL ? origin : NULL;
}
