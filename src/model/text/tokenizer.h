/* What the parts of the tokenizer share. */
#ifndef QM_MODEL_TEXT_TOKENIZER_H
#define QM_MODEL_TEXT_TOKENIZER_H

#include "model/text/vocab.h"

/* A way to turn plain text, which has no special tokens in it, into tokens and back. */
typedef struct qm_scheme {
    const char *name; /* the value of tokenizer.ggml.model */

    /* Sets the tokenizer's `state` and its default settings. Release the state even after a
     * failure. */
    qm_status (*load)(qm_tokenizer *tokenizer);
    void (*release)(void *state);

    /* Appends the tokens of a text, which is not empty. With `prefix`, a space goes before the
     * text. */
    qm_status (*encode)(const qm_tokenizer *tokenizer, qm_string text, bool prefix,
                        qm_tokens *tokens);

    /* Writes the bytes that a normal token stands for, and returns their count. That is never more
     * than the length of its spelling. */
    size_t (*decode)(const qm_tokenizer *tokenizer, qm_string spelling, char *bytes);
} qm_scheme;

extern const qm_scheme qm_bpe_scheme;
extern const qm_scheme qm_sentencepiece_scheme;
extern const qm_scheme qm_gemma4_scheme;

struct qm_tokenizer {
    qm_tokenizer_info info;
    const qm_gguf *file;
    qm_vocab vocab;
    const qm_scheme *scheme;
    void *state; /* the scheme's */
    int32_t unknown;
    int32_t padding;
    bool space_prefix;      /* a space goes before the text, and after each special token in it */
    bool prefix_only_first; /* ...but not after those */
    bool prefix_unless_spaced; /* ...and not where there is a space already */
};

/* Appends the tokens of a text. The spellings of the special tokens that pass `filter` become those
 * tokens, and all others are plain text. */
qm_status qm_tokenizer_encode_filtered(const qm_tokenizer *tokenizer, qm_string text,
                                       const qm_special_filter *filter, qm_tokens *tokens);

#endif
