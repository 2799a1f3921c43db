#include "model/text/word.h"

#include "base/common.h"
#include "model/grow.h"

#include <stdlib.h>

enum { NONE = -1 };

/* A merge that was possible when it was queued. Symbols only grow to the right, so it is still
 * possible exactly if the symbol after `left` still ends at `end`. */
typedef struct qm_pair {
    float cost;
    int32_t left;
    int32_t end;
    int32_t token;
} qm_pair;

qm_status qm_word_begin(qm_word *word, size_t bytes) {
    if (bytes > INT32_MAX) {
        return QM_FAIL(QM_ERR_LIMIT, "the text has a word of over 2 GiB");
    }
    qm_symbol *symbols = qm_grow(word->symbols, &word->capacity, bytes, sizeof *symbols);
    if (symbols == NULL) {
        return qm_out_of_memory();
    }
    word->symbols = symbols;
    word->count = 0;
    return QM_OK;
}

void qm_word_release(qm_word *word) {
    free(word->symbols);
    free(word->heap);
}

static bool comes_before(const qm_pair *a, const qm_pair *b) {
    return a->cost < b->cost || (a->cost == b->cost && a->left < b->left);
}

static void push(qm_word *word, qm_pair pair) {
    size_t at = word->heap_count++;
    while (at > 0 && comes_before(&pair, &word->heap[(at - 1) / 2])) {
        word->heap[at] = word->heap[(at - 1) / 2];
        at = (at - 1) / 2;
    }
    word->heap[at] = pair;
}

static qm_pair pop(qm_word *word) {
    qm_pair *heap = word->heap;
    const qm_pair first = heap[0];
    const qm_pair last = heap[--word->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < word->heap_count; child = 2 * at + 1) {
        if (child + 1 < word->heap_count && comes_before(&heap[child + 1], &heap[child])) {
            child++;
        }
        if (!comes_before(&heap[child], &last)) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return first;
}

/* Queues the merge of a symbol with the next, if there is one. */
static void offer(qm_word *word, int32_t left, qm_merge_rule rule, const void *rules) {
    if (left == NONE || word->symbols[left].next == NONE) {
        return;
    }
    const qm_symbol *right = &word->symbols[word->symbols[left].next];
    qm_pair pair = {.left = left, .end = right->end};
    pair.token = rule(rules, &word->symbols[left], right, &pair.cost);
    if (pair.token != QM_NO_TOKEN) {
        push(word, pair);
    }
}

qm_status qm_word_merge(qm_word *word, qm_merge_rule rule, const void *rules) {
    if (word->count < 2) {
        return QM_OK;
    }
    /* The heap starts with fewer pairs than symbols. There are also fewer merges than symbols, and
     * each takes one pair and queues at most two. */
    qm_pair *heap = qm_grow(word->heap, &word->heap_capacity, 2 * word->count, sizeof *heap);
    if (heap == NULL) {
        return qm_out_of_memory();
    }
    word->heap = heap;

    qm_symbol *symbols = word->symbols;
    symbols[word->count - 1].next = NONE;
    for (size_t i = 0; i < word->count; i++) {
        offer(word, (int32_t)i, rule, rules);
    }
    while (word->heap_count > 0) {
        const qm_pair pair = pop(word);
        qm_symbol *left = &symbols[pair.left];
        if (left->next == NONE || symbols[left->next].end != pair.end) {
            continue;
        }
        qm_symbol *right = &symbols[left->next];
        left->token = pair.token;
        left->end = pair.end;
        left->next = right->next;
        if (right->next != NONE) {
            symbols[right->next].previous = pair.left;
        }
        right->next = NONE; /* so that queued pairs that begin with it are skipped */
        offer(word, left->previous, rule, rules);
        offer(word, pair.left, rule, rules);
    }

    word->count = 0;
    for (int32_t at = 0; at != NONE; at = symbols[at].next) {
        symbols[word->count++] = symbols[at];
    }
    return QM_OK;
}
