/* Byte-level BPE, as in GPT-2. Tokens are spelled in an alphabet of 256 printable letters, one for
 * each byte, and a ranked list says which pairs of tokens merge. */
#include "base/common.h"
#include "base/utf8.h"
#include "model/metadata.h"
#include "model/text/merges.h"
#include "model/text/own_keys.h"
#include "model/text/splitter.h"
#include "model/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

/* A byte's letter is its Latin-1 character. The 68 bytes that have no printable one get the
 * characters from U+0100 up, in order. */
enum { LETTER_LIMIT = 256 + 68 };

typedef struct bpe {
    uint16_t letter_of_byte[256];
    int16_t byte_of_letter[LETTER_LIMIT]; /* or -1 */
    int32_t token_of_byte[256];
    qm_merges merges;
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

static qm_status load(qm_tokenizer *tokenizer) {
    const qm_pretokenizer *pretokenizer = NULL;
    QM_TRY(qm_pretokenizer_find(tokenizer->file, &pretokenizer));
    bpe *self = tokenizer->state = calloc(1, sizeof *self);
    if (self == NULL) {
        return qm_out_of_memory();
    }
    tokenizer->info.add_bos = pretokenizer->add_bos;
    int64_t whole_words = pretokenizer->whole_words;
    QM_TRY(qm_metadata_int(tokenizer->file, QM_KEY_IGNORE_MERGES, QM_OPTIONAL, &whole_words));
    self->whole_words = whole_words != 0;
    build_alphabet(self, &tokenizer->vocab);
    QM_TRY(qm_merges_read(&self->merges, tokenizer->file, &tokenizer->vocab));
    return qm_splitter_create(pretokenizer, &self->splitter);
}

static void release(void *state) {
    bpe *self = state;
    qm_splitter_release(self->splitter);
    free(self->merges.slots);
    free(self);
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
    QM_TRY(qm_word_merge(&e->word, qm_merge_by_rank, &e->bpe->merges));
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
