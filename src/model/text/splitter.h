/* Runs a pre-tokenizer. */
#ifndef QM_MODEL_TEXT_SPLITTER_H
#define QM_MODEL_TEXT_SPLITTER_H

#include "model/text/pretokenizers.h"

/* Its compiled patterns. Read-only. */
typedef struct qm_splitter qm_splitter;

qm_status qm_splitter_create(const qm_pretokenizer *pretokenizer, qm_splitter **splitter);
void qm_splitter_release(qm_splitter *splitter);

typedef qm_status (*qm_word_fn)(void *user, qm_string word);

/* Calls `take` with each word. A byte that is not part of a UTF-8 character is a word alone. */
qm_status qm_splitter_run(const qm_splitter *splitter, qm_string text, qm_word_fn take, void *user);

#endif
