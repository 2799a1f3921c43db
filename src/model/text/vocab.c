#include "model/text/vocab.h"

#include "base/common.h"
#include "base/random.h"
#include "base/text.h"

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

static int compare_specials(const void *left, const void *right) {
    const qm_special *a = left;
    const qm_special *b = right;
    const size_t shared = qm_min(a->spelling.length, b->spelling.length);
    const int order = memcmp(a->spelling.data, b->spelling.data, shared);
    if (order != 0) {
        return order;
    }
    const int longer = (int)a->spelling.length - (int)b->spelling.length;
    return longer != 0 ? longer : a->token - b->token;
}

qm_status qm_vocab_list_specials(qm_vocab *vocab) {
    vocab->specials = malloc(vocab->count * sizeof *vocab->specials);
    if (vocab->specials == NULL) {
        return qm_out_of_memory();
    }
    for (size_t token = 0; token < vocab->count; token++) {
        const qm_string spelling = vocab->spellings[token];
        if (qm_vocab_is_special(vocab, (int32_t)token)) {
            vocab->specials[vocab->special_count++] = (qm_special){spelling, (int32_t)token};
            vocab->starts_special[(uint8_t)spelling.data[0]] = true;
        }
    }
    qsort(vocab->specials, vocab->special_count, sizeof *vocab->specials, compare_specials);
    return QM_OK;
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

static bool passes(const qm_vocab *vocab, const qm_special_filter *filter, const char *text,
                   const qm_special *found) {
    const bool is_user_defined = vocab->kinds[found->token] == QM_TOKEN_USER_DEFINED;
    if (filter->is_data != NULL &&
        memchr(filter->is_data + (text - filter->prompt), true, found->spelling.length) != NULL) {
        return is_user_defined && !filter->is_marker[found->token];
    }
    return filter->control || is_user_defined;
}

/* Binary search in a sorted range of special tokens whose first `depth` bytes are the same. Returns
 * the first whose next byte is at least `byte`. */
static const qm_special *first_from(const qm_special *first, const qm_special *end, size_t depth,
                                    int byte) {
    while (first < end) {
        const qm_special *middle = first + (end - first) / 2;
        if (middle->spelling.length > depth && (uint8_t)middle->spelling.data[depth] >= byte) {
            end = middle;
        } else {
            first = middle + 1;
        }
    }
    return first;
}

/* The longest special token that the text starts with. Each byte narrows the sorted list. */
static int32_t match_special(const qm_vocab *vocab, const qm_special_filter *filter,
                             const char *text, size_t length) {
    const qm_special *first = vocab->specials;
    const qm_special *end = first + vocab->special_count;
    int32_t longest = QM_NO_TOKEN;
    for (size_t depth = 0; depth < length && first < end; depth++) {
        first = first_from(first, end, depth, (uint8_t)text[depth]);
        end = first_from(first, end, depth, (uint8_t)text[depth] + 1);
        if (first < end && first->spelling.length == depth + 1 &&
            passes(vocab, filter, text, first)) {
            longest = first->token;
        }
    }
    return longest;
}

/* The bytes of the white space character that starts the text, or 0. */
static size_t space_length(const char *text, size_t length) {
    uint32_t code = 0;
    const size_t bytes = length > 0 ? qm_utf8_decode(text, length, &code) : 0;
    return qm_is_unicode_space(code) ? bytes : 0;
}

static qm_string without_first_spaces(qm_string text) {
    for (size_t bytes = 0; (bytes = space_length(text.data, text.length)) > 0;) {
        text = (qm_string){text.data + bytes, text.length - bytes};
    }
    return text;
}

static qm_string without_last_spaces(qm_string text) {
    for (size_t bytes = 1; bytes <= qm_min(3, text.length); bytes++) {
        if (space_length(text.data + text.length - bytes, bytes) == bytes) {
            text.length -= bytes;
            bytes = 0;
        }
    }
    return text;
}

bool qm_is_blank(qm_string text) {
    return without_first_spaces(text).length == 0;
}

int32_t qm_vocab_take_special(const qm_vocab *vocab, const qm_special_filter *filter,
                              qm_string *text, qm_string *plain) {
    *plain = *text;
    for (size_t at = 0; at < text->length; at++) {
        if (!vocab->starts_special[(uint8_t)text->data[at]]) {
            continue;
        }
        const int32_t token = match_special(vocab, filter, text->data + at, text->length - at);
        if (token != QM_NO_TOKEN) {
            const size_t taken = at + vocab->spellings[token].length;
            plain->length = at;
            *text = (qm_string){text->data + taken, text->length - taken};
            *plain = vocab->roles[token] & QM_STRIPS_LEFT ? without_last_spaces(*plain) : *plain;
            *text = vocab->roles[token] & QM_STRIPS_RIGHT ? without_first_spaces(*text) : *text;
            return token;
        }
    }
    text->length = 0;
    return QM_NO_TOKEN;
}
