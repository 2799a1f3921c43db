/* masks: turns masks into loop bounds, and splits loops where a division in an address jumps.
 *
 *     while (begin < end) {
 *         stop = begin + the whole vectors for which every mask is true and every address linear
 *         loop from begin to stop, with no masks and no divisions
 *         if the masks have one bound, loop on through the whole vectors for which it is false
 *         if neither loop took a vector, take one in the general way
 *     }
 */
#include "compiler/passes/affine.h"

enum { DEEPEST_CONJUNCTION = 8 };

/* Whether the term is a signed <, <=, > or >= of values that move regularly. */
static bool is_bound(const ir_affine *a, const ir_value *term) {
    const ir_op *compare = ir_made_by(term, IR_CMPI);
    return compare != NULL && compare->attribute[IR_PREDICATE] >= IR_SLT &&
           compare->attribute[IR_PREDICATE] <= IR_SGE &&
           ir_motion_of(a, compare->operands.at[IR_LEFT]) != IR_IRREGULAR &&
           ir_motion_of(a, compare->operands.at[IR_RIGHT]) != IR_IRREGULAR;
}

/* Splits a mask at its ANDs, and lists the terms that the fast loop can assume to be true. */
static void find_terms(const ir_affine *a, ir_value *mask, uint32_t depth, ir_list *terms) {
    if (ir_motion_of(a, mask) == IR_FIXED || is_bound(a, mask)) {
        ir_append(a->before.module, terms, mask);
    } else if (ir_made_by(mask, IR_ANDI) && depth < DEEPEST_CONJUNCTION) {
        find_terms(a, mask->op->operands.at[IR_LEFT], depth + 1, terms);
        find_terms(a, mask->op->operands.at[IR_RIGHT], depth + 1, terms);
    }
}

static ir_list terms_of(const ir_affine *a) {
    ir_list terms = IR_NONE;
    for (const ir_op *op = a->loop->blocks[0]->first; op != NULL; op = op->next) {
        if (ir_mask_of(op) != NULL) {
            find_terms(a, ir_mask_of(op), 0, &terms);
        }
    }
    return terms;
}

static bool has_pieces(const ir_affine *a) {
    for (const ir_op *op = a->loop->blocks[0]->first; op != NULL; op = op->next) {
        if ((op->code == IR_LOAD || op->code == IR_STORE) &&
            ir_motion_of(a, op->operands.at[IR_ADDRESS]) == IR_PIECEWISE) {
            return true;
        }
    }
    return false;
}

/* The one term that changes within the loop, or NULL. */
static ir_value *only_bound(const ir_affine *a) {
    const ir_list terms = terms_of(a);
    ir_value *bound = NULL;
    for (uint32_t i = 0; i < terms.count; i++) {
        if (ir_motion_of(a, terms.at[i]) != IR_FIXED) {
            if (bound != NULL && bound != terms.at[i]) {
                return NULL;
            }
            bound = terms.at[i];
        }
    }
    return bound;
}

/* Shortens the run to the steps for which the bound `holds`, or for which it does not. */
static void assume_bound(ir_affine *a, const ir_value *bound, bool holds) {
    const int32_t predicate = bound->op->attribute[IR_PREDICATE];
    const bool greater = (predicate == IR_SGT || predicate == IR_SGE) == holds;
    const bool strict = (predicate == IR_SGT || predicate == IR_SLT) == holds;
    ir_value **sides = bound->op->operands.at;
    ir_assume_less(a, strict ? IR_SLT : IR_SLE, sides[greater], sides[!greater]);
}

static void assume(ir_affine *a, ir_value *term) {
    if (ir_motion_of(a, term) == IR_FIXED) {
        a->run = ir_select(&a->before, ir_first(a, term), a->run, ir_i32(&a->before, 0));
    } else {
        assume_bound(a, term, true);
    }
}

static void replace_in(const ir_op *loop, const ir_value *old, ir_value *fresh) {
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        ir_spend_on(op);
        for (uint32_t i = 0; i < op->operands.count; i++) {
            op->operands.at[i] = op->operands.at[i] == old ? fresh : op->operands.at[i];
        }
    }
}

/* Ends the loop after the whole vectors of its run, and returns that end. */
static ir_value *end_with_run(ir_affine *a, int32_t lanes) {
    ir_value **range = a->loop->operands.at;
    ir_value *whole = ir_binary(&a->before, IR_ANDI, a->run, ir_i32(&a->before, -lanes));
    range[IR_LOOP_END] = ir_binary(&a->before, IR_ADDI, range[IR_LOOP_BEGIN], whole);
    return range[IR_LOOP_END];
}

