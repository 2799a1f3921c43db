/* GEMV: the micro-kernel of matmul_loops.h unpacks the weights in registers, for GEMV_NR tokens at
 * a time. It takes the depth in turns, and goes through all the panels and tokens in each. So the
 * weights come from memory at an even pace, which lets the arithmetic hide the wait for them. */

/* A kilobyte in each of four panels covers the latency of memory, at one core's share of it. */
enum { LEAD_BYTES = 1024, TURN_ELEMENTS = 1024 };

/* The unrolled code for a block of 256 is long even for one panel, and for several it would
 * overflow the micro-op cache. */
INLINE int gemv_panels(size_t tokens) {
    if (BLOCK_SIZE == 256) {
        return tokens == 1 && GEMV_INTERLEAVES && !STAGED ? QM_GEMV_PANELS : 1;
    }
    if (tokens <= 2) {
        return QM_GEMV_PANELS;
    }
    return tokens <= 6 ? 2 : 1;
}

/* In blocks. It is 0 if the register tile has every panel, and needs no turns. */
INLINE size_t gemv_turn(size_t tokens) {
    if (gemv_panels(tokens) == QM_GEMV_PANELS) {
        return 0;
    }
    return tokens <= 2 ? 1 : TURN_ELEMENTS / BLOCK_SIZE;
}

/* How many blocks ahead to prefetch. Some formats read the end of a block of 256 first, so those
 * blocks get at least one more. */
static size_t gemv_lead(size_t tokens) {
    return qm_div_up(LEAD_BYTES, PACKED_BYTES) + qm_max(gemv_turn(tokens), BLOCK_SIZE == 256);
}

INLINE void gemv_tokens(int tokens, const qm_kernel_call *call, tile_place place) {
    const int panels = gemv_panels(tokens);
    while (place.panel < call->panels) {
        place.ahead =
            call->ahead + place.panel * call->ahead_stride + place.first_block * PACKED_BYTES;
        if (panels > 1 && call->panels == QM_GEMV_PANELS) {
            micro_kernel((tile_shape){panels, tokens}, call, place, call->weights);
            place.panel += panels;
        } else {
            micro_kernel((tile_shape){1, tokens}, call, place, call->weights);
            place.panel++;
        }
    }
}

/* Five or seven tokens run as six or eight: the call pads its tokens to an even number. */
static void gemv_register_tile(size_t tokens, const qm_kernel_call *call, tile_place place) {
    if (tokens == 1) {
        gemv_tokens(1, call, place);
    } else if (tokens == 2) {
        gemv_tokens(2, call, place);
    } else if (tokens == 3) {
        gemv_tokens(3, call, place);
    } else if (tokens == 4 || GEMV_NR == 4) {
        gemv_tokens(4, call, place);
    } else if (tokens <= 6) {
        gemv_tokens(6, call, place);
    } else {
        gemv_tokens(8, call, place);
    }
}

static void gemv(const qm_kernel_call *call) {
    const size_t turn = gemv_turn(call->tokens) > 0 ? gemv_turn(call->tokens) : call->blocks;
    for (size_t block = 0; block < call->blocks; block += turn) {
        tile_place place = {.first_block = block, .blocks = qm_min(turn, call->blocks - block)};
        while (place.token < call->tokens) {
            const size_t tokens = next_tokens(call->tokens - place.token, GEMV_NR, GEMV_NR / 4);
            gemv_register_tile(tokens, call, place);
            place.token += tokens;
        }
    }
}

/* GEMV for one token on plain rows. Each block is packed just before it is multiplied. */
static void gemv_plain(const qm_kernel_call *call) {
    const uint8_t *rows[LANES];
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        rows[lane] = call->weights + lane * call->panel_stride;
    }
    const activation_block *x = (const activation_block *)(call->x[0] + call->x_offset);
    vf32 sums[MOST_PANELS][MOST_TOKENS];
    sums[0][0] = load(call->sums);
    for (size_t block = 0; block < call->blocks; block++, x++) {
        _Alignas(QM_CACHE_LINE) uint8_t packed[PACKED_BYTES];
        pack_block(rows, block * BLOCK_BYTES, packed);
        const tile_blocks blocks = {{packed}, {call->ahead + block * PACKED_BYTES}};
        multiply_block((tile_shape){1, 1, false}, &blocks, &x, sums);
    }
    store(call->sums, sums[0][0]);
}
