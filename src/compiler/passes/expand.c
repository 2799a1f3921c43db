/* expand: rewrites the ops whose plain form would round badly, or give a wrong index. */
#include "compiler/passes/passes.h"

/* The additions that one running sum may take in a row. */
enum { LONGEST_CHAIN = 256, SPLIT_CHAIN = 64 };

static ir_value *converted(ir_builder *b, ir_opcode code, ir_value *value, ir_element element) {
    return ir_compute(b, code, ir_shaped_like(ir_scalar(element), value->type), IR_LIST(value));
}

static ir_value *constant_like(ir_builder *b, const ir_value *like, int64_t integer, double real) {
    ir_value *constant = ir_compute(b, IR_CONSTANT, like->type, IR_NONE);
    constant->op->integer = integer;
    constant->op->real = real;
    return constant;
}

/* A number that is rounded to odd keeps in its last bit that it was inexact. Rounding it again, to
 * at least two bits fewer, then gives what one rounding would. */
static ir_value *odd_f32(ir_builder *b, ir_value *f64) {
    ir_value *truncated = converted(b, IR_FP_TO_FP, f64, IR_F32);
    truncated->op->attribute[IR_ROUNDING] = IR_TOWARD_ZERO;
    ir_value *inexact = ir_compare(b, IR_ONE, ir_resize(b, truncated, IR_F64), f64);
    ir_value *bits = ir_binary(b, IR_ORI, converted(b, IR_BITCAST, truncated, IR_I32),
                               converted(b, IR_EXTUI, inexact, IR_I32));
    return converted(b, IR_BITCAST, bits, IR_F32);
}

/* Likewise, for an integer that may have over 53 bits. */
static ir_value *odd_i64(ir_builder *b, ir_value *i64) {
    ir_value *low = constant_like(b, i64, 0x7FF, 0);
    ir_value *carried = ir_binary(b, IR_ADDI, ir_binary(b, IR_ANDI, i64, low), low);
    ir_value *odd = ir_binary(b, IR_ANDI, ir_binary(b, IR_ORI, i64, carried),
                              constant_like(b, i64, ~0x7FFLL, 0));
    ir_value *shifted = ir_binary(b, IR_ADDI, i64, constant_like(b, i64, 1LL << 53, 0));
    return ir_select(b, ir_compare(b, IR_ULT, shifted, constant_like(b, i64, 1LL << 54, 0)), i64,
                     odd);
}

/* The emitter reaches a narrow float through f32, and f8 saturates as it does on GPUs. */
static void round_once(ir_builder *b, ir_op *op) {
    const ir_element to = op->results.at[0]->type.element;
    ir_value **source = &op->operands.at[0];
    const uint32_t bits = ir_element_bits((*source)->type.element);
    const bool is_f8 = ir_element_bits(to) == 8;
    if (ir_is_integer((*source)->type) && (is_f8 || (to == IR_BF16 && bits >= 32))) {
        *source = converted(b, op->code, bits == 64 ? odd_i64(b, *source) : *source, IR_F64);
        op->code = IR_TRUNCF;
    }
    if ((*source)->type.element == IR_F64) {
        *source = odd_f32(b, *source);
    }
    if (is_f8) {
        const double most = to == IR_F8E4M3 ? 448 : 57344;
        ir_value *wide = ir_resize(b, *source, IR_F32);
        *source = ir_compute(
            b, IR_CLAMPF, wide->type,
            IR_LIST(wide, constant_like(b, wide, 0, -most), constant_like(b, wide, 0, most)));
        (*source)->op->attribute[IR_KEEPS_NAN] = true;
    }
}

/* Whether the op only adds up one tensor of floats. */
static bool is_plain_sum(const ir_op *op) {
    const ir_block *combiner = op->blocks[0];
    const ir_op *sum = combiner->first;
    return op->operands.count == 1 && sum->code == IR_ADDF && sum->next == combiner->last &&
           ir_is_listed(sum->operands, combiner->arguments.at[0]) &&
           ir_is_listed(sum->operands, combiner->arguments.at[1]) &&
           combiner->last->operands.at[0] == sum->results.at[0];
}

