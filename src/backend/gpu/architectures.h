/* What the back end knows about each family of GPUs. */
#ifndef QM_BACKEND_GPU_ARCHITECTURES_H
#define QM_BACKEND_GPU_ARCHITECTURES_H

#include "backend/gpu/recipe.h"

/* An integer product, for every quantized type and for both matmul and matmul_id. */
typedef struct qm_gpu_product {
    const char *name; /* NULL ends a list */
    qm_gpu_body body;
    uint32_t least_tokens;
    qm_gpu_shape shape;
} qm_gpu_product;

typedef struct qm_gpu_arch {
    const char *name;
    uint32_t subgroup;
    uint32_t local_bytes;           /* that one work-group can declare */
    uint32_t lanes;                 /* of packed weights */
    const qm_gpu_product *products; /* best first */
} qm_gpu_arch;

/* One by one, then NULL. */
const qm_gpu_arch *qm_gpu_arch_at(size_t index);

/* Fails with a list of the names that there are. */
qm_status qm_gpu_arch_named(const char *name, const qm_gpu_arch **arch);

/* The table for hardware of that name: its own, a close relative's, or the generic one. */
const qm_gpu_arch *qm_gpu_arch_for(const char *hardware);

#endif
