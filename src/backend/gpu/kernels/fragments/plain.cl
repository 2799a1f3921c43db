/* Fragments without a matrix unit: a thread loads two rows and four tokens for itself. */
#define OWN_TOKENS 4

typedef struct row_fragment {
    uint_quad lines[2][2];
} row_fragment;

typedef struct token_fragment {
    uint_quad lines[OWN_TOKENS][2];
} token_fragment;

FUNCTION uint own_row(uint sum) {
    return crew_lane() % 8 + sum / OWN_TOKENS * 8;
}

FUNCTION uint token_slot(uint sum) {
    return sum % OWN_TOKENS;
}

FUNCTION uint own_token(uint slot) {
    return crew_lane() / 8 * OWN_TOKENS + slot;
}

FUNCTION row_fragment load_rows(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    row_fragment rows;
    UNROLLED
    for (uint i = 0; i < 4; i++) {
        rows.lines[i / 2][i % 2] = first[own_row(i / 2 * OWN_TOKENS) * pitch + i % 2];
    }
    return rows;
}

FUNCTION token_fragment load_tokens(const operation *op, LOCAL const uint_quad *first, uint pitch) {
    token_fragment tokens;
    UNROLLED
    for (uint i = 0; i < 2 * OWN_TOKENS; i++) {
        tokens.lines[i / 2][i % 2] = first[own_token(i / 2) * pitch + i % 2];
    }
    return tokens;
}

FUNCTION uint word_of_line(const uint_quad *line, uint j) {
    return line[j / 4].words[j % 4];
}

FUNCTION void multiply_bytes(const operation *op, const row_fragment *rows,
                             const token_fragment *tokens, uint group, uint groups, int *dots) {
    UNROLLED
    for (uint i = 0; i < SUMS; i++) {
        UNROLLED
        for (uint j = 0; j < 8; j++) {
            if (j * groups / 8 == group) {
                dots[i] = dot4(word_of_line(rows->lines[i / OWN_TOKENS], j),
                               word_of_line(tokens->lines[token_slot(i)], j), dots[i]);
            }
        }
    }
}

FUNCTION void multiply_halves(const operation *op, const row_fragment *rows,
                              const token_fragment *tokens, half_kind kind, float *sums) {
    UNROLLED
    for (uint j = 0; j < 8; j++) {
        UNROLLED
        for (uint i = 0; i < SUMS; i++) {
            sums[i] = dot2(word_of_line(rows->lines[i / OWN_TOKENS], j),
                           word_of_line(tokens->lines[token_slot(i)], j), kind, sums[i]);
        }
    }
}
