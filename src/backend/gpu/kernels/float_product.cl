/* A product in float, for any type, layout and alignment. A subgroup takes a row. */
typedef struct local_memory {
    float exchange[THREADS];
} local_memory;

FUNCTION void float_product(const operation *op, LOCAL local_memory *shared) {
    const batch b = find_batch(op);
    const uint row = thread_index() / SUBGROUP;
    const uint lane = thread_index() % SUBGROUP;
    const uint parts = b.count > 0 ? op->args->in[QM_MATMUL_WEIGHTS].shape[0] / DEQUANTIZED : 0;
    const weights w = row_of(op, b, row);
    GLOBAL const float *x[TOKENS];
    float sums[TOKENS];
    UNROLLED
    for (uint t = 0; t < TOKENS; t++) {
        x[t] = input_row(op, QM_MATMUL_X, input_of(op, token_of(op, b, t)));
        sums[t] = 0;
    }
#if DEQUANTIZED == 1
    UNROLLED_BY_4
#endif
    for (uint part = lane; part < parts; part += SUBGROUP) {
        float values[DEQUANTIZED];
        dequantize(w, part, values);
        UNROLLED
        for (uint n = 0; n < TOKENS * DEQUANTIZED; n++) {
            const uint t = n / DEQUANTIZED;
            sums[t] =
                fma(values[n % DEQUANTIZED], x[t][part * DEQUANTIZED + n % DEQUANTIZED], sums[t]);
        }
    }
    float own_total = 0; /* lane t keeps token t's */
    UNROLLED
    for (uint t = 0; t < TOKENS; t++) {
        const float total = subgroup_sum(sums[t], shared->exchange);
        own_total = lane == t ? total : own_total;
    }
    store_product(op, b, row, lane, own_total);
}
