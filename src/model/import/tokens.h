/* A vocabulary on its way into a GGUF, and the readers that fill it. */
#ifndef QM_MODEL_IMPORT_TOKENS_H
#define QM_MODEL_IMPORT_TOKENS_H

#include "model/import/json.h"
#include "model/text/pretokenizers.h"
#include "model/text/vocab.h"
#include "model/warnings.h"

typedef struct qm_token_list {
    uint32_t size;
    qm_string *texts; /* owned, as are the merges; NULL where no token has that id yet */
    int32_t *kinds;   /* qm_token_kind */
    uint8_t *roles;   /* whether a token strips white space */
    float *scores;
    qm_string *merges; /* "left right"; only from a tokenizer.json */
    size_t merge_count;

    /* Byte-level BPE has a pre-tokenizer, and SentencePiece has none. */
    const qm_pretokenizer *pre_tokenizer;
    bool whole_words;

    bool space_prefix;
    const char *prepend_scheme; /* of a Metaspace step, or NULL */
    bool normalizes_spaces;
    bool is_gemma4;
} qm_token_list;

/* Fills in a zeroed list. Release it even after a failure. */
qm_status qm_token_list_init(qm_token_list *list, uint32_t size);
void qm_token_list_release(qm_token_list *list);

/* Copies the text, with NUL for each QM_JSON_NUL. Fails for an id that the embeddings lack. */
qm_status qm_token_list_set(qm_token_list *list, uint64_t id, qm_string text, int32_t kind);

/* The id of a token, or -1. */
int64_t qm_token_list_find(const qm_token_list *list, const char *text);

/* Gives each id that has no token a placeholder, and writes the list. */
qm_status qm_token_list_write(qm_token_list *list, qm_gguf_writer *writer);

/* Reads tokenizer.json, except for its added tokens. */
qm_status qm_tokenizer_json_read(const json_t *json, const qm_warnings *warnings,
                                 qm_token_list *list);

/* Reads SentencePiece's tokenizer.model. */
qm_status qm_sentencepiece_read(qm_string contents, qm_token_list *list);

#endif
