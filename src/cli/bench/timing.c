/* Timing one trial, in rounds that alternate with the peer's. */
#include "base/clock.h"
#include "base/common.h"
#include "base/random.h"
#include "cli/bench/trial.h"
#include "cli/console.h"
#include "cli/interrupt.h"

#include <stdlib.h>

/* Beside a peer, a short test is repeated for about a second in each round, since starting the peer
 * costs more than that anyway. */
enum { MOST_SAMPLES_IN_ROUND = 10 };

typedef struct timer {
    cli_trial *trial;
    qm_context *context;
    uint32_t vocab_size;
    uint64_t random;
    int32_t *tokens;
    float *logits; /* a row for each sequence */
    qm_sequence_input *inputs;
} timer;

/* Appends `count` random tokens to every sequence. */
static qm_status evaluate(timer *t, size_t count) {
    const uint32_t sequences = t->trial->sequences;
    for (size_t i = 0; i < count * sequences; i++) {
        t->tokens[i] = (int32_t)qm_random_below(&t->random, t->vocab_size);
    }
    for (uint32_t i = 0; i < sequences; i++) {
        t->inputs[i] = (qm_sequence_input){i, t->tokens + i * count, count, count > 0,
                                           t->logits + (size_t)i * t->vocab_size};
    }
    QM_TRY(qm_context_eval_sequences(t->context, t->inputs, sequences));
    return cli_take_interrupt() ? QM_FAIL(QM_ERR_CANCELLED, "interrupted") : QM_OK;
}

static qm_status time_once(timer *t, double *seconds) {
    for (uint32_t i = 0; i < t->trial->sequences; i++) {
        QM_TRY(qm_context_truncate_sequence(t->context, i, t->trial->depth));
    }
    const double start = qm_seconds_now();
    QM_TRY(evaluate(t, t->trial->prompt));
    for (uint32_t i = 0; i < t->trial->generated; i++) {
        QM_TRY(evaluate(t, 1));
    }
    *seconds = qm_seconds_now() - start;
    return QM_OK;
}

static qm_status run_rounds(timer *t, cli_compute *compute, cli_peer *peer, size_t rounds) {
    cli_trial *trial = t->trial;
    double seconds = 0;
    cli_progress("warming up", 0);
    cli_compute_record(compute, false);
    QM_TRY(evaluate(t, trial->depth));
    QM_TRY(time_once(t, &seconds));
    cli_compute_record(compute, true);

    const double tokens = (double)(trial->prompt + trial->generated) * trial->sequences;
    const bool repeats = peer != NULL && trial->depth == 0;
    const size_t samples = repeats ? qm_clamp((size_t)(1 / seconds), 1, MOST_SAMPLES_IN_ROUND) : 1;
    for (size_t round = 0; round < rounds; round++) {
        cli_progress("timing", (double)round / (double)rounds);
        for (size_t i = 0; i < samples; i++) {
            QM_TRY(time_once(t, &seconds));
            trial->ours.values[trial->ours.count++] = tokens / seconds;
        }
        QM_TRY(peer ? cli_peer_run(peer, trial, samples) : QM_OK);
    }
    return QM_OK;
}

qm_status cli_trial_run(cli_trial *trial, cli_compute *compute, cli_peer *peer, size_t rounds) {
    _Static_assert(CLI_MOST_ROUNDS * MOST_SAMPLES_IN_ROUND <= CLI_MOST_SAMPLES, "all samples fit");
    const size_t capacity = (size_t)trial->depth + trial->prompt + trial->generated;
    qm_context_options options = cli_context_options(compute, capacity, trial->batch);
    options.sequences = trial->sequences;
    timer t = {.trial = trial, .vocab_size = qm_model_get_info(compute->model)->vocab_size};
    QM_TRY(qm_context_create(compute->model, &options, &t.context));
    t.tokens = malloc(capacity * trial->sequences * sizeof *t.tokens);
    t.logits = malloc((size_t)t.vocab_size * trial->sequences * sizeof *t.logits);
    t.inputs = malloc(trial->sequences * sizeof *t.inputs);
    trial->ours.count = trial->theirs.count = 0;
    const qm_status status = t.tokens && t.logits && t.inputs
                                 ? run_rounds(&t, compute, peer, rounds)
                                 : qm_out_of_memory();
    free(t.tokens);
    free(t.logits);
    free(t.inputs);
    qm_context_release(t.context);
    return status;
}
