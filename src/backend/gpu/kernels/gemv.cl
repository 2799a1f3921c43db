/* A product for a few tokens, straight from the weights. Neighbouring threads take the rows of a
 * panel, so that their loads are adjacent and they share the activations. The depth is dealt out
 * among SLICES such sets of threads, STEP_PIECES at a time. */
#define SLICES (THREADS / ROWS)

typedef struct local_memory {
    float sums[SLICES][TOKENS][ROWS];
} local_memory;

FUNCTION float add_piece(const piece *w, quantized_row x, uint number, float sum) {
    const uint_quad codes[2] = {x.codes[2 * (ulong)number], x.codes[2 * (ulong)number + 1]};
    const piece_scale scale = x.scales[number];
    UNROLLED
    for (uint g = 0; g < GROUPS; g++) {
        int dot = 0;
        UNROLLED
        for (uint j = g * GROUP_WORDS; j < (g + 1) * GROUP_WORDS; j++) {
            dot = dot4(w->codes[j / 4].words[j % 4], codes[j / 4].words[j % 4], dot);
        }
        sum = fma((float)dot * w->scales[g], scale.scale, sum);
        sum = HAS_OFFSET ? fma(w->offsets[g], group_sum(&scale, g), sum) : sum;
    }
    return sum;
}

FUNCTION void gemv(const operation *op, LOCAL local_memory *shared) {
    const batch b = find_batch(op);
    const uint row = thread_index() % ROWS;
    const uint slice = thread_index() / ROWS;
    const uint steps =
        b.count > 0 ? div_up(op->args->in[QM_MATMUL_WEIGHTS].shape[0], STEP_PIECES * PIECE) : 0;
    const weights w = row_of(op, b, row);
    quantized_row x[TOKENS];
    float sums[TOKENS];
    UNROLLED
    for (uint t = 0; t < TOKENS; t++) {
        x[t] = activations_from(op, first_piece_of(op, b, t));
        sums[t] = 0;
    }

    ROLLED
    for (uint step = slice; step < steps; step += SLICES) {
        stored_piece stored[STEP_PIECES];
        UNROLLED
        for (uint i = 0; i < STEP_PIECES; i++) {
            stored[i] = fetch_padded(op, w, step * STEP_PIECES, i);
        }
        UNROLLED
        for (uint i = 0; i < STEP_PIECES; i++) {
            const piece unpacked = unpack_piece(&stored[i], step * STEP_PIECES + i);
            UNROLLED
            for (uint t = 0; t < TOKENS; t++) {
                sums[t] = add_piece(&unpacked, x[t], step * STEP_PIECES + i, sums[t]);
            }
        }
    }

    UNROLLED
    for (uint t = 0; t < TOKENS; t++) {
        shared->sums[slice][t][row] = sums[t];
    }
    group_barrier();
    if (slice < TOKENS) { /* now a slice stands for a token */
        float total = 0;
        for (uint i = 0; i < SLICES; i++) {
            total += shared->sums[i][slice][row];
        }
        store_product(op, b, row, slice, total * LEVEL_UNIT);
    }
}
