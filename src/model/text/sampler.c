/* Picking a token from logits. Each filter (top-k, top-p, min-p) needs only the set of the best
 * candidates and not their order, so nothing is sorted. */
#include "base/common.h"
#include "base/random.h"

#include <qmill/text.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Top-k collects candidates until it has 2k + TOP_K_SLACK, and then keeps only the best k. */
enum { TOP_K_SLACK = 128 };

typedef struct candidate {
    float logit;
    float weight; /* 1 for top-k; after that, proportional to the probability */
    int32_t token;
} candidate;

struct qm_sampler {
    qm_sampler_options options;
    uint64_t random;
    size_t vocab_size;
    float *penalized;
    candidate *candidates;
    size_t count;
};

static qm_status check_range(const char *name, float value, float limit) {
    if (!(isfinite(value) && value >= 0 && value <= limit)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the sampler's %s cannot be %g", name, value);
    }
    return QM_OK;
}

qm_status qm_sampler_create(uint32_t vocab_size, const qm_sampler_options *options,
                            qm_sampler **sampler) {
    if (sampler == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_sampler_create was given a null pointer");
    }
    *sampler = NULL;
    if (vocab_size == 0 || vocab_size > INT32_MAX) {
        return QM_FAIL(QM_ERR_ARGUMENT, "cannot sample from %" PRIu32 " tokens", vocab_size);
    }
    qm_sampler_options given;
    QM_TRY(qm_read_sized(&given, sizeof given, options, "qm_sampler_options"));
    QM_TRY(check_range("repeat_penalty", given.repeat_penalty, INFINITY));
    if (!isfinite(given.presence_penalty) || !isfinite(given.frequency_penalty)) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "the sampler's presence and frequency penalties must be finite");
    }
    QM_TRY(check_range("top_p", given.top_p, 1));
    QM_TRY(check_range("min_p", given.min_p, 1));
    QM_TRY(check_range("temperature", given.temperature, INFINITY));

    qm_sampler *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return qm_out_of_memory();
    }
    self->options = given;
    self->random = given.seed;
    self->vocab_size = vocab_size;
    self->penalized = calloc(vocab_size, sizeof *self->penalized);
    self->candidates = calloc(vocab_size, sizeof *self->candidates);
    if (self->penalized == NULL || self->candidates == NULL) {
        qm_sampler_release(self);
        return qm_out_of_memory();
    }
    *sampler = self;
    return QM_OK;
}

void qm_sampler_release(qm_sampler *sampler) {
    if (sampler != NULL) {
        free(sampler->penalized);
        free(sampler->candidates);
        free(sampler);
    }
}

/* Points `logits` at a copy in which each recent token is penalized. Only the frequency penalty
 * counts a token more than once. */
static qm_status penalize(qm_sampler *self, const float **logits, const int32_t *history,
                          size_t count) {
    const qm_sampler_options *options = &self->options;
    const float penalty = options->repeat_penalty == 0 ? 1 : options->repeat_penalty;
    if (penalty == 1 && options->presence_penalty == 0 && options->frequency_penalty == 0) {
        return QM_OK;
    }
    memcpy(self->penalized, *logits, self->vocab_size * sizeof **logits);
    const size_t first = count - qm_min(count, options->repeat_last_n);
    for (size_t i = first; i < count; i++) {
        if ((size_t)history[i] >= self->vocab_size) {
            return QM_FAIL(QM_ERR_ARGUMENT, "token %" PRId32 " is outside the vocabulary of %zu",
                           history[i], self->vocab_size);
        }
        const float logit = (*logits)[history[i]];
        self->penalized[history[i]] =
            (logit > 0 ? logit / penalty : logit * penalty) - options->presence_penalty;
    }
    for (size_t i = first; i < count; i++) {
        self->penalized[history[i]] -= options->frequency_penalty;
    }
    *logits = self->penalized;
    return QM_OK;
}

static bool is_better(const candidate *a, const candidate *b) {
    return a->logit > b->logit || (a->logit == b->logit && a->token < b->token);
}

static void swap(candidate *a, candidate *b) {
    const candidate held = *a;
    *a = *b;
    *b = held;
}

/* Keeps the smallest set of best candidates whose weights add up to at least `wanted`, with the
 * worst of them last. This is quickselect: those before `low` are kept, and those from `high` on
 * are dropped. */
