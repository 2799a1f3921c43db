/* What a format's matmul kernels offer the schedules, on one instruction set.
 *
 * Kernels read panels of packed rows (op/packing.h) and add to float sums, block by block in rising
 * order. `gemv` and `gemm` round alike, so neither the choice between them nor a cut along the row
 * changes a bit of the result. */
#ifndef QM_STAGE_MATMUL_CODE_H
#define QM_STAGE_MATMUL_CODE_H

#include "op/activations.h"
#include "op/packing.h"

enum { QM_GEMV_NR = 4 };

/* Rows of bytes that will be read soon, to be prefetched a few cache lines at a time. */
typedef struct qm_prefetcher {
    const uint8_t *row;
    size_t stride;
    size_t rows;
    size_t row_bytes;
    size_t at;
} qm_prefetcher;

static inline void qm_prefetch_lines(qm_prefetcher *ahead, size_t lines) {
    for (; lines > 0 && ahead->rows > 0; lines--) {
        __builtin_prefetch(ahead->row + ahead->at, 0, 2);
        ahead->at += QM_CACHE_LINE;
        if (ahead->at >= ahead->row_bytes + QM_CACHE_LINE) {
            ahead->row += --ahead->rows > 0 ? ahead->stride : 0;
            ahead->at = 0;
        }
    }
}

typedef struct qm_kernel_call {
    const uint8_t *weights;
    size_t panel_stride; /* bytes from one of the call's panels to the next */
    size_t blocks;

    /* Each token's activations. The list is padded to an even length, and so are the sums. */
    const uint8_t *const *x;
    size_t x_offset;
    size_t tokens;

    float *sums; /* aligned to a vector */
    size_t sums_per_token;
    size_t sums_per_panel;

    /* `gemv` prefetches from `ahead + i * ahead_stride` on as it reads panel i. The addresses need
     * not be valid. */
    uintptr_t ahead;
    size_t ahead_stride;
} qm_kernel_call;

/* The distance between packed blocks that DMA has brought into scratch: each is padded so that its
 * words are aligned vectors. In a call on such weights, `blocks` counts the format's blocks, not
 * those of the qm_matmul_code. */
static inline size_t qm_arrival_stride(size_t block_bytes, size_t lanes) {
    return qm_round_up(block_bytes, 4) * lanes;
}

typedef struct qm_matmul_code {
    qm_type type;
    uint32_t lanes;
    uint32_t block_size;
    uint32_t block_bytes;

    qm_activation_format activations;
    uint32_t activation_bytes; /* of one block */
    /* `count` is a whole number of blocks, except at the end of a row of float weights, where the
     * last block is padded with zeros. */
    void (*quantize)(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations);

    /* Packs `bytes` from each of the first `rows` rows into one panel. Lanes beyond `rows` repeat
     * the last. Reads nothing else. */
    void (*pack)(const uint8_t *plain, size_t stride, size_t rows, size_t bytes, uint8_t *panel);

    /* Multiplies QM_GEMV_PANELS panels by at most QM_GEMV_NR tokens. The DMA schedule needs only
     * this and `quantize`, and passes one panel (see qm_arrival_stride()) and any number of
     * tokens. */
    void (*gemv)(const qm_kernel_call *call);
    uint32_t gemv_lead_blocks; /* how far ahead it should prefetch */

    /* Multiplies `lanes` plain rows of whole blocks, `panel_stride` apart, by one token. */
    void (*gemv_plain)(const qm_kernel_call *call);

    /* GEMM: `unpack` widens `gemm_panels` panels to a byte or a float for each weight, and `gemm`
     * multiplies the result by any number of tokens. MR is `gemm_panels * lanes`. */
    uint32_t gemm_panels;
    uint32_t gemm_nr;           /* tokens in the micro-kernel */
    uint32_t gemm_least_tokens; /* with fewer, GEMV is faster */
    uint32_t unpacked_block_bytes;
    void (*unpack)(const qm_kernel_call *call, uint8_t *unpacked);
    void (*gemm)(const qm_kernel_call *call, const uint8_t *unpacked, qm_prefetcher *ahead);
} qm_matmul_code;

#endif
