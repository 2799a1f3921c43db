/* prefetch: a kernel that reduces a row first waits for memory, then computes, and then waits again
 * to store. This has its costliest loop fetch what the later loops will touch, and what the earlier
 * ones will read on the next turn: the next iteration of an scf.for, or the next instance. */
#include "compiler/passes/forecast.h"
#include "compiler/passes/passes.h"

enum { MOST_LOOPS = 16, LONGEST_ROW = 1 << 14 };

typedef struct fetcher {
    ir_module *module;
    ir_block *turn; /* the body of the kernel or of an scf.for */
    ir_op *loops[MOST_LOOPS];
    uint32_t loop_count;
    ir_op *host; /* the loop that prefetches */
    uint32_t host_cost;
    ir_list fetched; /* parameters */
    bool next_turn;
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

static void fetch_for(fetcher *f, const ir_op *loop) {
    const ir_block *body = f->host->blocks[0];
    ir_forecast forecast = {ir_before(f->module, body->last), f->turn, f->next_turn,
                            .loops = {loop}, .indices = {body->arguments.at[0]}};
    for (const ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        const bool wanted = op->code == IR_LOAD || (op->code == IR_STORE && !f->next_turn);
        ir_value *parameter = wanted ? ir_parameter_of(op) : NULL;
        if (parameter == NULL || ir_is_listed(f->fetched, parameter)) {
            continue;
        }
        ir_append(f->module, &f->fetched, parameter);
        ir_value *address = ir_forecast_address(forecast, op);
        if (address != NULL) {
            ir_make(&forecast.b, IR_PREFETCH, IR_LIST(address));
        }
    }
}

static void visit(ir_op *op, void *module) {
    if (op->code != IR_FOR && op->code != IR_FUNC) {
        return;
    }
    if (op->code == IR_FOR) {
        ir_prefetch_tiles(module, op);
    }
    fetcher f = {module, op->blocks[0], .next_turn = true};
    find_loops(&f, f.turn, false);
    if (f.host == NULL || f.host == f.loops[0]) { /* the first loop already waits for memory */
        return;
    }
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
