/* The tokens of a GGUF file: their spellings and kinds, and how to find them in text. A token's
 * spelling is its string in the file, which may differ from the bytes that it stands for. */
#ifndef QM_MODEL_TEXT_VOCAB_H
#define QM_MODEL_TEXT_VOCAB_H

#include "model/limits.h"

#include <qmill/text.h>

#define QM_SPACE_MARK "\xE2\x96\x81" /* U+2581, SentencePiece's space */

/* The values of tokenizer.ggml.token_type, which are also SentencePiece's. */
typedef enum qm_token_kind {
    QM_TOKEN_NORMAL = 1,
    QM_TOKEN_UNKNOWN = 2,
    QM_TOKEN_CONTROL = 3,
    QM_TOKEN_USER_DEFINED = 4,
    QM_TOKEN_UNUSED = 5,
    QM_TOKEN_BYTE = 6,
} qm_token_kind;

enum {
    QM_ENDS_TEXT = 1 << 0,   /* generation stops at it */
    QM_IS_TAG = 1 << 1,      /* of reasoning or of a tool call, and so is shown in a reply */
    QM_STRIPS_LEFT = 1 << 2, /* it takes the white space before it in a text */
    QM_STRIPS_RIGHT = 1 << 3,
};

typedef struct qm_vocab_slot {
    uint32_t hash; /* 0 in an empty slot */
    int32_t token;
} qm_vocab_slot;

/* A token that is matched whole, before the text around it is cut into words. */
typedef struct qm_special {
    qm_string spelling;
    int32_t token;
} qm_special;

typedef struct qm_vocab {
    size_t count;
    const qm_string *spellings; /* they point into the GGUF */
    uint8_t *kinds;             /* qm_token_kind */
    uint8_t *roles;             /* QM_ENDS_TEXT and the like */
    qm_vocab_slot *slots;       /* a hash table of all spellings */
    size_t slot_mask;
    uint64_t hash_key;    /* random, so that a file cannot be made to fill one hash chain */
    qm_special *specials; /* sorted by spelling */
    size_t special_count;
    bool starts_special[256];
} qm_vocab;

/* Fills a zeroed struct. Release it even after a failure. */
qm_status qm_vocab_load(const qm_gguf *file, qm_vocab *vocab);
void qm_vocab_release(qm_vocab *vocab);

/* In token_roles.c, for qm_vocab_load(). It fills in `roles`, and may change `kinds`. */
qm_status qm_vocab_find_roles(const qm_gguf *file, qm_vocab *vocab);

/* For BOS and EOS, which a template writes by their spellings. It leaves alone any token that is
 * special already, and one such as a newline, which plain text needs. */
void qm_vocab_make_control(qm_vocab *vocab, int32_t token, uint8_t roles);

/* Once the kinds are final, and before any special token is looked for. */
qm_status qm_vocab_list_specials(qm_vocab *vocab);

static inline bool qm_vocab_is_special(const qm_vocab *vocab, int32_t token) {
    const qm_token_kind kind = vocab->kinds[token];
    return kind == QM_TOKEN_CONTROL || kind == QM_TOKEN_UNKNOWN || kind == QM_TOKEN_USER_DEFINED;
}

/* Whether it is only white space. */
bool qm_is_blank(qm_string text);

/* An array of at most `limit` strings, which the file must have. */
qm_status qm_vocab_read_strings(const qm_gguf *file, const char *key, size_t limit,
                                const qm_string **strings, size_t *count);

/* An array with a value for each token. NULL if the file lacks the key. */
qm_status qm_vocab_find_column(const qm_vocab *vocab, const qm_gguf *file, const char *key,
                               const qm_gguf_entry **column);

/* The token with this spelling, or QM_NO_TOKEN. */
int32_t qm_vocab_find(const qm_vocab *vocab, const char *spelling, size_t length);

/* The same, but finds only normal tokens: plain text must never merge into a special one. */
int32_t qm_vocab_find_normal(const qm_vocab *vocab, const char *spelling, size_t length);

enum { QM_MAX_LOOKUPS = 48 };

/* qm_vocab_find() for up to QM_MAX_LOOKUPS spellings at once. That is faster, because their cache
 * misses overlap. */
void qm_vocab_find_each(const qm_vocab *vocab, const qm_string *spellings, size_t count,
                        int32_t *tokens);

/* Which special tokens to look for in text: user-defined ones, and with `control` the control
 * tokens too. */
typedef struct qm_special_filter {
    bool control;

    /* For a chat's prompt. Bytes that are data make no control token, and no marker. */
    const char *prompt;
    const bool *is_data;
    const bool *is_marker; /* for each token */
} qm_special_filter;

/* Finds the first special token in `text`, or the longest of those that start there, and returns
 * it. `plain` gets the text before the token, and `text` becomes what follows it, both less the
 * white space that the token strips. If there is none, `plain` gets the whole text and the result
 * is QM_NO_TOKEN. */
int32_t qm_vocab_take_special(const qm_vocab *vocab, const qm_special_filter *filter,
                              qm_string *text, qm_string *plain);

/* The size of a hash table for `count` entries: a power of two that leaves at least a third
 * empty. */
static inline size_t qm_table_size(size_t count) {
    size_t size = 2;
    while (size <= count + count / 2) {
        size *= 2;
    }
    return size;
}

#endif
