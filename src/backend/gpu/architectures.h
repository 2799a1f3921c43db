/* What the back end knows about each family of GPUs. */
#ifndef QM_BACKEND_GPU_ARCHITECTURES_H
#define QM_BACKEND_GPU_ARCHITECTURES_H

#include "backend/gpu/recipe.h"

/* A kernel that works on fragments, and the batch from which it is the best. */
typedef struct qm_gpu_tile {
    uint32_t least_tokens;
    qm_gpu_shape shape; /* with no threads, it ends a list */
} qm_gpu_tile;

typedef struct qm_gpu_arch {
    const char *name;
    qm_gpu_unit unit;
    uint32_t subgroup;
    uint32_t local_bytes;         /* that one work-group can have */
    uint32_t batch;               /* the tokens that fill a large GPU of the family */
    const qm_gpu_tile *products;  /* largest first */
    const qm_gpu_tile *attention; /* shortest heads first; NULL without a matrix unit */
} qm_gpu_arch;

/* One by one, then NULL. */
const qm_gpu_arch *qm_gpu_arch_at(size_t index);

/* Fails with a list of the names that there are. */
qm_status qm_gpu_arch_named(const char *name, const qm_gpu_arch **arch);

/* The table for hardware of that name: its own, a close relative's, or the generic one. */
const qm_gpu_arch *qm_gpu_arch_for(const char *hardware);

#endif
