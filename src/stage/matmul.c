/* The phases of a group of products, and of the elementwise ops that follow each of their tiles.
 * Each stage has two: one prepares the activations, and the next multiplies. matmul.h explains the
 * terms. */
#include "stage/matmul.h"

/* One stage of each of the group's products. */
typedef struct products {
    const qm_group *group;
    size_t count;
    qm_stage stages[QM_MOST_OPS_IN_PHASE];
    size_t tiles[QM_MOST_OPS_IN_PHASE]; /* that each has in this phase */
    size_t all_tiles;
} products;

static bool is_preparing(const qm_group *group) {
    return group->phase % 2 == 0;
}

/* With an epilogue, the same tile of every product is done as one, and counts as the first's. */
static bool has_epilogue(const qm_group *group) {
    return group->launches[group->count - 1].tiling->fusion == QM_FUSION_TILE_EPILOGUE;
}

static size_t count_tiles(const qm_group *group, const qm_stage *stage) {
    const qm_launch *launch = stage->launch;
    if (is_preparing(group)) {
        const bool is_prepared = launch->tiling->fusion == QM_FUSION_SHARED_INPUT;
        return is_prepared ? 0 : qm_stage_preparing_tiles(stage);
    }
    if (has_epilogue(group) && launch != group->launches) {
        return 0;
    }
    return *stage->batch_count *
           qm_div_up(launch->op.desc->out.shape[0], launch->tiling->tile.rows);
}

/* Returns false after the last stage. */
static bool find_products(const qm_group *group, products *p) {
    p->group = group;
    p->all_tiles = 0;
    for (p->count = 0; p->count < group->count; p->count++) {
        const qm_launch *launch = &group->launches[p->count];
        qm_stage *stage = &p->stages[p->count];
        if (launch->tiling->fusion == QM_FUSION_TILE_EPILOGUE ||
            !qm_stage_find(launch, group->team->scratch.memory, group->phase / 2, stage)) {
            break;
        }
        p->tiles[p->count] = count_tiles(group, stage);
        p->all_tiles += p->tiles[p->count];
    }
    return p->count > 0;
}

/* Returns the product that a tile of the phase belongs to, and makes `tile` one of that product's.
 * Each product's tiles are spread evenly, so a worker's share has the same part of every matrix. */
static size_t product_of(const products *p, size_t *tile) {
    uint64_t rest = p->all_tiles;
    size_t product = 0;
    for (; p->tiles[product] < rest; rest -= p->tiles[product++]) {
        const uint64_t tiles = p->tiles[product];
        const size_t before = (size_t)((*tile * tiles + rest - 1) / rest);
        if (((*tile + 1) * tiles + rest - 1) / rest > before) {
            *tile = before;
            break;
        }
        *tile -= before;
    }
    return product;
}

static qm_status describe(const qm_group *group, qm_phase *phase) {
    products p;
    if (find_products(group, &p)) {
        const qm_launch *head = &group->launches[0];
        const bool solo =
            head->tiling->solo ||
            (is_preparing(group) && qm_matmul_prepares_solo(head->op.desc, head->tiling));
        *phase = (qm_phase){QM_PHASE_TILES, solo, p.all_tiles};
    }
    return QM_OK;
}

static qm_status prepare(qm_worker *worker, const products *p) {
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        const size_t product = product_of(p, &tile);
        QM_TRY(qm_stage_prepare(&p->stages[product], tile));
    }
    return QM_OK;
}

/* A tile of one product. `batch` is NULL if there are no more. */
typedef struct place {
    size_t product;
    const qm_batch *batch;
    size_t first_row;
} place;

/* A worker's way through the tiles of a phase. */
typedef struct claims {
    qm_worker *worker;
    const products *products;
    place current;
    place next;
    bool knows_next;
} claims;

/* A product's tiles are numbered rows first, so that a worker's share is a range of rows. */
static place claim(const claims *c) {
    size_t tile = 0;
    if (!qm_phase_claim(c->worker, &tile)) {
        return (place){0};
    }
    const size_t product = product_of(c->products, &tile);
    const qm_stage *stage = &c->products->stages[product];
    const uint32_t batches = *stage->batch_count;
    return (place){product, &stage->batches[(uint32_t)tile % batches],
                   (size_t)((uint32_t)tile / batches) * stage->launch->tiling->tile.rows};
}

static bool is_last_of_tile(const claims *c) {
    return !has_epilogue(c->products->group) || c->current.product + 1 == c->products->count;
}

static place find_next(claims *c) {
    if (!c->knows_next) {
        const place beside = {c->current.product + 1, c->current.batch, c->current.first_row};
        c->next = is_last_of_tile(c) ? claim(c) : beside;
        c->knows_next = true;
    }
    return c->next;
}

