/* Rounding activations to F16 or BF16, for a tiled product. A work-group takes a row of x. */
typedef struct local_memory {
    uint greatest[THREADS];
} local_memory;

/* The exponent field of the row's greatest magnitude. */
FUNCTION uint greatest_exponent(GLOBAL const float *x, uint length, LOCAL local_memory *shared) {
    uint greatest = 0;
    for (uint i = thread_index(); i < length; i += THREADS) {
        greatest = greater(greatest, as_uint(fabs(x[i])));
    }
    shared->greatest[thread_index()] = greatest;
    group_barrier();
    for (uint i = 0; i < THREADS; i++) {
        greatest = greater(greatest, shared->greatest[i]);
    }
    return greatest >> 23;
}

FUNCTION ushort round_activation(float value) {
    if (IS_BFLOAT) {
        return value == value ? round_to_bfloat(value) >> 16 : 0x7FC0;
    }
    return float_to_half(value);
}

/* F16 has a small range, so a power of two first brings the greatest magnitude to about 2^14. */
FUNCTION void round_to_halves(const operation *op, LOCAL local_memory *shared) {
    const uint length = op->args->in[QM_MATMUL_X].shape[0];
    const uint padded = op->args->pieces * PIECE;
    GLOBAL const float *x = input_row(op, QM_MATMUL_X, group_index());
    const uint exponent =
        IS_BFLOAT ? 127 : greater(lesser(greatest_exponent(x, length, shared), 254), 15) - 14;
    const float inverse = as_float((254 - exponent) << 23);
    GLOBAL ushort *halves = (GLOBAL ushort *)op->workspace + (ulong)group_index() * padded;
    for (uint i = thread_index(); i < padded; i += THREADS) {
        halves[i] = i < length ? round_activation(x[i] * inverse) : 0;
    }
    if (thread_index() == 0) {
        ((GLOBAL uint *)(op->workspace + op->args->scales_at))[group_index()] = exponent << 23;
    }
}
