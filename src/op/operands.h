/* The names by which kernels find an op's inputs, and the constants that all kernels of an op
 * share. The GPUs' kernels compile this file too. */
#ifndef QM_OP_OPERANDS_H
#define QM_OP_OPERANDS_H

/* Every op's kernel is chosen by the type and the layout of this input. */
enum { QM_FIRST_INPUT = 0 };

/* QM_OP_MATMUL has no ids. */
enum { QM_MATMUL_WEIGHTS, QM_MATMUL_X, QM_MATMUL_IDS };
enum { QM_GET_ROWS_TABLE, QM_GET_ROWS_IDS };
enum { QM_SET_ROWS_X, QM_SET_ROWS_SLOTS };
enum { QM_NORM_X, QM_NORM_GAIN };
enum { QM_ROPE_X, QM_ROPE_POSITIONS, QM_ROPE_FREQUENCIES };
enum {
    QM_ATTENTION_Q,
    QM_ATTENTION_KEYS,
    QM_ATTENTION_VALUES,
    QM_ATTENTION_POSITIONS,
    QM_ATTENTION_SINKS,
    QM_ATTENTION_PAGES,
};
enum { QM_GATE_X, QM_GATE_Y }; /* also of QM_OP_SWIGLU */
enum { QM_ADD_A, QM_ADD_B, QM_ADD_IDS };
enum { QM_ROUTE_LOGITS };
enum { QM_MIX_X, QM_MIX_LOGITS, QM_MIX_IDS };
enum { QM_COPY_X };
enum { QM_CONVOLVE_X, QM_CONVOLVE_TAPS, QM_CONVOLVE_STATE, QM_CONVOLVE_SLOTS };
enum {
    QM_DELTA_QUERIES,
    QM_DELTA_KEYS,
    QM_DELTA_VALUES,
    QM_DELTA_GATES,
    QM_DELTA_STATE,
    QM_DELTA_SLOTS,
};

/* GELU is x * sigmoid(linear * x + cubic * x^3). */
#define QM_GELU_LINEAR 1.59576912F
#define QM_GELU_CUBIC 0.0713548163F
#define QM_GPT_OSS_SLOPE 1.702F
#define QM_GPT_OSS_LIMIT 7.0F

/* The rows of attention's positions. */
enum { QM_QUERY_LAST, QM_QUERY_FIRST, QM_QUERY_SEQUENCE, QM_QUERY_ROWS };

/* A block of a Q8_0 cache, as the kernels that store and read it see it: an F16 scale, and then
 * signed bytes. */
enum { QM_Q8_0_SIZE = 32, QM_Q8_0_CODES_AT = 2, QM_Q8_0_BYTES = QM_Q8_0_CODES_AT + QM_Q8_0_SIZE };

/* What an index that is checked at run time counts. */
typedef enum qm_index_kind {
    QM_INDEX_ROW,
    QM_INDEX_EXPERT,
    QM_INDEX_POSITION,
    QM_INDEX_FIRST_POSITION,
    QM_INDEX_SEQUENCE,
    QM_INDEX_PAGE,
    QM_INDEX_SLOT,
    QM_INDEX_KINDS,
} qm_index_kind;

#endif
