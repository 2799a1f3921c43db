#include "model/generate/reply.h"

#include "base/common.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void qm_piece_list_join(qm_piece_list *list, qm_piece_list *more) {
    if (more->count == 0) {
        return;
    }
    if (list->count > 0) {
        list->last->next = more->first;
    } else {
        list->first = more->first;
    }
    list->last = more->last;
    list->count += more->count;
    *more = (qm_piece_list){0};
}

qm_stored_piece *qm_piece_list_take(qm_piece_list *list) {
    qm_stored_piece *first = list->first;
    if (first != NULL) {
        list->first = first->next;
        list->count--;
    }
    return first;
}

void qm_piece_list_clear(qm_piece_list *list) {
    while (list->first != NULL) {
        free(qm_piece_list_take(list));
    }
}

static qm_status check_token(const qm_reply *reply, const char *place, int32_t token) {
    if ((size_t)token >= reply->vocab_size) {
        return QM_FAIL(QM_ERR_ARGUMENT, "token %d of the %s is not in the vocabulary of %zu", token,
                       place, reply->vocab_size);
    }
    return QM_OK;
}

static qm_status copy_prompt(qm_reply *reply) {
    const qm_request_options *options = &reply->options;
    if (options->prompt == NULL || options->prompt_count == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the prompt is empty");
    }
    if (options->prompt_count > reply->capacity) {
        return QM_FAIL(QM_ERR_LIMIT, "the prompt has %zu tokens, but the context holds %zu",
                       options->prompt_count, reply->capacity);
    }
    for (size_t i = 0; i < options->prompt_count; i++) {
        QM_TRY(check_token(reply, "prompt", options->prompt[i]));
        QM_TRY(qm_tokens_append(&reply->tokens, options->prompt[i]));
    }
    return QM_OK;
}

static qm_status copy_biases(qm_reply *reply) {
    const qm_request_options *options = &reply->options;
    QM_TRY(options->bias_count > 0 ? qm_check_pointer(options->biases, "biases") : QM_OK);
    reply->biases = calloc(qm_max(1, options->bias_count), sizeof *reply->biases);
    QM_TRY(reply->biases ? QM_OK : qm_out_of_memory());
    for (size_t i = 0; i < options->bias_count; i++) {
        const qm_token_value bias = options->biases[i];
        QM_TRY(check_token(reply, "biases", bias.token));
        if (!(bias.value < INFINITY)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "the bias of token %d cannot be %g", bias.token,
                           bias.value);
        }
        reply->biases[i] = bias;
    }
    return QM_OK;
}

static size_t mask_bytes(const qm_reply *reply) {
    return qm_div_up(reply->vocab_size, 32) * sizeof *reply->allowed;
}

qm_status qm_reply_init(qm_reply *reply, const qm_request_options *options) {
    const qm_request_options *given = &reply->options;
    QM_TRY(qm_read_sized(&reply->options, sizeof *given, options, "qm_request_options"));
    if (given->max_tokens < QM_PROMPT_ONLY) {
        return QM_FAIL(QM_ERR_ARGUMENT, "max_tokens cannot be %lld", (long long)given->max_tokens);
    }
    if (given->alternatives > (given->logprobs ? QM_MOST_ALTERNATIVES : 0)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "there are at most %d alternatives, and only with logprobs",
                       QM_MOST_ALTERNATIVES);
    }
    reply->state = (qm_piece){sizeof(qm_piece), .token = QM_NO_TOKEN, .text = {"", 0}};
    QM_TRY(copy_prompt(reply));
    QM_TRY(copy_biases(reply));
    QM_TRY(qm_stops_init(&reply->stops, given->stops, given->stop_count));
    QM_TRY(qm_sampler_create((uint32_t)reply->vocab_size, given->sampler, &reply->sampler));
    QM_TRY(qm_detokenizer_create(reply->tokenizer, given->decode_flags, &reply->detokenizer));
    reply->allowed = malloc(mask_bytes(reply));
    return reply->allowed ? QM_OK : qm_out_of_memory();
}

void qm_reply_release(qm_reply *reply) {
    free(reply->biases);
    free(reply->allowed);
    qm_sampler_release(reply->sampler);
    qm_detokenizer_release(reply->detokenizer);
    qm_stops_release(&reply->stops);
    qm_tokens_release(&reply->tokens);
    qm_piece_list_clear(&reply->pieces);
}

/* The log-probabilities of a row of logits. */
typedef struct odds {
    float log_total;
    uint32_t count;
    qm_token_value best[QM_MOST_ALTERNATIVES + 1];
} odds;

