/* Byte-level BPE, as in GPT-2. Tokens are spelled in an alphabet of 256 printable letters, one for
 * each byte, and a ranked list says which pairs of tokens merge. */
#include "base/common.h"
#include "base/random.h"
#include "base/utf8.h"
#include "model/metadata.h"
#include "model/text/splitter.h"
#include "model/text/tokenizer.h"
#include "model/text/word.h"

#include <stdlib.h>
#include <string.h>

/* A byte's letter is its Latin-1 character. The 68 bytes that have no printable one get the
 * characters from U+0100 up, in order. */
enum { LETTER_LIMIT = 256 + 68 };

/* The tokens that a merge names. */
enum { LEFT, RIGHT, JOINED, PARTS };
enum { MERGE_BATCH = QM_MAX_LOOKUPS / PARTS };

typedef struct merge {
    int32_t left;
    int32_t right;
    int32_t token;
    uint32_t rank; /* from 1; 0 in an empty slot */
} merge;

typedef struct bpe {
    uint16_t letter_of_byte[256];
    int16_t byte_of_letter[LETTER_LIMIT]; /* or -1 */
    int32_t token_of_byte[256];
    merge *merges; /* a hash table */
    size_t merge_mask;
    uint64_t hash_key;
    qm_splitter *splitter;
    bool whole_words;
} bpe;

/* Writes at most two bytes of UTF-8 for each byte of text, and returns how many. */
static size_t spell(const bpe *self, qm_string text, char *spelling) {
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        const unsigned letter = self->letter_of_byte[(uint8_t)text.data[i]];
        if (letter < 0x80) {
            spelling[length++] = (char)letter;
        } else {
            spelling[length++] = (char)(0xC0 | letter >> 6);
            spelling[length++] = (char)(0x80 | (letter & 0x3F));
        }
    }
    return length;
}

static void build_alphabet(bpe *self, const qm_vocab *vocab) {
    memset(self->byte_of_letter, -1, sizeof self->byte_of_letter);
    int next_letter = 256;
    for (int byte = 0; byte < 256; byte++) {
        const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        const int letter = prints ? byte : next_letter++;
        self->letter_of_byte[byte] = (uint16_t)letter;
        self->byte_of_letter[letter] = (int16_t)byte;

        const char text = (char)byte;
        char spelling[2];
        const size_t length = spell(self, (qm_string){&text, 1}, spelling);
        self->token_of_byte[byte] = qm_vocab_find(vocab, spelling, length);
    }
}

static size_t first_slot(const bpe *self, int32_t left, int32_t right) {
    const uint64_t pair = (uint64_t)left * QM_MAX_TOKENS + (uint64_t)right;
    return (size_t)qm_random_mix(pair ^ self->hash_key) & self->merge_mask;
}

