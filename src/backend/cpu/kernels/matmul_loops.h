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

#if !defined(STAGED)
#define STAGED false
#endif

enum { PACKED_BYTES = LANES * BLOCK_BYTES, WORDS = BLOCK_BYTES / 4, SHORT_BYTES = BLOCK_BYTES % 4 };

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
    vu16_half field = {0};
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
    uintptr_t ahead; /* what to prefetch meanwhile for the first panel */
    size_t pace;     /* for GEMM, the bytes of each panel to prefetch with each block */
} tile_place;

INLINE void prefetch_panels(uintptr_t first, size_t stride, size_t bytes) {
    for (size_t at = 0; at < bytes; at += QM_CACHE_LINE) {
        UNROLLED
        for (int p = 0; p < GEMM_PANELS; p++) {
            prefetch(first + p * stride + at);
        }
    }
}

/* Adds some blocks of the weights, packed or unpacked, to an MR x NR tile of sums in registers. */
INLINE void micro_kernel(tile_shape shape, const qm_kernel_call *call, tile_place place,
                         const uint8_t *weights) {
    const size_t block_stride =
        shape.unpacked ? shape.panels * sizeof(unpacked_block) : PACKED_BYTES;
    const size_t panel_stride = shape.unpacked ? sizeof(unpacked_block) : call->panel_stride;
    const size_t ahead_stride = call->ahead_stride;
    uintptr_t ahead = place.ahead;
    weights += place.panel * panel_stride + place.first_block * block_stride;
    const size_t per_token = call->sums_per_token;
    const size_t per_panel = call->sums_per_panel;
    float *first_sum = call->sums + place.token * per_token + place.panel * per_panel;
    const activation_block *x[MOST_TOKENS];
    vf32 sums[MOST_PANELS][MOST_TOKENS];
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        x[t] = (const activation_block *)(call->x[place.token + t] + call->x_offset) +
               place.first_block;
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            sums[p][t] = load(first_sum + t * per_token + p * per_panel);
        }
    }
    for (size_t left = place.blocks; left > 0; left--) {
        tile_blocks blocks;
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            blocks.at[p] = weights + p * panel_stride;
            blocks.ahead[p] = ahead + p * ahead_stride;
        }
        if (shape.unpacked) {
            prefetch_panels(ahead, ahead_stride, place.pace);
        }
        if (BLOCK_SIZE == 256 && 3 * shape.panels * shape.tokens > VECTOR_REGISTERS - 4) {
            /* Otherwise the compiler may spill the integer totals, which change more often. */
            __asm__("" : "+m"(sums));
        }
        multiply_block(shape, &blocks, x, sums);
        weights += block_stride;
        ahead += shape.unpacked ? place.pace : PACKED_BYTES;
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            x[t]++;
        }
    }
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            store(first_sum + t * per_token + p * per_panel, sums[p][t]);
        }
    }
}

/* The last two register tiles are made alike, since a narrow one is slow for each token. */
static size_t next_tokens(size_t left, size_t most, size_t step) {
    if (left <= most || left >= 2 * most) {
        return qm_min(left, most);
    }
    return qm_round_up(qm_div_up(left, 2), step);
}

#include "backend/cpu/kernels/gemv.h"
#if !defined(GEMM_CODE)
#include "backend/cpu/kernels/gemm.h"
#endif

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
    .gemv_lead = gemv_lead,
    .gemv_plain = gemv_plain,
    .gemm = GEMM_CODE,
};
