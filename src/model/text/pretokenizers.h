/* Pre-tokenizers: the patterns that cut text into the words within which BPE merges. */
#ifndef QM_MODEL_TEXT_PRETOKENIZERS_H
#define QM_MODEL_TEXT_PRETOKENIZERS_H

#include <qmill/gguf.h>

enum { QM_MOST_PATTERNS = 6 };

typedef struct qm_pretokenizer {
    /* Values of tokenizer.ggml.pre, and then NULL. The import writes the first. */
    const char *names[10];

    /* As a tokenizer.json spells them. Each in turn cuts the pieces that the one before it left,
     * into its matches and what lies between them. */
    const char *patterns[QM_MOST_PATTERNS];
    bool whole_words; /* a word that is in the vocabulary becomes that token, unmerged */
    bool add_bos;     /* the default, for a file without add_bos_token */
} qm_pretokenizer;

/* The last has no name. */
extern const qm_pretokenizer qm_pretokenizers[];

/* The patterns of the steps that a tokenizer.json gives by their type. */
#define QM_GPT2_PATTERN                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define QM_DIGIT_PATTERN "\\p{N}"
#define QM_NUMBER_PATTERN "\\p{N}+"
#define QM_PUNCTUATION_PATTERN "[\\p{P}$+<=>^~|`]+"

/* The one that the file names. */
qm_status qm_pretokenizer_find(const qm_gguf *file, const qm_pretokenizer **pretokenizer);

#endif
