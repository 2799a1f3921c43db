/* The merge loop that byte-level BPE and SentencePiece share. A word starts as a sequence of
 * symbols. The pair of neighbours with the lowest cost merges, the leftmost if costs are equal,
 * until no pair can merge. It takes O(n log n) time. */
#ifndef QM_MODEL_TEXT_WORD_H
#define QM_MODEL_TEXT_WORD_H

#include <qmill/text.h>

typedef struct qm_symbol {
    int32_t token; /* or QM_NO_TOKEN */
    int32_t start; /* the bytes of the word that it stands for */
    int32_t end;
    int32_t previous; /* indices of its neighbours while merging, or -1 */
    int32_t next;
} qm_symbol;

/* Returns the token that two neighbours merge into and sets its cost, or returns QM_NO_TOKEN. */
typedef int32_t (*qm_merge_rule)(const void *rules, const qm_symbol *left, const qm_symbol *right,
                                 float *cost);

/* Start from a zeroed struct, and reuse it from word to word. */
typedef struct qm_word {
    qm_symbol *symbols;
    size_t count;
    size_t capacity;
    struct qm_pair *heap;
    size_t heap_count;
    size_t heap_capacity;
} qm_word;

/* Empties the word, and makes room for a symbol for each of its bytes. */
qm_status qm_word_begin(qm_word *word, size_t bytes);

static inline void qm_word_add(qm_word *word, int32_t token, size_t start, size_t end) {
    const int32_t index = (int32_t)word->count++;
    word->symbols[index] = (qm_symbol){token, (int32_t)start, (int32_t)end, index - 1, index + 1};
}

/* Merges as far as the rule allows. The resulting symbols are the first `count`, in order. */
qm_status qm_word_merge(qm_word *word, qm_merge_rule rule, const void *rules);

void qm_word_release(qm_word *word);

#endif
