/* simplify: folds integer constants, masks and identities, merges equal ops, and removes unused
 * ones. Float arithmetic is left as it was written. */
#include "compiler/passes/passes.h"

#include <string.h>

enum { BUCKETS = 16381 };

typedef struct known {
    ir_op *op;
    struct known *next;
} known;

typedef struct simplifier {
    ir_module *module;
    known *buckets[BUCKETS];
} simplifier;

static bool evaluate(ir_opcode code, int64_t a, int64_t b, uint64_t *result) {
    switch (code) {
    case IR_ADDI:
        *result = (uint64_t)a + (uint64_t)b;
        return true;
    case IR_SUBI:
        *result = (uint64_t)a - (uint64_t)b;
        return true;
    case IR_MULI:
        *result = (uint64_t)a * (uint64_t)b;
        return true;
    case IR_MINSI:
        *result = (uint64_t)(a < b ? a : b);
        return true;
    case IR_EXTSI:
    case IR_TRUNCI:
        *result = (uint64_t)a;
        return true;
    default:
        return false;
    }
}

static void fold_constants(ir_op *op) {
    if (op->operands.count == 0) {
        return;
    }
    const ir_op *a = ir_made_by(op->operands.at[0], IR_CONSTANT);
    const ir_op *b = ir_made_by(op->operands.at[op->operands.count - 1], IR_CONSTANT);
    uint64_t result = 0;
    if (a != NULL && b != NULL && evaluate(op->code, a->integer, b->integer, &result)) {
        op->code = IR_CONSTANT;
        op->integer = ir_wrap(op->results.at[0]->type.element, result);
        op->operands = IR_NONE;
    }
}

/* The result of a commutative op, if either operand is neutral or absorbing. */
static ir_value *by_identity(const ir_op *op, int64_t neutral, const int64_t *absorbing) {
    for (uint32_t i = 0; i < 2; i++) {
        if (ir_is_constant(op->operands.at[i], neutral)) {
            return op->operands.at[1 - i];
        }
        if (absorbing != NULL && ir_is_constant(op->operands.at[i], *absorbing)) {
            return op->operands.at[i];
        }
    }
    return NULL;
}

/* The operand that the op's result equals, if there is one. */
static ir_value *equal_operand(const ir_op *op) {
    ir_value **operands = op->operands.at;
    switch (op->code) {
    case IR_ADDI:
    case IR_XORI:
        return by_identity(op, 0, NULL);
    case IR_MULI:
        return by_identity(op, 1, &(int64_t){0});
    case IR_ANDI:
        return by_identity(op, -1, &(int64_t){0});
    case IR_ORI:
        return by_identity(op, 0, &(int64_t){-1});
    case IR_SUBI:
    case IR_ADDPTR:
        return ir_is_constant(operands[IR_RIGHT], 0) ? operands[IR_LEFT] : NULL;
    case IR_DIVSI:
        return ir_is_constant(operands[IR_RIGHT], 1) ? operands[IR_LEFT] : NULL;
    case IR_SELECT:
        if (ir_made_by(operands[IR_SELECT_CONDITION], IR_CONSTANT)) {
            const bool is_false = ir_is_constant(operands[IR_SELECT_CONDITION], 0);
            return operands[is_false ? IR_SELECT_FALSE : IR_SELECT_TRUE];
        }
        return NULL;
    default:
        return NULL;
    }
}

static bool has_constant_mask(const ir_op *op, bool truth) {
    const ir_value *mask = ir_mask_of(op);
    return mask != NULL && ir_is_constant(mask, truth ? -1 : 0);
}

/* Drops a mask that is always true. If it is always false, a load gives its `other`, which follows
 * the mask, or else zero; and a store is left for remove_dead(). */
static void fold_mask(ir_op *op) {
    const uint32_t other = ir_mask_position(op) + 1;
    if (has_constant_mask(op, true)) {
        op->operands.count = ir_mask_position(op);
    } else if (has_constant_mask(op, false) && !ir_has(op, IR_WRITES)) {
        if (op->operands.count > other) {
            op->results.at[0]->replacement = op->operands.at[other];
        } else {
            op->code = IR_CONSTANT;
            op->operands = IR_NONE;
            op->attribute[IR_FUSED] = false;
        }
    }
}

static uint64_t bits_of(double real) {
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

static bool is_equal(const ir_op *a, const ir_op *b) {
    bool equal = a->code == b->code && a->integer == b->integer &&
                 bits_of(a->real) == bits_of(b->real) && a->operands.count == b->operands.count &&
                 ir_same_type(a->results.at[0]->type, b->results.at[0]->type) &&
                 memcmp(a->attribute, b->attribute, sizeof a->attribute) == 0;
    for (uint32_t i = 0; equal && i < a->operands.count; i++) {
        equal = a->operands.at[i] == b->operands.at[i];
    }
    return equal;
}

static bool encloses(const ir_block *outer, const ir_block *block) {
    while (block != NULL && block != outer) {
        ir_spend(block->module, 1);
        block = block->owner->parent;
    }
    return block != NULL;
}

/* An earlier op's result that is the same and in scope. With none, remembers this op. */
static ir_value *earlier_result(simplifier *s, ir_op *op) {
    uint64_t hash = op->code + (uint64_t)op->integer * 31 + bits_of(op->real) % 8191;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no operand is null */
        hash = hash * 131 + op->operands.at[i]->number;
    }
    known **link = &s->buckets[hash % BUCKETS];
    while (*link != NULL && !is_equal((*link)->op, op)) {
        ir_spend_on(op);
        link = &(*link)->next;
    }
    if (*link == NULL) {
        *link = ir_allocate(s->module, sizeof **link);
    } else if (encloses((*link)->op->parent, op->parent)) {
        return (*link)->op->results.at[0];
    }
    (*link)->op = op;
    return NULL;
}

static void simplify_op(ir_op *op, void *user) {
    ir_resolve_operands(op, NULL);
    fold_mask(op);
    if (ir_has(op, IR_PURE) && op->results.count == 1) {
        fold_constants(op);
        ir_value *same = equal_operand(op);
        op->results.at[0]->replacement = same ? same : earlier_result(user, op);
    }
}

static void release_operands(ir_op *op, void *unused) {
    (void)unused;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        op->operands.at[i]->uses--;
    }
}

static bool is_dead(const ir_op *op) {
    for (uint32_t i = 0; i < op->results.count; i++) {
        if (op->results.at[i]->uses > 0) {
            return false;
        }
    }
    return op != op->parent->last && (!ir_contains(op, IR_WRITES) || has_constant_mask(op, false));
}

static void remove_dead(ir_block *block) {
    for (ir_op *op = block->last; op != NULL; op = op->previous) {
        const bool dead = is_dead(op);
        for (size_t i = 0; i < ir_block_count(op); i++) {
            if (dead) {
                ir_walk(op->blocks[i], release_operands, NULL);
            } else {
                remove_dead(op->blocks[i]);
            }
        }
        if (dead) {
            release_operands(op, NULL);
            ir_remove(op);
        }
    }
}

void ir_simplify(ir_module *module) {
    simplifier *s = ir_allocate(module, sizeof *s);
    s->module = module;
    ir_walk(module->kernel->blocks[0], simplify_op, s);
    ir_count_uses(module);
    remove_dead(module->kernel->blocks[0]);
}
