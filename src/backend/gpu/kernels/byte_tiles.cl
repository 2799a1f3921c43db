/* Tiles of quantized weights, unpacked to signed bytes. After its codes, a line has two words for
 * each group's offset, if the format has those, and then each group's scale. Where a row has an
 * offset, a token has the sum that goes with it. */
#define STEP_DEPTH (STEP_PIECES * PIECE)
#define OFFSETS_WORD (8 * STEP_PIECES)
#define SCALES_WORD (OFFSETS_WORD + HAS_OFFSET * 2 * STEP_PIECES * GROUPS)

/* Dot products start from the bits of this float, so they end as floats with no conversion. */
#define DOT_BIAS 0x1.8p23F

typedef struct sources {
    weights row;
    uint tokens[TOKEN_SHARE]; /* the first piece of each, as a pointer takes more registers */
} sources;

/* A thread's share of one step, on its way to local memory. */
typedef struct share {
    stored_piece rows[ROW_SHARE];
    uint_quad token_codes[TOKEN_SHARE][2];
    piece_scale token_scales[TOKEN_SHARE];
} share;

/* Neighbouring threads take the rows of a panel, so that their loads are adjacent. */
FUNCTION uint unpacked_row(void) {
    return thread_index() % ROWS;
}

FUNCTION uint unpacked_piece(uint i) {
    return thread_index() / ROWS * ROW_SHARE + i;
}

FUNCTION sources find_sources(const operation *op, batch b) {
    sources found;
    found.row = row_of(op, b, unpacked_row());
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        found.tokens[i] = first_piece_of(op, b, copied_line(i)) + copied_piece();
    }
    return found;
}

FUNCTION void fetch_share(const operation *op, const sources *from, uint step, share *s) {
    UNROLLED
    for (uint i = 0; i < ROW_SHARE; i++) {
        s->rows[i] = fetch_padded(op, from->row, step * STEP_PIECES + unpacked_piece(0), i);
    }
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        const quantized_row x = activations_from(op, from->tokens[i] + step * STEP_PIECES);
        s->token_codes[i][0] = load_quad(x.codes);
        s->token_codes[i][1] = load_quad(x.codes + 1);
        s->token_scales[i] = *x.scales;
    }
}

FUNCTION void set_word(LOCAL uint_quad *line, uint word, uint value) {
    line[word / 4].words[word % 4] = value;
}

FUNCTION float float_at(LOCAL const uint_quad *line, uint word) {
    return as_float(line[word / 4].words[word % 4]);
}

#if HAS_MATRIX_UNIT
/* Offsets times sums are a small matrix product too. Each factor is the sum of two BF16 numbers,
 * which have 16 significant bits together, and the four pairs of those are multiplied. */
FUNCTION void store_offset(LOCAL uint_quad *line, uint group, float value, bool is_token) {
    const uint high = round_to_bfloat(value);
    const uint low = round_to_bfloat(value - as_float(high));
    const uint both = high | low >> 16;
    set_word(line, OFFSETS_WORD + 2 * group, is_token ? both : high | high >> 16);
    set_word(line, OFFSETS_WORD + 2 * group + 1, is_token ? both : low | low >> 16);
}

FUNCTION void add_offsets(const operation *op, LOCAL const tile *in, crew_sums *sums) {
    FRAGMENT_LOOP
    for (uint at = 0; at < STEP_PIECES * GROUPS / 4; at++) {
        add_halves(op, in, STEP_PIECES + at, BF16, sums);
    }
}
#else
FUNCTION void store_offset(LOCAL uint_quad *line, uint group, float value, bool is_token) {
    set_word(line, OFFSETS_WORD + group, as_uint(value));
}

FUNCTION void add_offsets(const operation *op, LOCAL const tile *in, crew_sums *sums) {
    UNROLLED_BY_4
    for (uint word = OFFSETS_WORD; word < OFFSETS_WORD + STEP_PIECES * GROUPS; word++) {
        UNROLLED
        for (uint n = 0; n < ROW_FRAGMENTS * TOKEN_FRAGMENTS * SUMS; n++) {
            const uint r = n / SUMS % ROW_FRAGMENTS;
            const uint t = n / SUMS / ROW_FRAGMENTS;
            const uint i = n % SUMS;
            const float offset = float_at(in->rows[crew_row(r) + own_row(i)], word);
            const float sum = float_at(in->tokens[crew_token(t) + own_token(token_slot(i))], word);
            sums->of[r][t][i] = fma(offset, sum, sums->of[r][t][i]);
        }
    }
}
#endif

