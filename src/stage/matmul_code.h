/* What a format's matmul kernels offer the schedules, on one instruction set.
 *
 * Kernels read panels of packed rows (op/packing.h) and add to float sums, block by block in
 * rising order. `stream` and `multiply` round alike, so neither the choice between them nor a cut
 * along the row changes a bit of the result. */
#ifndef QM_STAGE_MATMUL_CODE_H
#define QM_STAGE_MATMUL_CODE_H

#include "op/activations.h"
#include "op/packing.h"

enum { QM_GEMV_NR = 4 };

/* Memory that is wanted soon: rows of bytes, fetched a few lines at a time. */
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

    /* What `stream` prefetches as it goes through each panel. The address need not be valid. */
    uintptr_t ahead;
    size_t ahead_stride;
} qm_kernel_call;

/* DMA sets each of a format's own blocks down so that its words are aligned vectors. A call's
 * weights are the first block, and its count is of these blocks. */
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
    /* `count` ends a block, but for the last of a float row, which is filled up with zeros. */
    void (*quantize)(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations);

    /* Packs `bytes` from each of the first `rows` rows into one panel. Lanes beyond `rows` repeat
     * the last. Reads nothing else. */
    void (*pack)(const uint8_t *plain, size_t stride, size_t rows, size_t bytes, uint8_t *panel);

    /* QM_GEMV_PANELS panels by at most QM_GEMV_NR tokens. Under the DMA schedule, which
     * needs only this and `quantize`: one panel by any number, laid out as below. */
    void (*gemv)(const qm_kernel_call *call);
    uint32_t gemv_lead_blocks; /* how far ahead it should prefetch */

    /* One token by `lanes` plain rows of whole blocks, which are `panel_stride` apart. */
    void (*gemv_plain)(const qm_kernel_call *call);

    /* `gemm_panels` panels become a panel, which is then multiplied by any number of tokens. */
    uint32_t gemm_panels;
    uint32_t gemm_nr;           /* of the register tile */
    uint32_t gemm_least_tokens; /* from here on, unpacking pays */
    uint32_t unpacked_block_bytes;
    void (*unpack)(const qm_kernel_call *call, uint8_t *unpacked);
    void (*gemm)(const qm_kernel_call *call, const uint8_t *unpacked, qm_prefetcher *ahead);
} qm_matmul_code;

#endif
