/* A drafter that runs a model's own prediction (MTP) head. From the hidden state at one position
 * and the token at the next, the head predicts the token after that. Its own state then stands in
 * for the model's, for a further guess. */
#include "base/clock.h"
#include "base/common.h"
#include "model/decoder/context.h"
#include "model/generate/drafter.h"
#include "model/grow.h"

#include <stdlib.h>
#include <string.h>

/* Entry i of a seat's sequence pairs the state at position start + i with the token after it. The
 * start is past any prefix that the main model took from another seat's cache. */
typedef struct seat {
    size_t start;
    size_t text_length; /* of the text that `hidden` can continue; 0 for none */
    float *hidden;      /* the state before that text's last token */
} seat;

typedef struct head_drafter {
    qm_drafter drafter;
    qm_context *context;
    const qm_model_info *info;
    seat *seats;
    float *hidden; /* of all the seats */
    qm_sequence_input *inputs;
    float *logits;
    size_t logit_rows;
} head_drafter;

static void forget(qm_drafter *drafter, uint32_t index) {
    head_drafter *self = (head_drafter *)drafter;
    qm_context_truncate_sequence(self->context, index, 0);
    self->seats[index].text_length = 0;
}

/* Whether the seat's sequence already holds this text, up to the first position observed. */
static bool reaches(const head_drafter *self, qm_observation seen) {
    const qm_sequence *sequence = &self->context->sequences[seen.seat];
    const size_t start = self->seats[seen.seat].start;
    return seen.first > start && seen.first - start <= sequence->length &&
           memcmp(sequence->tokens, seen.text->ids + start + 1,
                  (seen.first - start) * sizeof(int32_t)) == 0;
}

/* Without logits the head computes only keys and values. If it fails, it just has no guess. */
static void observe(qm_drafter *drafter, qm_observation seen) {
    head_drafter *self = (head_drafter *)drafter;
    seat *own = &self->seats[seen.seat];
    const size_t width = self->info->width;
    own->start = reaches(self, seen) ? own->start : seen.first;
    memcpy(own->hidden, seen.hidden + (seen.count - 1) * width, width * sizeof(float));
    qm_context_truncate_sequence(self->context, seen.seat, seen.first - own->start);
    self->context->sequences[seen.seat].hidden = seen.hidden;
    const qm_sequence_input input = {seen.seat, seen.text->ids + seen.first + 1, seen.count};
    const bool has_run = qm_context_eval_sequences(self->context, &input, 1) == QM_OK;
    own->text_length = has_run ? seen.first + seen.count + 1 : 0;
}

static qm_sequence_input next_input(head_drafter *self, const qm_question *question,
                                    float *logits) {
    seat *own = &self->seats[question->seat];
    const qm_tokens *text = question->text;
    if (own->text_length != text->count) {
        return (qm_sequence_input){question->seat};
    }
    qm_context_truncate_sequence(self->context, question->seat, text->count - 2 - own->start);
    self->context->sequences[question->seat].hidden = own->hidden;
    own->text_length = 0;
    return (qm_sequence_input){question->seat, text->ids + text->count - 1, 1, 1, logits};
}

static qm_status guess(qm_drafter *drafter, const qm_question *questions, size_t count) {
    head_drafter *self = (head_drafter *)drafter;
    const size_t vocab_size = self->info->vocab_size;
    float *logits = qm_grow(self->logits, &self->logit_rows, count, vocab_size * sizeof *logits);
    QM_TRY(logits ? QM_OK : qm_out_of_memory());
    self->logits = logits;

    const double start = qm_seconds_now();
    for (size_t i = 0; i < count; i++) {
        self->inputs[i] = next_input(self, &questions[i], logits + i * vocab_size);
    }
    QM_TRY(qm_context_eval_sequences(self->context, self->inputs, count));
    bool has_run = false;
    for (size_t i = 0; i < count; i++) {
        if (self->inputs[i].outputs > 0) {
            *questions[i].guess = qm_likeliest(self->inputs[i].logits, vocab_size);
            self->seats[questions[i].seat].text_length = questions[i].text->count + 1;
            has_run = true;
        }
    }
    if (has_run) {
        qm_drafter_learn_time(drafter, qm_seconds_now() - start);
    }
    return QM_OK;
}

static void release(qm_drafter *drafter) {
    head_drafter *self = (head_drafter *)drafter;
    qm_context_release(self->context);
    free(self->seats);
    free(self->hidden);
    free(self->inputs);
    free(self->logits);
    free(self);
}

static qm_status prepare(head_drafter *self, qm_model *head, const qm_context_options *options) {
    const size_t width = self->info->width;
    QM_TRY(qm_context_create(head, options, &self->context));
    QM_TRY(qm_pass_use_hidden(&self->context->runner, options->batch));
    self->seats = calloc(options->sequences, sizeof *self->seats);
    self->hidden = calloc(options->sequences * width, sizeof *self->hidden);
    self->inputs = calloc(options->sequences, sizeof *self->inputs);
    QM_TRY(self->seats && self->hidden && self->inputs ? QM_OK : qm_out_of_memory());
    for (size_t i = 0; i < options->sequences; i++) {
        self->seats[i].hidden = self->hidden + i * width;
    }
    return QM_OK;
}

qm_status qm_head_drafter_create(qm_model *head, const qm_context_options *context,
                                 qm_drafter **drafter) {
    head_drafter *self = calloc(1, sizeof *self);
    QM_TRY(self ? QM_OK : qm_out_of_memory());
    self->drafter = (qm_drafter){guess, forget, release, QM_MODEL_ACCEPTANCE, .observe = observe};
    self->info = qm_model_get_info(head);
    const qm_status status = prepare(self, head, context);
    if (status != QM_OK) {
        release(&self->drafter);
        return status;
    }
    *drafter = &self->drafter;
    return QM_OK;
}
