/* A product for many tokens, over byte_tiles.cl or half_tiles.cl. While the crews multiply one
 * step, the loads for the next are in flight. With two buffers, a crew that is done can also store
 * those without waiting for the others. */

FUNCTION void store_sums(const operation *op, batch b, const crew_sums *sums) {
    UNROLLED
    for (uint n = 0; n < TOKEN_FRAGMENTS * OWN_TOKENS; n++) {
        const uint t = n / OWN_TOKENS;
        const uint in_batch = crew_token(t) + own_token(n % OWN_TOKENS);
        const uint token = token_of(op, b, in_batch);
        const float scale = final_scale(op, token);
        GLOBAL float *out =
            op->args->splits > 1 ? partial_row(op, token, b.split) : output_row(op, token);
        UNROLLED
        for (uint m = 0; m < ROW_FRAGMENTS * SUMS; m++) {
            const uint row = b.first_row + crew_row(m / SUMS) + own_row(m % SUMS);
            const bool exists = in_batch < b.count && row < op->args->out.shape[0];
            if (token_slot(m % SUMS) == n % OWN_TOKENS && exists) {
                out[row] = sums->of[m / SUMS][t][m % SUMS] * scale;
            }
        }
    }
}

FUNCTION void gemm(const operation *op, LOCAL local_memory *shared) {
    const batch b = find_batch(op);
    const uint depth = b.count > 0 ? op->args->in[QM_MATMUL_WEIGHTS].shape[0] : 0;
    const uint first = div_up(depth, STEP_DEPTH) * b.split / op->args->splits;
    const uint end = div_up(depth, STEP_DEPTH) * (b.split + 1) / op->args->splits;
    const sources from = find_sources(op, b);
    crew_sums sums = {{{{0}}}};
    share next;
    if (first < end) {
        fetch_share(op, &from, first, &next);
    }
    ROLLED
    for (uint step = first; step < end; step++) {
        LOCAL tile *current = &shared->tiles[step % BUFFERS];
        store_share(&next, step, current);
        group_barrier();
        fetch_share(op, &from, lesser(step + 1, end - 1), &next);
        add_tile(op, current, &sums);
        if (BUFFERS == 1) {
            group_barrier();
        }
    }
    store_sums(op, b, &sums);
}
