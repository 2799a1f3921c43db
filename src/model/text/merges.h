/* A ranked list of the pairs of tokens that merge. */
#ifndef QM_MODEL_TEXT_MERGES_H
#define QM_MODEL_TEXT_MERGES_H

#include "model/text/vocab.h"
#include "model/text/word.h"

typedef struct qm_merges {
    struct qm_merge *slots; /* a hash table; free it, even after a failure */
    size_t mask;
    uint64_t hash_key;
} qm_merges;

qm_status qm_merges_read(qm_merges *merges, const qm_gguf *file, const qm_vocab *vocab);

/* A qm_merge_rule, whose rules are a qm_merges. */
int32_t qm_merge_by_rank(const void *rules, const qm_symbol *left, const qm_symbol *right,
                         float *cost);

#endif