static ir_op *sum_in(ir_builder *b, ir_op *op, ir_element element) {
    ir_op *wider = ir_clone(b, op, IR_LIST(ir_resize(b, op->operands.at[0], element)));
    const ir_block *combiner = wider->blocks[0];
    combiner->arguments.at[0]->type.element = combiner->arguments.at[1]->type.element = element;
    combiner->first->results.at[0]->type.element = wider->results.at[0]->type.element = element;
    op->results.at[0]->replacement =
        ir_resize(b, wider->results.at[0], op->results.at[0]->type.element);
    ir_remove(op);
    return wider;
}

static bool adds_floats(const ir_block *combiner) {
    const ir_op *op = combiner->first;
    while (op != NULL && op->code != IR_ADDF) {
        op = op->next;
    }
    return op != NULL;
}

/* The number of running sums that a reduction's axis is spread over: one in each lane. */
static uint32_t sums_along(const ir_module *module, const ir_op *op) {
    const ir_target *target = module->options->target;
    const ir_type shape = op->operands.at[0]->type;
    const bool is_vector = !target->scalar_floats && !(target->dsp && shape.element == IR_F64) &&
                           ir_is_innermost_axis(shape, (uint32_t)op->attribute[IR_AXIS]);
    return is_vector ? target->lanes : 1;
}

/* A long sum becomes a tree: parts of the axis are reduced first, and then their results. */
static void shorten_chains(ir_module *module, ir_op *op) {
    const uint32_t axis = (uint32_t)op->attribute[IR_AXIS];
    const uint32_t sums = sums_along(module, op);
    for (ir_type in = op->operands.at[0]->type;
         in.shape[axis] > LONGEST_CHAIN * sums && in.shape[axis] % (SPLIT_CHAIN * sums) == 0 &&
         in.rank < IR_MAX_RANK;
         in = op->operands.at[0]->type) {
        ir_type parts = in;
        ir_type totals = in;
        totals.shape[axis] = parts.shape[axis] = in.shape[axis] / (SPLIT_CHAIN * sums);
        for (uint32_t d = parts.rank++; d > axis; d--) {
            parts.shape[d] = d == axis + 1 ? SPLIT_CHAIN * sums : in.shape[d - 1];
        }
        ir_builder b = ir_before(module, op);
        ir_list operands = IR_NONE;
        for (uint32_t i = 0; i < op->operands.count; i++) {
            ir_append(module, &operands, ir_reshape(&b, op->operands.at[i], parts));
        }
        ir_op *first = ir_clone(&b, op, operands);
        first->attribute[IR_AXIS]++;
        for (uint32_t i = 0; i < op->operands.count; i++) {
            op->operands.at[i] = first->results.at[i];
            first->results.at[i]->type = ir_shaped_like(first->results.at[i]->type, totals);
        }
    }
}

static void make_accurate(ir_module *module, ir_op *op) {
    ir_builder b = ir_before(module, op);
    const ir_type in = op->operands.at[0]->type;
    const bool is_long_scan =
        op->code == IR_SCAN && in.shape[op->attribute[IR_AXIS]] > LONGEST_CHAIN;
    if (is_plain_sum(op) &&
        (ir_element_bits(in.element) < 32 || (is_long_scan && in.element == IR_F32))) {
        op = sum_in(&b, op, in.element == IR_F32 ? IR_F64 : IR_F32);
    }
    if (op->code == IR_REDUCE && adds_floats(op->blocks[0])) {
        shorten_chains(module, op);
    }
}

static bool compares(const ir_value *value, ir_value *left, ir_value *right, ir_predicate real,
                     ir_predicate integer) {
    const ir_op *op = ir_made_by(value, ir_is_float(left->type) ? IR_CMPF : IR_CMPI);
    return op != NULL && op->operands.at[IR_LEFT] == left && op->operands.at[IR_RIGHT] == right &&
           op->attribute[IR_PREDICATE] == (int32_t)(op->code == IR_CMPF ? real : integer);
}

