#include "model/text/vocab.h"

#include "base/common.h"
#include "base/random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The hash is never 0, which marks an empty slot. */
static uint32_t hash_spelling(const qm_vocab *vocab, const char *spelling, size_t length) {
    uint64_t hash = qm_random_mix(vocab->hash_key + length);
    for (size_t start = 0; start < length; start += sizeof hash) {
        uint64_t word = 0;
        for (size_t i = start; i < qm_min(length, start + sizeof hash); i++) {
            word = word << 8 | (uint8_t)spelling[i];
        }
        hash = qm_random_mix(hash ^ word);
    }
    return (uint32_t)hash | 0x80000000U;
}

/* The key only has to be unknown to whoever wrote the file, so the clock and an address will do. */
static uint64_t fresh_hash_key(const qm_vocab *vocab) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return qm_random_mix(((uint64_t)now.tv_sec << 30) ^ (uint64_t)now.tv_nsec) ^ (uintptr_t)vocab;
}

/* The slot that holds the spelling, or the empty one where it belongs. */
static qm_vocab_slot *find_slot(const qm_vocab *vocab, const char *spelling, size_t length,
                                uint32_t hash) {
    for (size_t at = hash;; at++) {
        qm_vocab_slot *slot = &vocab->slots[at & vocab->slot_mask];
        if (slot->hash == 0) {
            return slot;
        }
        if (slot->hash == hash) {
            const qm_string held = vocab->spellings[slot->token];
            if (held.length == length && memcmp(held.data, spelling, length) == 0) {
                return slot;
            }
        }
    }
}

static int32_t token_in(const qm_vocab_slot *slot) {
    return slot->hash != 0 ? slot->token : QM_NO_TOKEN;
}

int32_t qm_vocab_find(const qm_vocab *vocab, const char *spelling, size_t length) {
    return token_in(find_slot(vocab, spelling, length, hash_spelling(vocab, spelling, length)));
}

int32_t qm_vocab_find_normal(const qm_vocab *vocab, const char *spelling, size_t length) {
    const int32_t token = qm_vocab_find(vocab, spelling, length);
    return token != QM_NO_TOKEN && vocab->kinds[token] == QM_TOKEN_NORMAL ? token : QM_NO_TOKEN;
}

void qm_vocab_find_each(const qm_vocab *vocab, const qm_string *spellings, size_t count,
                        int32_t *tokens) {
    uint32_t hashes[QM_MAX_LOOKUPS];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_spelling(vocab, spellings[i].data, spellings[i].length);
        __builtin_prefetch(&vocab->slots[hashes[i] & vocab->slot_mask]);
    }
    for (size_t i = 0; i < count; i++) {
        const qm_vocab_slot *first = &vocab->slots[hashes[i] & vocab->slot_mask];
        __builtin_prefetch(vocab->spellings[first->token].data);
    }
    for (size_t i = 0; i < count; i++) {
        tokens[i] = token_in(find_slot(vocab, spellings[i].data, spellings[i].length, hashes[i]));
    }
}

qm_status qm_vocab_read_strings(const qm_gguf *file, const char *key, size_t limit,
                                const qm_string **strings, size_t *count) {
    const qm_gguf_entry *entry = qm_gguf_find_entry(file, key);
    if (entry == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the model has no metadata '%s'", key);
    }
    if (!entry->is_array || (entry->type != QM_GGUF_STRING && entry->count > 0)) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is not an array of strings", key);
    }
    if (entry->count > limit) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' has %zu strings; the limit is %zu", key,
                       entry->count, limit);
    }
    *strings = entry->values;
    *count = entry->count;
    return QM_OK;
}

qm_status qm_vocab_find_column(const qm_vocab *vocab, const qm_gguf *file, const char *key,
                               const qm_gguf_entry **column) {
    *column = qm_gguf_find_entry(file, key);
    if (*column != NULL && (*column)->count < vocab->count) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' has %zu values for %zu tokens", key,
                       (*column)->count, vocab->count);
    }
    return QM_OK;
}

