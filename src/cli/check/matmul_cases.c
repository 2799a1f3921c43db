/* Cases for matmul and matmul_id, with shapes that follow from the entry's own tiles. */
#include "cli/check/case.h"

#include <stdio.h>

typedef struct maker {
    check_subject *subject;
    const qm_kernel *entry;
    qm_type type;
    size_t block;  /* the least step of a row's length */
    size_t depth;  /* a short row */
    size_t tokens; /* a few, but enough for the entry to be chosen */
} maker;

/* m rows of length k for n tokens: one matrix, or two experts. */
static qm_case product(const maker *make, size_t m, size_t k, size_t n) {
    qm_case cases[QM_MOST_CASES];
    qm_op_defs[make->entry->op]->cases((qm_case_size){k, m, n, .weight_type = make->type}, cases);
    cases[0].op.kind = make->entry->op;
    return cases[0];
}

static void try_case(const maker *make, const qm_case *c, const char *what) {
    const size_t tokens = c->out.shape[c->op.kind == QM_OP_MATMUL ? 1 : 2];
    check_try(make->subject, c, "%s m=%zu k=%zu n=%zu %s", qm_type_name(make->type),
              (size_t)c->in[QM_MATMUL_WEIGHTS].shape[1], (size_t)c->in[QM_MATMUL_WEIGHTS].shape[0],
              tokens, what);
}

static void try_shape(const maker *make, size_t m, size_t k, size_t n, const char *what) {
    const qm_case c = product(make, m, k, n);
    try_case(make, &c, what);
}

static void try_small_batches(const maker *make) {
    const size_t least = make->entry->least_tokens;
    const size_t depth = qm_round_up(256, make->block);
    for (size_t n = 1; n <= 9; n++) {
        try_shape(make, 16, depth, n, "small batch");
    }
    for (size_t n = qm_max(10, least - (least > 0)); n <= least + 1; n++) {
        try_shape(make, 16, depth, n, "kernel switch");
    }
}

/* All three sides fall just short of a whole number of register tiles, on it, and just past it. */
static void try_register_tile_edges(const maker *make, qm_tile tile) {
    const size_t tokens = qm_round_up(make->tokens + 1, tile.tokens);
    const size_t depth = qm_round_up(qm_max(tile.depth, 2 * make->block), make->block);
    for (size_t i = 0; i < 3; i++) {
        try_shape(make, tile.rows + i - 1, depth + i * make->block - make->block, tokens + i - 1,
                  "register tile edge");
    }
    try_shape(make, 1, make->block, make->tokens, "one block");
    try_shape(make, 2 * tile.rows + 3, depth + 3 * make->block, make->tokens, "ragged");
}

/* One side at a time, with the tile pinned so that the planner does not even out the parts. */
static void try_cache_tile_edges(const maker *make, qm_tile tile) {
    const size_t tokens = qm_max(tile.tokens, make->tokens + 1);
    const size_t depth = qm_round_up(tile.depth, make->block);
    for (size_t i = 0; i < 3; i++) {
        qm_case edges[] = {
            product(make, tile.rows + i - 1, make->depth, make->tokens),
            product(make, 2, make->depth, tokens + i - 1),
            product(make, 2, depth + i * make->block - make->block, make->tokens),
        };
        for (size_t side = 0; side < QM_COUNT(edges); side++) {
            edges[side].op.tile = tile;
            try_case(make, &edges[side], "cache tile edge");
        }
    }
}

static void try_hard_operands(const maker *make) {
    const size_t tokens = qm_max(8, make->tokens);
    qm_case c = product(make, 32, qm_round_up(256, make->block), tokens);
    c.in[QM_MATMUL_WEIGHTS].pattern = QM_CASE_EXTREME_CODES;
    c.in[QM_MATMUL_X].pattern =
        make->entry->activations.rotated ? QM_CASE_ROTATED_SIGNS : QM_CASE_SIGNS;
    try_case(make, &c, "extreme codes");

    c = product(make, 12, 2 * make->depth, tokens);
    c.in[QM_MATMUL_WEIGHTS].pattern = QM_CASE_EXTREME_SCALES;
    c.in[QM_MATMUL_X].pattern = QM_CASE_MAGNITUDES;
    try_case(make, &c, "extreme scales");

    c = product(make, 5, 2 * make->depth, make->tokens);
    c.in[QM_MATMUL_X].pattern = QM_CASE_ONE_NAN;
    try_case(make, &c, "NaN in one token");
}

