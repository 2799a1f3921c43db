/* Rounding activations to bytes, for an integer product. */

FUNCTION void load_piece(const operation *op, GLOBAL const float *x, float *values) {
    if (op->args->aligned) {
        UNROLLED
        for (uint i = 0; i < PIECE; i += 4) {
            const float_quad four = *(GLOBAL const float_quad *)(x + i);
            UNROLLED
            for (uint j = 0; j < 4; j++) {
                values[i + j] = four.values[j];
            }
        }
    } else {
        UNROLLED
        for (uint i = 0; i < PIECE; i++) {
            values[i] = x[i];
        }
    }
}

/* The greatest magnitude, or NaN if there is one: as integers, NaNs are above all numbers. */
FUNCTION float greatest_magnitude(const float *values) {
    uint greatest = 0;
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        greatest = greater(as_uint(fabs(values[i])), greatest);
    }
    return as_float(greatest);
}

/* Makes piece `index` of the workspace as op/activations.h says, after TurboQuant's rotation if the
 * settings have one. */
FUNCTION void round_piece(const operation *op, float *values, ulong index) {
#if defined(ROTATION_SIGNS)
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        values[i] *= rotation_sign(i);
    }
    hadamard(values);
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        values[i] *= ROTATION_NORM;
    }
#endif
    const float greatest = greatest_magnitude(values);
    const float inverse = greatest >= LEAST_ACTIVATION ? 127 / greatest : 0;
    uint_quad codes[2] = {{{0}}};
    int sums[2] = {0, 0};
    UNROLLED
    for (uint i = 0; i < PIECE; i++) {
        /* Adding 1.5 * 2^23 rounds to nearest even, and leaves the integer in the low bits. */
        const uint code = as_uint(values[i] * inverse + 0x1.8p23F) & 255;
        codes[i / 16].words[i / 4 % 4] |= code << i % 4 * 8;
    }
    UNROLLED
    for (uint j = 0; j < 8; j++) {
        sums[j / 4] = dot4(codes[j / 4].words[j % 4], EACH_BYTE, sums[j / 4]);
    }
    const float scale = greatest / 127;
    const piece_scale scales = {
        scale,
        scale * (float)(sums[0] + sums[1]),
        {scale * (float)sums[0], scale * (float)sums[1]},
    };
    ((GLOBAL uint_quad *)op->workspace)[2 * index] = codes[0];
    ((GLOBAL uint_quad *)op->workspace)[2 * index + 1] = codes[1];
    ((GLOBAL piece_scale *)(op->workspace + op->args->scales_at))[index] = scales;
}

/* A thread takes one piece of x. */
FUNCTION void quantize(const operation *op) {
    const qm_gpu_operand *x = &op->args->in[QM_MATMUL_X];
    const place at = find_place(op->args->pieces, row_count(x));
    if (!at.exists) {
        return;
    }
    float values[PIECE] = {0};
    if (at.item < x->shape[0] / PIECE) {
        load_piece(op, input_row(op, QM_MATMUL_X, at.row) + at.item * PIECE, values);
    }
    round_piece(op, values, (ulong)at.row * op->args->pieces + at.item);
}

/* The work-group takes the pieces that it has just written, of an output that is contiguous. */
FUNCTION void quantize_output(const operation *op) {
    group_barrier();
    for (uint i = thread_index(); i < op->args->own_pieces; i += THREADS) {
        const ulong index = (ulong)group_index() * op->args->own_pieces + i;
        float values[PIECE];
        load_piece(op, (GLOBAL const float *)op->out + index * PIECE, values);
        round_piece(op, values, index);
    }
}
