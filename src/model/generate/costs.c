/* A pass follows a roofline: it takes the time of reading the weights, until at some number of
 * tokens the arithmetic takes as long. An extended Kalman filter tracks both unknowns. A table of
 * means would not do, since a shared machine changes speed faster than all sizes get timed. */
#include "model/generate/costs.h"

#include <math.h>
#include <stdbool.h>

enum { READING, KNEE, UNKNOWNS };

#define USUAL_KNEE 8.0
#define TOKEN_SHARE 0.02 /* of reading, for what each token adds even below the knee */

/* Standard deviations, all of logarithms. */
#define TIMING_NOISE 0.15
#define FIRST_DOUBT 0.7
static const double drift[UNKNOWNS] = {[READING] = 0.03, [KNEE] = 0.01};

/* The cube sets how sharp the knee is. */
static double arithmetic_cubed(const qm_pass_costs *costs, size_t tokens) {
    return pow((double)tokens / exp(costs->logs[KNEE]), 3);
}

double qm_pass_seconds(const qm_pass_costs *costs, size_t tokens) {
    const double roofline = cbrt(1 + arithmetic_cubed(costs, tokens));
    return exp(costs->logs[READING]) * (roofline + TOKEN_SHARE * (double)tokens);
}

void qm_pass_costs_learn(qm_pass_costs *costs, size_t tokens, double seconds) {
    double(*covariance)[UNKNOWNS] = costs->covariance;
    if (costs->passes++ == 0) {
        costs->logs[KNEE] = log(USUAL_KNEE);
        costs->logs[READING] = log(seconds / qm_pass_seconds(costs, tokens));
        covariance[READING][READING] = covariance[KNEE][KNEE] = FIRST_DOUBT * FIRST_DOUBT;
    }
    const double cubed = arithmetic_cubed(costs, tokens);
    const double slopes[UNKNOWNS] = {[READING] = 1, [KNEE] = -cubed / (1 + cubed)};
    double gains[UNKNOWNS];
    double variance = TIMING_NOISE * TIMING_NOISE;
    for (size_t i = 0; i < UNKNOWNS; i++) {
        gains[i] = covariance[i][READING] * slopes[READING] + covariance[i][KNEE] * slopes[KNEE];
        variance += slopes[i] * gains[i];
    }
    /* A pass that was descheduled, or had to grow the cache, says little. */
    const double limit = 2 * sqrt(variance);
    const double error = fmax(-limit, fmin(limit, log(seconds / qm_pass_seconds(costs, tokens))));
    for (size_t i = 0; i < UNKNOWNS; i++) {
        costs->logs[i] += gains[i] / variance * error;
        for (size_t j = 0; j < UNKNOWNS; j++) {
            covariance[i][j] -= gains[i] * gains[j] / variance;
        }
        const bool is_lost = covariance[i][i] > FIRST_DOUBT * FIRST_DOUBT;
        covariance[i][i] += is_lost ? 0 : drift[i] * drift[i];
    }
}
