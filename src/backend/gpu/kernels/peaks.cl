/* Loops that measure what the device can do at best. */

/* The store hardly ever happens, but the compiler cannot rule it out, so it keeps the loop. */
FUNCTION void keep(const operation *op, uint result) {
    if (result == op->args->step) {
        *(GLOBAL uint *)op->out = result;
    }
}

FUNCTION void read_peak(const operation *op) {
    GLOBAL const uint_quad *part =
        (GLOBAL const uint_quad *)op->out + (ulong)group_index() * ROUNDS * THREADS;
    uint seen = 0;
    UNROLLED
    for (uint i = 0; i < ROUNDS; i++) {
        const uint_quad four = part[i * THREADS + thread_index()];
        seen ^= four.words[0] ^ four.words[1] ^ four.words[2] ^ four.words[3];
    }
    keep(op, seen);
}

FUNCTION void float_peak(const operation *op) {
    float sums[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    UNROLLED_BY_4
    for (uint round = 0; round < ROUNDS; round += 8) {
        UNROLLED
        for (uint i = 0; i < 8; i++) {
            sums[i] = fma(sums[i], op->args->scale, (float)thread_index());
        }
    }
    const float total = sums[0] + sums[1] + sums[2] + sums[3];
    keep(op, as_uint(total + sums[4] + sums[5] + sums[6] + sums[7]));
}

typedef struct local_memory {
    uint_quad codes[2 * FRAGMENT_SIDE][2];
} local_memory;

/* A round is one product of fragments. */
FUNCTION void integer_peak(const operation *op, LOCAL local_memory *shared) {
    ((LOCAL uint *)shared)[thread_index()] = thread_index() * 0x9E3779B9U;
    group_barrier();
    row_fragment rows[2];
    token_fragment tokens[2];
    FRAGMENT_LOOP
    for (uint i = 0; i < 2; i++) {
        rows[i] = load_rows(op, shared->codes[i * FRAGMENT_SIDE], 2);
        tokens[i] = load_tokens(op, shared->codes[i * FRAGMENT_SIDE], 2);
    }
    int dots[4][SUMS] = {{0}};
    ROLLED
    for (uint round = 0; round < ROUNDS; round += 4) {
        FRAGMENT_LOOP
        for (uint i = 0; i < 4; i++) {
            multiply_bytes(op, &rows[i / 2], &tokens[i % 2], 0, 1, dots[i]);
        }
#if !HAS_MATRIX_UNIT /* a compiler would take plain products of the same rows out of the loop */
        UNROLLED
        for (uint n = 0; n < 32; n++) {
            rows[n / 16].lines[n / 8 % 2][n / 4 % 2].words[n % 4] += round;
        }
#endif
    }
    uint result = 0;
    UNROLLED
    for (uint n = 0; n < 4 * SUMS; n++) {
        result ^= (uint)dots[n / SUMS][n % SUMS];
    }
    keep(op, result);
}
