/* Tiles of F16 or BF16 weights, whose rows are whole quads, and of what round_to_halves() left. */
#define STEP_DEPTH (STEP_PIECES * FRAGMENT_SIDE)

typedef struct sources {
    GLOBAL const uint_quad *rows[ROW_SHARE];
    GLOBAL const uint_quad *tokens[TOKEN_SHARE];
} sources;

/* A thread's share of one step, on its way to local memory. */
typedef struct share {
    uint_quad rows[ROW_SHARE][2];
    uint_quad tokens[TOKEN_SHARE][2];
} share;

FUNCTION sources find_sources(const operation *op, batch b) {
    sources found;
    UNROLLED
    for (uint i = 0; i < ROW_SHARE; i++) {
        found.rows[i] = (GLOBAL const uint_quad *)row_of(op, b, copied_line(i)).bytes;
    }
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        const ulong input = input_of(op, token_of(op, b, copied_line(i)));
        found.tokens[i] = (GLOBAL const uint_quad *)op->workspace + input * op->args->pieces * 4;
    }
    return found;
}

FUNCTION void fetch_share(const operation *op, const sources *from, uint step, share *s) {
    const uint_quad zeros = {{0}};
    UNROLLED
    for (uint j = 0; j < 2; j++) {
        const uint at = 2 * (step * STEP_PIECES + copied_piece()) + j;
        const bool is_padding = 8 * at >= op->args->in[QM_MATMUL_WEIGHTS].shape[0];
        UNROLLED
        for (uint i = 0; i < ROW_SHARE; i++) {
            s->rows[i][j] = is_padding ? zeros : load_quad(from->rows[i] + at);
        }
        UNROLLED
        for (uint i = 0; i < TOKEN_SHARE; i++) {
            s->tokens[i][j] = load_quad(from->tokens[i] + at);
        }
    }
}

FUNCTION void store_share(const share *s, uint step, LOCAL tile *out) {
    UNROLLED
    for (uint n = 0; n < 2 * ROW_SHARE; n++) {
        out->rows[copied_line(n / 2)][2 * copied_piece() + n % 2] = s->rows[n / 2][n % 2];
    }
    UNROLLED
    for (uint n = 0; n < 2 * TOKEN_SHARE; n++) {
        out->tokens[copied_line(n / 2)][2 * copied_piece() + n % 2] = s->tokens[n / 2][n % 2];
    }
}

FUNCTION void add_tile(const operation *op, LOCAL const tile *in, crew_sums *sums) {
#if HAS_MATRIX_UNIT
    FRAGMENT_LOOP
#else
    ROLLED
#endif
    for (uint at = 0; at < STEP_PIECES; at++) {
        add_halves(op, in, at, IS_BFLOAT ? BF16 : F16, sums);
    }
}

/* What a token's finished sums are multiplied by. */
FUNCTION float final_scale(const operation *op, uint token) {
    return ((GLOBAL const float *)(op->workspace + op->args->scales_at))[input_of(op, token)];
}