static qm_status read_kinds(const qm_gguf *file, qm_vocab *vocab) {
    const qm_gguf_entry *kinds = NULL;
    QM_TRY(qm_vocab_find_column(vocab, file, "tokenizer.ggml.token_type", &kinds));
    for (size_t token = 0; token < vocab->count; token++) {
        int64_t kind = QM_TOKEN_NORMAL;
        if (kinds != NULL) {
            QM_TRY(qm_gguf_entry_int(kinds, token, &kind));
        }
        if (kind < 0 || kind > QM_TOKEN_BYTE) {
            return QM_FAIL(QM_ERR_DATA, "token %zu has the unknown token_type %" PRId64, token,
                           kind);
        }
        const bool is_blank = kind == 0 || vocab->spellings[token].length == 0;
        vocab->kinds[token] = is_blank ? QM_TOKEN_UNUSED : (uint8_t)kind;
    }
    return QM_OK;
}

static qm_status check_lengths(const qm_vocab *vocab) {
    for (size_t token = 0; token < vocab->count; token++) {
        if (vocab->spellings[token].length > QM_MOST_TOKEN_BYTES) {
            return QM_FAIL(QM_ERR_DATA, "token %zu is %zu bytes long; the limit is %d", token,
                           vocab->spellings[token].length, QM_MOST_TOKEN_BYTES);
        }
    }
    return QM_OK;
}

static void index_spellings(qm_vocab *vocab) {
    for (size_t token = 0; token < vocab->count; token++) {
        const qm_string spelling = vocab->spellings[token];
        const uint32_t hash = hash_spelling(vocab, spelling.data, spelling.length);
        qm_vocab_slot *slot = find_slot(vocab, spelling.data, spelling.length, hash);
        if (slot->hash == 0 || vocab->kinds[slot->token] != QM_TOKEN_NORMAL) {
            *slot = (qm_vocab_slot){hash, (int32_t)token};
        }
    }
}

void qm_vocab_make_control(qm_vocab *vocab, int32_t token, uint8_t roles) {
    if (token == QM_NO_TOKEN) {
        return;
    }
    const qm_string spelling = vocab->spellings[token];
    vocab->roles[token] |= roles;
    if (vocab->kinds[token] == QM_TOKEN_NORMAL && spelling.length > 2 &&
        (spelling.data[0] == '<' || spelling.data[0] == '[')) {
        vocab->kinds[token] = QM_TOKEN_CONTROL;
    }
}

qm_status qm_vocab_load(const qm_gguf *file, qm_vocab *vocab) {
    QM_TRY(qm_vocab_read_strings(file, "tokenizer.ggml.tokens", QM_MAX_TOKENS, &vocab->spellings,
                                 &vocab->count));
    if (vocab->count == 0) {
        return QM_FAIL(QM_ERR_DATA, "metadata 'tokenizer.ggml.tokens' is empty");
    }
    QM_TRY(check_lengths(vocab));
    vocab->hash_key = fresh_hash_key(vocab);
    vocab->slot_mask = qm_table_size(vocab->count) - 1;
    vocab->slots = calloc(vocab->slot_mask + 1, sizeof *vocab->slots);
    vocab->kinds = calloc(vocab->count, sizeof *vocab->kinds);
    vocab->roles = calloc(vocab->count, sizeof *vocab->roles);
    if (vocab->slots == NULL || vocab->kinds == NULL || vocab->roles == NULL) {
        return qm_out_of_memory();
    }
    QM_TRY(read_kinds(file, vocab));
    index_spellings(vocab);
    return qm_vocab_find_roles(file, vocab);
}

void qm_vocab_release(qm_vocab *vocab) {
    free(vocab->slots);
    free(vocab->kinds);
    free(vocab->roles);
    free(vocab->specials);
}
