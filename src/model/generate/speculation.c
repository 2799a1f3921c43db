#include "model/generate/speculation.h"

#include "base/common.h"

/* A tally starts from what is usual, which counts as this many tries. As it fades it goes back
 * there, so a drafter that has done badly gets another chance. */
#define USUAL_TRIES 4.0F
#define TALLY_KEPT 0.98F /* after each pass */
#define SPEED_KEPT 0.9
#define USUAL_ACCEPTANCE 0.6F /* of a drafter that has not been asked yet */

enum { FIRST_RETIMING = 64 }; /* passes, and a power of two */

static double share_right(qm_tally tally, float usual) {
    return (tally.right + USUAL_TRIES * usual) / (tally.tried + USUAL_TRIES);
}

static void fade(qm_tally *tally) {
    *tally = (qm_tally){tally->tried * TALLY_KEPT, tally->right * TALLY_KEPT};
}

static void clear_position(qm_draft *draft) {
    for (size_t i = 0; i < QM_MOST_DRAFTERS; i++) {
        draft->said[draft->count][i] = (qm_guess){QM_NO_TOKEN};
    }
}

void qm_draft_begin(qm_draft *draft, uint32_t seat, qm_tokens *text, size_t most) {
    draft->seat = seat;
    draft->text = text;
    draft->most = most;
    draft->count = 0;
    draft->chance = 1;
    clear_position(draft);
    for (size_t i = 0; i < QM_MOST_DRAFTERS; i++) {
        fade(&draft->by_drafter[i]);
        for (size_t confidence = 0; confidence < QM_CONFIDENCES; confidence++) {
            fade(&draft->by_confidence[i][confidence]);
        }
    }
}

typedef struct bet {
    int32_t token;
    double chance; /* that it is right, if the guesses before it are */
} bet;

/* The best of what the drafters have said of the next position. Two that agree add up. */
static bet best_bet(const qm_speculation *s, const qm_draft *draft) {
    bet best = {QM_NO_TOKEN};
    for (size_t i = 0; i < s->drafter_count; i++) {
        const qm_guess guess = draft->said[draft->count][i];
        const double chance = share_right(draft->by_confidence[i][guess.confidence],
                                          s->drafters[i]->usual_acceptance[guess.confidence]);
        if (guess.token != QM_NO_TOKEN && guess.token == best.token) {
            best.chance += (1 - best.chance) * chance;
        } else if (guess.token != QM_NO_TOKEN && chance > best.chance) {
            best = (bet){guess.token, chance};
        }
    }
    return best;
}

/* A pass whose drafts are growing, by one guess each in a round. */
typedef struct drafting {
    qm_speculation *speculation;
    qm_draft **open;
    size_t open_count;
    size_t tokens;
    size_t batch;
    double token_seconds; /* what an accepted guess saves */
} drafting;

static double next_token_cost(const drafting *d) {
    const qm_pass_costs *costs = &d->speculation->costs;
    return qm_pass_seconds(costs, d->tokens + 1) - qm_pass_seconds(costs, d->tokens);
}

/* A drafter that takes time is asked only if it is expected to improve on the cheaper ones. */
static bool is_worth_asking(const drafting *d, const qm_draft *draft, size_t drafter) {
    const double seconds = d->speculation->drafters[drafter]->seconds / (double)d->open_count;
    const double known = best_bet(d->speculation, draft).chance;
    const double gain = (1 - known) * share_right(draft->by_drafter[drafter], USUAL_ACCEPTANCE);
    const double worth = draft->chance * d->token_seconds;
    return seconds == 0 || (gain * worth > seconds && (known + gain) * worth > next_token_cost(d));
}

static qm_status ask(const drafting *d, size_t index) {
    qm_question *questions = d->speculation->questions;
    size_t count = 0;
    for (size_t i = 0; i < d->open_count; i++) {
        qm_draft *draft = d->open[i];
        if (is_worth_asking(d, draft, index)) {
            questions[count++] =
                (qm_question){draft->seat, draft->text, &draft->said[draft->count][index]};
        }
    }
    qm_drafter *drafter = d->speculation->drafters[index];
    const qm_status status = count > 0 ? drafter->guess(drafter, questions, count) : QM_OK;
    return status == QM_ERR_MEMORY ? QM_OK : status; /* the reply can do without guesses */
}

static qm_status add_guesses(drafting *d) {
    size_t still_open = 0;
    for (size_t i = 0; i < d->open_count; i++) {
        qm_draft *draft = d->open[i];
        const bet best = best_bet(d->speculation, draft);
        draft->chance *= best.chance;
        if (best.token == QM_NO_TOKEN || d->tokens >= d->batch ||
            draft->chance * d->token_seconds <= next_token_cost(d)) {
            continue;
        }
        QM_TRY(qm_tokens_append(draft->text, best.token));
        draft->count++;
        clear_position(draft);
        d->tokens++;
        if (draft->count < draft->most) {
            d->open[still_open++] = draft;
        }
    }
    d->open_count = still_open;
    return QM_OK;
}

/* A drafter that seems too slow is never asked, so a timing that a stall made too long would stay
 * for good. Forgetting it gets the drafter asked and timed again. The wait for that doubles each
 * time, so that one which is truly slow costs little. */
static void doubt_slow_timings(const drafting *d) {
    qm_speculation *s = d->speculation;
    const double most_saved = USUAL_ACCEPTANCE * qm_pass_seconds(&s->costs, d->tokens);
    for (size_t i = 0; i < s->drafter_count; i++) {
        if (s->drafters[i]->seconds <= most_saved) {
            continue;
        }
        const size_t passes = ++s->slow_passes[i];
        const bool is_power_of_two = (passes & (passes - 1)) == 0;
        if (passes >= FIRST_RETIMING && is_power_of_two) {
            s->drafters[i]->seconds = 0;
        }
    }
}

qm_status qm_speculate(qm_speculation *speculation, qm_draft **drafts, size_t count, size_t batch) {
    if (speculation->recent_tokens == 0) {
        return QM_OK; /* the first pass shows what one costs */
    }
    drafting d = {speculation, drafts, .tokens = count, .batch = batch};
    d.token_seconds = speculation->recent_seconds / speculation->recent_tokens;
    for (size_t i = 0; i < count; i++) {
        if (drafts[i]->most > 0) {
            drafts[d.open_count++] = drafts[i];
        }
    }
    if (d.open_count > 0) {
        doubt_slow_timings(&d);
    }
    while (d.open_count > 0) {
        for (size_t i = 0; i < speculation->drafter_count; i++) {
            QM_TRY(ask(&d, i));
        }
        QM_TRY(add_guesses(&d));
    }
    return QM_OK;
}

static void count_try(qm_tally *tally, bool right) {
    *tally = (qm_tally){tally->tried + 1, tally->right + (float)right};
}

void qm_draft_learn(qm_draft *draft, size_t position, int32_t token) {
    for (size_t i = 0; i < QM_MOST_DRAFTERS; i++) {
        const qm_guess guess = draft->said[position][i];
        if (guess.token != QM_NO_TOKEN) {
            count_try(&draft->by_confidence[i][guess.confidence], guess.token == token);
            count_try(&draft->by_drafter[i], guess.token == token);
        }
    }
}

void qm_speculation_learn(qm_speculation *speculation, size_t generated, double seconds) {
    speculation->recent_seconds = SPEED_KEPT * speculation->recent_seconds + seconds;
    speculation->recent_tokens = SPEED_KEPT * speculation->recent_tokens + (double)generated;
}
