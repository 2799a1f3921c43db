/* allocate: gives each tile an offset, reusing the memory of tiles that are dead. The runtime puts
 * the lowest offsets in scratch, so tiles too large for the budget go above it. Without this pass,
 * every tile has its own place in ordinary memory. */
#include "compiler/passes/passes.h"

/* Tiles are powers of two, and the gap keeps them off each other's cache sets. */
enum { TILE_ALIGNMENT = 128, TILE_GAP = 128 };

typedef struct live_tile {
    const ir_op *tile;
    const ir_op *last_user; /* in the tile's block */
    struct live_tile *next; /* at a higher offset */
} live_tile;

typedef struct allocator {
    ir_module *module;
    live_tile *live[2]; /* the team's shared tiles, and each worker's own */
} allocator;

size_t ir_tile_bytes(const ir_op *tile) {
    const size_t count = (uint32_t)tile->attribute[IR_EXTENT];
    const size_t bytes = count * ir_element_bytes(tile->results.at[0]->type.element);
    return qm_round_up(bytes, TILE_ALIGNMENT) + TILE_GAP;
}

void ir_check_tile_end(ir_module *module, const ir_op *tile, size_t end) {
    if (end > IR_MAX_TILE_BYTES) {
        ir_fail(module, tile->location, QM_ERR_LIMIT, "the kernel's tiles need over %d MiB",
                IR_MAX_TILE_BYTES >> 20);
    }
}

typedef struct search {
    ir_op *tile;
    size_t uses_left; /* of the pointers that have been found to lead into it */
} search;

static void mark_pointers(search *s, ir_list values) {
    for (uint32_t i = 0; i < values.count; i++) {
        if (values.at[i]->type.pointer) {
            values.at[i]->note = s->tile;
            s->uses_left += values.at[i]->uses;
        }
    }
}

/* Whether the op may use the tile. Notes the tile on every pointer that may lead into it. */
static bool uses(search *s, const ir_op *op) {
    ir_spend_on(op);
    bool used = false;
    for (uint32_t i = 0; i < op->operands.count; i++) {
        if (op->operands.at[i]->note == s->tile) {
            s->uses_left--;
            used = true;
        }
    }
    for (size_t i = 0; i < ir_block_count(op); i++) {
        for (const ir_op *inner = op->blocks[i]->first; inner != NULL; inner = inner->next) {
            used |= uses(s, inner);
        }
    }
    if (used) {
        mark_pointers(s, op->results);
    }
    return used;
}

static const ir_op *last_user(ir_op *tile) {
    search s = {tile};
    const ir_op *last = tile;
    mark_pointers(&s, tile->results);
    for (const ir_op *op = tile->next; op != NULL && s.uses_left > 0; op = op->next) {
        last = uses(&s, op) ? op : last;
    }
    return last;
}

static void place(allocator *a, ir_op *tile) {
    const size_t bytes = ir_tile_bytes(tile);
    const size_t budget = qm_round_up(a->module->options->scratch_bytes, TILE_ALIGNMENT);
    size_t offset = bytes > budget ? budget : 0;
    live_tile **link = &a->live[tile->attribute[IR_OWN]];
    for (; *link != NULL; link = &(*link)->next) {
        ir_spend_on((*link)->tile);
        const size_t taken = (size_t)(*link)->tile->attribute[IR_OFFSET];
        if (offset + bytes <= taken) {
            break;
        }
        offset = qm_max(offset, taken + ir_tile_bytes((*link)->tile));
    }
    ir_check_tile_end(a->module, tile, offset + bytes);
    tile->attribute[IR_PLACED] = true;
    tile->attribute[IR_OFFSET] = (int32_t)offset;
    live_tile *entry = ir_allocate(a->module, sizeof *entry);
    *entry = (live_tile){tile, last_user(tile), *link};
    *link = entry;
}

static void release_after(live_tile **link, const ir_op *op) {
    while (*link != NULL) {
        ir_spend(op->parent->module, 1);
        if ((*link)->last_user == op) {
            *link = (*link)->next;
        } else {
            link = &(*link)->next;
        }
    }
}

static void visit(ir_op *op, void *user) {
    allocator *a = user;
    if (op->code == IR_TILE) {
        place(a, op);
    }
    for (size_t i = 0; i < QM_COUNT(a->live); i++) {
        release_after(&a->live[i], op);
    }
}

void ir_allocate_tiles(ir_module *module) {
    ir_count_uses(module);
    ir_walk(module->kernel->blocks[0], visit, &(allocator){module});
}
