#include "model/text/merges.h"

#include "base/common.h"
#include "base/random.h"
#include "model/metadata.h"

#include <stdlib.h>
#include <string.h>

/* The tokens that a merge names. */
enum { LEFT, RIGHT, JOINED, PARTS };
enum { MERGE_BATCH = QM_MAX_LOOKUPS / PARTS };

typedef struct qm_merge {
    int32_t left;
    int32_t right;
    int32_t token;
    uint32_t rank; /* from 1; 0 in an empty slot */
} merge;

static size_t first_slot(const qm_merges *self, int32_t left, int32_t right) {
    const uint64_t pair = (uint64_t)left * QM_MAX_TOKENS + (uint64_t)right;
    return (size_t)qm_random_mix(pair ^ self->hash_key) & self->mask;
}

/* The slot that holds the pair, or the empty one where it belongs. */
static merge *find_merge(const qm_merges *self, int32_t left, int32_t right) {
    for (size_t at = first_slot(self, left, right);; at++) {
        merge *slot = &self->slots[at & self->mask];
        if (slot->rank == 0 || (slot->left == left && slot->right == right)) {
            return slot;
        }
    }
}

/* Cuts "LEFT RIGHT" into its two parts, and writes "LEFTRIGHT" to `joined`. False if it is
 * malformed. */
static bool split_merge(qm_string text, char *joined, qm_string *parts) {
    if (text.length < 3 || text.length - 1 > QM_MOST_TOKEN_BYTES) {
        return false;
    }
    const char *space = memchr(text.data + 1, ' ', text.length - 2);
    if (space == NULL) {
        return false;
    }
    parts[LEFT] = (qm_string){text.data, (size_t)(space - text.data)};
    parts[RIGHT] = (qm_string){space + 1, text.length - parts[LEFT].length - 1};
    parts[JOINED] = (qm_string){joined, text.length - 1};
    memcpy(joined, text.data, parts[LEFT].length);
    memcpy(joined + parts[LEFT].length, space + 1, parts[RIGHT].length);
    return true;
}

static qm_status bad_merge(const qm_string *texts, size_t index) {
    return QM_FAIL(QM_ERR_DATA,
                   "the tokenizer's merge %zu, '%.*s', is not two tokens that make a third", index,
                   qm_string_shown(texts[index]), texts[index].data);
}

/* Adds up to MERGE_BATCH merges. One at a time, a large vocabulary would load at half the speed,
 * waiting for one cache miss after another. */
static qm_status add_merges(qm_merges *self, const qm_vocab *vocab, const qm_string *texts,
                            size_t first, size_t count) {
    char joined[MERGE_BATCH * QM_MOST_TOKEN_BYTES];
    qm_string spellings[MERGE_BATCH * PARTS];
    int32_t tokens[MERGE_BATCH * PARTS];
    for (size_t i = 0, used = 0; i < count; i++) {
        if (!split_merge(texts[first + i], joined + used, &spellings[i * PARTS])) {
            return bad_merge(texts, first + i);
        }
        used += spellings[i * PARTS + JOINED].length;
    }
    qm_vocab_find_each(vocab, spellings, count * PARTS, tokens);
    for (size_t i = 0; i < count; i++) {
        const int32_t *part = &tokens[i * PARTS];
        if (part[LEFT] == QM_NO_TOKEN || part[RIGHT] == QM_NO_TOKEN ||
            part[JOINED] == QM_NO_TOKEN) {
            return bad_merge(texts, first + i);
        }
        __builtin_prefetch(&self->slots[first_slot(self, part[LEFT], part[RIGHT])]);
    }
    for (size_t i = 0; i < count; i++) {
        const int32_t *part = &tokens[i * PARTS];
        merge *slot = find_merge(self, part[LEFT], part[RIGHT]);
        if (slot->rank == 0 && vocab->kinds[part[JOINED]] == QM_TOKEN_NORMAL) {
            *slot = (merge){part[LEFT], part[RIGHT], part[JOINED], (uint32_t)(first + i + 1)};
        }
    }
    return QM_OK;
}

qm_status qm_merges_read(qm_merges *merges, const qm_gguf *file, const qm_vocab *vocab) {
    const qm_string *texts = NULL;
    size_t count = 0;
    QM_TRY(qm_vocab_read_strings(file, "tokenizer.ggml.merges", QM_MAX_MERGES, &texts, &count));
    merges->hash_key = vocab->hash_key;
    merges->mask = qm_table_size(count) - 1;
    merges->slots = calloc(merges->mask + 1, sizeof *merges->slots);
    if (merges->slots == NULL) {
        return qm_out_of_memory();
    }
    for (size_t first = 0; first < count; first += MERGE_BATCH) {
        QM_TRY(add_merges(merges, vocab, texts, first, qm_min(MERGE_BATCH, count - first)));
    }
    return QM_OK;
}

int32_t qm_merge_by_rank(const void *rules, const qm_symbol *left, const qm_symbol *right,
                         float *cost) {
    _Static_assert(QM_MAX_MERGES <= 1 << 24, "a float holds every rank");
    const merge *slot = find_merge(rules, left->token, right->token);
    *cost = (float)slot->rank;
    return slot->rank != 0 ? slot->token : QM_NO_TOKEN;
}
