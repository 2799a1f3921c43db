/* The part of prefetch for products. A loop that loads tiles and multiplies them waits for memory,
 * and then leaves it idle. This has each matmul fetch the tiles that the next iteration will load
 * before it. */
#include "compiler/passes/forecast.h"
#include "compiler/passes/passes.h"

typedef struct fetcher {
    ir_module *module;
    ir_op *matmul;
} fetcher;

static ir_value *row_address(const fetcher *f, const ir_op *load, int32_t row) {
    const ir_op *columns = load->parent->owner;
    ir_forecast forecast = {ir_before(f->module, f->matmul), f->matmul->parent, true,
                            .loops = {columns->parent->owner, columns}};
    forecast.indices[0] = ir_i32(&forecast.b, row);
    forecast.indices[1] = ir_i32(&forecast.b, 0);
    return ir_forecast_address(forecast, load);
}

static void fetch_tile(const fetcher *f, const ir_op *load) {
    ir_value *first = row_address(f, load, 0);
    ir_value *second = row_address(f, load, 1);
    if (first == NULL || second == NULL) {
        return;
    }
    const ir_op *columns = load->parent->owner;
    ir_builder b = ir_before(f->module, f->matmul);
    ir_value *rows = ir_i32(&b, columns->parent->owner->attribute[IR_EXTENT]);
    ir_value *bytes =
        ir_i32(&b, (int64_t)columns->attribute[IR_EXTENT] * ir_element_bytes(first->type.element));
    ir_value *const operands[IR_FETCHED_OPERANDS] = {first, second, rows, bytes};
    for (size_t i = 0; i < IR_FETCHED_OPERANDS; i++) {
        ir_append(f->module, &f->matmul->operands, operands[i]);
    }
}

static bool has_room(const ir_op *matmul) {
    const uint32_t fetched = matmul->operands.count - IR_MATMUL_FETCHED;
    return fetched % IR_FETCHED_OPERANDS == 0 && fetched / IR_FETCHED_OPERANDS < IR_FETCHED_TILES;
}

static void fetch_rows(const fetcher *f, const ir_op *rows) {
    for (const ir_op *columns = rows->blocks[0]->first; columns != NULL; columns = columns->next) {
        if (!ir_is_innermost_loop(columns)) {
            continue;
        }
        for (const ir_op *op = columns->blocks[0]->first; op != NULL; op = op->next) {
            if (op->code == IR_LOAD && ir_parameter_of(op) != NULL && has_room(f->matmul)) {
                fetch_tile(f, op);
            }
        }
    }
}

void ir_prefetch_tiles(ir_module *module, ir_op *loop) {
    const ir_op *unserved = loop->blocks[0]->first;
    for (ir_op *op = loop->blocks[0]->first; op != NULL; op = op->next) {
        if (op->code != IR_MATMUL) {
            continue;
        }
        for (; unserved != op; unserved = unserved->next) {
            if (unserved->code == IR_LOOP) {
                fetch_rows(&(fetcher){module, op}, unserved);
            }
        }
    }
}