/* Whether a condition is that of tl.argmax or tl.argmin, over (value, index, value, index). */
static bool picks_extreme(const ir_value *condition, ir_value **pairs) {
    const ir_op *either = ir_made_by(condition, IR_ORI);
    const ir_op *tie = either ? ir_made_by(either->operands.at[IR_RIGHT], IR_ANDI) : NULL;
    if (tie != NULL && compares(tie->operands.at[IR_LEFT], pairs[0], pairs[2], IR_OEQ, IR_EQ) &&
        compares(tie->operands.at[IR_RIGHT], pairs[1], pairs[3], IR_OLT, IR_SLT)) {
        condition = either->operands.at[IR_LEFT];
    }
    return compares(condition, pairs[0], pairs[2], IR_OGT, IR_SGT) ||
           compares(condition, pairs[0], pairs[2], IR_OLT, IR_SLT) ||
           compares(condition, pairs[0], pairs[2], IR_OGT, IR_UGT) ||
           compares(condition, pairs[0], pairs[2], IR_OLT, IR_ULT);
}

/* Triton's argmax leaves NaNs and, on request, ties to the order of the lanes, so the filling of a
 * masked lane can win. Here the first NaN wins, as in NumPy, and otherwise the first of equals. */
static void settle_extreme(ir_module *module, const ir_block *combiner) {
    ir_value **pairs = combiner->arguments.at;
    ir_op *index = combiner->arguments.count == 4
                       ? ir_made_by(combiner->last->operands.at[1], IR_SELECT)
                       : NULL;
    if (index == NULL || index->operands.at[IR_SELECT_TRUE] != pairs[1] ||
        index->operands.at[IR_SELECT_FALSE] != pairs[3] || !ir_is_integer(pairs[1]->type) ||
        !picks_extreme(index->operands.at[IR_SELECT_CONDITION], pairs)) {
        return;
    }
    ir_builder b = ir_before(module, combiner->last);
    const bool is_real = ir_is_float(pairs[0]->type);
    ir_value *is_earlier = ir_compare(&b, IR_SLT, pairs[1], pairs[3]);
    ir_value *wins = ir_select(&b, ir_compare(&b, is_real ? IR_OEQ : IR_EQ, pairs[0], pairs[2]),
                               is_earlier, index->operands.at[IR_SELECT_CONDITION]);
    if (is_real) {
        ir_value *beats_other =
            ir_binary(&b, IR_ORI, is_earlier, ir_compare(&b, IR_OEQ, pairs[2], pairs[2]));
        wins = ir_select(&b, ir_compare(&b, IR_UNE, pairs[0], pairs[0]), beats_other, wins);
    }
    ir_value **value = &combiner->last->operands.at[0];
    if (ir_made_by(*value, IR_SELECT) &&
        (*value)->op->operands.at[IR_SELECT_CONDITION] == index->operands.at[IR_SELECT_CONDITION] &&
        (*value)->op->operands.at[IR_SELECT_TRUE] == pairs[0]) {
        *value = ir_select(&b, wins, pairs[0], (*value)->op->operands.at[IR_SELECT_FALSE]);
    }
    combiner->last->operands.at[1] = ir_select(&b, wins, pairs[1], pairs[3]);
}

static void visit(ir_op *op, void *module) {
    ir_resolve_operands(op, NULL);
    const bool narrows = op->code == IR_TRUNCF || op->code == IR_FP_TO_FP ||
                         op->code == IR_SITOFP || op->code == IR_UITOFP;
    if (narrows && ir_element_bits(op->results.at[0]->type.element) < 32) {
        ir_builder b = ir_before(module, op);
        round_once(&b, op);
    } else if (op->code == IR_REDUCE || op->code == IR_SCAN) {
        if (op->code == IR_REDUCE) {
            settle_extreme(module, op->blocks[0]);
        }
        make_accurate(module, op);
    }
}

void ir_expand_ops(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
