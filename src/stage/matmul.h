/* What the files of the matmul schedules share.
 *
 * A column is one vector of activations together with the weight matrix that multiplies it. An op
 * runs in stages, each of as many columns, and as much of their depth, as shared scratch holds. In
 * a stage the team quantizes the activations and sorts the columns into batches that have one
 * matrix each. Then workers claim tiles.
 *
 * A tile is MC rows of weights by a batch of NC tokens, and is computed in passes over KC elements
 * of the depth. In a qm_tile, those three are `rows`, `tokens` and `depth`. */
#ifndef QM_STAGE_MATMUL_H
#define QM_STAGE_MATMUL_H

#include "stage/matmul_code.h"
#include "stage/schedule.h"

/* A batch of at most this many tokens is never cut, and GEMM takes it row by row. */
enum { QM_FEW_TOKENS = 32 };

typedef enum qm_matmul_path {
    QM_PATH_GEMV,
    QM_PATH_GEMM,
    QM_PATH_DMA,
    QM_PATH_DEQUANTIZING,
} qm_matmul_path;

typedef struct qm_batch {
    uint32_t matrix;
    uint32_t first; /* in the sorted list of columns */
    uint32_t count;
} qm_batch;

/* Offsets into shared scratch. */
typedef struct qm_stage_layout {
    size_t batch_count;
    size_t batches;
    size_t sorted;
    size_t sorting_room;
    size_t activations;
    size_t activation_stride;
    size_t bytes;
} qm_stage_layout;

/* Offsets into private scratch. The parts that need a vector's alignment come first. */
typedef struct qm_tile_layout {
    size_t sums;
    size_t panels; /* where weights get packed on the spot, or arrive by DMA */
    size_t unpacked;
    size_t x;
    size_t out;
    size_t bytes;
} qm_tile_layout;

/* How many consecutive columns share one row of x: several if a token's experts have one input. */
static inline size_t qm_matmul_sharing(const qm_op_desc *op) {
    const bool shared = op->kind == QM_OP_MATMUL_ID && qm_operand_rows(&op->out) > 0;
    return shared ? op->out.shape[1] / op->in[QM_MATMUL_X].shape[1] : 1;
}

qm_stage_layout qm_matmul_stage_layout(const qm_op_desc *op, const qm_matmul_code *code,
                                       size_t columns, size_t depth);
qm_tile_layout qm_matmul_tile_layout(const qm_op_desc *op, const qm_matmul_code *code,
                                     qm_matmul_path path, qm_tile tile);
qm_tiling qm_matmul_cut(const qm_op_desc *op, const qm_matmul_code *code, qm_matmul_path path,
                        const qm_limits *limits);

/* Whether a stage has too few activations for the team to share them out. */
bool qm_matmul_prepares_solo(const qm_op_desc *op, const qm_tiling *tiling);

typedef struct qm_stage {
    const qm_launch *launch;
    size_t sharing;
    size_t first_column;
    size_t columns;
    size_t first_element;
    size_t elements;

    /* These point into shared scratch. An entry of `sorted` has the index of a weight matrix in its
     * high 32 bits, and in its low ones a column, counted from `first_column`. */
    uint32_t *batch_count;
    qm_batch *batches;
    uint64_t *sorted;
    uint64_t *sorting_room;
    uint8_t *activations;
    size_t activation_stride;
} qm_stage;

/* Returns false if the product has no such stage. */
bool qm_stage_find(const qm_launch *launch, uint8_t *shared_scratch, size_t index, qm_stage *stage);

/* Each tile quantizes some activations, and the first also makes the batches. */
size_t qm_stage_preparing_tiles(const qm_stage *stage);
qm_status qm_stage_prepare(const qm_stage *stage, size_t tile);

typedef struct qm_column {
    const uint8_t *activations;
    float *out;
    size_t out_row; /* as qm_operand_row() counts */
} qm_column;

qm_column qm_stage_column(const qm_stage *stage, const qm_batch *batch, size_t token);

/* The state of a worker's double buffering of weights by DMA. It outlives a tile, since the copy of
 * a tile's first piece starts during the last piece of the tile before. */
typedef struct qm_arrivals {
    qm_worker *worker;
    size_t buffer;   /* which of the two buffers receives the next piece */
    bool under_way;  /* the copy of that piece has started */
    uint32_t ticket; /* identifies that copy */
} qm_arrivals;

/* The packed weights of a worker's next tile. They are NULL if they are plain, or it has none. */
typedef struct qm_next_tile {
    const uint8_t *weights;
    size_t panel_bytes;
    size_t panels;
    bool is_of_same_product;
} qm_next_tile;

/* A batch by a range of rows, over one stage's depth. */
typedef struct qm_matmul_tile {
    const qm_operand *weights;
    const qm_matmul_code *code;
    const uint8_t *matrix;
    size_t first_row;
    size_t rows;
    size_t first_element;
    size_t elements;
    size_t kc;

    const uint8_t **x;
    size_t x_stride; /* as in a qm_kernel_call */
    size_t tokens;
    float *sums;
    size_t sums_per_token;
    uint8_t *panels;
    uint8_t *unpacked;
    qm_arrivals *arrivals;

    /* Claims the worker's next tile early, to prefetch it. */
    qm_next_tile (*claim_next)(void *claims);
    void *claims;
} qm_matmul_tile;

/* Adds the tile's products to its sums. */
void qm_matmul_tile_run(const qm_matmul_tile *tile, qm_matmul_path path);

/* The same for QM_PATH_DMA, and the size of one of its two buffers. */
void qm_matmul_tile_run_dma(const qm_matmul_tile *tile);
size_t qm_arrival_bytes(const qm_matmul_code *code, size_t depth);

#endif
