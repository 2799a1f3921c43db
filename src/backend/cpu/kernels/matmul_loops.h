/* The loops of every matmul kernel, around a multiply_block() for one shape of block.
 *
 * A file in formats/ states its constants, includes the header for its shape, which includes this
 * one, and then says how to read its codes and scales. A shape supplies:
 *
 *     activation_block, quantize_block()   one block of a token's activations
 *     unpacked_block, unpack_block()       one block of a panel, unpacked for GEMM
 *     multiply_block()                     adds one block to a register tile of sums
 *
 * A format's GEMM_LEAST_TOKENS is where `qmill bench ops --other` sees GEMM overtake GEMV, on AVX2.
 */

enum { PACKED_BYTES = LANES * BLOCK_BYTES, WORDS = BLOCK_BYTES / 4, SHORT_BYTES = BLOCK_BYTES % 4 };

/* How far ahead GEMV prefetches. A kilobyte in each of its four panels covers the latency of memory
 * at one core's share of the bandwidth. Interleaving needs one more block, since some formats read
 * a block's last cache line first. */
enum {
    LEAD_BLOCKS = (1024 + PACKED_BYTES - 1) / PACKED_BYTES + (GEMV_INTERLEAVES && BLOCK_SIZE == 256)
};

_Static_assert(SHORT_BYTES < 2 ? SHORT_BYTES == 0 || BLOCK_SIZE == 32 : SHORT_BYTES == 2,
               "two bytes can be read from the short field");
_Static_assert(WORDS >= 4, "a block is transposed four words at a time");
_Static_assert(QM_GEMV_PANELS % GEMM_PANELS == 0, "a tile's rows are a multiple of MR");

static void quantize(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations) {
    (void)format; /* the including file has it as constants */
    activation_block *out = (activation_block *)activations;
    for (; count >= BLOCK_SIZE; count -= BLOCK_SIZE, x += BLOCK_SIZE) {
        quantize_block(x, out++);
    }
    if (RAGGED_ROWS && count > 0) {
        float padded[BLOCK_SIZE] = {0};
        __builtin_memcpy(padded, x, count * sizeof *x);
        quantize_block(padded, out);
    }
}

/* Packs the one or two bytes that a block has beside its words. They are gathered in a register,
 * since a load soon after several small stores would stall. */
INLINE void pack_short_field(const uint8_t *const rows[LANES], size_t offset, uint8_t *packed) {
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    halves field = {0};
    vu32 bytes = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        uint16_t half;
        __builtin_memcpy(&half, rows[lane] + offset, sizeof half);
        field[lane] = half;
        bytes[lane] = half;
    }
    if (SHORT_BYTES == 2) {
        __builtin_memcpy(packed, &field, sizeof field);
    } else {
        store_low_bytes((int8_t *)packed, bytes);
    }
}

INLINE void pack_block(const uint8_t *const rows[LANES], size_t offset, uint8_t *packed) {
    const size_t words_at = qm_block_words_at(FORMAT.scale_at, BLOCK_BYTES);
    if (SHORT_BYTES > 0) {
        const size_t short_at = qm_block_short_field_at(FORMAT.scale_at, BLOCK_BYTES);
        pack_short_field(rows, offset + short_at, packed + short_at * LANES);
    }
    UNROLLED
    for (int quad = 0; quad < (WORDS + 3) / 4; quad++) {
        /* The last four words may overlap those before, so that no load leaves the block. */
        const int first = 4 * quad + 4 <= WORDS ? 4 * quad : WORDS - 4;
        vu32 words[4];
        load_transposed(rows, offset + words_at + 4 * first, words);
        UNROLLED
        for (int i = 4 * quad - first; i < 4; i++) {
            store_words(packed + (words_at + 4 * (first + i)) * LANES, words[i]);
        }
    }
}

static void pack(const uint8_t *plain, size_t stride, size_t row_count, size_t bytes,
                 uint8_t *panel) {
    const uint8_t *rows[LANES];
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        rows[lane] = plain + qm_min(lane, row_count - 1) * stride;
    }
    size_t offset = 0;
    for (; offset + BLOCK_BYTES <= bytes; offset += BLOCK_BYTES) {
        pack_block(rows, offset, panel + offset * LANES);
    }
    if (RAGGED_ROWS && offset < bytes) {
        uint8_t padded[LANES][BLOCK_BYTES] = {0};
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++) {
            __builtin_memcpy(padded[lane], rows[lane] + offset, bytes - offset);
            rows[lane] = padded[lane];
        }
        pack_block(rows, 0, panel + offset * LANES);
    }
}

/* The part of a call that one run of the micro-kernel covers. */
typedef struct tile_place {
    size_t panel;
    size_t token;
    size_t first_block;
    size_t blocks;
} tile_place;

INLINE float *sums_at(const qm_kernel_call *call, tile_place place, int panel, int token) {
    return call->sums + (place.token + token) * call->sums_per_token +
           (place.panel + panel) * call->sums_per_panel;
}

