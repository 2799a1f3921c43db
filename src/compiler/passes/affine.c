#include "compiler/passes/affine.h"

/* ir_first() and ir_stride() recurse through an expression. */
enum { DEEPEST_EXPRESSION = 256 };

typedef struct facts {
    ir_motion motion;
    uint32_t depth; /* of the expression within the loop */
    ir_value *first;
    ir_value *stride;
    bool counts_up; /* its stride is known to be 1 */
} facts;

static facts *facts_of(const ir_affine *a, const ir_value *value) {
    return ir_is_inside(value, a->loop) ? value->note : NULL;
}

ir_motion ir_motion_of(const ir_affine *a, const ir_value *value) {
    const facts *known = facts_of(a, value);
    return known ? known->motion : IR_FIXED;
}

static bool is_index_type(ir_type type) {
    return type.pointer || type.element == IR_I32 || type.element == IR_I64;
}

/* A quotient that changes more often than once a vector leaves nothing to vectorize. */
static bool makes_long_pieces(const ir_affine *a, const ir_value *divisor) {
    const ir_op *constant = ir_made_by(divisor, IR_CONSTANT);
    return ir_motion_of(a, divisor) == IR_FIXED &&
           (constant == NULL ||
            constant->integer >= (int64_t)qm_max(4, a->loop->attribute[IR_LANES]));
}

static ir_motion classify(const ir_affine *a, const ir_op *op) {
    ir_value **operands = op->operands.at;
    ir_motion worst = ir_has(op, IR_WRITES) ? IR_IRREGULAR : IR_FIXED;
    uint32_t moving = 0;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        const ir_motion motion = ir_motion_of(a, operands[i]);
        worst = motion > worst ? motion : worst;
        moving += motion != IR_FIXED;
    }
    if (worst == IR_FIXED || worst == IR_IRREGULAR) {
        return worst;
    }
    const ir_type type = op->results.at[0]->type;
    if (!is_index_type(type)) {
        return IR_IRREGULAR;
    }
    switch (op->code) {
    case IR_ADDI:
    case IR_SUBI:
    case IR_ADDPTR:
    case IR_EXTSI:
    case IR_TRUNCI:
        return worst;
    case IR_MULI:
        return moving == 1 ? worst : IR_IRREGULAR;
    case IR_SHLI:
        return ir_motion_of(a, operands[IR_RIGHT]) == IR_FIXED ? worst : IR_IRREGULAR;
    case IR_BITCAST:
        return ir_element_bytes(type.element) == ir_element_bytes(operands[0]->type.element)
                   ? worst
                   : IR_IRREGULAR;
    case IR_DIVSI:
    case IR_REMSI:
        return makes_long_pieces(a, operands[IR_RIGHT]) ? IR_PIECEWISE : IR_IRREGULAR;
    default:
        return IR_IRREGULAR;
    }
}

static uint32_t depth_of(const ir_affine *a, const ir_op *op) {
    uint32_t depth = 0;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        const facts *known = facts_of(a, op->operands.at[i]);
        depth = (uint32_t)qm_max(depth, known ? known->depth : 0);
    }
    return depth + 1;
}

/* Whether the op adds something fixed to a value that counts up, or widens one. */
static bool counts_up(const ir_affine *a, const ir_op *op) {
    uint32_t counting = 0;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        if (ir_motion_of(a, op->operands.at[i]) != IR_FIXED) {
            const bool adds = op->code != IR_SUBI || i == IR_LEFT;
            counting += adds && facts_of(a, op->operands.at[i])->counts_up ? 1 : 2;
        }
    }
    return counting == 1 && op->code != IR_MULI && op->code != IR_SHLI && op->code != IR_DIVSI;
}

static facts *note(ir_module *module, ir_value *value, ir_motion motion) {
    facts *known = ir_allocate(module, sizeof *known);
    known->motion = motion;
    value->note = known;
    return known;
}

ir_affine ir_analyse(ir_module *module, ir_op *loop) {
    ir_affine a = {loop, ir_before(module, loop)};
    a.run = ir_binary(&a.before, IR_SUBI, loop->operands.at[IR_LOOP_END],
                      loop->operands.at[IR_LOOP_BEGIN]);
    facts *index = note(module, loop->blocks[0]->arguments.at[0], IR_LINEAR);
    index->first = loop->operands.at[IR_LOOP_BEGIN];
    index->stride = ir_i32(&a.before, 1);
    index->counts_up = true;
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        const uint32_t depth = depth_of(&a, op);
        const bool plain = op->results.count == 1 && depth <= DEEPEST_EXPRESSION;
        const ir_motion motion = plain ? classify(&a, op) : IR_IRREGULAR;
        for (uint32_t i = 0; i < op->results.count; i++) {
            facts *known = note(module, op->results.at[i], motion);
            known->depth = depth;
            known->counts_up = motion == IR_LINEAR && counts_up(&a, op);
        }
    }
    return a;
}

ir_value *ir_first(ir_affine *a, ir_value *value) {
    facts *known = facts_of(a, value);
    if (known != NULL && known->first == NULL) {
        ir_list operands = IR_NONE;
        for (uint32_t i = 0; i < value->op->operands.count; i++) {
            ir_append(a->before.module, &operands, ir_first(a, value->op->operands.at[i]));
        }
        known->first = ir_clone(&a->before, value->op, operands)->results.at[0];
    }
    return known ? known->first : value;
}

static void limit_run(ir_affine *a, ir_predicate predicate, ir_list sides) {
    ir_value *steps = ir_compute(&a->before, IR_RUN, ir_scalar(IR_I32), sides);
    steps->op->attribute[IR_PREDICATE] = predicate;
    a->run = ir_binary(&a->before, IR_MINSI, a->run, steps);
}