static qm_next_tile claim_early(void *argument) {
    claims *c = argument;
    const place next = find_next(c);
    const qm_stage *stage = &c->products->stages[next.product];
    const qm_operand *weights = &stage->launch->op.desc->in[QM_MATMUL_WEIGHTS];
    if (next.batch == NULL || weights->lanes == 0) {
        return (qm_next_tile){0};
    }
    const qm_packing packing = qm_packing_of(weights);
    const size_t first_byte = stage->first_element / packing.block_size * packing.block_bytes;
    const size_t rows =
        qm_min(stage->launch->tiling->tile.rows, weights->shape[1] - next.first_row);
    return (qm_next_tile){
        .weights =
            stage->launch->op.in[QM_MATMUL_WEIGHTS] + next.batch->matrix * packing.matrix_bytes +
            next.first_row / packing.lanes * packing.panel_bytes + first_byte * packing.lanes,
        .panel_bytes = packing.panel_bytes,
        .panels = qm_div_up(rows, packing.lanes),
        .is_of_same_product = next.product == c->current.product,
    };
}

/* The planner chose GEMM for the average expert's number of tokens. An expert with too few takes
 * GEMV instead. */
static qm_matmul_path path_for(const qm_launch *launch, const qm_batch *batch) {
    const qm_matmul_code *code = launch->code;
    const bool sparse = launch->tiling->variant == QM_PATH_GEMM &&
                        launch->op.desc->kind == QM_OP_MATMUL_ID &&
                        batch->count < code->gemm.least_tokens;
    return sparse ? QM_PATH_GEMV : launch->tiling->variant;
}

static size_t rows_at(const qm_launch *launch, place at) {
    return qm_min(launch->tiling->tile.rows, launch->op.desc->out.shape[0] - at.first_row);
}

/* Computes a tile's sums in scratch, then copies them to the output. If an earlier stage covered
 * part of the depth, the sums start from what it left in the output. */
static void run_tile(claims *c, qm_arrivals *arrivals) {
    const place at = c->current;
    const qm_stage *stage = &c->products->stages[at.product];
    const qm_launch *launch = stage->launch;
    const qm_operand *weights = &launch->op.desc->in[QM_MATMUL_WEIGHTS];
    const qm_tile size = launch->tiling->tile;
    const qm_tile_layout layout =
        qm_matmul_tile_layout(launch->op.desc, launch->code, launch->tiling->variant, size);
    uint8_t *scratch = c->worker->private_scratch;
    const qm_matmul_tile tile = {
        .weights = weights,
        .code = launch->code,
        .matrix = launch->op.in[QM_MATMUL_WEIGHTS] + qm_matrix_offset(weights, at.batch->matrix),
        .first_row = at.first_row,
        .rows = rows_at(launch, at),
        .first_element = stage->first_element,
        .elements = stage->elements,
        .kc = size.depth,
        .x = (const uint8_t **)(scratch + layout.x),
        .x_stride = launch->op.desc->kind == QM_OP_MATMUL ? stage->activation_stride : 0,
        .tokens = at.batch->count,
        .sums = (float *)(scratch + layout.sums),
        .sums_per_token = size.rows,
        .panels = scratch + layout.panels,
        .unpacked = scratch + layout.unpacked,
        .arrivals = arrivals,
        .claim_next = claim_early,
        .claims = c,
    };
    float **out = (float **)(scratch + layout.out);
    const size_t row_bytes = tile.rows * sizeof(float);
    __builtin_memset(tile.sums, 0, qm_round_up(tile.tokens, 2) * size.rows * sizeof(float));
    for (size_t t = 0; t < tile.tokens; t++) {
        const qm_column column = qm_stage_column(stage, at.batch, t);
        tile.x[t] = column.activations;
        out[t] = column.out + at.first_row;
        if (stage->first_element > 0) {
            __builtin_memcpy(tile.sums + t * size.rows, out[t], row_bytes);
        }
    }
    if (tile.tokens % 2 != 0) {
        tile.x[tile.tokens] = tile.x[tile.tokens - 1];
    }
    qm_matmul_tile_run(&tile, path_for(launch, at.batch));
    for (size_t t = 0; t < tile.tokens; t++) {
        __builtin_memcpy(out[t], tile.sums + t * size.rows, row_bytes);
    }
}

static qm_status run_epilogues(qm_worker *worker, const products *p, place at) {
    const qm_stage *stage = &p->stages[0];
    const size_t rows = rows_at(stage->launch, at);
    for (size_t op = p->count; op < p->group->count; op++) {
        for (size_t t = 0; t < at.batch->count; t++) {
            const size_t row = qm_stage_column(stage, at.batch, t).out_row;
            QM_TRY(qm_run_elementwise(&p->group->launches[op], row, at.first_row, rows));
        }
        qm_phase_charge_time(worker, op);
    }
    return QM_OK;
}

