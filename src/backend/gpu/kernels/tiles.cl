/* A step of a tiled product has ROWS rows and TOKENS tokens in local memory, each in a line of
 * PITCH quads that starts with STEP_PIECES fragments. The pitch is odd, so that the lines of a
 * fragment are in different banks. Each crew multiplies CREW_ROWS by CREW_TOKENS of them. */
#define ROW_FRAGMENTS (CREW_ROWS / FRAGMENT_SIDE)
#define TOKEN_FRAGMENTS (CREW_TOKENS / FRAGMENT_SIDE)

/* The pieces of a step that one thread brings in. */
#define ROW_SHARE (ROWS * STEP_PIECES / THREADS)
#define TOKEN_SHARE (TOKENS * STEP_PIECES / THREADS)

typedef struct tile {
    uint_quad rows[ROWS][PITCH];
    uint_quad tokens[TOKENS][PITCH];
} tile;

typedef struct local_memory {
    tile tiles[BUFFERS];
} local_memory;

typedef struct crew_sums {
    float of[ROW_FRAGMENTS][TOKEN_FRAGMENTS][SUMS];
} crew_sums;

FUNCTION uint crew_row(uint fragment) {
    return crew_index() % (ROWS / CREW_ROWS) * CREW_ROWS + FRAGMENT_SIDE * fragment;
}

FUNCTION uint crew_token(uint fragment) {
    return crew_index() / (ROWS / CREW_ROWS) * CREW_TOKENS + FRAGMENT_SIDE * fragment;
}

/* Where lines are copied as they are, neighbouring threads take the pieces of one. */
FUNCTION uint copied_line(uint i) {
    return (i * THREADS + thread_index()) / STEP_PIECES;
}

FUNCTION uint copied_piece(void) {
    return thread_index() % STEP_PIECES;
}

FUNCTION void load_crew_rows(const operation *op, LOCAL const tile *in, uint at,
                             row_fragment *rows) {
    FRAGMENT_LOOP
    for (uint r = 0; r < ROW_FRAGMENTS; r++) {
        rows[r] = load_rows(op, &in->rows[crew_row(r)][2 * at], PITCH);
    }
}

/* Adds the product of the lines' fragment `at`, which holds halves. */
FUNCTION void add_halves(const operation *op, LOCAL const tile *in, uint at, half_kind kind,
                         crew_sums *sums) {
    row_fragment rows[ROW_FRAGMENTS];
    load_crew_rows(op, in, at, rows);
    FRAGMENT_LOOP
    for (uint t = 0; t < TOKEN_FRAGMENTS; t++) {
        const token_fragment tokens = load_tokens(op, &in->tokens[crew_token(t)][2 * at], PITCH);
        FRAGMENT_LOOP
        for (uint r = 0; r < ROW_FRAGMENTS; r++) {
            multiply_halves(op, &rows[r], &tokens, kind, sums->of[r][t]);
        }
    }
}