static void try_team_and_stages(const maker *make) {
    const size_t slots = make->entry->op == QM_OP_MATMUL ? 1 : 2;
    qm_case c = product(make, 70, qm_round_up(256, make->block), qm_max(16 / slots, make->tokens));
    c.pooled = true;
    try_case(make, &c, "NMSE");
    try_shape(make, 5, qm_round_up(768, make->block) + make->block,
              qm_max(41 / slots, make->tokens), "stages");
    if (make->entry->op == QM_OP_MATMUL) {
        c = product(make, 260, make->depth, qm_max(33, make->tokens));
        c.op.tile = (qm_tile){UINT32_MAX, UINT32_MAX, UINT32_MAX};
        try_case(make, &c, "tile beyond the scratch");
    }
    if (make->entry->least_tokens <= 1) {
        try_shape(make, 131 / slots, qm_round_up(1024, make->block), 1, "one token on a team");
    }
}

static void try_empty_shapes(const maker *make) {
    try_shape(make, 0, make->depth, make->tokens, "empty");
    try_shape(make, 3, 0, make->tokens, "empty");
    try_shape(make, 3, make->depth, 0, "empty");
}

static void try_broadcasts(const maker *make) {
    /* Dimensions 2 and 3 of the weights, then of x. */
    static const size_t slices[][4] = {{1, 1, 3, 2}, {2, 3, 2, 3}, {2, 2, 4, 4}, {2, 1, 0, 1}};
    for (size_t i = 0; i < QM_COUNT(slices); i++) {
        qm_case c = product(make, 3, make->depth, make->tokens);
        for (size_t d = 2; d < QM_MAX_DIMS; d++) {
            c.in[QM_MATMUL_WEIGHTS].shape[d] = slices[i][d - 2];
            c.in[QM_MATMUL_X].shape[d] = slices[i][d];
            c.out.shape[d] = slices[i][d];
        }
        char what[64];
        snprintf(what, sizeof what, "broadcast %zux%zu over %zux%zu", slices[i][0], slices[i][1],
                 slices[i][2], slices[i][3]);
        try_case(make, &c, what);
    }
}

typedef struct routing {
    const char *name;
    size_t rows;
    size_t experts;
    size_t used;
    size_t inputs; /* for each token */
    qm_case_pattern ids;
} routing;

static void try_routings(const maker *make) {
    static const routing routings[] = {
        {"one input for all experts", 5, 4, 3, 1, QM_CASE_ANY_INDEX},
        {"an input for each expert", 5, 4, 3, 3, QM_CASE_ANY_INDEX},
        {"inputs that wrap around", 5, 5, 4, 2, QM_CASE_ANY_INDEX},
        {"skewed routing", 37, 8, 2, 2, QM_CASE_SKEWED_INDEX},
        {"260 experts", 1, 260, 8, 1, QM_CASE_ANY_INDEX},
        {"expert id too high", 5, 4, 2, 1, QM_CASE_HIGH_INDEX},
        {"expert id negative", 5, 4, 2, 1, QM_CASE_NEGATIVE_INDEX},
    };
    for (const routing *r = routings; r < routings + QM_COUNT(routings); r++) {
        const size_t tokens = qm_div_up(make->tokens * r->experts, r->used);
        const qm_case c = {
            .op.kind = QM_OP_MATMUL_ID,
            .out = qm_case_floats(r->rows, r->used, tokens),
            .in = {qm_case_tensor(make->type, make->depth, r->rows, r->experts),
                   qm_case_floats(make->depth, r->inputs, tokens),
                   qm_case_indices(r->used, tokens, r->ids, r->experts)},
            .must_fail = r->ids >= QM_CASE_HIGH_INDEX,
        };
        try_case(make, &c, r->name);
    }
}

void check_matmul_cases(check_subject *subject, const qm_kernel *entry, qm_type type) {
    maker make = {
        .subject = subject,
        .entry = entry,
        .type = type,
        .block = qm_max(qm_type_block_size(type), entry->depth_step),
        .tokens = qm_max(3, entry->least_tokens),
    };
    make.depth = qm_round_up(64, make.block);
    const qm_case large =
        product(&make, 2048, 16 * qm_round_up(256, make.block), qm_max(128, make.tokens));
    const qm_plan plan = check_probe(subject, &large);

    try_small_batches(&make);
    try_register_tile_edges(&make, plan.register_tile);
    try_cache_tile_edges(&make, plan.tile);
    try_hard_operands(&make);
    try_team_and_stages(&make);
    try_empty_shapes(&make);
    if (entry->op == QM_OP_MATMUL) {
        try_broadcasts(&make);
    } else {
        try_routings(&make);
    }
}
