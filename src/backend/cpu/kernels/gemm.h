/* GEMM in vector registers: KC of two or more panels is unpacked into L1, and the micro-kernel of
 * matmul_loops.h goes along it for NR tokens at a time. */

static void unpack(const qm_kernel_call *call, size_t pace, unpacked_block *out) {
    for (size_t block = 0; block < call->blocks; block++) {
        prefetch_panels(call->ahead + block * pace, call->ahead_stride, pace);
        for (size_t panel = 0; panel < GEMM_PANELS; panel++) {
            unpack_block(call->weights + panel * call->panel_stride + block * PACKED_BYTES, out++);
        }
    }
}

INLINE void gemm_tokens(size_t tokens, const qm_kernel_call *call, tile_place place,
                        const uint8_t *unpacked) {
    UNROLLED
    for (int nr = GEMM_NR; nr > 0; nr -= GEMM_TOKEN_STEP) {
        if (qm_round_up(tokens, GEMM_TOKEN_STEP) == (size_t)nr) {
            micro_kernel((tile_shape){GEMM_PANELS, nr, true}, call, place, unpacked);
        }
    }
}

/* With few tokens, memory takes as long as the arithmetic, so prefetching is spread evenly through
 * all of it. Unpacking takes about as long as one token. */
static void gemm(const qm_kernel_call *call, uint8_t *unpacked) {
    enum { ONE = 1 << 12 }; /* of the fixed-point `token_pace` */
    const size_t token_pace = (uint32_t)(ONE * PACKED_BYTES) / (uint32_t)(call->tokens + 1);
    tile_place place = {.blocks = call->blocks, .ahead = call->ahead, .pace = token_pace / ONE};
    unpack(call, place.pace, (unpacked_block *)unpacked);
    while (place.token < call->tokens) {
        const size_t tokens = next_tokens(call->tokens - place.token, GEMM_NR, GEMM_TOKEN_STEP);
        place.ahead = call->ahead + (place.token + 1) * token_pace * call->blocks / ONE;
        place.pace = qm_div_up(tokens * token_pace, ONE);
        gemm_tokens(tokens, call, place, unpacked);
        place.token += tokens;
    }
}

#define GEMM_CODE                                                                                  \
    {                                                                                              \
        .panels = GEMM_PANELS, .nr = GEMM_NR,                                                      \
        .least_tokens = GEMM_LEAST_TOKENS > GEMM_FLOOR ? GEMM_LEAST_TOKENS : GEMM_FLOOR,           \
        .unpacked_block_bytes = GEMM_PANELS * sizeof(unpacked_block),                              \
        .l1_quarters = GEMM_L1_QUARTERS, .run = gemm,                                              \
    }
