/* A crew of 32 threads multiplies a piece of 16 rows by a piece of 8 tokens. The thread at `lane`
 * gets four dot products: rows lane / 4 and lane / 4 + 8, each with tokens 2 * (lane % 4) and the
 * next. That is how NVIDIA's tensor cores deal them out, and where the prelude has no such
 * instruction, each thread computes its own four. `pitch` is in bytes. */
#if !defined(HAS_FRAGMENTS)
typedef struct weight_fragment {
    quad codes[2][2];
} weight_fragment;

typedef weight_fragment token_fragment;

FUNCTION weight_fragment load_two_rows(LOCAL const quad *rows, uint pitch, uint a, uint b) {
    weight_fragment loaded;
    UNROLLED
    for (uint i = 0; i < 2; i++) {
        loaded.codes[0][i] = rows[a * (pitch / 16) + i];
        loaded.codes[1][i] = rows[b * (pitch / 16) + i];
    }
    return loaded;
}

FUNCTION weight_fragment load_weight_fragment(LOCAL const quad *rows, uint pitch, uint lane) {
    return load_two_rows(rows, pitch, lane / 4, lane / 4 + 8);
}

FUNCTION token_fragment load_token_fragment(LOCAL const quad *rows, uint pitch, uint lane) {
    return load_two_rows(rows, pitch, lane % 4 * 2, lane % 4 * 2 + 1);
}

/* Over one of the piece's `groups`. Each dot product begins at `start`. */
FUNCTION void multiply_fragments(const weight_fragment *w, const token_fragment *x, uint group,
                                 uint groups, int start, int *dots) {
    UNROLLED
    for (uint i = 0; i < 4; i++) {
        dots[i] = start;
        UNROLLED
        for (uint j = 0; j < 8; j++) {
            if (j * groups / 8 == group) {
                dots[i] = dot4(w->codes[i / 2][j / 4].words[j % 4],
                               x->codes[i % 2][j / 4].words[j % 4], dots[i]);
            }
        }
    }
}
#endif