static void keep_best(qm_sampler *self, double wanted) {
    candidate *items = self->candidates;
    uint64_t pivots = 0;
    size_t low = 0;
    size_t high = self->count;
    while (low < high && wanted > 0) {
        candidate *pivot = &items[high - 1];
        swap(pivot, &items[low + qm_random_below(&pivots, (uint32_t)(high - low))]);
        size_t middle = low;
        double better_weight = 0;
        for (size_t i = low; i < high - 1; i++) {
            if (is_better(&items[i], pivot)) {
                better_weight += items[i].weight;
                swap(&items[i], &items[middle++]);
            }
        }
        swap(pivot, &items[middle]);
        if (better_weight >= wanted) {
            high = middle;
        } else {
            wanted -= better_weight + items[middle].weight;
            low = middle + 1;
        }
    }
    self->count = low;
}

/* Finds the k best logits in one pass. Nearly every logit is below the k-th best so far, and costs
 * only one comparison. */
static qm_status collect_top_k(qm_sampler *self, const float *logits, size_t k) {
    float threshold = -INFINITY;
    self->count = 0;
    for (size_t token = 0; token < self->vocab_size; token++) {
        const float logit = logits[token];
        if (logit <= threshold) {
            continue;
        }
        if (!isfinite(logit)) {
            return QM_FAIL(QM_ERR_DATA, "the logit of token %zu is %s; the model may be corrupt",
                           token, isnan(logit) ? "NaN" : "infinite");
        }
        self->candidates[self->count++] = (candidate){logit, 1, (int32_t)token};
        if (self->count == 2 * k + TOP_K_SLACK) {
            keep_best(self, (double)k);
            threshold = self->candidates[k - 1].logit;
        }
    }
    if (self->count == 0) {
        return QM_FAIL(QM_ERR_DATA, "every logit is minus infinity");
    }
    if (self->count > k) {
        keep_best(self, (double)k);
    }
    return QM_OK;
}

/* Sets each weight to exp((logit - best logit) / temperature), and returns their sum. */
static double weigh(qm_sampler *self, float temperature) {
    float best = -INFINITY;
    for (size_t i = 0; i < self->count; i++) {
        best = self->candidates[i].logit > best ? self->candidates[i].logit : best;
    }
    double total = 0;
    for (size_t i = 0; i < self->count; i++) {
        self->candidates[i].weight = expf((self->candidates[i].logit - best) / temperature);
        total += self->candidates[i].weight;
    }
    return total;
}

/* Min-p is cheaper, so it runs first. Top-p still takes its share of the total weight from before
 * min-p, so the result is the same as if top-p had run first. */
static void apply_top_p_and_min_p(qm_sampler *self) {
    const double total = weigh(self, 1);
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        if (self->candidates[i].weight >= self->options.min_p) {
            self->candidates[kept++] = self->candidates[i];
        }
    }
    self->count = kept;
    if (self->options.top_p > 0 && self->options.top_p < 1) {
        keep_best(self, self->options.top_p * total);
    }
}

static int32_t draw(qm_sampler *self) {
    const double target = weigh(self, self->options.temperature) * qm_random_unit(&self->random);
    size_t at = 0;
    double sum = self->candidates[0].weight;
    while (sum <= target && at + 1 < self->count) {
        sum += self->candidates[++at].weight;
    }
    return self->candidates[at].token;
}

qm_status qm_sampler_pick(qm_sampler *sampler, const float *logits, const int32_t *history,
                          size_t history_count, int32_t *token) {
    if (sampler == NULL || logits == NULL || token == NULL ||
        (history == NULL && history_count > 0)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_sampler_pick was given a null pointer");
    }
    const qm_sampler_options *options = &sampler->options;
    QM_TRY(penalize(sampler, &logits, history, history_count));
    if (options->temperature == 0) {
        QM_TRY(collect_top_k(sampler, logits, 1));
        *token = sampler->candidates[0].token;
        return QM_OK;
    }
    const size_t k = options->top_k > 0 ? options->top_k : sampler->vocab_size;
    QM_TRY(collect_top_k(sampler, logits, qm_min(k, sampler->vocab_size)));
    apply_top_p_and_min_p(sampler);
    *token = draw(sampler);
    return QM_OK;
}