/* It goes on after a failed epilogue, since the next tile's weights may be on their way. */
static qm_status multiply(qm_worker *worker, const products *p) {
    qm_status status = QM_OK;
    qm_arrivals arrivals = {.worker = worker};
    claims c = {.worker = worker, .products = p};
    for (c.current = claim(&c); c.current.batch != NULL; c.current = find_next(&c)) {
        c.knows_next = false;
        run_tile(&c, &arrivals);
        qm_phase_charge_time(worker, c.current.product);
        if (is_last_of_tile(&c) && status == QM_OK) {
            status = run_epilogues(worker, p, c.current);
        }
    }
    return status;
}

/* One of the group's kernels that changes the thread's configuration of AMX, or NULL. */
static const qm_gemm_code *configuring_gemm(const products *p) {
    for (size_t i = 0; i < p->count; i++) {
        const qm_launch *launch = p->stages[i].launch;
        const qm_matmul_code *code = launch->code;
        if (launch->tiling->variant == QM_PATH_GEMM && code->gemm.save_config != NULL) {
            return &code->gemm;
        }
    }
    return NULL;
}

static qm_status run(qm_worker *worker, const qm_group *group) {
    products p;
    if (!find_products(group, &p)) {
        return QM_OK;
    }
    if (is_preparing(group)) {
        return prepare(worker, &p);
    }
    const qm_gemm_code *gemm = configuring_gemm(&p);
    uint8_t config[QM_TMM_CONFIG_BYTES];
    if (gemm != NULL) {
        gemm->save_config(config);
    }
    const qm_status status = multiply(worker, &p);
    if (gemm != NULL) {
        gemm->restore_config(config);
    }
    return status;
}

static bool same_activations(const qm_matmul_code *a, const qm_matmul_code *b) {
    const qm_activation_format *x = &a->activations;
    const qm_activation_format *y = &b->activations;
    return a->lanes == b->lanes && a->activation_bytes == b->activation_bytes &&
           x->block_size == y->block_size && x->rotated == y->rotated &&
           x->group_size == y->group_size && x->code_bias == y->code_bias &&
           x->has_mins == y->has_mins;
}

/* Whether `next` would put in shared scratch just what `first` leaves there. */
static bool prepare_alike(const qm_launch *first, const qm_launch *next) {
    const qm_operand *a = &first->op.desc->in[QM_MATMUL_WEIGHTS];
    const qm_operand *b = &next->op.desc->in[QM_MATMUL_WEIGHTS];
    return same_activations(first->code, next->code) && a->shape[2] == b->shape[2] &&
           a->shape[3] == b->shape[3] && first->tiling->tile.tokens == next->tiling->tile.tokens;
}

static bool can_fuse(qm_fusion fusion, const qm_launch *first, const qm_launch *next) {
    const qm_op_desc *a = first->op.desc;
    const qm_op_desc *b = next->op.desc;
    if (first->tiling->stages != 1 || next->tiling->stages != 1 || next->code == NULL) {
        return false;
    }
    switch (fusion) {
    case QM_FUSION_SHARED_INPUT:
        return qm_op_is_matmul(b->kind) && prepare_alike(first, next);
    case QM_FUSION_CONCURRENT:
        return qm_op_is_matmul(b->kind) &&
               qm_operands_equal(&a->in[QM_MATMUL_X], &b->in[QM_MATMUL_X]);
    case QM_FUSION_TILE_EPILOGUE:
        return qm_is_elementwise(b->kind);
    default:
        return false;
    }
}

/* A worker prefetches at most half the size of its private scratch: by default a quarter of L2. */
static qm_upcoming upcoming(const qm_launch *launch, const qm_scratchpad *scratch) {
    const qm_op_desc *op = launch->op.desc;
    const qm_operand *weights = &op->in[QM_MATMUL_WEIGHTS];
    if (op->kind != QM_OP_MATMUL || weights->lanes == 0 || launch->tiling->solo) {
        return (qm_upcoming){0};
    }
    const size_t tile_rows = launch->tiling->tile.rows;
    return (qm_upcoming){
        .address = (uintptr_t)launch->op.in[QM_MATMUL_WEIGHTS],
        .tile_bytes = tile_rows * qm_operand_row_bytes(weights),
        .tiles = qm_div_up(weights->shape[1], tile_rows),
        .most_bytes = scratch->private_bytes / 2,
    };
}

static qm_tiling cut_gemv(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_GEMV, limits);
}

static qm_tiling cut_gemm(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_GEMM, limits);
}

static qm_tiling cut_dma(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_DMA, limits);
}

static qm_tiling cut_dequantizing(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    return qm_matmul_cut(op, code, QM_PATH_DEQUANTIZING, limits);
}

const qm_schedule qm_gemv_schedule = {cut_gemv, describe, run, can_fuse, upcoming};
const qm_schedule qm_gemm_schedule = {cut_gemm, describe, run, can_fuse, upcoming};
const qm_schedule qm_dma_schedule = {cut_dma, describe, run, can_fuse};
const qm_schedule qm_dequantizing_schedule = {cut_dequantizing, describe, run};
