/* Finding a vocabulary's special tokens in text. */
#include "base/common.h"
#include "base/text.h"
#include "model/text/vocab.h"

#include <stdlib.h>
#include <string.h>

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

/* The bytes of the white space character that ends the text, or 0. None has more than three. */
static size_t last_space_length(qm_string text) {
    for (size_t bytes = 1; bytes <= qm_min(3, text.length); bytes++) {
        if (space_length(text.data + text.length - bytes, bytes) == bytes) {
            return bytes;
        }
    }
    return 0;
}

static qm_string without_last_spaces(qm_string text) {
    for (size_t bytes = 0; (bytes = last_space_length(text)) > 0;) {
        text.length -= bytes;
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
