/* The passes. Each file begins with what its pass does, and pipeline.c gives their order. */
#ifndef QM_COMPILER_PASSES_PASSES_H
#define QM_COMPILER_PASSES_PASSES_H

#include "compiler/ir/ir.h"
#include "compiler/target.h"

void ir_simplify(ir_module *module);

/* On tensors. */
void ir_check_bounds(ir_module *module);
void ir_flatten_cubes(ir_module *module);
void ir_expand_ops(ir_module *module);
void ir_track_pointers(ir_module *module);
void ir_shuffle_transpositions(ir_module *module);
void ir_fuse(ir_module *module);
void ir_pack_dots(ir_module *module);
void ir_inline_maths(ir_module *module);

void ir_lower(ir_module *module);

/* On loops. */
void ir_hoist(ir_module *module);
void ir_cut_strips(ir_module *module);
void ir_thread(ir_module *module);
void ir_time_loops(ir_module *module);
void ir_vectorize(ir_module *module);
void ir_prefetch(ir_module *module);
void ir_prefetch_tiles(ir_module *module, ir_op *loop); /* a part of that, for an scf.for */
void ir_bound_masks(ir_module *module);
void ir_find_strides(ir_module *module);
void ir_mark_nontemporal(ir_module *module);
void ir_stage_copies(ir_module *module);
void ir_allocate_tiles(ir_module *module);

/* The bytes that a qm.tile takes up, with the gap after it. */
size_t ir_tile_bytes(const ir_op *tile);

/* Fails if a tile ends beyond what an instance may have. */
void ir_check_tile_end(ir_module *module, const ir_op *tile, size_t end);

#endif
