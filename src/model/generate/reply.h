/* What one request makes of its logits: tokens, text, and an end. It knows of no other request. */
#ifndef QM_MODEL_GENERATE_REPLY_H
#define QM_MODEL_GENERATE_REPLY_H

#include "model/generate/stops.h"

/* A piece with all that it points to. */
typedef struct qm_stored_piece {
    struct qm_stored_piece *next;
    qm_piece piece;
    qm_token_value alternatives[QM_MOST_ALTERNATIVES];
    char text[];
} qm_stored_piece;

typedef struct qm_piece_list {
    qm_stored_piece *first;
    qm_stored_piece *last;
    size_t count;
} qm_piece_list;

/* Moves all of `more` to the end of `list`. */
void qm_piece_list_join(qm_piece_list *list, qm_piece_list *more);

/* Returns the first piece, to be freed, or NULL. */
qm_stored_piece *qm_piece_list_take(qm_piece_list *list);
void qm_piece_list_clear(qm_piece_list *list);

typedef struct qm_reply {
    qm_request_options options; /* of its pointers, only the mask's still hold */
    const qm_tokenizer *tokenizer;
    size_t vocab_size;
    size_t capacity;
    qm_token_value *biases;
    uint32_t *allowed;
    qm_sampler *sampler;
    qm_detokenizer *detokenizer;
    qm_stops stops;

    qm_tokens tokens; /* the prompt, and then the reply */
    qm_piece state;   /* an empty piece, with the counts and the finish */
    qm_piece_list pieces;
} qm_reply;

/* Fills a zeroed struct that has its tokenizer and sizes. Release it even after a failure. */
qm_status qm_reply_init(qm_reply *reply, const qm_request_options *options);
void qm_reply_release(qm_reply *reply);

/* Picks the next token, and adds it and its piece unless it ends the turn. `scratch` is room for
 * another row of logits. */
qm_status qm_reply_extend(qm_reply *reply, const float *logits, float *scratch, int32_t *token);

#endif