void ir_assume_less(ir_affine *a, ir_predicate predicate, ir_value *left, ir_value *right) {
    ir_value *sides[4];
    sides[0] = ir_first(a, left);
    sides[1] = ir_stride(a, left);
    sides[2] = ir_first(a, right);
    sides[3] = ir_stride(a, right);
    limit_run(a, predicate, (ir_list){sides, QM_COUNT(sides)});
}

/* While the dividend is not negative and the remainder stays in range, the quotient stands still
 * and the remainder moves with the dividend. */
static ir_value *stride_of_piece(ir_affine *a, const ir_op *op) {
    ir_value *dividend = op->operands.at[IR_LEFT];
    ir_value *divisor = ir_first(a, op->operands.at[IR_RIGHT]);
    ir_value *stride = ir_stride(a, dividend);
    ir_value *zero = ir_integer(&a->before, dividend->type.element, 0);
    ir_value *remainder = ir_binary(&a->before, IR_REMSI, ir_first(a, dividend), divisor);
    ir_assume_less(a, IR_SLE, zero, dividend);
    limit_run(a, IR_SLE, IR_LIST(zero, zero, remainder, stride));
    limit_run(a, IR_SLT, IR_LIST(remainder, stride, divisor, zero));
    return op->code == IR_REMSI ? stride : zero;
}

/* Sums and products are linear even as they wrap, but a wider copy of one jumps there. */
static ir_value *widened_stride(ir_affine *a, ir_value *value, ir_element element) {
    if (ir_motion_of(a, value) != IR_FIXED && value->type.element == IR_I32 && element == IR_I64) {
        ir_assume_less(a, IR_SLE, value, ir_i32(&a->before, INT32_MAX));
    }
    return ir_resize(&a->before, ir_stride(a, value), element);
}

static ir_value *derive(ir_affine *a, const ir_op *op) {
    ir_builder *b = &a->before;
    ir_value *left = op->operands.at[IR_LEFT];
    ir_value *right = op->operands.at[op->operands.count - 1];
    switch (op->code) {
    case IR_EXTSI:
    case IR_TRUNCI:
        return widened_stride(a, left, op->results.at[0]->type.element);
    case IR_BITCAST:
        return ir_stride(a, left);
    case IR_MULI:
    case IR_SHLI: {
        const bool left_moves = ir_motion_of(a, left) != IR_FIXED;
        ir_value *stride = ir_stride(a, left_moves ? left : right);
        return ir_binary(b, op->code, stride, ir_first(a, left_moves ? right : left));
    }
    case IR_DIVSI:
    case IR_REMSI:
        return stride_of_piece(a, op);
    default: {
        ir_value *stride = ir_stride(a, left);
        return ir_binary(b, op->code == IR_SUBI ? IR_SUBI : IR_ADDI, stride,
                         widened_stride(a, right, stride->type.element));
    }
    }
}

ir_value *ir_stride(ir_affine *a, ir_value *value) {
    facts *known = facts_of(a, value);
    if (known == NULL || known->motion == IR_FIXED) {
        return ir_integer(&a->before, value->type.pointer ? IR_I64 : value->type.element, 0);
    }
    if (known->stride == NULL) {
        known->stride = derive(a, value->op);
    }
    return known->stride;
}

static void use_stride(ir_affine *a, ir_op *access) {
    ir_builder *b = &a->before;
    ir_value *address = access->operands.at[IR_ADDRESS];
    ir_value *stride = ir_stride(a, address);
    ir_value *begin = ir_resize(b, a->loop->operands.at[IR_LOOP_BEGIN], IR_I64);
    ir_value *passed = ir_binary(b, IR_MULI, begin, stride);
    ir_value *back = ir_binary(b, IR_SUBI, ir_integer(b, IR_I64, 0), passed);

    const ir_list rest = access->operands;
    if (access->code != IR_PREFETCH) {
        access->code = access->code == IR_LOAD ? IR_READ : IR_WRITE;
    }
    access->operands = IR_NONE;
    ir_append(b->module, &access->operands, ir_binary(b, IR_ADDPTR, ir_first(a, address), back));
    ir_append(b->module, &access->operands, a->loop->blocks[0]->arguments.at[0]);
    ir_append(b->module, &access->operands, stride);
    for (uint32_t i = 1; i < rest.count; i++) {
        ir_append(b->module, &access->operands, rest.at[i]);
    }
}

/* The offset of a masked lane may wrap, and then the address is no longer linear. That cannot
 * happen in a loop that ends with the run. An offset that counts up is taken to be safe too, since
 * it would have to pass 2^31 elements. */
static bool has_safe_stride(const ir_affine *a, const ir_op *access, bool ends_with_run) {
    const ir_value *address = access->operands.at[IR_ADDRESS];
    const ir_motion motion = ir_motion_of(a, address);
    if (motion != IR_LINEAR) {
        return motion == IR_PIECEWISE && ends_with_run;
    }
    return ends_with_run || ir_mask_of(access) == NULL || facts_of(a, address)->counts_up;
}

void ir_use_strides(ir_affine *a, bool ends_with_run) {
    for (ir_op *op = a->loop->blocks[0]->first; op != NULL; op = op->next) {
        if ((op->code == IR_LOAD && !ir_has(op, IR_WRITES)) || op->code == IR_STORE ||
            (op->code == IR_PREFETCH && op->operands.count == 1)) {
            if (has_safe_stride(a, op, ends_with_run)) {
                use_stride(a, op);
            }
        }
    }
}
