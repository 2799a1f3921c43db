/* lower: turns ops on tensors into loops over scalars. A tensor is either stored, in a row-major
 * tile, or is an expression that is worked out wherever one of its elements is wanted. */
#ifndef QM_COMPILER_LOWER_LOWER_H
#define QM_COMPILER_LOWER_LOWER_H

#include "compiler/passes/passes.h"

typedef struct ir_index {
    ir_value *at[IR_MAX_RANK];
} ir_index;

/* What lowering keeps in a tensor's `note`. */
typedef struct ir_tensor {
    ir_value *tile;        /* where it is stored, perhaps in a wider type */
    ir_value *destination; /* the tile that its user wants it in, to save a copy */
    ir_value *origin;      /* of pointers that are loaded from or stored to; see ir_origin() */
    uint32_t visit;        /* identifies the loop nest or search that last visited it */
    ir_index index;        /* the index of `element`, which that nest has computed */
    ir_value *element;
} ir_tensor;

typedef struct ir_lowering {
    ir_module *module;
    ir_value *zero;
    uint32_t visit;
    uint32_t depth;
} ir_lowering;

enum { IR_NO_AXIS = IR_MAX_RANK, IR_DEEPEST_EXPRESSION = 512 };

/* elements.c */

ir_tensor *ir_tensor_of(ir_lowering *l, ir_value *value);

/* Opens a loop for each dimension but `skipped`, and moves the builder inside. */
ir_index ir_open_nest(ir_lowering *l, ir_builder *b, ir_type shape, uint32_t ordered,
                      uint32_t skipped);

/* One element of a tensor. A scalar stands for itself. */
ir_value *ir_element_of(ir_lowering *l, ir_builder *b, ir_value *value, const ir_index *index);
ir_list ir_elements_of(ir_lowering *l, ir_builder *b, ir_list values, const ir_index *index);

/* What the value's op gives at an index, whether or not it is stored. */
ir_value *ir_evaluate(ir_lowering *l, ir_builder *b, ir_value *value, const ir_index *index);

ir_value *ir_flatten(ir_lowering *l, ir_builder *b, ir_type shape, const ir_index *index);
ir_value *ir_new_tile(ir_builder *b, ir_type type);

/* The tile that a result is to be stored in. */
ir_value *ir_tile_for(ir_lowering *l, ir_builder *b, ir_value *result);
ir_value *ir_get(ir_builder *b, ir_value *tile, ir_value *place, ir_type type);
void ir_put(ir_builder *b, ir_value *tile, ir_value *place, ir_value *element);

/* Writes every element of a tensor to a tile, unless it is there already. */
void ir_fill(ir_lowering *l, ir_builder b, ir_value *tile, ir_value *value);

/* A tile that holds the tensor in that type: its own, or a new one. */
ir_value *ir_stored_as(ir_lowering *l, ir_builder *b, ir_value *value, ir_element element);

/* Computes a tensor now, and keeps it in a tile. */
void ir_store_result(ir_lowering *l, ir_builder b, ir_value *result);

/* lower.c, and one file for each kind of op that needs more than a plain nest. */

void ir_lower_block(ir_lowering *l, ir_block *block);
void ir_lower_elementwise(ir_lowering *l, ir_builder b, const ir_op *op);
void ir_lower_store(ir_lowering *l, ir_op *op);
void ir_lower_reduction(ir_lowering *l, ir_op *op);
void ir_lower_histogram(ir_lowering *l, ir_op *op);
void ir_lower_transposition(ir_lowering *l, ir_op *op);
void ir_lower_map(ir_lowering *l, ir_op *op);
void ir_lower_dot(ir_lowering *l, ir_op *op);
void ir_lower_control(ir_lowering *l, ir_op *op);

#endif
