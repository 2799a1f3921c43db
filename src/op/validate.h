#ifndef QM_OP_VALIDATE_H
#define QM_OP_VALIDATE_H

#include "op/op.h"

/* Checks that an operand has a known type, whole blocks and a size that can be counted. */
qm_status qm_validate_shape(const qm_operand *operand, const char *name);

/* Checks an op's types, shapes and parameters, with no regard to memory. */
qm_status qm_validate_op(const qm_op_desc *op);

/* Checks that a valid op stays inside its buffers, and writes only where it may. */
qm_status qm_validate_memory(const qm_op_desc *op, const qm_region *regions, size_t region_count);

/* The same for the launch of a compiled kernel. */
qm_status qm_validate_grid(const qm_grid *grid, const qm_region *regions, size_t region_count);

#endif