/* Makes the copy of the loop that assumes all it can, and returns where it stops. */
static ir_value *add_fast_loop(ir_builder *b, const ir_op *loop, ir_value *begin, int32_t lanes) {
    ir_op *fast = ir_clone(b, loop, IR_LIST(begin, loop->operands.at[IR_LOOP_END]));
    ir_affine a = ir_analyse(b->module, fast);
    const ir_list terms = terms_of(&a);
    for (uint32_t i = 0; i < terms.count; i++) {
        assume(&a, terms.at[i]);
    }
    ir_use_strides(&a, true);
    ir_value *truth = ir_integer(&a.before, IR_I1, -1);
    for (uint32_t i = 0; i < terms.count; i++) {
        replace_in(fast, terms.at[i], truth);
    }
    return end_with_run(&a, lanes);
}

/* Makes the copy of the loop in which its one bound is false, and returns where it stops. A block
 * is a power of two, so nearly half of it may be such padding. `simplify` later removes the
 * accesses that the bound masks. */
static ir_value *add_padding_loop(ir_builder *b, const ir_op *loop, ir_value *begin,
                                  int32_t lanes) {
    ir_op *padding = ir_clone(b, loop, IR_LIST(begin, loop->operands.at[IR_LOOP_END]));
    ir_affine a = ir_analyse(b->module, padding);
    const ir_value *bound = only_bound(&a);
    assume_bound(&a, bound, false);
    replace_in(padding, bound, ir_integer(&a.before, IR_I1, 0));
    return end_with_run(&a, lanes);
}

static void split_into_runs(ir_module *module, ir_op *loop, bool has_padding) {
    const ir_type index = ir_scalar(IR_I32);
    const int32_t lanes = (int32_t)qm_max(1, loop->attribute[IR_LANES]);
    ir_builder outside = ir_before(module, loop);
    ir_op *runs = ir_make(&outside, IR_WHILE, IR_LIST(loop->operands.at[IR_LOOP_BEGIN]));
    runs->attribute[IR_EXTENT] = loop->attribute[IR_EXTENT];
    ir_add_result(module, runs, index);

    ir_builder test = {module, ir_add_block(module, runs), NULL, loop->location};
    ir_value *reached = ir_add_argument(module, test.block, index);
    ir_value *more = ir_compare(&test, IR_SLT, reached, loop->operands.at[IR_LOOP_END]);
    ir_make(&test, IR_CONDITION, IR_LIST(more, reached));

    ir_builder b = ir_add_body(&outside, runs);
    ir_value *begin = ir_add_argument(module, b.block, index);
    ir_value *stop = add_fast_loop(&b, loop, begin, lanes);
    stop = has_padding ? add_padding_loop(&b, loop, stop, lanes) : stop;
    ir_value *stuck = ir_compare(&b, IR_EQ, stop, begin);
    ir_value *next = ir_select(&b, stuck, ir_binary(&b, IR_ADDI, begin, ir_i32(&b, lanes)), stop);
    ir_append(module, &b.before->operands, next);

    ir_op *branch = ir_make(&b, IR_IF, IR_LIST(stuck));
    ir_builder general = ir_add_body(&b, branch);
    ir_add_body(&b, branch);
    loop->operands.at[IR_LOOP_BEGIN] = begin;
    loop->operands.at[IR_LOOP_END] = ir_binary(&general, IR_ADDI, begin, ir_i32(&general, lanes));
    loop->attribute[IR_EXTENT] = lanes;
    loop->attribute[IR_STRIP] = 0;
    ir_move(&general, loop);
}

static void visit(ir_op *op, void *module) {
    if (ir_is_innermost_loop(op) && !op->attribute[IR_ORDERED] && !ir_contains(op, IR_SERIAL) &&
        op->attribute[IR_EXTENT] > (int32_t)qm_max(2, op->attribute[IR_LANES])) {
        const ir_affine a = ir_analyse(module, op);
        if (terms_of(&a).count > 0 || has_pieces(&a)) {
            split_into_runs(module, op, only_bound(&a) != NULL);
        }
    }
}

void ir_bound_masks(ir_module *module) {
    ir_walk(module->kernel->blocks[0], visit, module);
}
