/* The DSP's kernel table and limits. Both sides compile this: the host to plan, the DSP to check
 * what the host chose and to run it. Freestanding. */
#ifndef QM_BACKEND_HEXAGON_TABLE_H
#define QM_BACKEND_HEXAGON_TABLE_H

#include "plan/table.h"
#include "stage/matmul_code.h"
#include "stage/vector_code.h"

enum {
    QM_HVX_BYTES = 128,
    QM_HVX_LANES = 32,
    QM_HVX_CHUNK = 256, /* elements whose products are summed in one fixed point */
    QM_DSP_L2_BYTES = 1 << 20,
    QM_HVX_FORMATS = 25, /* all the quantized types */
    QM_HMX_FORMATS = 7,
    QM_DSP_ENTRIES = QM_HMX_FORMATS + 2 * (QM_HVX_FORMATS + 1) + QM_OP_KINDS - 2,
};

/* With HMX, each worker has room in VTCM for the tiles of this many tokens and chunks. */
enum { QM_HMX_TOKENS = 128, QM_HMX_CHUNKS = 4, QM_HMX_ROOM_BYTES = 354 << 10 };

/* One token's activations for one chunk, on HMX: halves times a power of two. */
typedef struct qm_hmx_chunk {
    uint16_t halves[QM_HVX_CHUNK];
    int32_t exponent;
} qm_hmx_chunk;

/* What a kernel needs for the activations of one group of weights. */
typedef struct qm_hvx_group {
    /* The activations' sum times minus the codes' bias, or with mins, the sum itself. */
    _Alignas(8) int32_t start;
    uint32_t scale; /* a Q15 mantissa, above a shift down from the chunk's exponent */
} qm_hvx_group;

/* One token's activations for one chunk. */
typedef struct qm_hvx_chunk {
    union {
        int8_t codes[QM_HVX_CHUNK];
        uint64_t octets[QM_HVX_CHUNK / 8];
    };
    qm_hvx_group groups[16];
    union {
        int16_t sums[16]; /* of groups 0, 2, 1, 3, 4, 6 and so on, for a format with mins */
        uint32_t sum_pairs[8];
    };
    int32_t exponent;
} qm_hvx_chunk;

/* The elements whose products are summed exactly, before any scale. */
static inline size_t qm_hvx_group_size(const qm_format *format) {
    return qm_min(32, qm_format_group_size(format));
}

/* HVX multiplies unsigned codes, so levels that are signed bytes are raised by 128. */
static inline uint32_t qm_hvx_code_bias(const qm_format *format) {
    return format->codebook != NULL || format->codes.low.width == 8 ? 128 : format->codes.bias;
}

typedef struct qm_dsp_table {
    qm_matmul_code hmx_matmuls[QM_HMX_FORMATS];
    qm_matmul_code matmuls[QM_HVX_FORMATS]; /* the DSP adds their functions */
    qm_kernel entries[QM_DSP_ENTRIES];      /* in the order of a qm_table */
} qm_dsp_table;

/* The host passes no `vectors`. */
void qm_dsp_table_fill(qm_dsp_table *table, const qm_vector_code *vectors, bool uses_hmx);

/* Fails for a team or a size of VTCM that the DSP cannot work with. */
qm_status qm_dsp_limits(uint32_t workers, size_t vtcm_bytes, qm_limits *limits);

#endif
