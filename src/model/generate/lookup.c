#include "base/common.h"
#include "model/generate/drafter.h"

enum { LONGEST_MATCH = 16 };

/* The least length of a match for each confidence. */
static const size_t least_match[QM_CONFIDENCES] = {1, 2, 3, 4, 6, 10};

/* Of the longest matches, it takes the latest. Even 100,000 tokens are searched in far less time
 * than a pass takes, so there is no index. */
static qm_guess look_up(const int32_t *tokens, size_t count) {
    qm_guess guess = {QM_NO_TOKEN};
    size_t longest = 0;
    for (size_t end = count - 1; end > longest && longest < LONGEST_MATCH; end--) {
        size_t length = 0;
        while (length < qm_min(end, LONGEST_MATCH) &&
               tokens[end - 1 - length] == tokens[count - 1 - length]) {
            length++;
        }
        if (length > longest) {
            longest = length;
            guess.token = tokens[end];
        }
    }
    while (guess.confidence + 1 < QM_CONFIDENCES && least_match[guess.confidence + 1] <= longest) {
        guess.confidence++;
    }
    return guess;
}

static qm_status guess(qm_drafter *self, const qm_question *questions, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        *questions[i].guess = look_up(questions[i].text->ids, questions[i].text->count);
    }
    return QM_OK;
}

qm_drafter *qm_lookup_drafter(void) {
    static qm_drafter lookup = {guess, .usual_acceptance = {0.2F, 0.35F, 0.5F, 0.6F, 0.75F, 0.9F}};
    return &lookup;
}
