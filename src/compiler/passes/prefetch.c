/* prefetch: a kernel that reduces a row first waits for memory, then computes, and then waits again
 * to store. This has its costliest loop fetch what the later loops will touch, and what the earlier
 * ones will read on the next turn: the next iteration of an scf.for, or the next instance. */
#include "compiler/passes/passes.h"

enum { MOST_LOOPS = 16, LONGEST_ROW = 1 << 14, DEEPEST_ADDRESS = 12 };

typedef struct fetcher {
    ir_module *module;
    ir_block *turn; /* the body of the kernel or of an scf.for */
    ir_op *loops[MOST_LOOPS];
    uint32_t loop_count;
    ir_op *host;
    uint32_t host_cost;
    ir_list fetched; /* parameters */

    /* State for copying an address's computation into `host`, the loop that prefetches. */
    ir_builder b;
    const ir_op *source;
    bool next_turn;
    bool moves; /* the address changes from turn to turn */
} fetcher;

static uint32_t cost_of(const ir_op *loop) {
    uint32_t cost = 0;
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        cost += ir_opcodes[op->code].cost;
    }
    return cost;
}

static void find_loops(fetcher *f, const ir_block *block, bool conditional) {
    for (ir_op *op = block->first; op != NULL; op = op->next) {
        if (op->code == IR_FOLD || op->code == IR_IF) {
            find_loops(f, op->blocks[0], conditional || op->code == IR_IF);
        } else if (op->code == IR_LOOP && op->attribute[IR_LANES] > 0 &&
                   op->attribute[IR_EXTENT] <= LONGEST_ROW && f->loop_count < MOST_LOOPS) {
            f->loops[f->loop_count++] = op;
            if (!conditional && cost_of(op) >= f->host_cost) {
                f->host = op;
                f->host_cost = cost_of(op);
            }
        }
    }
}

static ir_value *on_turn(fetcher *f, ir_value *counter, ir_value *step) {
    f->moves = true;
    return f->next_turn ? ir_binary(&f->b, IR_ADDI, counter, step) : counter;
}

/* Recomputes the value inside the host loop. NULL if that is not possible. */
static ir_value *copy_value(fetcher *f, ir_value *value, uint32_t depth) {
    const ir_op *owner = f->turn->owner;
    if (value->block == f->source->blocks[0]) {
        return f->host->blocks[0]->arguments.at[0];
    }
    if (value->block == f->turn && owner->code == IR_FOR) {
        return value->index == 0 ? on_turn(f, value, owner->operands.at[IR_FOR_STEP]) : NULL;
    }
    if (value->block == f->turn || !ir_is_inside(value, owner)) {
        return value;
    }
    const ir_op *op = value->op;
    if (op == NULL || !ir_has(op, IR_PURE) || op->results.count > 1 || depth > DEEPEST_ADDRESS) {
        return NULL;
    }
    ir_list operands = IR_NONE;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        ir_value *operand = copy_value(f, op->operands.at[i], depth + 1);
        if (operand == NULL) {
            return NULL;
        }
        ir_append(f->module, &operands, operand);
    }
    ir_value *copy = ir_clone(&f->b, op, operands)->results.at[0];
    const bool counts = op->code == IR_PROGRAM_ID && op->attribute[IR_AXIS] == 0;
    return counts && owner->code == IR_FUNC ? on_turn(f, copy, ir_i32(&f->b, 1)) : copy;
}

static void fetch_for(fetcher *f, const ir_op *loop) {
    f->source = loop;
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        const bool wanted = op->code == IR_LOAD || (op->code == IR_STORE && !f->next_turn);
        ir_value *origin = wanted ? ir_origin(op->operands.at[IR_ADDRESS]) : NULL;
        if (origin == NULL || origin->op != NULL || ir_is_listed(f->fetched, origin)) {
            continue;
        }
        ir_append(f->module, &f->fetched, origin);
        f->moves = false;
        ir_value *address = copy_value(f, op->operands.at[IR_ADDRESS], 0);
        if (address != NULL && f->moves) {
            ir_make(&f->b, IR_PREFETCH, IR_LIST(address));
        }
    }
}

static void visit(ir_op *op, void *module) {
    if (op->code != IR_FOR && op->code != IR_FUNC) {
        return;
    }
    fetcher f = {module, op->blocks[0], .next_turn = true};
    find_loops(&f, f.turn, false);
    if (f.host == NULL || f.host == f.loops[0]) { /* the first loop already waits for memory */
        return;
    }
    f.b = ir_before(module, f.host->blocks[0]->last);
    for (uint32_t i = 0; i < f.loop_count; i++) {
        if (f.loops[i]->attribute[IR_EXTENT] == f.host->attribute[IR_EXTENT]) {
            fetch_for(&f, f.loops[i]);
        }
        f.next_turn &= f.loops[i] != f.host;
    }
}

void ir_prefetch(ir_module *module) {
    if (!module->options->target->dsp) {
        ir_walk(module->kernel->blocks[0], visit, module);
        visit(module->kernel, module);
    }
}
