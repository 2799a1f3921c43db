/* fuse: marks the tensors that are computed inside the loops that use them, and never stored. That
 * is every elementwise one, except costly ones that would be computed more than once, and loads
 * that would move past a write. */
#include "compiler/passes/passes.h"

enum { WORTH_STORING = 8, DEEPEST_EXPRESSION = 100 };

/* Where a tensor's elements would be computed. An epoch is a stretch of one block with no write. */
typedef struct demand {
    const ir_op *root; /* the op whose loops would compute them */
    uint32_t epoch;
    bool repeated;  /* by several roots, or many times by one */
    bool scattered; /* in several epochs */
} demand;

typedef struct facts {
    uint32_t cost;
    uint32_t depth;
    demand demand;
} facts;

typedef struct fuser {
    ir_module *module;
    uint32_t epoch;
    uint32_t epochs;
} fuser;

static facts *facts_of(fuser *f, ir_value *value) {
    if (value->note == NULL) {
        value->note = ir_allocate(f->module, sizeof(facts));
    }
    return value->note;
}

static bool can_fuse(const ir_op *op) {
    return ir_has(op, IR_ELEMENTWISE | IR_VIEW) && !ir_has(op, IR_WRITES) &&
           !op->attribute[IR_SHUFFLED] && op->results.at[0]->type.rank > 0;
}

static void measure(ir_op *op, void *user) {
    if (!can_fuse(op)) {
        return;
    }
    facts sum = {ir_opcodes[op->code].cost, 1};
    for (uint32_t i = 0; i < op->operands.count; i++) {
        const facts *operand = facts_of(user, op->operands.at[i]);
        const bool is_stored = op->code == IR_BROADCAST || operand->depth == DEEPEST_EXPRESSION;
        sum.cost = (uint32_t)qm_min(sum.cost + (is_stored ? 0 : operand->cost), WORTH_STORING);
        sum.depth = (uint32_t)qm_max(sum.depth, operand->depth % DEEPEST_EXPRESSION + 1);
    }
    for (uint32_t i = 0; i < op->results.count; i++) {
        *facts_of(user, op->results.at[i]) = sum;
    }
}

static void add_demand(demand *total, demand more) {
    if (total->root == NULL) {
        *total = more;
    } else if (more.root != NULL) {
        total->repeated |= more.repeated || more.root != total->root;
        total->scattered |= more.scattered || more.epoch != total->epoch;
    }
}

static bool should_fuse(const fuser *f, const ir_op *op, const facts *result, demand wanted) {
    if (ir_has(op, IR_VIEW)) {
        return true;
    }
    if (op->code == IR_LOAD && (wanted.scattered || wanted.epoch != f->epoch)) {
        return false;
    }
    return result->depth < DEEPEST_EXPRESSION &&
           !(wanted.repeated && result->cost >= WORTH_STORING);
}

/* Decides whether to fuse an op, after all its users. Returns its demand on its operands. */
static demand decide(fuser *f, ir_op *op) {
    /* Loads may be fused into a plain store, whose overlap lowering checks, but no other write. */
    const demand own = {op, f->epoch, .scattered = ir_has(op, IR_WRITES) && op->code != IR_STORE};
    if (!can_fuse(op)) {
        return own;
    }
    demand wanted = {0};
    for (uint32_t i = 0; i < op->results.count; i++) {
        add_demand(&wanted, facts_of(f, op->results.at[i])->demand);
    }
    wanted.repeated |= wanted.root != NULL && wanted.root->parent != op->parent;
    if (!should_fuse(f, op, facts_of(f, op->results.at[0]), wanted)) {
        return own;
    }
    op->attribute[IR_FUSED] = !ir_has(op, IR_VIEW);
    wanted.repeated |= op->code == IR_BROADCAST || op->code == IR_JOIN || op->code == IR_CAT;
    return wanted;
}

static void fuse_backwards(fuser *f, ir_block *block) {
    f->epoch = ++f->epochs;
    for (ir_op *op = block->last; op != NULL; op = op->previous) {
        const uint32_t after = f->epoch;
        for (size_t i = 0; i < ir_block_count(op); i++) {
            fuse_backwards(f, op->blocks[i]);
        }
        f->epoch = ir_contains(op, IR_WRITES) ? ++f->epochs : after;
        const demand wanted = decide(f, op);
        for (uint32_t i = 0; i < op->operands.count; i++) {
            add_demand(&facts_of(f, op->operands.at[i])->demand, wanted);
        }
    }
}

void ir_fuse(ir_module *module) {
    fuser f = {module};
    ir_walk(module->kernel->blocks[0], measure, &f);
    fuse_backwards(&f, module->kernel->blocks[0]);
}
