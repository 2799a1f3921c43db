/* thread: lets a team run one large instance of the kernel together, which the runtime does when
 * the grid is smaller than the team. Every member follows the kernel's scalar code. They share out
 * the long loops, the leader does every other write, and barriers stand on both sides of each
 * write. A worker that runs an instance alone is a team of one, for which all of this is free. */
#include "compiler/passes/passes.h"

enum {
    WORTH_A_TEAM = 1 << 15, /* elements in one loop nest */
    WORTH_SHARING = 1 << 11,
    GRAIN = 64, /* of an innermost loop: whole vectors and cache lines */
    MULTIPLY_ADDS_PER_ELEMENT = 16,
};

static uint64_t work_of(const ir_op *op) {
    const uint64_t extent = (uint32_t)op->attribute[IR_EXTENT];
    if (op->code == IR_MATMUL) {
        return extent * (uint32_t)op->attribute[IR_COLUMNS] * (uint32_t)op->attribute[IR_DEPTH] /
               MULTIPLY_ADDS_PER_ELEMENT;
    }
    uint64_t most = 1;
    for (size_t i = 0; i < ir_block_count(op); i++) {
        for (const ir_op *inner = op->blocks[i]->first; inner != NULL; inner = inner->next) {
            const uint64_t work = work_of(inner);
            most = work > most ? work : most;
        }
    }
    return op->code == IR_LOOP ? extent * most : most;
}

/* All workers must compute the same scalars, which an atomic or a volatile load would break. */
static bool members_agree(const ir_op *op) {
    if (op->code != IR_FUNC && !ir_has(op, IR_CONTROL)) {
        return !ir_has(op, IR_READS) || !ir_has(op, IR_WRITES);
    }
    for (size_t i = 0; i < ir_block_count(op); i++) {
        for (const ir_op *inner = op->blocks[i]->first; inner != NULL; inner = inner->next) {
            if (!members_agree(inner)) {
                return false;
            }
        }
    }
    return true;
}

static bool can_share(const ir_op *op) {
    const bool parallel = op->code == IR_LOOP && !op->attribute[IR_ORDERED];
    return (parallel || op->code == IR_MATMUL) && work_of(op) >= WORTH_SHARING;
}

static void share(ir_builder *b, ir_op *op) {
    ir_op *part = ir_make(b, IR_SHARE, IR_NONE);
    part->attribute[IR_EXTENT] = op->attribute[IR_EXTENT];
    part->attribute[IR_STRIP] = ir_is_innermost_loop(op) ? GRAIN : 1;
    const uint32_t begin = op->code == IR_MATMUL ? IR_MATMUL_FIRST_ROW : IR_LOOP_BEGIN;
    for (uint32_t i = begin; i <= begin + 1; i++) {
        op->operands.at[i] = ir_add_result(b->module, part, ir_scalar(IR_I32));
    }
}

static void leave_to_leader(ir_builder *b, ir_op *op) {
    ir_op *branch = ir_make(b, IR_IF, IR_LIST(ir_compute(b, IR_LEADER, ir_scalar(IR_I1), IR_NONE)));
    ir_builder leader = ir_add_body(b, branch);
    ir_add_body(b, branch);
    ir_move(&leader, op);
}

static void thread_block(ir_module *module, ir_block *block) {
    bool met = false; /* nothing has touched memory since the last barrier */
    ir_op *next = NULL;
    for (ir_op *op = block->first; op != NULL; op = next) {
        next = op->next;
        if (ir_has(op, IR_CONTROL)) {
            for (size_t i = 0; i < ir_block_count(op); i++) {
                thread_block(module, op->blocks[i]);
            }
        } else if (op->code != IR_FOLD && op->results.count == 0 && ir_contains(op, IR_WRITES)) {
            ir_builder before = ir_before(module, op);
            ir_builder after = ir_after(module, op);
            if (!met) {
                ir_make(&before, IR_BARRIER, IR_NONE);
            }
            ir_make(&after, IR_BARRIER, IR_NONE);
            if (can_share(op)) {
                share(&before, op);
            } else {
                leave_to_leader(&before, op);
            }
            met = true;
            continue;
        }
        met &= !ir_contains(op, IR_READS);
    }
}

void ir_thread(ir_module *module) {
    ir_op *kernel = module->kernel;
    if (work_of(kernel) >= WORTH_A_TEAM && members_agree(kernel) && !kernel->attribute[IR_TEAM]) {
        kernel->attribute[IR_TEAM] = true;
        thread_block(module, kernel->blocks[0]);
    }
}
