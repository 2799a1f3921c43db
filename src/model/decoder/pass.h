/* One pass through the model: the memory that it works on, its program, and the indices that tell
 * that program about its tokens. */
#ifndef QM_MODEL_DECODER_PASS_H
#define QM_MODEL_DECODER_PASS_H

#include "model/decoder/decoder.h"

/* What a pass does for one sequence. */
typedef struct qm_pass_part {
    qm_cache_span span;
    const int32_t *tokens; /* of the whole sequence, by position */
    size_t outputs;        /* the span's last tokens, which get logits */
    float *logits;
    float *hidden; /* optional: a row for each position from `first_hidden` on */
    size_t first_hidden;
} qm_pass_part;

/* Enough for each usual length of a draft, and a few prompts. */
enum { QM_KEPT_PROGRAMS = 24 };

typedef struct qm_kept_program {
    qm_program *program;
    qm_pass_shape shape;
} qm_kept_program;

typedef struct qm_pass_runner {
    const qm_model *model;
    qm_workspace workspace;
    size_t logit_rows;
    int32_t *indices; /* the host's copy */
    size_t index_room;
    qm_kept_program programs[QM_KEPT_PROGRAMS]; /* the latest used is first */
} qm_pass_runner;

/* Release the runner after a failure too. */
qm_status qm_pass_runner_create(qm_pass_runner *runner, const qm_model *model,
                                const qm_cache *cache, const qm_context_options *options);
void qm_pass_runner_release(qm_pass_runner *runner);

/* Gives the workspace room for the hidden states of a batch. */
qm_status qm_pass_use_hidden(qm_pass_runner *runner, size_t batch);

/* Programs hold on to the cache's buffers, so they must go before those are replaced. */
void qm_pass_forget_programs(qm_pass_runner *runner);

/* The runner keeps the program. */
qm_status qm_pass_program(qm_pass_runner *runner, qm_pass_shape shape, qm_program **program);

/* The parts are of different sequences, and the cache has given their spans pages. */
qm_status qm_pass_run(qm_pass_runner *runner, const qm_pass_part *parts, size_t count);

#endif
