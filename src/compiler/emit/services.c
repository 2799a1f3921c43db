/* Ops that need the running instance, `k`: the grid, tiles, the team, copies and reports. */
#include "compiler/emit/emit.h"

#include <string.h>

static const char *const patterns[IR_OPCODES] = {
    [IR_LEADER] = "mask_32(k->member == 0)",
    [IR_CLOCK] = "k->clock()",
    [IR_TRANSPOSE] = "transpose_square($0, $1, $2, $3)",
    [IR_WAIT] = "k->wait(k->worker, $0)",
};

static const char *tile_address(ir_emitter *e, const ir_op *tile) {
    uint32_t *end = &e->manifest.needs.tile_bytes[tile->attribute[IR_OWN]];
    const size_t bytes = ir_tile_bytes(tile);
    const size_t offset = tile->attribute[IR_PLACED] ? (uint32_t)tile->attribute[IR_OFFSET] : *end;
    ir_check_tile_end(e->module, tile, offset + bytes);
    *end = (uint32_t)qm_max(*end, offset + bytes);
    e->manifest.needs.uses_scratch |= tile->attribute[IR_PLACED];
    return ir_format(e->module, "tile(&k->arenas[%s], %zu, %zu)",
                     tile->attribute[IR_OWN] ? "QM_OWN_TILES" : "QM_COMMON_TILES", offset, bytes);
}

static const char *fetched_tile(ir_emitter *e, const ir_op *matmul, uint32_t index) {
    const uint32_t first = IR_MATMUL_FETCHED + index * IR_FETCHED_OPERANDS;
    if (matmul->operands.count < first + IR_FETCHED_OPERANDS) {
        return "{0}";
    }
    return ir_expand(e, "{$0, $1 - $0, $2, $3}", ir_scalar(IR_I32),
                     ir_from(matmul->operands, first));
}

static const char *matmul(ir_emitter *e, const ir_op *op) {
    const ir_type type = ir_scalar(op->operands.at[0]->type.element);
    const char *arguments = ir_expand(e, "$0, $1, $2, $3, $4, $5, $6", type, op->operands);
    const char *fetched = ir_format(e->module, "(rows_to_fetch[]){%s, %s}", fetched_tile(e, op, 0),
                                    fetched_tile(e, op, 1));
    e->wide = op->attribute[IR_LANES] > 0;
    e->multiplies[type.element][e->wide] = true;
    return ir_format(e->module, "matmul_%s%s(%s, %d, %d, %s)",
                     op->attribute[IR_HALVES] ? "of_halves_" : "", ir_c_type(e, type), arguments,
                     op->attribute[IR_COLUMNS], op->attribute[IR_DEPTH], fetched);
}

/* Adds the op's text to a list of the manifest, and returns its number there. */
static uint32_t add_string(ir_text *strings, uint32_t *count, const ir_op *op) {
    const char *text = op->text ? op->text : "";
    ir_text_add(strings, text, strlen(text) + 1);
    return (*count)++;
}

static const char *style_and_value(ir_emitter *e, const ir_op *report) {
    if (report->operands.count == 1) {
        return "QM_PRINT_NOTHING, 0";
    }
    const ir_value *value = report->operands.at[IR_REPORT_VALUE];
    const uint32_t bits = ir_element_bits(value->type.element);
    if (report->attribute[IR_HEX] || value->type.pointer) {
        return ir_format(e->module, "QM_PRINT_HEX, (u64)(%s) & (UINT64_MAX >> %u)",
                         ir_c_to_bits(e, value),
                         64 - (value->type.pointer ? ir_lane_bits(e, value->type) : bits));
    }
    if (ir_is_float(value->type)) {
        return ir_format(e->module, "QM_PRINT_REAL, bits_64(%s)", ir_c_name(e, value));
    }
    if (report->attribute[IR_SIGNED] && bits > 1) {
        return ir_format(e->module, "QM_PRINT_SIGNED, (i64)%s", ir_c_name(e, value));
    }
    return ir_format(e->module, "QM_PRINT_UNSIGNED, %s", ir_c_unsigned(e, value));
}

