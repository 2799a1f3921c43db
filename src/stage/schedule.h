/* A schedule cuts one kind of op to fit a device's limits, and runs it on a team in phases. */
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
    size_t gemv_tile_bytes; /* of weights */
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
    QM_FUSION_TILE_EPILOGUE,     /* it runs on each stored tile of the products before it */
    QM_FUSIONS,
} qm_fusion;

typedef struct qm_tiling {
    qm_tile tile;
    qm_tile register_tile;
    uint32_t variant; /* of the schedule */
    uint32_t stage_columns;
    uint32_t stage_depth;
    uint32_t stages;
    uint32_t shared_bytes;
    uint32_t private_bytes;
    uint32_t working_set_bytes;
    uint32_t tiles;    /* in a stage, at the most */
    uint32_t barriers; /* that the team passes for it */
    bool solo;         /* too small to be worth a barrier: one worker runs it */

    qm_fusion fusion;
    uint32_t shared_offset; /* where its shared scratch starts, after that of concurrent ops */
} qm_tiling;

/* An op with its kernel's code, whose type the schedule knows, and its tiling. */
typedef struct qm_launch {
    qm_bound_op op;
    const void *code;
    const qm_tiling *tiling;
} qm_launch;

/* An op and those that are fused with it, which the first one's schedule runs together. */
typedef struct qm_group {
    const qm_team *team;
    size_t phase; /* the number of the one that is running, or about to */
    size_t count;
    qm_launch launches[QM_MOST_OPS_IN_PHASE];
} qm_group;

typedef struct qm_schedule {
    qm_tiling (*cut)(const qm_op_desc *op, const void *code, const qm_limits *limits);

    /* On a team, these do for the group what a qm_work's functions do. After the group's last
     * phase, `describe` leaves `phase` as it is. */
    qm_status (*describe)(const qm_group *group, qm_phase *phase);
    qm_status (*run)(qm_worker *worker, const qm_group *group);

    /* Optional: whether the kernels of an op on this schedule, and of a later one, are able to do a
     * fusion. The planner checks that it would keep the results. */
    bool (*can_fuse)(qm_fusion fusion, const qm_launch *first, const qm_launch *next);

    /* Optional: the memory that is worth prefetching before the op starts. */
    qm_upcoming (*upcoming)(const qm_launch *launch, const qm_scratchpad *scratch);
} qm_schedule;

/* With a qm_matmul_code: GEMV for few tokens, GEMM for many, and products of weights that DMA
 * brings into scratch. The last needs no code: it dequantizes, then multiplies in float. */
extern const qm_schedule qm_gemv_schedule;
extern const qm_schedule qm_gemm_schedule;
extern const qm_schedule qm_dma_schedule;
extern const qm_schedule qm_dequantizing_schedule;

/* With a qm_vector_code. */
extern const qm_schedule qm_attention_schedule;
extern const qm_schedule qm_convolution_schedule;
extern const qm_schedule qm_delta_schedule;

/* The schedule that runs an op with a qm_vector_code, or NULL if there is none. */
const qm_schedule *qm_vector_schedule_of(qm_op_kind kind);

/* Whether each output depends only on the inputs in its own place, so that the op can run on any
 * part of a row. */
static inline bool qm_is_elementwise(qm_op_kind kind) {
    return kind == QM_OP_ADD || kind == QM_OP_SWIGLU || kind == QM_OP_GATE;
}

qm_status qm_run_elementwise(const qm_launch *launch, size_t row, size_t first, size_t count);

/* The size of the parts when `total` is cut into as few as `most` allows, as evenly as whole
 * `step`s allow. At least one step. */
static inline size_t qm_even_part(size_t total, size_t most, size_t step) {
    const size_t steps = qm_max(1, qm_div_up(total, step));
    const size_t parts = qm_div_up(steps, qm_max(1, most / step));
    return qm_div_up(steps, parts) * step;
}

#endif
