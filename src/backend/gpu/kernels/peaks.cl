/* Loops that measure what the device can do at best. Each stores its result only in a case that the
 * compiler cannot rule out. */

FUNCTION void keep(const operation *op, uint result) {
    if (result == op->args->step) {
        *(GLOBAL uint *)op->out = result;
    }
}

FUNCTION void read_peak(const operation *op) {
    GLOBAL const quad *part =
        (GLOBAL const quad *)op->out + (ulong)group_index() * ROUNDS * THREADS;
    uint seen = 0;
    UNROLLED
    for (uint i = 0; i < ROUNDS; i++) {
        const quad four = part[i * THREADS + thread_index()];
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
    quad codes[16][2];
} local_memory;

/* A round is one product of fragments: 128 multiply-adds for each thread. */
FUNCTION void integer_peak(const operation *op, LOCAL local_memory *shared) {
    if (thread_index() < 128) {
        ((LOCAL uint *)shared)[thread_index()] = thread_index() * 0x9E3779B9U;
    }
    group_barrier();
    const weight_fragment w = load_weight_fragment(shared->codes[0], 32, thread_index() % 32);
    const token_fragment x = load_token_fragment(shared->codes[0], 32, thread_index() % 32);
    int results[4] = {0, 1, 2, 3};
    for (uint round = 0; round < ROUNDS; round += 4) {
        UNROLLED
        for (uint i = 0; i < 4; i++) {
            int dots[4];
            multiply_fragments(&w, &x, 0, 1, results[i], dots);
            results[i] = dots[0] ^ dots[1] ^ dots[2] ^ dots[3];
        }
    }
    keep(op, (uint)(results[0] ^ results[1] ^ results[2] ^ results[3]));
}
