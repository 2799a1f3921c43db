/* A schedule cuts one kind of op to fit a device's limits, and runs it on a team in stages. */
#ifndef QM_STAGE_SCHEDULE_H
#define QM_STAGE_SCHEDULE_H

#include "op/op.h"
#include "team/phase.h"

/* With this much scratch, every schedule runs every op. */
enum { QM_LEAST_SHARED_BYTES = 16 << 10, QM_LEAST_PRIVATE_BYTES = 32 << 10 };

typedef struct qm_limits {
    uint32_t threads;
    size_t l1_bytes;
    size_t l2_bytes;
    size_t shared_bytes;
    size_t private_bytes;
} qm_limits;

/* The least budget for a team. */
size_t qm_least_scratch(uint32_t threads);

/* Fails for a budget below that, and names it. */
qm_status qm_check_scratch(size_t budget, uint32_t threads);

/* Splits a budget of at least that, or the default for 0, into the shared and private scratch. */
void qm_limits_set_scratch(qm_limits *limits, size_t budget);

static inline size_t qm_limits_scratch(const qm_limits *limits) {
    return limits->shared_bytes + limits->threads * limits->private_bytes;
}

/* How an op is joined to the one before it. See plan/fusion.h. */
typedef enum qm_fusion {
    QM_FUSION_NONE,
    QM_FUSION_SHARED_INPUT, /* this product uses the other's quantized input, and runs beside it */
    QM_FUSION_ADD_EPILOGUE, /* the product before does this addition as it stores its sums */
    QM_FUSION_QUANTIZE_EPILOGUE, /* the op before quantizes this product's input as it writes it */
    QM_FUSION_CONCURRENT,        /* it starts without waiting for the op before */
    QM_FUSIONS,
} qm_fusion;

typedef struct qm_tiling {
    qm_tile tile;
    qm_tile register_tile;
    uint32_t stage_columns;
    uint32_t stage_depth;
    uint32_t stages;
    uint32_t shared_bytes;
    uint32_t private_bytes;
    uint32_t working_set_bytes;
    bool solo; /* too small to be worth a barrier: worker 0 runs it */
    qm_fusion fusion;
} qm_tiling;

/* An op with its kernel's code, whose type the schedule knows, and its tiling. */
typedef struct qm_launch {
    qm_bound_op op;
    const void *code;
    const qm_tiling *tiling;
} qm_launch;

typedef struct qm_schedule {
    qm_tiling (*cut)(const qm_op_desc *op, const void *code, const qm_limits *limits);
    qm_status (*run)(qm_worker *worker, const qm_launch *launch);

    /* Optional: whether the kernels of two neighbouring ops, both on this schedule, are able to
     * do a fusion. The planner checks that it would keep the results. */
    bool (*can_fuse)(qm_fusion fusion, const qm_launch *first, const qm_launch *next);
} qm_schedule;

/* With a qm_matmul_code: GEMV for few tokens, GEMM for many, and products of weights that DMA
 * brings into scratch. The last needs no code: it dequantizes, then multiplies in float. */
extern const qm_schedule qm_gemv_schedule;
extern const qm_schedule qm_gemm_schedule;
extern const qm_schedule qm_dma_schedule;
extern const qm_schedule qm_dequantizing_schedule;

/* With a qm_vector_code. */
extern const qm_schedule qm_attention_schedule;

/* The schedule that runs an op with a qm_vector_code, or NULL if there is none. */
const qm_schedule *qm_vector_schedule_of(qm_op_kind kind);

/* The size of the parts when `total` is cut into as few as `most` allows, as evenly as whole
 * `step`s allow. At least one step. */
static inline size_t qm_even_part(size_t total, size_t most, size_t step) {
    const size_t steps = qm_max(1, qm_div_up(total, step));
    const size_t parts = qm_div_up(steps, qm_max(1, most / step));
    return qm_div_up(steps, parts) * step;
}

#endif
