/* The float kernels of one instruction set. Rows have any length and need no alignment. */
#ifndef QM_STAGE_VECTOR_CODE_H
#define QM_STAGE_VECTOR_CODE_H

#include "op/op.h"

enum {
    QM_MOST_LANES = 16,
    QM_ROPE_PAIRS = 64,       /* that `angles` and `rotate` take at a time */
    QM_ATTENTION_CHUNK = 256, /* positions; part of the order of attention's sums */
    QM_ATTENTION_QUERIES = 4, /* in a register tile */
};

/* One query's softmax over some positions, not yet divided by its total. Scores are in base 2. */
typedef struct qm_partial {
    float greatest;
    float total;
    _Alignas(QM_CACHE_LINE) float values[]; /* the head size, rounded up to 2 * QM_MOST_LANES */
} qm_partial;

/* Queries that share a KV head, against one chunk of its positions. */
typedef struct qm_attention_call {
    size_t head_size;
    size_t query_count;
    const float *queries;    /* scaled, and padded with zeros like a partial's values */
    size_t query_stride;     /* floats */
    const uint32_t *visible; /* how many of the chunk's positions each query sees; can be 0 */

    const uint8_t *keys; /* F16 rows */
    size_t key_stride;
    const uint8_t *values;
    size_t value_stride;

    /* For prefetching: the whole chunk that this worker takes next, or NULL; and whether the call
     * before had these keys as its next. */
    const uint8_t *next_keys;
    bool keys_fetched;

    float *scores;     /* room for QM_ATTENTION_CHUNK for each query */
    uint8_t *partials; /* the result, one for each query */
    size_t partial_stride;
} qm_attention_call;

typedef struct qm_angles {
    float cosines[QM_ROPE_PAIRS];
    float sines[QM_ROPE_PAIRS];
} qm_angles;

typedef struct qm_vector_code {
    void (*rms_norm)(const float *x, const float *gain, float epsilon, size_t count, float *out);
    void (*swiglu)(const float *gate, const float *up, size_t count, float *out);
    void (*add)(const float *a, const float *b, size_t count, float *out);
    void (*add_scaled)(const float *x, float scale, size_t count, float *sums);
    void (*to_halves)(const float *x, size_t count, uint8_t *halves);
    float (*exp)(float x); /* of x <= 0 */

    /* The cosine and sine of position * frequency, times `scale`. */
    void (*angles)(const float *frequencies, size_t pairs, float position, float scale,
                   qm_angles *angles);
    /* Pair i is x[i] and x[i + gap], or with a gap of 0, x[2i] and x[2i + 1]. */
    void (*rotate)(const float *x, const qm_angles *angles, size_t pairs, size_t gap, float *out);

    void (*attend)(const qm_attention_call *call);
    void (*merge)(qm_partial *running, const qm_partial *next, size_t head_size);
} qm_vector_code;

#endif
