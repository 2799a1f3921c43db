/* A product for many tokens. At each step the work-group unpacks STEP_PIECES pieces of ROWS rows
 * into local memory, as signed bytes, beside those of TOKENS tokens. Each crew of 32 threads then
 * multiplies CREW_ROWS by CREW_TOKENS of them, while the loads for the next step are in flight. */
#define ROW_FRAGMENTS (CREW_ROWS / 16)
#define TOKEN_FRAGMENTS (CREW_TOKENS / 8)
#define ROW_SHARE (ROWS * STEP_PIECES / THREADS) /* the pieces that one thread brings in */
#define TOKEN_SHARE (TOKENS * STEP_PIECES / THREADS)
#define PITCH (2 * STEP_PIECES + 1) /* odd, so that the rows of a fragment are in different banks */

/* Dot products start from the bits of this float, so they end as floats with no conversion. */
#define DOT_BIAS 0x1.8p23F

/* For weights, `addend` is the offset; for tokens, the sum that it multiplies. */
typedef struct ALIGNED(8) group_scale {
    float scale;
    float addend;
} group_scale;

typedef struct local_memory {
    quad row_codes[ROWS][PITCH];
    quad token_codes[TOKENS][PITCH];
    group_scale row_scales[STEP_PIECES * GROUPS][ROWS];
    group_scale token_scales[STEP_PIECES * GROUPS][TOKENS];
} local_memory;

/* A thread's share of one step, on its way to local memory. */
typedef struct share {
    stored_piece rows[ROW_SHARE];
    quad token_codes[2 * TOKEN_SHARE];
    piece_scale token_scales[TOKEN_SHARE];
} share;

FUNCTION uint shared_row(void) {
    return thread_index() % ROWS;
}

FUNCTION uint shared_row_piece(uint i) {
    return thread_index() / ROWS * ROW_SHARE + i;
}

FUNCTION uint shared_token(void) {
    return thread_index() / (THREADS / TOKENS);
}

FUNCTION uint shared_token_piece(uint i) {
    return thread_index() % (THREADS / TOKENS) * TOKEN_SHARE + i;
}

FUNCTION void fetch_share(const operation *op, weights w, quantized_row x, uint step, share *s) {
    UNROLLED
    for (uint i = 0; i < ROW_SHARE; i++) {
        s->rows[i] = fetch_padded(op, w, step * STEP_PIECES + shared_row_piece(i));
    }
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        const ulong number = step * STEP_PIECES + shared_token_piece(i);
        UNROLLED
        for (uint j = 0; j < 8; j++) { /* whole quads would go through scratch memory on AMD */
            s->token_codes[2 * i + j / 4].words[j % 4] = x.codes[2 * number + j / 4].words[j % 4];
        }
        s->token_scales[i] = x.scales[number];
    }
}

FUNCTION void store_share(const share *s, uint step, LOCAL local_memory *shared) {
    UNROLLED
    for (uint i = 0; i < ROW_SHARE; i++) {
        const uint at = shared_row_piece(i);
        const piece unpacked = unpack_piece(&s->rows[i], step * STEP_PIECES + at);
        shared->row_codes[shared_row()][2 * at] = unpacked.codes[0];
        shared->row_codes[shared_row()][2 * at + 1] = unpacked.codes[1];
        UNROLLED
        for (uint g = 0; g < GROUPS; g++) {
            const group_scale scale = {unpacked.scales[g], unpacked.offsets[g]};
            shared->row_scales[at * GROUPS + g][shared_row()] = scale;
        }
    }
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        const uint at = shared_token_piece(i);
        shared->token_codes[shared_token()][2 * at] = s->token_codes[2 * i];
        shared->token_codes[shared_token()][2 * at + 1] = s->token_codes[2 * i + 1];
        UNROLLED
        for (uint g = 0; g < GROUPS; g++) {
            const group_scale scale = {s->token_scales[i].scale, group_sum(&s->token_scales[i], g)};
            shared->token_scales[at * GROUPS + g][shared_token()] = scale;
        }
    }
}

FUNCTION uint crew_row(uint fragment) {
    return thread_index() / 32 % (ROWS / CREW_ROWS) * CREW_ROWS + 16 * fragment;
}

