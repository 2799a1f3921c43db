#include "compiler/lower/lower.h"

static bool has_tensor(ir_list values) {
    for (uint32_t i = 0; i < values.count; i++) {
        if (values.at[i]->type.rank > 0) {
            return true;
        }
    }
    return false;
}

void ir_lower_elementwise(ir_lowering *l, ir_builder b, const ir_op *op) {
    const ir_index index = ir_open_nest(l, &b, op->operands.at[0]->type, IR_NO_AXIS, IR_NO_AXIS);
    ir_clone(&b, op, ir_elements_of(l, &b, op->operands, &index));
}

static void lower_print(ir_lowering *l, ir_op *op) {
    const char *prefix = op->text ? op->text : "";
    if (op->operands.count == 0) {
        ir_builder b = ir_before(l->module, op);
        ir_make(&b, IR_REPORT, IR_LIST(ir_i32(&b, -1)))->text = prefix;
    }
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_builder b = ir_before(l->module, op);
        ir_value *value = op->operands.at[i];
        const ir_index index = ir_open_nest(l, &b, value->type, 0, IR_NO_AXIS);
        ir_value *place =
            value->type.rank ? ir_flatten(l, &b, value->type, &index) : ir_i32(&b, -1);
        ir_op *report = ir_make(&b, IR_REPORT, IR_LIST(place, ir_element_of(l, &b, value, &index)));
        report->text =
            op->operands.count > 1 ? ir_format(l->module, "%s(operand %u) ", prefix, i) : prefix;
        report->attribute[IR_HEX] = op->attribute[IR_HEX];
        report->attribute[IR_SIGNED] = i < 32 && (op->attribute[IR_SIGNED] >> i & 1);
    }
}

static void lower_tensor_op(ir_lowering *l, ir_op *op) {
    ir_builder b = ir_before(l->module, op);
    if (op->code == IR_STORE) {
        ir_lower_store(l, op);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        ir_lower_reduction(l, op);
    } else if (op->code == IR_DOT) {
        ir_lower_dot(l, op);
    } else if (op->code == IR_HISTOGRAM) {
        ir_lower_histogram(l, op);
    } else if (op->code == IR_TRANS && op->attribute[IR_SHUFFLED]) {
        ir_lower_transposition(l, op);
    } else if (op->code == IR_MAP) {
        ir_lower_map(l, op);
    } else if (op->code == IR_ASSERT || op->code == IR_CHECK) {
        ir_lower_elementwise(l, b, op);
    } else if (op->code == IR_HINT) {
        return;
    } else if (op->results.at[0]->type.rank == 0) {
        for (uint32_t i = 0; i < op->results.count; i++) {
            ir_value *scalar = op->results.at[i];
            const ir_index index = ir_open_nest(l, &b, scalar->type, IR_NO_AXIS, IR_NO_AXIS);
            scalar->replacement = ir_evaluate(l, &b, scalar, &index);
        }
    } else if (!ir_has(op, IR_VIEW) && (!op->attribute[IR_FUSED] || ir_has(op, IR_WRITES))) {
        ir_store_result(l, b, op->results.at[0]);
    }
}

void ir_lower_block(ir_lowering *l, ir_block *block) {
    ir_op *next = NULL;
    for (ir_op *op = block->first; op != block->last; op = next) {
        next = op->next;
        ir_resolve_operands(op, NULL);
        if (ir_has(op, IR_CONTROL)) {
            ir_lower_control(l, op);
        } else if (op->code == IR_PRINT) {
            lower_print(l, op);
            ir_remove(op);
        } else if (op->code == IR_HINT || has_tensor(op->operands) || has_tensor(op->results)) {
            lower_tensor_op(l, op);
            ir_remove(op);
        }
    }
}

/* Runs before lowering, since a loop's operands and arguments do not match while it is lowered. */
static void note_origin(ir_op *op, void *lowering) {
    if ((op->code == IR_LOAD || op->code == IR_STORE) && has_tensor(op->operands)) {
        ir_tensor_of(lowering, op->operands.at[IR_ADDRESS])->origin =
            ir_origin(op->operands.at[IR_ADDRESS]);
    }
}

void ir_lower(ir_module *module) {
    ir_block *body = module->kernel->blocks[0];
    ir_count_uses(module);
    ir_builder b = ir_before(module, body->first);
    ir_lowering l = {module, ir_i32(&b, 0)};
    ir_walk(body, note_origin, &l);
    ir_lower_block(&l, body);
}
