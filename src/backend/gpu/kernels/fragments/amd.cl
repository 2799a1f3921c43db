/* Fragments on AMD's WMMA and MFMA. A lane holds LANE_WORDS words of each quad of one line. An
 * instruction takes one quad of bytes, or two of halves. On CDNA this gives it the halves out of
 * order, but the rows' and the tokens' alike, so the dot products are the same. */
#define OWN_TOKENS 1
#define TOKEN_LANES 16

typedef struct row_fragment {
    uint words[2 * LANE_WORDS];
} row_fragment;

typedef row_fragment token_fragment;

FUNCTION uint own_row(uint sum) {
#if defined(UNIT_RDNA3)
    return 2 * sum + crew_lane() / 16;
#else
    return crew_lane() / 16 * SUMS + sum;
#endif
}

FUNCTION uint token_slot(uint sum) {
    return 0;
}

FUNCTION uint own_token(uint slot) {
    return crew_lane() % 16;
}

FUNCTION row_fragment load_rows(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    LOCAL const uint_quad *line = first + crew_lane() % 16 * pitch;
    const uint first_word = crew_lane() / 16 * LANE_WORDS % 4;
    row_fragment loaded;
    UNROLLED
    for (uint i = 0; i < 2 * LANE_WORDS; i++) {
        loaded.words[i] = line[i / LANE_WORDS].words[first_word + i % LANE_WORDS];
    }
    return loaded;
}

FUNCTION token_fragment load_tokens(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    return load_rows(op, first, pitch);
}

FUNCTION void multiply_bytes(const operation *op, const row_fragment *rows,
                             const token_fragment *tokens, uint group, uint groups, int *dots) {
    FRAGMENT_LOOP
    for (uint i = 0; i < 2 / groups; i++) {
        const uint word = (group + i) * LANE_WORDS;
        matrix_bytes(op, rows->words + word, tokens->words + word, dots);
    }
}

FUNCTION void multiply_halves(const operation *op, const row_fragment *rows,
                              const token_fragment *tokens, half_kind kind, float *sums) {
    matrix_halves(op, rows->words, tokens->words, kind, sums);
}
