/* What the parts of a tokenizer's import share. */
#ifndef QM_MODEL_IMPORT_TOKENIZER_FILES_H
#define QM_MODEL_IMPORT_TOKENIZER_FILES_H

#include "model/import/tokens.h"
#include "model/warnings.h"

/* Versions of transformers keep the same facts in different files. */
enum {
    QM_FILE_SETTINGS,
    QM_FILE_SPECIAL_TOKENS,
    QM_FILE_ADDED_TOKENS,
    QM_FILE_GENERATION,
    QM_FILE_TEMPLATE,
    QM_FILE_TOKENIZER,
    QM_TOKENIZER_FILES,
};

typedef struct qm_tokenizer_import {
    const char *folder;
    const json_t *config;
    json_t *files[QM_TOKENIZER_FILES]; /* NULL for those that the folder lacks */
    const qm_warnings *warnings;
    qm_gguf_writer *writer;
    qm_token_list list;
} qm_tokenizer_import;

qm_status qm_import_added_tokens(qm_tokenizer_import *im);
qm_status qm_import_special_ids(const qm_tokenizer_import *im);
qm_status qm_import_templates(const qm_tokenizer_import *im);
qm_status qm_import_sampling(const qm_tokenizer_import *im);

/* The text of the token for a role such as "bos", or NULL. */
const char *qm_named_token(const qm_tokenizer_import *im, const char *role);

#endif
