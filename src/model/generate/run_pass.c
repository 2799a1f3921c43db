/* One pass: drafts, the model, and each request's next tokens. */
#include "base/clock.h"
#include "model/generate/generator.h"

#include <stdio.h>

enum { LEAST_TIMED_PROMPT = 16 };

void qm_request_set_outcome(qm_request *request, qm_status status) {
    request->outcome = status;
    if (status != QM_OK) {
        snprintf(request->error, sizeof request->error, "%s", qm_last_error());
    }
}

/* A guess is of use only if the token after it could be kept. */
static size_t most_guesses(const qm_generator *g, const qm_reply *reply) {
    const size_t most = qm_min(g->draft_max, reply->capacity - reply->tokens.count);
    const int64_t limit = reply->options.max_tokens;
    return limit > 0 ? qm_min(most, (size_t)limit - reply->state.generated - 1) : most;
}

/* A pass that reads prompts has no arithmetic to spare for guesses. */
static bool only_generates(const qm_generator *g) {
    for (const qm_turn *turn = g->turns; turn < g->turns + g->turn_count; turn++) {
        const qm_reply *reply = &turn->request->reply;
        if (reply->state.generated == 0 || turn->first + 1 < reply->tokens.count) {
            return false;
        }
    }
    return true;
}

static qm_status draft(qm_generator *g, bool generating) {
    for (size_t i = 0; i < g->turn_count; i++) {
        qm_request *request = g->turns[i].request;
        g->drafts[i] = &request->draft;
        qm_draft_begin(&request->draft, g->turns[i].seat, &request->reply.tokens,
                       generating ? most_guesses(g, &request->reply) : 0);
    }
    return qm_speculate(&g->speculation, g->drafts, g->turn_count, g->context->options.batch);
}

static qm_status ask_for_hidden(qm_generator *g, size_t tokens) {
    const size_t width = g->context->runner.model->config.width;
    float *hidden = qm_grow(g->hidden, &g->hidden_rows, tokens, width * sizeof *hidden);
    QM_TRY(hidden ? QM_OK : qm_out_of_memory());
    g->hidden = hidden;
    for (const qm_sequence_input *input = g->inputs; input < g->inputs + g->turn_count; input++) {
        g->context->sequences[input->sequence].hidden = hidden;
        hidden += input->count * width;
    }
    return QM_OK;
}

/* Row 0 of the logits is scratch. */
static qm_status evaluate(qm_generator *g, size_t *tokens) {
    size_t rows = 1;
    for (size_t i = 0; i < g->turn_count; i++) {
        const qm_turn *turn = &g->turns[i];
        const qm_tokens *text = &turn->request->reply.tokens;
        const size_t guesses = turn->request->draft.count;
        g->inputs[i] = (qm_sequence_input){
            .sequence = turn->seat,
            .tokens = text->ids + turn->first,
            .count = turn->end + guesses - turn->first,
            .outputs = turn->end + guesses == text->count ? 1 + guesses : 0,
        };
        rows += g->inputs[i].outputs;
        *tokens += g->inputs[i].count;
    }
    float *logits = qm_grow(g->logits, &g->logit_rows, rows, g->vocab_size * sizeof *logits);
    QM_TRY(logits ? QM_OK : qm_out_of_memory());
    g->logits = logits;
    logits += g->vocab_size;
    for (size_t i = 0; i < g->turn_count; i++) {
        g->inputs[i].logits = logits;
        logits += g->inputs[i].outputs * g->vocab_size;
    }
    QM_TRY(g->observer ? ask_for_hidden(g, *tokens) : QM_OK);
    return qm_context_eval_sequences(g->context, g->inputs, g->turn_count);
}

/* The sampler picks from each row just as it would without guesses. A row is valid as long as the
 * guesses before it were what the sampler picked. Returns how many it has used. */
static size_t pick_tokens(qm_generator *g, qm_request *request, const qm_sequence_input *input) {
    qm_reply *reply = &request->reply;
    size_t row = 0;
    for (bool valid = input->outputs > 0; valid && !request->cancelled; row++) {
        const bool has_guess = row < request->draft.count;
        const int32_t guess = has_guess ? reply->tokens.ids[reply->tokens.count] : QM_NO_TOKEN;
        int32_t token = QM_NO_TOKEN;
        qm_request_set_outcome(request, qm_reply_extend(reply, input->logits + row * g->vocab_size,
                                                        g->logits, &token));
        qm_draft_learn(&request->draft, row, token);
        valid = has_guess && token == guess && request->outcome == QM_OK &&
                reply->state.finish == QM_FINISH_NONE;
        reply->state.accepted += valid;
    }
    return row;
}

static size_t finish_turn(qm_generator *g, const qm_turn *turn, const qm_sequence_input *input) {
    qm_reply *reply = &turn->request->reply;
    reply->state.prompt_read =
        (uint32_t)qm_clamp(turn->end, reply->state.prompt_read, reply->options.prompt_count);
    reply->state.drafted += (uint32_t)turn->request->draft.count;
    const size_t rows = pick_tokens(g, turn->request, input);
    qm_context_truncate_sequence(g->context, turn->seat, turn->end + qm_max(rows, 1) - 1);
    const qm_sequence *sequence = &g->context->sequences[turn->seat];
    const size_t followed = qm_min(sequence->length, reply->tokens.count - 1);
    if (g->observer != NULL && followed > turn->first) {
        g->observer->observe(g->observer,
                             (qm_observation){turn->seat, &reply->tokens, turn->first,
                                              followed - turn->first, sequence->hidden});
    }
    return rows;
}

qm_status qm_generator_run_pass(qm_generator *g) {
    const bool generating = only_generates(g);
    const double start = qm_seconds_now();
    qm_status status = draft(g, generating);
    const double drafted = qm_seconds_now();
    size_t tokens = 0;
    if (status == QM_OK) {
        status = evaluate(g, &tokens);
    }
    const double end = qm_seconds_now();
    for (const qm_turn *turn = g->turns; turn < g->turns + g->turn_count; turn++) {
        turn->request->reply.tokens.count -= turn->request->draft.count;
    }
    QM_TRY(status);

    size_t generated = 0;
    for (size_t i = 0; i < g->turn_count; i++) {
        generated += finish_turn(g, &g->turns[i], &g->inputs[i]);
    }
    if (generating && end > drafted) {
        qm_pass_costs_learn(&g->speculation.costs, tokens, end - drafted);
        qm_speculation_learn(&g->speculation, generated, end - start);
    } else if (tokens >= LEAST_TIMED_PROMPT) {
        g->prompt_token_seconds = (end - start) / (double)tokens;
    }
    return QM_OK;
}