FUNCTION void store_piece(LOCAL uint_quad *line, uint at, const piece *p, bool is_token) {
    line[2 * at] = p->codes[0];
    line[2 * at + 1] = p->codes[1];
    UNROLLED
    for (uint g = 0; g < GROUPS; g++) {
        set_word(line, SCALES_WORD + at * GROUPS + g, as_uint(p->scales[g]));
        if (HAS_OFFSET) {
            store_offset(line, at * GROUPS + g, p->offsets[g], is_token);
        }
    }
}

FUNCTION void store_share(const share *s, uint step, LOCAL tile *out) {
    UNROLLED
    for (uint i = 0; i < ROW_SHARE; i++) {
        const piece row = unpack_piece(&s->rows[i], step * STEP_PIECES + unpacked_piece(i));
        store_piece(out->rows[unpacked_row()], unpacked_piece(i), &row, false);
    }
    UNROLLED
    for (uint i = 0; i < TOKEN_SHARE; i++) {
        piece token = {{s->token_codes[i][0], s->token_codes[i][1]}};
        UNROLLED
        for (uint g = 0; g < GROUPS; g++) {
            token.scales[g] = s->token_scales[i].scale;
            token.offsets[g] = group_sum(&s->token_scales[i], g);
        }
        store_piece(out->tokens[copied_line(i)], copied_piece(), &token, true);
    }
}

/* A weight's scale has at most 19 significant bits, so its product with the bias is exact, and one
 * instruction both removes the bias and scales. An exponent's product could overflow. */
FUNCTION float scale_dot(int biased_dot, float scale) {
    const float biased = as_float((uint)biased_dot);
    return EXPONENT_SCALE ? (biased - DOT_BIAS) * scale : fma(biased, scale, -DOT_BIAS * scale);
}

/* The scales of this thread's sums, in piece `at`. A token has one for all groups. */
typedef struct row_scales {
    float of[ROW_FRAGMENTS][GROUPS][SUMS];
} row_scales;

FUNCTION row_scales load_row_scales(LOCAL const tile *in, uint at) {
    row_scales scales;
    UNROLLED
    for (uint n = 0; n < ROW_FRAGMENTS * GROUPS * SUMS; n++) {
        const uint r = n / SUMS / GROUPS;
        const uint g = n / SUMS % GROUPS;
        scales.of[r][g][n % SUMS] =
            float_at(in->rows[crew_row(r) + own_row(n % SUMS)], SCALES_WORD + at * GROUPS + g);
    }
    return scales;
}

FUNCTION void add_piece(const operation *op, LOCAL const tile *in, uint at, crew_sums *sums) {
    const row_scales scales = load_row_scales(in, at);
    row_fragment rows[ROW_FRAGMENTS];
    load_crew_rows(op, in, at, rows);
    FRAGMENT_LOOP
    for (uint t = 0; t < TOKEN_FRAGMENTS; t++) {
        const token_fragment tokens = load_tokens(op, &in->tokens[crew_token(t)][2 * at], PITCH);
        FRAGMENT_LOOP
        for (uint n = 0; n < ROW_FRAGMENTS * GROUPS; n++) {
            const uint r = n / GROUPS;
            int dots[SUMS];
            UNROLLED
            for (uint i = 0; i < SUMS; i++) {
                dots[i] = (int)as_uint(DOT_BIAS);
            }
            multiply_bytes(op, &rows[r], &tokens, n % GROUPS, GROUPS, dots);
            UNROLLED
            for (uint i = 0; i < SUMS; i++) {
                const uint token = crew_token(t) + own_token(token_slot(i));
                const float token_scale = float_at(in->tokens[token], SCALES_WORD + at * GROUPS);
                const float scaled = scale_dot(dots[i], scales.of[r][n % GROUPS][i]);
                sums->of[r][t][i] = fma(scaled, token_scale, sums->of[r][t][i]);
            }
        }
    }
}

FUNCTION void add_tile(const operation *op, LOCAL const tile *in, crew_sums *sums) {
#if HAS_MATRIX_UNIT && GROUPS == 1 && !defined(LATTICE_POINTS) && !BASE_THREE
    FRAGMENT_LOOP
#else
    ROLLED /* these need their registers for products or for decoding, and would spill */
#endif
    for (uint at = 0; at < STEP_PIECES; at++) {
        add_piece(op, in, at, sums);
    }
    if (HAS_OFFSET) {
        add_offsets(op, in, sums);
    }
}

/* What a token's finished sums are multiplied by. */
FUNCTION float final_scale(const operation *op, uint token) {
    return LEVEL_UNIT;
}
