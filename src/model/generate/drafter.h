/* A drafter guesses the token that follows a text. A guess can change speed only. */
#ifndef QM_MODEL_GENERATE_DRAFTER_H
#define QM_MODEL_GENERATE_DRAFTER_H

#include <qmill/generate.h>

enum { QM_CONFIDENCES = 6 };

typedef struct qm_guess {
    int32_t token;       /* QM_NO_TOKEN for none */
    uint32_t confidence; /* from 0 up to QM_CONFIDENCES */
} qm_guess;

typedef struct qm_question {
    uint32_t seat; /* the texts of one seat mostly continue each other */
    const qm_tokens *text;
    qm_guess *guess; /* starts as none */
} qm_question;

/* The main model's hidden states at some positions of a text. A token follows each position. */
typedef struct qm_observation {
    uint32_t seat;
    const qm_tokens *text;
    size_t first;
    size_t count;
    float *hidden; /* the drafter may overwrite it */
} qm_observation;

typedef struct qm_drafter {
    /* The questions are of different seats. */
    qm_status (*guess)(struct qm_drafter *self, const qm_question *questions, size_t count);
    /* Optional: frees what it keeps for a seat. */
    void (*forget)(struct qm_drafter *self, uint32_t seat);
    void (*release)(struct qm_drafter *self);

    float usual_acceptance[QM_CONFIDENCES]; /* the share of such guesses that are right */
    double seconds; /* that a guess() takes; 0 if that is negligible, or not known yet */

    /* Optional: is told of each pass of the main model. */
    void (*observe)(struct qm_drafter *self, qm_observation seen);
} qm_drafter;

/* Finds the text's end earlier in the text, and guesses what followed it there. */
qm_drafter *qm_lookup_drafter(void);

/* Asks the options' draft model. Its context is made like `context`, the main model's. */
qm_status qm_model_drafter_create(const qm_generator_options *options,
                                  const qm_tokenizer *tokenizer, const qm_context_options *context,
                                  qm_drafter **drafter);

/* Asks a model's prediction head. Its context is made like `context`, the main model's. */
qm_status qm_head_drafter_create(qm_model *head, const qm_context_options *context,
                                 qm_drafter **drafter);

/* For the drafters that run a model. */

/* Their usual_acceptance. */
#define QM_MODEL_ACCEPTANCE                                                                        \
    { 0.3F, 0.4F, 0.5F, 0.65F, 0.8F, 0.95F }

/* The token with the greatest logit. The confidence follows its probability. */
qm_guess qm_likeliest(const float *logits, size_t count);

/* Takes the first timing as it is, and moves part of the way to each later one. */
void qm_drafter_learn_time(qm_drafter *drafter, double seconds);

#endif
