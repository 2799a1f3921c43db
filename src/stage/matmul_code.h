/* What a format's matmul kernels offer the schedules, on one instruction set.
 *
 * Kernels read panels of packed rows (op/packing.h) and add to float sums, block by block in rising
 * order. `gemv` and `gemm` round alike, so neither the choice between them nor a cut along the row
 * changes a bit of the result. */
#ifndef QM_STAGE_MATMUL_CODE_H
#define QM_STAGE_MATMUL_CODE_H

#include "op/activations.h"
#include "op/packing.h"

enum { QM_GEMV_NR = 4, QM_TMM_CONFIG_BYTES = 64 };

typedef struct qm_kernel_call {
    const uint8_t *weights;
    size_t panel_stride; /* bytes from one of the call's panels to the next */
    size_t panels;
    size_t blocks;

    /* Each token's activations. The list is padded to an even length, and so are the sums. */
    const uint8_t *const *x;
    size_t x_offset;
    size_t x_stride; /* from each token's to the next one's, if that is constant; otherwise 0 */
    size_t tokens;

    float *sums; /* aligned to a vector */
    size_t sums_per_token;
    size_t sums_per_panel;

    /* For each panel i, the kernel prefetches as many bytes as it reads, from
     * `ahead + i * ahead_stride` on. The addresses need not be valid. */
    uintptr_t ahead;
    size_t ahead_stride;
} qm_kernel_call;

/* The distance between packed blocks that DMA has brought into scratch: each is padded so that its
 * words are aligned vectors. In a call on such weights, `blocks` counts the format's blocks, not
 * those of the qm_matmul_code. */
static inline size_t qm_arrival_stride(size_t block_bytes, size_t lanes) {
    return qm_round_up(block_bytes, 4) * lanes;
}

typedef struct qm_gemm_code {
    uint32_t panels;               /* in a call: MR is `panels * lanes` */
    uint32_t nr;                   /* tokens in the micro-kernel */
    uint32_t least_tokens;         /* with fewer, GEMV is faster */
    uint32_t unpacked_block_bytes; /* of scratch, for each block of a call */
    uint32_t l1_quarters;          /* that scratch is best this many quarters of L1 */

    /* Widens the panels to a byte or a float for each weight, and multiplies them by any number of
     * tokens. */
    void (*run)(const qm_kernel_call *call, uint8_t *unpacked);

    /* Optional: `run` changes the thread's configuration of AMX, which the program may rely on. */
    void (*save_config)(uint8_t *saved);
    void (*restore_config)(const uint8_t *saved);
} qm_gemm_code;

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

    /* Multiplies at most QM_GEMV_PANELS panels by any number of tokens. The DMA schedule needs only
     * this and `quantize`, and passes one panel: see qm_arrival_stride(). */
    void (*gemv)(const qm_kernel_call *call);
    size_t (*gemv_lead)(size_t tokens); /* how many blocks ahead it should prefetch */

    /* Multiplies `lanes` plain rows of whole blocks, `panel_stride` apart, by one token. */
    void (*gemv_plain)(const qm_kernel_call *call);

    qm_gemm_code gemm;
} qm_matmul_code;

/* MR: the rows in one call of GEMM. */
static inline size_t qm_gemm_rows(const qm_matmul_code *code) {
    return (size_t)code->lanes * code->gemm.panels;
}

#endif
