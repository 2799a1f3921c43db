/* What the drafters that run a model share. */
#include "model/generate/drafter.h"

#include <math.h>

/* The least probability for each confidence. */
static const float least_probability[QM_CONFIDENCES] = {0, 0.2F, 0.35F, 0.5F, 0.7F, 0.9F};

qm_guess qm_likeliest(const float *logits, size_t count) {
    size_t best = 0;
    float greatest = logits[0];
    for (size_t token = 1; token < count; token++) {
        if (logits[token] > greatest) {
            greatest = logits[token];
            best = token;
        }
    }
    /* Few tokens are within this distance of the best, and the rest hardly count. */
    const float least = greatest - 8;
    float total = 0;
    for (size_t token = 0; token < count; token++) {
        if (logits[token] > least) {
            total += expf(logits[token] - greatest);
        }
    }
    qm_guess guess = {(int32_t)best};
    while (guess.confidence + 1 < QM_CONFIDENCES &&
           least_probability[guess.confidence + 1] * total <= 1) {
        guess.confidence++;
    }
    return guess;
}

void qm_drafter_learn_time(qm_drafter *drafter, double seconds) {
    const double usual = drafter->seconds > 0 ? drafter->seconds : seconds;
    drafter->seconds = usual + (fmin(seconds, 2 * usual) - usual) / 4;
}