FUNCTION uint crew_token(uint fragment) {
    return thread_index() / 32 / (ROWS / CREW_ROWS) * CREW_TOKENS + 8 * fragment;
}

/* The row and the token of a thread's dot product i. */
FUNCTION uint own_row(uint fragment, uint i) {
    return crew_row(fragment) + thread_index() % 32 / 4 + i / 2 * 8;
}

FUNCTION uint own_token(uint fragment, uint i) {
    return crew_token(fragment) + thread_index() % 4 * 2 + i % 2;
}

/* A weight's scale has at most 19 significant bits, so its product with the bias is exact, and one
 * instruction both removes the bias and scales. An exponent's product could overflow. */
FUNCTION float add_group(int biased_dot, group_scale w, group_scale x, float sum) {
    const float biased = as_float((uint)biased_dot);
    const float scaled = EXPONENT_SCALE ? (biased - DOT_BIAS) * w.scale
                                        : fma(biased, w.scale, -DOT_BIAS * w.scale);
    sum = fma(scaled, x.scale, sum);
    return HAS_OFFSET ? fma(w.addend, x.addend, sum) : sum;
}

FUNCTION void multiply_piece(LOCAL const local_memory *shared, uint at,
                             float sums[ROW_FRAGMENTS][TOKEN_FRAGMENTS][4]) {
    const uint lane = thread_index() % 32;
    weight_fragment w[ROW_FRAGMENTS];
    UNROLLED
    for (uint r = 0; r < ROW_FRAGMENTS; r++) {
        w[r] = load_weight_fragment(&shared->row_codes[crew_row(r)][2 * at], 16 * PITCH, lane);
    }
    UNROLLED
    for (uint t = 0; t < TOKEN_FRAGMENTS; t++) {
        const token_fragment x =
            load_token_fragment(&shared->token_codes[crew_token(t)][2 * at], 16 * PITCH, lane);
        UNROLLED
        for (uint n = 0; n < ROW_FRAGMENTS * GROUPS; n++) {
            const uint r = n / GROUPS;
            const uint group = at * GROUPS + n % GROUPS;
            int dots[4];
            multiply_fragments(&w[r], &x, n % GROUPS, GROUPS, (int)as_uint(DOT_BIAS), dots);
            UNROLLED
            for (uint i = 0; i < 4; i++) {
                sums[r][t][i] = add_group(dots[i], shared->row_scales[group][own_row(r, i)],
                                          shared->token_scales[group][own_token(t, i)],
                                          sums[r][t][i]);
            }
        }
    }
}

FUNCTION void gemm(const operation *op, LOCAL local_memory *shared) {
    const batch b = find_batch(op);
    const uint steps = b.count > 0 ? div_up(op->args->in[QM_MATMUL_WEIGHTS].shape[0], STEP_PIECES * PIECE) : 0;
    const weights w = row_of(op, b, shared_row());
    const quantized_row x = activations_of(op, b, shared_token());
    float sums[ROW_FRAGMENTS][TOKEN_FRAGMENTS][4] = {{{0}}};
    share next;
    if (steps > 0) {
        fetch_share(op, w, x, 0, &next);
    }
    for (uint step = 0; step < steps; step++) {
        store_share(&next, step, shared);
        group_barrier();
        fetch_share(op, w, x, lesser(step + 1, steps - 1), &next);
#if defined(HAS_FRAGMENTS)
        UNROLLED
#else
        ROLLED
#endif
        for (uint at = 0; at < STEP_PIECES; at++) {
            multiply_piece(shared, at, sums);
        }
        group_barrier();
    }

    UNROLLED
    for (uint n = 0; n < 2 * TOKEN_FRAGMENTS; n++) {
        const uint token = own_token(n / 2, n % 2);
        GLOBAL float *out = output_row(op, token_of(op, b, token)) + b.first_row;
        UNROLLED
        for (uint m = 0; m < 2 * ROW_FRAGMENTS; m++) {
            const uint i = m % 2 * 2 + n % 2;
            const uint row = own_row(m / 2, i);
            if (token < b.count && b.first_row + row < op->args->out.shape[0]) {
                out[row] = sums[m / 2][n / 2][i] * LEVEL_UNIT;
            }
        }
    }
}
