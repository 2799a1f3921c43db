/* Decides how many guesses a pass checks. A guess is added while the time that it is expected to
 * save is more than the time that it costs. */
#ifndef QM_MODEL_GENERATE_SPECULATION_H
#define QM_MODEL_GENERATE_SPECULATION_H

#include "model/generate/costs.h"
#include "model/generate/drafter.h"

enum { QM_MOST_DRAFTERS = 2 };

typedef struct qm_tally {
    float tried;
    float right;
} qm_tally;

/* A request's guesses for one pass, and how its recent ones did. Start from a zeroed struct. */
typedef struct qm_draft {
    uint32_t seat;
    qm_tokens *text; /* the guesses are appended to it */
    size_t most;
    size_t count;
    double chance; /* that all of them are right */

    /* What each drafter said of each position, also of the one after the last guess. */
    qm_guess said[QM_MOST_DRAFTS + 1][QM_MOST_DRAFTERS];
    qm_tally by_confidence[QM_MOST_DRAFTERS][QM_CONFIDENCES];
    qm_tally by_drafter[QM_MOST_DRAFTERS];
} qm_draft;

typedef struct qm_speculation {
    qm_drafter *drafters[QM_MOST_DRAFTERS]; /* the cheapest first */
    size_t drafter_count;
    size_t slow_passes[QM_MOST_DRAFTERS]; /* in which each seemed too slow to be of use */
    qm_question *questions;               /* room for every seat */
    qm_pass_costs costs;
    double recent_seconds; /* of drafting and passes, in which `recent_tokens` were generated */
    double recent_tokens;
} qm_speculation;

/* Begins a pass's draft, with no guesses. */
void qm_draft_begin(qm_draft *draft, uint32_t seat, qm_tokens *text, size_t most);

/* Adds guesses to the drafts of a pass, which may have `batch` tokens. Reorders the list. */
qm_status qm_speculate(qm_speculation *speculation, qm_draft **drafts, size_t count, size_t batch);

/* Tells the draft the token that came at a position, after those before were guessed right. */
void qm_draft_learn(qm_draft *draft, size_t position, int32_t token);

/* Tells of a pass that only generated, and of its time with that of drafting. */
void qm_speculation_learn(qm_speculation *speculation, size_t generated, double seconds);

#endif
