/* Fragments on NVIDIA's tensor cores. An instruction takes 8 tokens, so a product is two. */
#define OWN_TOKENS 4
#define TOKEN_LANES 4

typedef uint_quad row_fragment;
typedef uint_quad token_fragment;

FUNCTION uint own_row(uint sum) {
    return crew_lane() / 4 + sum / 2 % 2 * 8;
}

FUNCTION uint token_slot(uint sum) {
    return sum / 4 * 2 + sum % 2;
}

FUNCTION uint own_token(uint slot) {
    return slot / 2 * 8 + crew_lane() % 4 * 2 + slot % 2;
}

FUNCTION row_fragment load_rows(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    return ldmatrix(op, first + crew_lane() % 16 * pitch + crew_lane() / 16);
}

FUNCTION token_fragment load_tokens(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    const uint token = crew_lane() / 16 * 8 + crew_lane() % 8;
    return ldmatrix(op, first + token * pitch + crew_lane() / 8 % 2);
}

FUNCTION void multiply_bytes(const operation *op, const row_fragment *rows,
                             const token_fragment *tokens, uint group, uint groups, int *dots) {
    FRAGMENT_LOOP
    for (uint i = 0; i < 2; i++) {
        if (groups == 1) {
            mma_32_bytes(op, rows->words, tokens->words + 2 * i, dots + 4 * i);
        } else {
            mma_16_bytes(op, rows->words + 2 * group, tokens->words + 2 * i + group, dots + 4 * i);
        }
    }
}

FUNCTION void multiply_halves(const operation *op, const row_fragment *rows,
                              const token_fragment *tokens, half_kind kind, float *sums) {
    FRAGMENT_LOOP
    for (uint i = 0; i < 2; i++) {
        mma_halves(op, rows->words, tokens->words + 2 * i, kind, sums + 4 * i);
    }
}
