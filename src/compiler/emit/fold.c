/* A fold keeps a running total in each lane, and combines the lanes at the end. A long one rotates
 * through several totals, so that no addition waits for the one before. */
#include "compiler/emit/emit.h"

enum { MOST_TOTALS = 4, VECTORS_FOR_TURNS = 16, MOST_UNROLLED_OPS = 10 };

static bool is_long(const ir_op *fold_or_loop) {
    const int32_t lanes = fold_or_loop->attribute[IR_LANES];
    return lanes > 0 && fold_or_loop->attribute[IR_EXTENT] / lanes >= VECTORS_FOR_TURNS;
}

static int totals_of(const ir_op *fold) {
    return is_long(fold) ? MOST_TOTALS : 1;
}

/* In a short body, rotating the totals is much of the work, and unrolling makes it free. Clang's
 * unrolling is not safe for Hexagon. */
void ir_emit_unrolling(ir_emitter *e, const ir_op *loop) {
    size_t ops = 0;
    bool reads = false;
    bool accumulates = false;
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        ops++;
        reads |= op->code == IR_READ;
        accumulates |= op->code == IR_ACCUMULATE;
    }
    if (is_long(loop) && reads && accumulates && ops <= MOST_UNROLLED_OPS &&
        !e->module->options->target->dsp) {
        ir_line(e, "#pragma GCC unroll %d", MOST_TOTALS);
    }
}

static const char *total(ir_emitter *e, uint32_t result, int turn) {
    return ir_format(e->module, "total%u_%d", e->fold->results.at[result]->number, turn);
}

static const char **new_names(ir_emitter *e) {
    return ir_allocate(e->module, e->fold->results.count * sizeof(char *));
}

/* Combines the first totals with `others`. */
static void combine(ir_emitter *e, const char *const *others) {
    const ir_block *combiner = e->fold->blocks[1];
    const uint32_t count = e->fold->results.count;
    for (uint32_t i = 0; i < count; i++) {
        ir_declare(e, combiner->arguments.at[i], total(e, i, 0));
        ir_declare(e, combiner->arguments.at[count + i], others[i]);
    }
    ir_emit_block(e, combiner);
    for (uint32_t i = 0; i < count; i++) {
        ir_line(e, "%s = %s;", total(e, i, 0), ir_c_value(e, combiner->last->operands.at[i]));
    }
}

/* The combining region's identity element is unknown, so each total begins as its first value. */
void ir_emit_accumulate(ir_emitter *e, const ir_op *op) {
    const ir_op *fold = e->fold;
    const int totals = totals_of(fold);
    const char **values = new_names(e);
    e->wide = fold->attribute[IR_LANES] > 0;
    ir_line(e, "if (UNLIKELY(begun%u < %d)) {", fold->results.at[0]->number, totals);
    ir_line(e, "begun%u++;", fold->results.at[0]->number);
    for (uint32_t i = 0; i < op->operands.count; i++) {
        values[i] = ir_c_value(e, op->operands.at[i]);
        ir_line(e, "%s = %s;", total(e, i, 0), values[i]);
    }
    ir_line(e, "} else {");
    combine(e, values);
    ir_line(e, "}");
    for (uint32_t i = 0; i < op->operands.count && totals > 1; i++) {
        ir_line(e, "%s = %s;", total(e, i, totals), total(e, i, 0));
        for (int turn = 0; turn < totals; turn++) {
            ir_line(e, "%s = %s;", total(e, i, turn), total(e, i, turn + 1));
        }
    }
}

static void combine_turns(ir_emitter *e) {
    const char **others = new_names(e);
    for (int turn = 1; turn < totals_of(e->fold); turn++) {
        for (uint32_t i = 0; i < e->fold->results.count; i++) {
            others[i] = total(e, i, turn);
        }
        ir_line(e, "{");
        combine(e, others);
        ir_line(e, "}");
    }
}

static void combine_lanes(ir_emitter *e) {
    const char **others = new_names(e);
    for (uint32_t i = 0; i < e->fold->results.count; i++) {
        others[i] = ir_format(e->module, "across_%s(%s, distance)",
                              ir_c_type(e, e->fold->results.at[i]->type), total(e, i, 0));
    }
    ir_line(e, "UNROLLED for (int distance = LANES / 2; distance > 0; distance /= 2) {");
    combine(e, others);
    ir_line(e, "}");
}

void ir_emit_fold(ir_emitter *e, const ir_op *fold) {
    const ir_op *outer = e->fold;
    const ir_list results = fold->results;
    const bool wide = fold->attribute[IR_LANES] > 0;
    const int variables = totals_of(fold) + (totals_of(fold) > 1); /* a spare, to rotate */
    e->fold = fold;
    e->wide = wide;
    ir_line(e, "int begun%u = 0;", results.at[0]->number);
    for (uint32_t i = 0; i < results.count; i++) {
        for (int turn = 0; turn < variables; turn++) {
            ir_line(e, "%s %s = {0};", ir_c_type(e, results.at[i]->type), total(e, i, turn));
        }
    }
    ir_emit_block(e, fold->blocks[0]);
    if (wide) {
        combine_turns(e);
        combine_lanes(e);
    }
    e->wide = false;
    for (uint32_t i = 0; i < results.count; i++) {
        ir_declare(e, results.at[i],
                   ir_format(e->module, "%s%s", total(e, i, 0), wide ? "[0]" : ""));
    }
    e->fold = outer;
}