/* The slot that holds the pair, or the empty one where it belongs. */
static merge *find_merge(const bpe *self, int32_t left, int32_t right) {
    for (size_t at = first_slot(self, left, right);; at++) {
        merge *slot = &self->merges[at & self->merge_mask];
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
static qm_status add_merges(bpe *self, const qm_vocab *vocab, const qm_string *texts, size_t first,
                            size_t count) {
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
        __builtin_prefetch(&self->merges[first_slot(self, part[LEFT], part[RIGHT])]);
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

static qm_status read_merges(bpe *self, const qm_gguf *file, const qm_vocab *vocab) {
    const qm_string *texts = NULL;
    size_t count = 0;
    QM_TRY(qm_vocab_read_strings(file, "tokenizer.ggml.merges", QM_MAX_MERGES, &texts, &count));
    self->hash_key = vocab->hash_key;
    self->merge_mask = qm_table_size(count) - 1;
    self->merges = calloc(self->merge_mask + 1, sizeof *self->merges);
    if (self->merges == NULL) {
        return qm_out_of_memory();
    }
    for (size_t first = 0; first < count; first += MERGE_BATCH) {
        QM_TRY(add_merges(self, vocab, texts, first, qm_min(MERGE_BATCH, count - first)));
    }
    return QM_OK;
}

static qm_status load(qm_tokenizer *tokenizer) {
    const qm_pretokenizer *pretokenizer = NULL;
    QM_TRY(qm_pretokenizer_find(tokenizer->file, &pretokenizer));
    bpe *self = tokenizer->state = calloc(1, sizeof *self);
    if (self == NULL) {
        return qm_out_of_memory();
    }
    tokenizer->info.add_bos = pretokenizer->add_bos;
    self->whole_words = pretokenizer->whole_words;
    build_alphabet(self, &tokenizer->vocab);
    QM_TRY(read_merges(self, tokenizer->file, &tokenizer->vocab));
    return qm_splitter_create(pretokenizer, &self->splitter);
}

static void release(void *state) {
    bpe *self = state;
    qm_splitter_release(self->splitter);
    free(self->merges);
    free(self);
}

static int32_t merge_by_rank(const void *rules, const qm_symbol *left, const qm_symbol *right,
                             float *cost) {
    _Static_assert(QM_MAX_MERGES <= 1 << 24, "a float holds every rank");
    const merge *slot = find_merge(rules, left->token, right->token);
    *cost = (float)slot->rank;
    return slot->rank != 0 ? slot->token : QM_NO_TOKEN;
}

typedef struct encoder {
    const bpe *bpe;
    const qm_vocab *vocab;
    qm_word word;
    qm_tokens *tokens;
} encoder;

static qm_status encode_word(void *user, qm_string text) {
    encoder *e = user;
    if (e->bpe->whole_words && text.length <= QM_MOST_TOKEN_BYTES) {
        char spelling[2 * QM_MOST_TOKEN_BYTES];
        const size_t length = spell(e->bpe, text, spelling);
        const int32_t token = qm_vocab_find_normal(e->vocab, spelling, length);
        if (token != QM_NO_TOKEN) {
            return qm_tokens_append(e->tokens, token);
        }
    }
    QM_TRY(qm_word_begin(&e->word, text.length));
    for (size_t i = 0; i < text.length; i++) {
        const int32_t token = e->bpe->token_of_byte[(uint8_t)text.data[i]];
        /* SmolLM2 lacks a few bytes, and its own tokenizer drops them. */
        if (token != QM_NO_TOKEN) {
            qm_word_add(&e->word, token, i, i + 1);
        }
    }
    QM_TRY(qm_word_merge(&e->word, merge_by_rank, e->bpe));
    for (size_t i = 0; i < e->word.count; i++) {
        QM_TRY(qm_tokens_append(e->tokens, e->word.symbols[i].token));
    }
    return QM_OK;
}

static qm_status encode(const qm_tokenizer *tokenizer, qm_string text, bool prefix,
                        qm_tokens *tokens) {
    (void)prefix; /* only SentencePiece has one */
    encoder e = {.bpe = tokenizer->state, .vocab = &tokenizer->vocab, .tokens = tokens};
    const qm_status status = qm_splitter_run(e.bpe->splitter, text, encode_word, &e);
    qm_word_release(&e.word);
    return status;
}

/* Turns each letter back into its byte. Any other character is copied unchanged. */
static size_t decode(const qm_tokenizer *tokenizer, qm_string spelling, char *bytes) {
    const bpe *self = tokenizer->state;
    size_t count = 0;
    for (size_t at = 0; at < spelling.length;) {
        uint32_t letter = 0;
        const size_t length = qm_utf8_decode(spelling.data + at, spelling.length - at, &letter);
        if (length > 0 && letter < LETTER_LIMIT && self->byte_of_letter[letter] >= 0) {
            bytes[count++] = (char)self->byte_of_letter[letter];
            at += length;
        } else {
            bytes[count++] = spelling.data[at++];
        }
    }
    return count;
}

const qm_scheme qm_bpe_scheme = {"gpt2", load, release, encode, decode};