/* Adds some blocks of the weights, packed or unpacked, to an MR x NR tile of sums in registers. */
INLINE void micro_kernel(tile_shape shape, const qm_kernel_call *call, tile_place place,
                         const uint8_t *weights) {
    const size_t block_stride =
        shape.unpacked ? shape.panels * sizeof(unpacked_block) : PACKED_BYTES;
    const size_t panel_stride = shape.unpacked ? sizeof(unpacked_block) : call->panel_stride;
    const size_t ahead_stride = call->ahead_stride;
    uintptr_t ahead = call->ahead + place.panel * ahead_stride + place.first_block * PACKED_BYTES;
    weights += place.panel * panel_stride + place.first_block * block_stride;
    const activation_block *x[MOST_TOKENS];
    vf32 sums[MOST_PANELS][MOST_TOKENS];
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        x[t] = (const activation_block *)(call->x[place.token + t] + call->x_offset) +
               place.first_block;
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            sums[p][t] = load(sums_at(call, place, p, t));
        }
    }
    for (size_t left = place.blocks; left > 0; left--) {
        tile_blocks blocks;
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            blocks.at[p] = weights + p * panel_stride;
            blocks.ahead[p] = ahead + p * ahead_stride;
        }
        multiply_block(shape, &blocks, x, sums);
        weights += block_stride;
        ahead += PACKED_BYTES;
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            x[t]++;
        }
    }
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            store(sums_at(call, place, p, t), sums[p][t]);
        }
    }
}

/* The unrolled code for a block of 256 is long even for one panel, and for several it would
 * overflow the micro-op cache. So such formats usually run the micro-kernel on one panel at a time:
 * with one or two tokens, for one block of each panel in turn. */
INLINE void gemv_tokens(int tokens, const qm_kernel_call *call) {
    const bool large = BLOCK_SIZE == 256 && !(GEMV_INTERLEAVES && tokens <= 2);
    const tile_shape shape = {large ? 1 : tokens <= 2 ? QM_GEMV_PANELS : 2, tokens, false};
    const size_t turn = large && tokens <= 2 ? 1 : call->blocks;
    for (size_t block = 0; block < call->blocks; block += turn) {
        for (size_t panel = 0; panel < QM_GEMV_PANELS; panel += shape.panels) {
            micro_kernel(shape, call, (tile_place){panel, 0, block, turn}, call->weights);
        }
    }
}

static void gemv(const qm_kernel_call *call) {
    if (call->tokens == 1) {
        gemv_tokens(1, call);
    } else if (call->tokens == 2) {
        gemv_tokens(2, call);
    } else {
        gemv_tokens(QM_GEMV_NR, call);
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

static void unpack(const qm_kernel_call *call, uint8_t *unpacked) {
    unpacked_block *out = (unpacked_block *)unpacked;
    for (size_t block = 0; block < call->blocks; block++) {
        for (size_t panel = 0; panel < GEMM_PANELS; panel++) {
            unpack_block(call->weights + panel * call->panel_stride + block * PACKED_BYTES, out++);
        }
    }
}

static void gemm(const qm_kernel_call *call, const uint8_t *unpacked, qm_prefetcher *ahead) {
    const size_t lines = ahead->rows * (ahead->row_bytes / QM_CACHE_LINE + 2);
    const size_t lines_per_tile = lines * GEMM_NR / call->tokens + 1;
    size_t token = 0;
    for (; token + GEMM_NR <= call->tokens + 1; token += GEMM_NR) {
        qm_prefetch_lines(ahead, lines_per_tile);
        micro_kernel((tile_shape){GEMM_PANELS, GEMM_NR, true}, call,
                     (tile_place){0, token, 0, call->blocks}, unpacked);
    }
    qm_prefetch_lines(ahead, lines);
    for (; GEMM_NR > 2 && token < call->tokens; token += 2) {
        micro_kernel((tile_shape){GEMM_PANELS, 2, true}, call,
                     (tile_place){0, token, 0, call->blocks}, unpacked);
    }
}

const qm_matmul_code FOR_THIS_ISA(KERNEL_NAME) = {
    .type = TYPE,
    .lanes = LANES,
    .block_size = BLOCK_SIZE,
    .block_bytes = BLOCK_BYTES,
    .activations = ACTIVATION_FORMAT,
    .activation_bytes = sizeof(activation_block),
    .quantize = quantize,
    .pack = pack,
    .gemv = gemv,
    .gemv_lead_blocks = LEAD_BLOCKS,
    .gemv_plain = gemv_plain,
    .gemm_panels = GEMM_PANELS,
    .gemm_nr = GEMM_NR,
    .gemm_least_tokens = GEMM_LEAST_TOKENS > GEMM_FLOOR ? GEMM_LEAST_TOKENS : GEMM_FLOOR,
    .unpacked_block_bytes = GEMM_PANELS * sizeof(unpacked_block),
    .unpack = unpack,
    .gemm = gemm,
};