static const char *expression_of(ir_emitter *e, const ir_op *op) {
    ir_module *module = e->module;
    ir_value **operands = op->operands.at;
    const ir_type type = op->operands.count > 0 ? operands[0]->type : ir_scalar(IR_I32);
    switch (op->code) {
    case IR_PROGRAM_ID:
        return ir_format(module, "k->id[%d]", op->attribute[IR_AXIS]);
    case IR_NUM_PROGRAMS:
        return ir_format(module, "k->grid[%d]", op->attribute[IR_AXIS]);
    case IR_TILE:
        return tile_address(e, op);
    case IR_MATMUL:
        return matmul(e, op);
    case IR_DISJOINT:
        return ir_format(module, "disjoint(&k->parameters[%u], &k->parameters[%u])",
                         operands[IR_LEFT]->index, operands[IR_RIGHT]->index);
    case IR_RUN:
        return ir_format(module, "%s, %s)",
                         ir_expand(e, "run_#($0, $1, $2, $3", type, op->operands),
                         op->attribute[IR_PREDICATE] == IR_SLT ? "false" : "true");
    case IR_COPY:
        return ir_format(module, "%s * %u)",
                         ir_expand(e, "k->copy(k, (void *)$0, (void *)$1, $2", type, op->operands),
                         ir_element_bytes(type.element));
    case IR_REPORT:
        return ir_format(module, "k->print(k, %u, %s, %s)",
                         add_string(&e->prints, &e->manifest.prints, op),
                         ir_c_name(e, operands[IR_REPORT_INDEX]), style_and_value(e, op));
    case IR_TIME:
        return ir_format(module, "k->time(k, %u, %s)",
                         add_string(&e->loops, &e->manifest.loops, op), ir_c_name(e, operands[0]));
    default:
        if (patterns[op->code] == NULL) {
            ir_fail(module, op->location, QM_ERR_DATA, "%s was not lowered",
                    ir_op_name(module, op));
        }
        return ir_expand(e, patterns[op->code], type, op->operands);
    }
}

static const char *place_of(ir_emitter *e, const ir_op *op) {
    const char *place = ir_format(e->module, "%s:%u", op->location.file ? op->location.file : "?",
                                  op->location.line);
    return ir_c_string(e, place, strlen(place));
}

static void emit_check(ir_emitter *e, const ir_op *op) {
    const ir_value *address = op->operands.at[IR_ADDRESS];
    const char *where = ir_format(e->module, "(uintptr_t)%s, %u", ir_c_name(e, address),
                                  ir_element_bytes(address->type.element));
    const int argument = op->attribute[IR_ARGUMENT] - 1;
    e->checks_bounds = true;
    ir_line(e, "if (%s && !is_within(&k->parameters[%d], %s) &&",
            op->operands.count > 1 ? ir_c_name(e, op->operands.at[1]) : "true",
            argument < 0 ? 0 : argument, where);
    ir_line(e, "    fails_bounds(k, %s, %s, %s, %d, %u)) {", place_of(e, op),
            ir_c_string(e, op->text, strlen(op->text)), where, argument, e->manifest.parameters);
    ir_line(e, "return;");
    ir_line(e, "}");
}

static void emit_assert(ir_emitter *e, const ir_op *op) {
    const char *message = op->text ? op->text : "";
    ir_line(e, "if (UNLIKELY(!%s)) {", ir_c_name(e, op->operands.at[0]));
    ir_line(e, "k->fail(k, %s, %s);", place_of(e, op), ir_c_string(e, message, strlen(message)));
    ir_line(e, "return;");
    ir_line(e, "}");
}

void ir_emit_service(ir_emitter *e, const ir_op *op) {
    if (op->code == IR_ASSERT) {
        emit_assert(e, op);
    } else if (op->code == IR_CHECK) {
        emit_check(e, op);
    } else if (op->code == IR_BARRIER) {
        ir_line(e, "if (k->members > 1 && !k->barrier(k)) {");
        ir_line(e, "return;");
        ir_line(e, "}");
    } else if (op->code == IR_SHARE) {
        for (uint32_t i = 0; i < op->results.count; i++) {
            ir_declare(e, op->results.at[i],
                       ir_format(e->module, "share(k, k->member + %u, %d, %d)", i,
                                 op->attribute[IR_EXTENT], op->attribute[IR_STRIP]));
        }
    } else if (op->results.count > 0) {
        ir_declare(e, op->results.at[0], expression_of(e, op));
    } else {
        ir_line(e, "%s;", expression_of(e, op));
    }
}
