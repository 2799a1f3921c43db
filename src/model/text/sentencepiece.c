/* SentencePiece's BPE, as in Llama 2. Text starts as characters, with U+2581 for each space, and
 * neighbours merge if together they spell a token, the highest score first. Gemma 4 and
 * tokenizer.json instead list the pairs that merge. */
#include "base/common.h"
#include "base/utf8.h"
#include "model/grow.h"
#include "model/metadata.h"
#include "model/text/merges.h"
#include "model/text/own_keys.h"
#include "model/text/tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MARK_BYTES = sizeof QM_SPACE_MARK - 1 };

typedef struct sentencepiece {
    int32_t token_of_byte[256];
    bool spans_words; /* some token has a space after another character */
    qm_merges merges; /* if it has any, they replace the scores */
    float scores[];
} sentencepiece;

static bool is_mark(qm_string text, size_t at) {
    return text.length - at >= MARK_BYTES && memcmp(text.data + at, QM_SPACE_MARK, MARK_BYTES) == 0;
}

/* A word is any spaces, then everything up to the next space. */
static size_t first_word_length(qm_string marked) {
    size_t at = 0;
    while (is_mark(marked, at)) {
        at += MARK_BYTES;
    }
    while (at < marked.length && !is_mark(marked, at)) {
        at++;
    }
    return at;
}

static qm_status read_scores(sentencepiece *self, const qm_gguf *file, const qm_vocab *vocab) {
    const qm_gguf_entry *scores = NULL;
    QM_TRY(qm_vocab_find_column(vocab, file, "tokenizer.ggml.scores", &scores));
    for (size_t token = 0; scores != NULL && token < vocab->count; token++) {
        double score = 0;
        QM_TRY(qm_gguf_entry_float(scores, token, &score));
        if (isnan(score)) {
            return QM_FAIL(QM_ERR_DATA, "the score of token %zu is NaN", token);
        }
        self->scores[token] = (float)score;
    }
    return QM_OK;
}

static qm_status read_prefix(qm_tokenizer *tokenizer, bool is_usual) {
    int64_t has_prefix = is_usual;
    qm_string scheme = {0};
    QM_TRY(qm_metadata_int(tokenizer->file, "tokenizer.ggml.add_space_prefix", QM_OPTIONAL,
                           &has_prefix));
    QM_TRY(qm_metadata_string(tokenizer->file, QM_KEY_PREPEND_SCHEME, QM_OPTIONAL, &scheme));
    tokenizer->space_prefix = has_prefix != 0;
    tokenizer->prefix_only_first = qm_string_is(scheme, "first");
    tokenizer->prefix_unless_spaced =
        tokenizer->prefix_only_first || qm_string_is(scheme, "always");
    if (scheme.data != NULL && !tokenizer->prefix_unless_spaced) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "qmill does not know this " QM_KEY_PREPEND_SCHEME);
    }
    return QM_OK;
}

