/* Computes an address ahead of its use, for prefetching. A turn is one iteration of an scf.for, or
 * one instance of the kernel. */
#ifndef QM_COMPILER_PASSES_FORECAST_H
#define QM_COMPILER_PASSES_FORECAST_H

#include "compiler/ir/ir.h"

typedef struct ir_forecast {
    ir_builder b;
    const ir_block *turn;  /* the body of the kernel or of the scf.for */
    bool next_turn;        /* rather than this one */
    const ir_op *loops[2]; /* the qm.loops around the address; the second may be NULL */
    ir_value *indices[2];  /* that stand for theirs */
} ir_forecast;

/* NULL if the address depends on memory, or is the same in every turn. */
ir_value *ir_forecast_address(ir_forecast forecast, const ir_op *access);

#endif
