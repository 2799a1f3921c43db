#ifndef QM_MODEL_DECODER_CONTEXT_H
#define QM_MODEL_DECODER_CONTEXT_H

#include "model/decoder/pass.h"

/* The tokens are kept so that what the cache has let go can be computed again. */
typedef struct qm_sequence {
    int32_t *tokens;
    size_t length;
    size_t room;
    size_t cached;        /* the tokens that have been through the model */
    uint64_t latest_call; /* that had an input for it */
    float *hidden;        /* optional: the workspace's hidden states for its next input's tokens */
} qm_sequence;

struct qm_context {
    qm_context_options options; /* with their defaults filled in */
    qm_sequence *sequences;
    uint64_t calls;
    qm_cache cache;
    qm_pass_runner runner;

    /* Of the pass being run. Each has room for every sequence. */
    qm_pass_part *parts;
    qm_cache_span *spans;
};

#endif
