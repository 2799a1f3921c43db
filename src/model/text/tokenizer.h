/* What the parts of the tokenizer share. */
#ifndef QM_MODEL_TEXT_TOKENIZER_H
#define QM_MODEL_TEXT_TOKENIZER_H

#include "model/text/vocab.h"

/* A way to turn plain text, which has no special tokens in it, into tokens and back. */
typedef struct qm_scheme {
    const char *name; /* the value of tokenizer.ggml.model */

    /* Sets `state`, even if it then fails, and the defaults of the tokenizer's settings. */
    qm_status (*load)(qm_tokenizer *tokenizer);
    void (*release)(void *state);

    /* Appends the tokens of text that is not empty, with a space put before it if `prefix`. */
    qm_status (*encode)(const qm_tokenizer *tokenizer, qm_string text, bool prefix,
                        qm_tokens *tokens);

    /* Writes the bytes that a normal token stands for, and returns how many: no more than its
     * spelling has. */
    size_t (*decode)(const qm_tokenizer *tokenizer, qm_string spelling, char *bytes);
} qm_scheme;

extern const qm_scheme qm_bpe_scheme;
extern const qm_scheme qm_sentencepiece_scheme;

struct qm_tokenizer {
    qm_tokenizer_info info;
    const qm_gguf *file;
    qm_vocab vocab;
    const qm_scheme *scheme;
    void *state; /* the scheme's */
    int32_t unknown;
    bool space_prefix; /* a space goes before the text, and after each special token in it */
};

/* Appends the tokens of text in which the special tokens that pass `filter` count. The text gets
 * the tokenizer's space prefix only if `prefix`. */
qm_status qm_tokenizer_encode_filtered(const qm_tokenizer *tokenizer, qm_string text,
                                       const qm_special_filter *filter, bool prefix,
                                       qm_tokens *tokens);

#endif
