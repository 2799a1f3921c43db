/* Pre-tokenizers: the patterns that cut text into the words within which BPE merges. */
#ifndef QM_MODEL_TEXT_SPLITTER_H
#define QM_MODEL_TEXT_SPLITTER_H

#include <qmill/gguf.h>

typedef struct qm_pretokenizer {
    const char *names[10]; /* values of tokenizer.ggml.pre, then NULL */
    const char *pattern;   /* matches at least one character, wherever it starts */
    bool whole_words;      /* a word that is in the vocabulary becomes that token, unmerged */
    bool add_bos;          /* the default, for a file without add_bos_token */
} qm_pretokenizer;

/* The pre-tokenizer that the file names. */
qm_status qm_pretokenizer_find(const qm_gguf *file, const qm_pretokenizer **pretokenizer);

/* A compiled pattern. Read-only. */
typedef struct qm_splitter qm_splitter;

qm_status qm_splitter_create(const qm_pretokenizer *pretokenizer, qm_splitter **splitter);
void qm_splitter_release(qm_splitter *splitter);

typedef qm_status (*qm_word_fn)(void *user, qm_string word);

/* Calls `take` with each word. A byte that is not part of a UTF-8 character is a word alone. */
qm_status qm_splitter_run(const qm_splitter *splitter, qm_string text, qm_word_fn take, void *user);

#endif
