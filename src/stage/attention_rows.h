/* Where attention's kernels find the keys and values of a chunk. They need evenly spaced rows, so a
 * chunk whose slots are scattered is first gathered into the worker's part of shared scratch. */
#ifndef QM_STAGE_ATTENTION_ROWS_H
#define QM_STAGE_ATTENTION_ROWS_H

#include "op/attention.h"
#include "stage/vector_code.h"

/* The room that one worker needs for that. */
size_t qm_gathering_bytes(const qm_op_desc *op);

typedef struct qm_chunk {
    size_t sequence;
    size_t kv_head;
    size_t start;        /* its first position */
    qm_chunk_range seen; /* covers what the queries see */
} qm_chunk;

/* Sets the call's keys and values. Returns false if they are a copy, in `room`. */
bool qm_find_chunk_rows(const qm_bound_op *op, qm_chunk chunk, uint8_t *room,
                        qm_attention_call *call);

/* Checks each token's positions, and the numbers of the pages that it sees. */
qm_status qm_check_visible(const qm_bound_op *op);

#endif
