/* libqmill-model: replies to many requests at once, from one model.
 *
 * A generator has no thread. Whoever waits for a request runs the next pass of the model, which
 * takes every request along. On the CPU, and on Hexagon without HMX, a reply depends only on its
 * own request: not on the others, and not on speculation. */
#ifndef QMILL_GENERATE_H
#define QMILL_GENERATE_H

#include <qmill/model.h>
#include <qmill/text.h>

QM_BEGIN_DECLS

/* Any number of threads may use it. */
typedef struct qm_generator qm_generator;

enum { QM_NO_DRAFTS = -1, QM_MOST_DRAFTS = 64 };

typedef struct qm_generator_options {
    size_t size;
    /* Its `sequences` (here, default 32) run at once, or stay cached between a chat's turns.
     * There are fewer if their recurrent states would not fit in memory. */
    const qm_context_options *context;
    /* The most tokens in the KV cache, which is no less than the context's capacity. Default: what
     * fits in a quarter of the memory. */
    uint64_t cache_tokens;

    /* The most guessed tokens of a request in one pass, or QM_NO_DRAFTS. Default: 15; but none on a
     * GPU or with HMX, unless there is a draft model. */
    int32_t draft_max;
    qm_model *draft_model; /* optional: a small model with the same vocabulary */
    const qm_tokenizer *draft_tokenizer;
} qm_generator_options;

/* The models and tokenizers must outlive the generator, and the generator its requests. */
QM_API qm_status qm_generator_create(qm_model *model, const qm_tokenizer *tokenizer,
                                     const qm_generator_options *options, qm_generator **generator);
QM_API void qm_generator_release(qm_generator *generator);

/* One reply. One thread at a time reads it, and any thread may cancel it. */
typedef struct qm_request qm_request;

typedef struct qm_token_value {
    int32_t token;
    float value;
} qm_token_value;

/* Called once before each token is picked, with the reply so far, on any thread that waits in the
 * generator. It clears bit `t % 32` of `allowed[t / 32]` to ban token t; all start set. A failure
 * fails this request alone. */
typedef qm_status (*qm_mask_fn)(const int32_t *reply, size_t count, uint32_t *allowed, void *user);

enum {
    QM_PROMPT_ONLY = -1,
    QM_MOST_ALTERNATIVES = 20,
    QM_MOST_STOPS = 64,
    QM_MOST_STOP_BYTES = 1024
};

/* All that this points to is copied, but for `mask_user`. */
typedef struct qm_request_options {
    size_t size;
    const int32_t *prompt;
    size_t prompt_count;
    int64_t max_tokens; /* default: no limit. QM_PROMPT_ONLY just puts the prompt in the cache */
    const qm_sampler_options *sampler; /* default: greedy */
    uint32_t decode_flags;             /* QM_DECODE_* */

    const qm_string *stops; /* the reply ends just before the first of these */
    size_t stop_count;
    const qm_token_value *biases; /* are added to the logits; minus infinity bans a token */
    size_t bias_count;
    qm_mask_fn mask;
    void *mask_user;

    bool logprobs;         /* of the model itself, before biases, masks and the sampler */
    uint32_t alternatives; /* with `logprobs`, those of this many likeliest tokens too */
} qm_request_options;

/* Does no work yet. QM_ERR_LIMIT: the prompt is longer than the context's capacity. */
QM_API qm_status qm_request_start(qm_generator *generator, const qm_request_options *options,
                                  qm_request **request);

/* Ends the request if it still runs. What it has computed stays cached for later prompts. */
QM_API void qm_request_release(qm_request *request);

/* The next piece will be the last, with QM_FINISH_CANCELLED. */
QM_API void qm_request_cancel(qm_request *request);

typedef enum qm_finish {
    QM_FINISH_NONE = 0, /* more will follow */
    QM_FINISH_END = 1,  /* the model ended its turn */
    QM_FINISH_STOP = 2,
    QM_FINISH_MAX_TOKENS = 3,
    QM_FINISH_CONTEXT_FULL = 4,
    QM_FINISH_CANCELLED = 5,
} qm_finish;

/* What it points to is valid until the request's next piece, or its release. */
typedef struct qm_piece {
    size_t size;
    qm_finish finish;
    int32_t token;  /* or QM_NO_TOKEN */
    qm_string text; /* whole characters; what may begin a stop string comes with a later piece */
    float logprob;
    uint32_t alternative_count;
    const qm_token_value *alternatives; /* the likeliest first */

    /* Counts of tokens, as of this piece. */
    uint32_t prompt_read;   /* of the prompt, in the cache so far */
    uint32_t prompt_reused; /* of those, found there */
    uint32_t generated;     /* without the one that ends a turn */
    uint32_t drafted;
    uint32_t accepted;
} qm_piece;

/* Gives the next piece. Set piece->size first. It waits for one pass at most, so a piece may be
 * empty, as while the prompt is read. A request that fails gives its pieces first. */
QM_API qm_status qm_request_next(qm_request *request, qm_piece *piece);

QM_END_DECLS

#endif