static qm_status load(qm_tokenizer *tokenizer) {
    const qm_vocab *vocab = &tokenizer->vocab;
    sentencepiece *self = tokenizer->state = calloc(1, sizeof *self + vocab->count * sizeof(float));
    if (self == NULL) {
        return qm_out_of_memory();
    }
    for (unsigned byte = 0; byte < 256; byte++) {
        char spelling[sizeof "<0xFF>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        self->token_of_byte[byte] = qm_vocab_find(vocab, spelling, strlen(spelling));
    }
    for (size_t token = 0; token < vocab->count; token++) {
        const qm_string spelling = vocab->spellings[token];
        if (vocab->kinds[token] == QM_TOKEN_NORMAL) {
            self->spans_words |= first_word_length(spelling) < spelling.length;
        }
    }

    const bool is_llama = tokenizer->scheme == &qm_sentencepiece_scheme;
    int64_t by_rank = !is_llama;
    QM_TRY(read_prefix(tokenizer, is_llama));
    QM_TRY(qm_metadata_int(tokenizer->file, QM_KEY_MERGE_BY_RANK, QM_OPTIONAL, &by_rank));
    if (is_llama) {
        tokenizer->unknown = 0;
        tokenizer->info.bos = 1;
        tokenizer->info.eos = 2;
    }
    tokenizer->info.add_bos = true;
    return by_rank ? qm_merges_read(&self->merges, tokenizer->file, vocab)
                   : read_scores(self, tokenizer->file, vocab);
}

static void release(void *state) {
    sentencepiece *self = state;
    free(self->merges.slots);
    free(self);
}

typedef struct encoder {
    const qm_tokenizer *tokenizer;
    const sentencepiece *model;
    qm_text marked;
    const char *word_text; /* in `marked` */
    qm_word word;
    qm_tokens *tokens;
    bool after_unknown;
} encoder;

static int32_t merge_by_score(const void *rules, const qm_symbol *left, const qm_symbol *right,
                              float *cost) {
    const encoder *e = rules;
    const int32_t token = qm_vocab_find_normal(&e->tokenizer->vocab, e->word_text + left->start,
                                               (size_t)(right->end - left->start));
    if (token != QM_NO_TOKEN) {
        *cost = -e->model->scores[token];
    }
    return token;
}

/* A run of bytes that have no token becomes one unknown token. */
static qm_status emit(encoder *e, int32_t token) {
    const bool after_unknown = e->after_unknown;
    e->after_unknown = token == QM_NO_TOKEN;
    if (token == QM_NO_TOKEN && !after_unknown) {
        token = e->tokenizer->unknown;
    }
    return token != QM_NO_TOKEN ? qm_tokens_append(e->tokens, token) : QM_OK;
}

static qm_status emit_symbol(encoder *e, const qm_symbol *symbol) {
    if (symbol->token != QM_NO_TOKEN) {
        return emit(e, symbol->token);
    }
    for (int32_t at = symbol->start; at < symbol->end; at++) {
        QM_TRY(emit(e, e->model->token_of_byte[(uint8_t)e->word_text[at]]));
    }
    return QM_OK;
}

static qm_status encode_word(encoder *e, const char *text, size_t length) {
    e->word_text = text;
    QM_TRY(qm_word_begin(&e->word, length));
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        const size_t bytes = qm_max(1, qm_utf8_decode(text + at, length - at, &code));
        const int32_t token = qm_vocab_find_normal(&e->tokenizer->vocab, text + at, bytes);
        qm_word_add(&e->word, token, at, at + bytes);
        at += bytes;
    }
    QM_TRY(e->model->merges.slots ? qm_word_merge(&e->word, qm_merge_by_rank, &e->model->merges)
                                  : qm_word_merge(&e->word, merge_by_score, e));
    for (size_t i = 0; i < e->word.count; i++) {
        QM_TRY(emit_symbol(e, &e->word.symbols[i]));
    }
    return QM_OK;
}

static qm_status mark_spaces(qm_string text, bool prefix, qm_text *marked) {
    QM_TRY(qm_text_append(marked, QM_SPACE_MARK, prefix ? MARK_BYTES : 0));
    size_t start = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (text.data[at] == ' ') {
            QM_TRY(qm_text_append(marked, text.data + start, at - start));
            QM_TRY(qm_text_append(marked, QM_SPACE_MARK, MARK_BYTES));
            start = at + 1;
        }
    }
    return qm_text_append(marked, text.data + start, text.length - start);
}

/* If no token spans two words, each word is merged alone. That gives the same tokens, and keeps the
 * work within the CPU's cache. */
static qm_status encode(const qm_tokenizer *tokenizer, qm_string text, bool prefix,
                        qm_tokens *tokens) {
    encoder e = {.tokenizer = tokenizer, .model = tokenizer->state, .tokens = tokens};
    qm_status status = mark_spaces(text, prefix, &e.marked);
    for (size_t at = 0; status == QM_OK && at < e.marked.length;) {
        const qm_string rest = {e.marked.data + at, e.marked.length - at};
        const size_t length = e.model->spans_words ? rest.length : first_word_length(rest);
        status = encode_word(&e, rest.data, length);
        at += length;
    }
    qm_word_release(&e.word);
    free(e.marked.data);
    return status;
}

static size_t decode(const qm_tokenizer *tokenizer, qm_string spelling, char *bytes) {
    (void)tokenizer;
    size_t count = 0;
    for (size_t at = 0; at < spelling.length;) {
        if (is_mark(spelling, at)) {
            bytes[count++] = ' ';
            at += MARK_BYTES;
        } else {
            bytes[count++] = spelling.data[at++];
        }
    }
    return count;
}

const qm_scheme qm_sentencepiece_scheme = {"llama", load, release, encode, decode};
const qm_scheme qm_gemma4_scheme = {"gemma4", load, release, encode, decode};
