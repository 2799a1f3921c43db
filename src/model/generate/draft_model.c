/* A drafter that takes the likeliest token of a small model. */
#include "base/clock.h"
#include "base/common.h"
#include "model/decoder/context.h"
#include "model/generate/drafter.h"
#include "model/grow.h"
#include "model/metadata.h"
#include "model/text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

/* A call is timed only if it reads at most this many tokens for each seat, as it usually does. */
enum { FEW_TOKENS = 4 };

typedef struct model_drafter {
    qm_drafter drafter;
    qm_context *context;
    size_t vocab_size;
    size_t shared_tokens; /* that both models have */
    qm_sequence_input *inputs;
    int32_t *tokens; /* room for one batch */
    float *logits;
    size_t logit_rows;
} model_drafter;

static bool is_padding(const qm_vocab *vocab, size_t token) {
    const qm_string spelling = vocab->spellings[token];
    return vocab->kinds[token] == QM_TOKEN_UNUSED ||
           (spelling.length > 4 && memcmp(spelling.data, "[PAD", 4) == 0);
}

static qm_status compare_vocabularies(const qm_vocab *main, const qm_vocab *draft) {
    const qm_vocab *longer = main->count > draft->count ? main : draft;
    const size_t shared = qm_min(main->count, draft->count);
    for (size_t token = 0; token < shared; token++) {
        const qm_string ours = main->spellings[token];
        const qm_string theirs = draft->spellings[token];
        if (!qm_strings_equal(ours, theirs) && !is_padding(main, token) &&
            !is_padding(draft, token)) {
            return QM_FAIL(QM_ERR_ARGUMENT,
                           "the draft model has another vocabulary: its token %zu is '%.*s', and "
                           "the model's is '%.*s'",
                           token, (int)qm_min(theirs.length, 64), theirs.data,
                           (int)qm_min(ours.length, 64), ours.data);
        }
    }
    for (size_t token = shared; token < longer->count; token++) {
        const qm_string extra = longer->spellings[token];
        if (!is_padding(longer, token)) {
            return QM_FAIL(
                QM_ERR_ARGUMENT,
                "the draft model has another vocabulary: it has %zu tokens and the model "
                "%zu, of which token %zu, '%.*s', is not padding",
                draft->count, main->count, token, (int)qm_min(extra.length, 64), extra.data);
        }
    }
    return QM_OK;
}

/* Padding that only the main model has becomes token 0. */
static int32_t own_token(const model_drafter *self, int32_t token) {
    return (size_t)token < self->shared_tokens ? token : 0;
}

/* Makes the input that brings a seat up to its text, or as far as `room` tokens do. */
static qm_sequence_input catch_up(model_drafter *self, const qm_question *question, int32_t *tokens,
                                  size_t room) {
    const qm_sequence *sequence = &self->context->sequences[question->seat];
    const qm_tokens *text = question->text;
    size_t kept = 0;
    while (kept < qm_min(sequence->length, text->count - 1) &&
           sequence->tokens[kept] == own_token(self, text->ids[kept])) {
        kept++;
    }
    qm_context_truncate_sequence(self->context, question->seat, kept);
    const size_t count = qm_min(room, text->count - kept);
    for (size_t i = 0; i < count; i++) {
        tokens[i] = own_token(self, text->ids[kept + i]);
    }
    return (qm_sequence_input){question->seat, tokens, count, kept + count == text->count};
}

/* A call reads one batch at most, so a long prompt takes several, and stalls nobody. */
static qm_status guess(qm_drafter *drafter, const qm_question *questions, size_t count) {
    model_drafter *self = (model_drafter *)drafter;
    float *logits =
        qm_grow(self->logits, &self->logit_rows, count, self->vocab_size * sizeof *logits);
    QM_TRY(logits ? QM_OK : qm_out_of_memory());
    self->logits = logits;

    const double start = qm_seconds_now();
    size_t fed = 0;
    for (size_t i = 0; i < count; i++) {
        self->inputs[i] =
            catch_up(self, &questions[i], self->tokens + fed, self->context->options.batch - fed);
        self->inputs[i].logits = logits + i * self->vocab_size;
        fed += self->inputs[i].count;
    }
    QM_TRY(qm_context_eval_sequences(self->context, self->inputs, count));
    for (size_t i = 0; i < count; i++) {
        if (self->inputs[i].outputs > 0) {
            *questions[i].guess = qm_likeliest(self->inputs[i].logits, self->shared_tokens);
        }
    }
    if (fed <= FEW_TOKENS * count) {
        qm_drafter_learn_time(drafter, qm_seconds_now() - start);
    }
    return QM_OK;
}

static void forget(qm_drafter *drafter, uint32_t seat) {
    qm_context_truncate_sequence(((model_drafter *)drafter)->context, seat, 0);
}

static void release(qm_drafter *drafter) {
    model_drafter *self = (model_drafter *)drafter;
    qm_context_release(self->context);
    free(self->inputs);
    free(self->tokens);
    free(self->logits);
    free(self);
}

/* The cache has the default types, since another might not suit the small model's heads. */
static qm_status make_context(model_drafter *self, qm_model *model,
                              const qm_context_options *like) {
    const qm_context_options options = {sizeof options, like->capacity,
                                        .sequences = like->sequences};
    QM_TRY(qm_context_create(model, &options, &self->context));
    self->context->cache.states.recent = QM_MOST_RECENT_SNAPSHOTS; /* each guess is a pass */
    self->inputs = calloc(options.sequences, sizeof *self->inputs);
    self->tokens = calloc(self->context->options.batch, sizeof *self->tokens);
    return self->inputs && self->tokens ? QM_OK : qm_out_of_memory();
}

qm_status qm_model_drafter_create(const qm_generator_options *options,
                                  const qm_tokenizer *tokenizer, const qm_context_options *context,
                                  qm_drafter **drafter) {
    QM_TRY(qm_check_pointer(options->draft_tokenizer, "draft_tokenizer"));
    QM_TRY(compare_vocabularies(&tokenizer->vocab, &options->draft_tokenizer->vocab));
    model_drafter *self = calloc(1, sizeof *self);
    QM_TRY(self ? QM_OK : qm_out_of_memory());
    self->drafter = (qm_drafter){guess, forget, release, QM_MODEL_ACCEPTANCE};
    self->vocab_size = qm_model_get_info(options->draft_model)->vocab_size;
    self->shared_tokens = qm_min(self->vocab_size, tokenizer->vocab.count);
    const qm_status status = make_context(self, options->draft_model, context);
    if (status != QM_OK) {
        release(&self->drafter);
        return status;
    }
    *drafter = &self->drafter;
    return QM_OK;
}
