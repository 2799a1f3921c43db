/* The float kernels of one instruction set. Rows have any length and need no alignment. */
#ifndef QM_STAGE_VECTOR_CODE_H
#define QM_STAGE_VECTOR_CODE_H

#include "op/op.h"

#define QM_LOG2_E 1.44269504F

enum {
    QM_MOST_LANES = 16,
    QM_ROPE_PAIRS = 64,                /* that `angles` and `rotate` take at a time */
    QM_ATTENTION_CHUNK = QM_PAGE_SIZE, /* positions; part of the order of attention's sums */
    QM_ATTENTION_QUERIES = 4,          /* in a register tile */
    QM_ATTENTION_MOST_QUERIES = 64,    /* in a call */
};

/* One query's softmax over some positions, not yet divided by its total. Scores are in base 2. */
typedef struct qm_partial {
    float greatest;
    float total;
    _Alignas(QM_CACHE_LINE) float values[]; /* the value size, rounded up to 2 * QM_MOST_LANES */
} qm_partial;

/* A query sees a chunk's positions from `first` up to `end`. Both are 0 if it sees none. */
typedef struct qm_chunk_range {
    uint16_t first;
    uint16_t end;
} qm_chunk_range;

/* The keys or the values of a chunk. */
typedef struct qm_cache_rows {
    const uint8_t *first;
    size_t stride;
    size_t size; /* elements in a row */
    qm_type type;
} qm_cache_rows;

/* Queries that share a KV head, against one chunk of its positions. */
typedef struct qm_attention_call {
    size_t query_count;
    const float *queries; /* scaled, and padded with zeros like a partial's values */
    size_t query_stride;  /* floats */
    const qm_chunk_range *ranges;
    float soft_cap; /* in base 2, as the scores are; 0 for none */

    qm_cache_rows keys;
    qm_cache_rows values;

    const uint8_t *next_keys; /* to prefetch: the whole chunk that the worker takes next, or NULL */
    bool keys_fetched;        /* the call before has prefetched this chunk's */

    float *scores;     /* room for QM_ATTENTION_CHUNK for each query */
    uint8_t *partials; /* the result, one for each query */
    size_t partial_stride;
} qm_attention_call;

typedef struct qm_angles {
    float cosines[QM_ROPE_PAIRS];
    float sines[QM_ROPE_PAIRS];
} qm_angles;

typedef struct qm_gate_call {
    qm_activation activation;
    float scale;
    float soft_cap;
    float every_y; /* used if `y` is NULL */
    const float *x;
    const float *y;
    size_t count;
    float *out;
} qm_gate_call;

/* Some columns of a recurrent state, before and after a token. The two may be the same memory.
 * Strides are in floats. */
typedef struct qm_state_part {
    const float *from;
    size_t from_stride;
    float *to;
    size_t to_stride;
    size_t rows;
    size_t columns;
} qm_state_part;

typedef struct qm_convolution_call {
    qm_state_part state;
    const float *x;
    const float *taps; /* one row more than the state */
    size_t tap_stride;
    float *out;
} qm_convolution_call;

typedef struct qm_delta_call {
    qm_state_part state;
    const float *query; /* these two have an element for each row, and the others for each column */
    const float *key;
    const float *value;
    float log_decay;
    float rate;
    float scale;
    float *out;
} qm_delta_call;

typedef struct qm_vector_code {
    void (*rms_norm)(const float *x, const float *gain, float epsilon, size_t count, float *out);
    void (*gate)(const qm_gate_call *call);
    void (*add)(const float *a, const float *b, size_t count, float *out);
    void (*add_scaled)(const float *x, float scale, size_t count, float *sums);
    void (*to_cache)(const float *x, size_t count, qm_type type, uint8_t *row);
    float (*exp)(float x); /* of x <= 0 */

    /* The cosine and sine of position * frequency, times `scale`. */
    void (*angles)(const float *frequencies, size_t pairs, float position, float scale,
                   qm_angles *angles);
    /* Pair i is x[i] and x[i + gap], or with a gap of 0, x[2i] and x[2i + 1]. */
    void (*rotate)(const float *x, const qm_angles *angles, size_t pairs, size_t gap, float *out);

    void (*attend)(const qm_attention_call *call);
    void (*merge)(qm_partial *running, const qm_partial *next, size_t value_size);

    void (*convolve)(const qm_convolution_call *call);
    void (*delta_rule)(const qm_delta_call *call);
} qm_vector_code;

#endif
