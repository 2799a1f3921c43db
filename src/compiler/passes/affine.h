/* How the addresses and masks of an innermost loop move with its index. */
#ifndef QM_COMPILER_PASSES_AFFINE_H
#define QM_COMPILER_PASSES_AFFINE_H

#include "compiler/passes/passes.h"

typedef enum ir_motion {
    IR_FIXED,
    IR_LINEAR,    /* first + stride * steps */
    IR_PIECEWISE, /* linear until a quotient changes */
    IR_IRREGULAR,
} ir_motion;

typedef struct ir_affine {
    ir_op *loop;
    ir_builder before; /* where values at the loop's first index are computed */
    ir_value *run;     /* the number of iterations for which all assumptions hold */
} ir_affine;

/* Classifies the loop's values, in their notes. */
ir_affine ir_analyse(ir_module *module, ir_op *loop);
ir_motion ir_motion_of(const ir_affine *a, const ir_value *value);

/* The value at the loop's first index. */
ir_value *ir_first(ir_affine *a, ir_value *value);

/* The step of a value that is not irregular, in elements for a pointer. Shortens the run to the
 * first piece. */
ir_value *ir_stride(ir_affine *a, ir_value *value);

/* Shortens the run to the steps for which left < right, or left <= right, and neither wraps. */
void ir_assume_less(ir_affine *a, ir_predicate predicate, ir_value *left, ir_value *right);

/* Turns loads and stores into qm.read and qm.write where it can, which is more often if the caller
 * will end the loop with the run. */
void ir_use_strides(ir_affine *a, bool ends_with_run);

#endif
