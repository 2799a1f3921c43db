/* What the parts of the generator share.
 *
 * A request owns its tokens. A seat, which is one sequence of the context, only caches them, so it
 * can be taken away and computed again with the same bits. One thread at a time is the leader: it
 * schedules a pass under the lock, runs it outside, and publishes the pieces under the lock. */
#ifndef QM_MODEL_GENERATE_GENERATOR_H
#define QM_MODEL_GENERATE_GENERATOR_H

#include "base/common.h"
#include "model/decoder/context.h"
#include "model/generate/reply.h"
#include "model/generate/speculation.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct qm_seat {
    qm_request *owner; /* NULL if it is idle */
    uint64_t last_pass;
    size_t prompt_count; /* of its latest owner */
} qm_seat;

struct qm_request {
    qm_generator *generator;
    atomic_bool cancelled;

    /* The leader's. */
    qm_reply reply;
    qm_draft draft;
    qm_status outcome; /* of its latest turn */
    char error[QM_ERROR_BYTES];

    /* Under the lock. */
    qm_request *next; /* younger */
    qm_seat *seat;
    bool admitted; /* in the pass that is running, it has a turn or waits for one */
    bool released; /* while it was admitted, so the leader frees it */
    qm_status status;
    qm_piece state;
    qm_piece_list unread;
    qm_stored_piece *given;
};

/* A request's part in a pass. */
typedef struct qm_turn {
    qm_request *request;
    uint32_t seat;
    size_t first;
    size_t end; /* without guesses */
} qm_turn;

struct qm_generator {
    const qm_tokenizer *tokenizer;
    size_t vocab_size;
    size_t draft_max;
    size_t most_pages;
    size_t seat_count;

    /* The leader's. The lists have room for every seat. */
    qm_context *context;
    qm_speculation speculation;
    qm_turn *turns;
    size_t turn_count;
    qm_draft **drafts;
    qm_sequence_input *inputs;
    float *logits;
    size_t logit_rows;
    qm_drafter *observer; /* the one that wants the hidden states, or NULL */
    float *hidden;
    size_t hidden_rows;
    double prompt_token_seconds; /* 0 until it has been measured */

    pthread_mutex_t lock;
    pthread_cond_t changed; /* a pass has ended, or a request was cancelled */
    qm_request *requests;   /* the oldest first */
    qm_seat *seats;
    size_t most_admitted; /* lowered after a failed pass, until a request ends */
    uint64_t passes;
    bool has_leader;
    pthread_t leader;
};

/* Under the lock: admits requests, gives them seats, and lists the turns of the next pass. */
void qm_generator_schedule(qm_generator *generator);

/* Under the lock: frees the cache of one seat whose request is not admitted, if there is any. */
bool qm_generator_evict(qm_generator *generator);

/* Runs the turns. What fails for one request is that request's outcome. If the pass as a whole
 * fails, all are as they were. */
qm_status qm_generator_run_pass(qm_generator *generator);

/* Keeps qm_last_error() with a failure. */
void qm_request_set_outcome(qm_request *request, qm_status status);

#endif