static odds find_odds(const qm_reply *reply, const float *logits) {
    const uint32_t wanted = reply->options.alternatives;
    odds found = {0};
    float greatest = -INFINITY;
    for (size_t token = 0; token < reply->vocab_size; token++) {
        size_t at = found.count;
        for (; at > 0 && logits[token] > found.best[at - 1].value; at--) {
            found.best[at] = found.best[at - 1];
        }
        found.best[at] = (qm_token_value){(int32_t)token, logits[token]};
        found.count += found.count < wanted;
        greatest = logits[token] > greatest ? logits[token] : greatest;
    }
    double total = 0;
    for (size_t token = 0; token < reply->vocab_size; token++) {
        total += expf(logits[token] - greatest);
    }
    found.log_total = greatest + (float)log(total);
    for (size_t i = 0; i < found.count; i++) {
        found.best[i].value -= found.log_total;
    }
    return found;
}

static qm_status apply_mask(qm_reply *reply, float *logits) {
    const qm_request_options *options = &reply->options;
    memset(reply->allowed, 0xFF, mask_bytes(reply));
    QM_TRY(options->mask(reply->tokens.ids + options->prompt_count, reply->state.generated,
                         reply->allowed, options->mask_user));
    bool any = false;
    for (size_t token = 0; token < reply->vocab_size; token++) {
        const bool allowed = reply->allowed[token / 32] >> token % 32 & 1;
        logits[token] = allowed ? logits[token] : -INFINITY;
        any |= allowed;
    }
    return any ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "the mask allows no token");
}

static qm_status pick(qm_reply *reply, const float *logits, float *adjusted, int32_t *token) {
    const qm_request_options *options = &reply->options;
    if (options->bias_count > 0 || options->mask != NULL) {
        logits = memcpy(adjusted, logits, reply->vocab_size * sizeof *logits);
    }
    for (size_t i = 0; i < options->bias_count; i++) {
        adjusted[reply->biases[i].token] += reply->biases[i].value;
    }
    QM_TRY(options->mask ? apply_mask(reply, adjusted) : QM_OK);
    return qm_sampler_pick(reply->sampler, logits, reply->tokens.ids, reply->tokens.count, token);
}

static qm_status add_piece(qm_reply *reply, qm_piece piece) {
    qm_stored_piece *stored = calloc(1, sizeof *stored + piece.text.length);
    QM_TRY(stored ? QM_OK : qm_out_of_memory());
    for (size_t i = 0; i < piece.alternative_count; i++) {
        stored->alternatives[i] = piece.alternatives[i];
    }
    if (piece.text.length > 0) {
        memcpy(stored->text, piece.text.data, piece.text.length);
    }
    stored->piece = piece;
    stored->piece.alternatives = stored->alternatives;
    stored->piece.text.data = stored->text;
    qm_piece_list_join(&reply->pieces, &(qm_piece_list){stored, stored, 1});
    return QM_OK;
}

/* The first bytes of a character that was cut short are left out. */
static qm_status finish(qm_reply *reply, qm_finish reason) {
    qm_piece last = reply->state;
    last.finish = reason;
    last.text = qm_stops_rest(&reply->stops);
    QM_TRY(add_piece(reply, last));
    reply->state.finish = reason;
    return QM_OK;
}

qm_status qm_reply_extend(qm_reply *reply, const float *logits, float *scratch, int32_t *token) {
    if (reply->options.max_tokens == QM_PROMPT_ONLY) {
        return finish(reply, QM_FINISH_MAX_TOKENS);
    }
    QM_TRY(pick(reply, logits, scratch, token));
    if (qm_tokenizer_is_end(reply->tokenizer, *token)) {
        return finish(reply, QM_FINISH_END);
    }
    QM_TRY(qm_tokens_append(&reply->tokens, *token));
    reply->state.generated++;

    qm_piece piece = reply->state;
    piece.token = *token;
    const odds found = reply->options.logprobs ? find_odds(reply, logits) : (odds){0};
    piece.logprob = reply->options.logprobs ? logits[*token] - found.log_total : 0;
    piece.alternative_count = found.count;
    piece.alternatives = found.best;
    bool stopped = false;
    QM_TRY(qm_detokenizer_push(reply->detokenizer, *token, &piece.text));
    QM_TRY(qm_stops_filter(&reply->stops, &piece.text, &stopped));
    QM_TRY(add_piece(reply, piece));

    if (stopped || reply->state.generated == reply->options.max_tokens) {
        return finish(reply, stopped ? QM_FINISH_STOP : QM_FINISH_MAX_TOKENS);
    }
    return reply->tokens.count > reply->capacity ? finish(reply, QM_FINISH_CONTEXT_FULL) : QM_OK;
}
