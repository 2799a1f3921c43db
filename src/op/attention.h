/* How attention's operands say what each query sees, and where that lies. */
#ifndef QM_OP_ATTENTION_H
#define QM_OP_ATTENTION_H

#include "op/case.h"

/* A token sees the positions from `first` up to `end` of its sequence. */
typedef struct qm_visible {
    size_t first;
    size_t end;
    size_t sequence;
} qm_visible;

static inline int32_t qm_query_number(const qm_bound_op *op, size_t row, size_t token) {
    const qm_operand *positions = &op->desc->in[QM_ATTENTION_POSITIONS];
    const uint8_t *numbers = op->in[QM_ATTENTION_POSITIONS] + row * positions->stride[1];
    return row < positions->shape[1] ? ((const int32_t *)numbers)[token] : 0;
}

static inline qm_visible qm_visible_to(const qm_bound_op *op, size_t token) {
    return (qm_visible){
        .first = (size_t)qm_query_number(op, QM_QUERY_FIRST, token),
        .end = (size_t)qm_query_number(op, QM_QUERY_LAST, token) + 1,
        .sequence = (size_t)qm_query_number(op, QM_QUERY_SEQUENCE, token),
    };
}

/* Takes the tokens from *token on that are of one sequence, up to `end` at most. Returns the range
 * that covers what they see, and leaves *token just past them. */
static inline qm_visible qm_visible_to_run(const qm_bound_op *op, size_t *token, size_t end) {
    qm_visible all = qm_visible_to(op, (*token)++);
    for (; *token < end; ++*token) {
        const qm_visible next = qm_visible_to(op, *token);
        if (next.sequence != all.sequence) {
            break;
        }
        all.first = qm_min(all.first, next.first);
        all.end = qm_max(all.end, next.end);
    }
    return all;
}

/* The positions that a sequence can have. */
static inline size_t qm_attention_capacity(const qm_op_desc *op) {
    const qm_operand *pages = &op->in[QM_ATTENTION_PAGES];
    return (pages->present ? pages->shape[0] : 1) * op->in[QM_ATTENTION_KEYS].shape[1];
}

/* Whether each position has a page of its own, so that it may lie anywhere. */
static inline bool qm_has_single_slots(const qm_op_desc *op) {
    return op->in[QM_ATTENTION_PAGES].present && op->in[QM_ATTENTION_KEYS].shape[1] == 1;
}

static inline size_t qm_attention_sequences(const qm_op_desc *op) {
    return op->in[QM_ATTENTION_PAGES].present ? op->in[QM_ATTENTION_PAGES].shape[1] : 1;
}

static inline const int32_t *qm_pages_of(const qm_bound_op *op, size_t sequence) {
    const size_t row = sequence * op->desc->in[QM_ATTENTION_PAGES].stride[1];
    return (const int32_t *)(op->in[QM_ATTENTION_PAGES] + row);
}

/* A position's row in the keys or in the values. */
static inline const uint8_t *qm_cached_row(const qm_bound_op *op, size_t cache, size_t sequence,
                                           size_t position, size_t kv_head) {
    const qm_operand *rows = &op->desc->in[cache];
    if (!op->desc->in[QM_ATTENTION_PAGES].present) {
        return op->in[cache] + qm_operand_at(rows, position, kv_head, 0);
    }
    if (qm_has_single_slots(op->desc)) {
        return op->in[cache] +
               qm_operand_at(rows, 0, kv_head, (size_t)qm_pages_of(op, sequence)[position]);
    }
    const size_t page = (size_t)qm_pages_of(op, sequence)[position / QM_PAGE_SIZE];
    return op->in[cache] + qm_operand_at(rows, position % QM_PAGE_SIZE, kv_head, page);
}

/* The shape of a test case. Fields that are zero ask for none of that feature. */
typedef struct qm_attention_shape {
    size_t key_size;
    size_t heads;
    size_t kv_heads;
    size_t tokens;
    size_t depth;      /* the last position of the longest sequence, plus one */
    size_t value_size; /* if it differs */
    size_t spare_slots;
    size_t window;
    size_t sequences;     /* with these, the cache is paged */
    const qm_type *types; /* of the keys and of the values, if they are not F16 */
    bool single_slots;
    bool sinks;
    float soft_cap;
} qm_attention_shape;

/* In check/attention_case.c, which only the host has. The cache holds NaN wherever no query may
 * look. */
qm_case qm_attention_case(qm_attention_shape shape);
size_t qm_attention_cases(qm_case_size size, qm_case *cases);

#endif
