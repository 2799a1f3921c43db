/* A work-group takes a row. */
typedef struct local_memory {
    float exchange[THREADS];
} local_memory;

FUNCTION void rms_norm(const operation *op, LOCAL local_memory *shared) {
    const uint length = op->args->out.shape[0];
    GLOBAL const float *x = input_row(op, QM_NORM_X, group_index());
    GLOBAL const float *gain = input_row(op, QM_NORM_GAIN, 0);
    GLOBAL float *out = output_row(op, group_index());
    float squares = 0;
    UNROLLED_BY_4
    for (uint i = thread_index(); i < length; i += THREADS) {
        squares = fma(x[i], x[i], squares);
    }
    shared->exchange[thread_index()] = subgroup_sum(squares, shared->exchange);
    group_barrier();
    float total = 0;
    for (uint i = 0; i < THREADS; i += SUBGROUP) {
        total += shared->exchange[i];
    }
    const float factor = 1 / sqrt(total / (float)length + op->args->epsilon);
    /* `out` may be x, so the compiler cannot itself move four loads above the first store. */
    for (uint first = thread_index(); first < length; first += 4 * THREADS) {
        float normed[4];
        UNROLLED
        for (uint j = 0; j < 4; j++) {
            const uint i = first + j * THREADS;
            normed[j] = i < length ? x[i] * factor * gain[i] : 0;
        }
        UNROLLED
        for (uint j = 0; j < 4; j++) {
            if (first + j * THREADS < length) {
                out[first + j * THREADS] = normed[j];
            }
        }
    }
}
