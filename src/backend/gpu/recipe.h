/* A recipe says how to specialise the kernels' source into one program. */
#ifndef QM_BACKEND_GPU_RECIPE_H
#define QM_BACKEND_GPU_RECIPE_H

#include "backend/gpu/driver.h"

#include <qmill/format.h>

/* What a kernel does. sources.c gives the function in kernels/ for each. */
typedef enum qm_gpu_body {
    QM_GPU_GEMV,
    QM_GPU_GEMM,
    QM_GPU_HALF_GEMM,
    QM_GPU_FLOAT_PRODUCT,
    QM_GPU_GET_ROWS,
    QM_GPU_ATTENTION,
    QM_GPU_TILED_ATTENTION,

    /* From here on, qm_gpu_recipe_for() gives the whole recipe. */
    QM_GPU_QUANTIZE,
    QM_GPU_ROTATE_AND_QUANTIZE,
    QM_GPU_ROUND_TO_F16,
    QM_GPU_ROUND_TO_BF16,
    QM_GPU_ADD_SPLITS,
    QM_GPU_GROUP_BY_EXPERT,
    QM_GPU_MERGE_ATTENTION,
    QM_GPU_SET_ROWS,
    QM_GPU_RMS_NORM,
    QM_GPU_ROPE,
    QM_GPU_SWIGLU,
    QM_GPU_GATE,
    QM_GPU_CONVOLVE,
    QM_GPU_DELTA_RULE,
    QM_GPU_ADD,
    QM_GPU_ROUTE,
    QM_GPU_MIX_EXPERTS,
    QM_GPU_COPY,
    QM_GPU_FILE_FAULT,
    QM_GPU_READ_PEAK,
    QM_GPU_FLOAT_PEAK,
    QM_GPU_INTEGER_PEAK,
    QM_GPU_BODIES,
} qm_gpu_body;

/* What multiplies fragments: see kernels/fragments.cl. */
typedef enum qm_gpu_unit {
    QM_GPU_NO_UNIT,
    QM_GPU_MMA,
    QM_GPU_RDNA3,
    QM_GPU_RDNA4,
    QM_GPU_CDNA,
} qm_gpu_unit;

/* The loads, or the multiplications, that each thread does in kernels/peaks.cl. */
enum { QM_GPU_READ_ROUNDS = 8, QM_GPU_ARITHMETIC_ROUNDS = 4096 };

/* What one work-group takes on. */
typedef struct qm_gpu_shape {
    uint32_t threads;
    uint32_t rows;
    uint32_t tokens;      /* for attention, queries */
    uint32_t step_pieces; /* the depth of one round of the main loop; for attention, the head */
    uint32_t crew_rows;   /* one crew's part of a product's tile */
    uint32_t crew_tokens;
    uint32_t resident_groups; /* that one multiprocessor must have registers for; 0 for any */
    uint32_t buffers;         /* for the tiles of a product */
} qm_gpu_shape;

/* It has no padding, so that recipes can be compared as bytes. */
typedef struct qm_gpu_recipe {
    uint32_t body;
    qm_type type;
    uint32_t lanes;     /* rows in a panel of the weights: 1 for plain rows, 0 to ask the launch */
    uint32_t alignment; /* that loads from the weights, or from attention's cache, can count on */
    uint32_t subgroup;  /* 0 for a kernel that uses none */
    uint32_t unit;
    qm_gpu_shape shape;
} qm_gpu_recipe;

static inline bool qm_gpu_is_integer_product(const qm_gpu_recipe *recipe) {
    return recipe->body == QM_GPU_GEMV || recipe->body == QM_GPU_GEMM;
}

static inline bool qm_gpu_is_tiled_product(const qm_gpu_recipe *recipe) {
    return recipe->body == QM_GPU_GEMM || recipe->body == QM_GPU_HALF_GEMM;
}

/* The threads that hold a fragment together. */
static inline uint32_t qm_gpu_crew(qm_gpu_unit unit) {
    return unit == QM_GPU_CDNA ? 64 : 32;
}

struct qm_gpu_arch;
qm_gpu_recipe qm_gpu_recipe_for(qm_gpu_body which, const struct qm_gpu_arch *arch);

/* local_memory.c. The pitch is that of a tiled product's lines, in 16 bytes. */
size_t qm_gpu_local_bytes(const qm_gpu_recipe *recipe);
size_t qm_gpu_tile_pitch(const qm_gpu_recipe *recipe);

/* The name of the program's kernel, which is what a vendor's profiler shows. */
const char *qm_gpu_kernel_name(const qm_gpu_recipe *recipe);

/* The program's whole text. The caller frees it. */
qm_status qm_gpu_source(const qm_gpu_recipe *recipe, qm_gpu_dialect dialect, char **source);

#endif
