/* A context's sequences, and the cutting of their new tokens into passes. */
#include "model/decoder/context.h"

#include "base/common.h"
#include "model/grow.h"
#include "model/limits.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_CAPACITY = 4096,
    DENSE_BATCH = 256,   /* its activations stay in a usual L3 */
    EXPERT_BATCH = 1024, /* each expert gets only a share of the tokens */
    LEAST_BATCH = 32,    /* to which a default shrinks, if the device refuses its activations */

    /* A chat template may write a prompt's last tokens differently once they are history. */
    UNSURE_PROMPT_END = 8,
};

static qm_status complete_options(const qm_model *model, qm_context_options *options) {
    options->capacity = options->capacity ? options->capacity : DEFAULT_CAPACITY;
    options->sequences = options->sequences ? options->sequences : 1;
    if (options->capacity > QM_MAX_CONTEXT) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a context holds at most %d tokens, not %u", QM_MAX_CONTEXT,
                       options->capacity);
    }
    if (options->sequences > QM_MAX_SEQUENCES) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a context holds at most %d sequences, not %u",
                       QM_MAX_SEQUENCES, options->sequences);
    }
    const size_t default_batch = qm_max(qm_device_get_info(model->device)->batch,
                                        model->config.experts > 0 ? EXPERT_BATCH : DENSE_BATCH);
    options->batch = (uint32_t)qm_min((size_t)options->capacity * options->sequences,
                                      options->batch ? options->batch : default_batch);
    return QM_OK;
}

static qm_status create(qm_context *context, const qm_model *model,
                        const qm_context_options *given) {
    const qm_context_options *options = &context->options;
    QM_TRY(qm_read_sized(&context->options, sizeof *options, given, "qm_context_options"));
    const bool has_own_batch = options->batch != 0;
    QM_TRY(complete_options(model, &context->options));
    context->sequences = calloc(options->sequences, sizeof *context->sequences);
    context->parts = calloc(options->sequences, sizeof *context->parts);
    context->spans = calloc(options->sequences, sizeof *context->spans);
    if (context->sequences == NULL || context->parts == NULL || context->spans == NULL) {
        return qm_out_of_memory();
    }
    QM_TRY(qm_cache_create(&context->cache, model->device, &model->config, options));
    qm_status status = qm_pass_runner_create(&context->runner, model, &context->cache, options);
    while (status == QM_ERR_MEMORY && !has_own_batch && options->batch > LEAST_BATCH) {
        context->options.batch /= 2;
        status = qm_pass_runner_create(&context->runner, model, &context->cache, options);
    }
    return status;
}

qm_status qm_context_create(qm_model *model, const qm_context_options *options,
                            qm_context **context) {
    QM_TRY(qm_check_pointer(model, "model"));
    QM_TRY(qm_check_pointer(context, "context"));
    qm_context *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = create(made, model, options);
    if (status != QM_OK) {
        qm_context_release(made);
        return status;
    }
    *context = made;
    return QM_OK;
}

void qm_context_release(qm_context *context) {
    if (context == NULL) {
        return;
    }
    qm_pass_runner_release(&context->runner);
    qm_cache_release(&context->cache);
    for (size_t i = 0; context->sequences != NULL && i < context->options.sequences; i++) {
        free(context->sequences[i].tokens);
    }
    free(context->sequences);
    free(context->parts);
    free(context->spans);
    free(context);
}

static qm_status check_sequence(const qm_context *context, uint32_t sequence) {
    QM_TRY(qm_check_pointer(context, "context"));
    if (sequence >= context->options.sequences) {
        return QM_FAIL(QM_ERR_ARGUMENT, "there is no sequence %u in a context made for %u",
                       sequence, context->options.sequences);
    }
    return QM_OK;
}

/* In a file from qmill 0.1.0, a model that slides in only some layers looks like one whose window,
 * in every layer, is its whole context. Such a file is exact only up to that length. */
static qm_status check_window_is_known(const qm_config *config, size_t length) {
    bool is_ambiguous = config->trained_context != 0 && length > config->trained_context;
    for (size_t i = 0; is_ambiguous && i < config->layer_count; i++) {
        is_ambiguous = config->layers[i].window == config->trained_context;
    }
    if (is_ambiguous) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the file does not say which layers slide past %u tokens, which is both its "
                       "window and its context: import the model again",
                       config->trained_context);
    }
    return QM_OK;
}

static qm_status check_input(const qm_context *context, const qm_sequence_input *input) {
    QM_TRY(check_sequence(context, input->sequence));
    QM_TRY(input->count > 0 ? qm_check_pointer(input->tokens, "tokens") : QM_OK);
    QM_TRY(input->outputs > 0 ? qm_check_pointer(input->logits, "logits") : QM_OK);
    if (input->outputs > input->count) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%zu tokens cannot give %zu rows of logits", input->count,
                       input->outputs);
    }
    const size_t length = context->sequences[input->sequence].length;
    if (input->count > context->options.capacity - length) {
        return QM_FAIL(QM_ERR_LIMIT, "%zu more tokens do not fit in a context of %u that holds %zu",
                       input->count, context->options.capacity, length);
    }
    QM_TRY(check_window_is_known(&context->runner.model->config, length + input->count));
    const uint32_t vocab_size = context->runner.model->info.vocab_size;
    for (const int32_t *token = input->tokens; token != input->tokens + input->count; token++) {
        if (*token < 0 || (uint32_t)*token >= vocab_size) {
            return QM_FAIL(QM_ERR_ARGUMENT, "token %d is not in the vocabulary of %u", *token,
                           vocab_size);
        }
    }
    return QM_OK;
}

static qm_status make_room(qm_sequence *sequence, size_t length) {
    int32_t *tokens = qm_grow(sequence->tokens, &sequence->room, length, sizeof *tokens);
    QM_TRY(tokens ? QM_OK : qm_out_of_memory());
    sequence->tokens = tokens;
    return QM_OK;
}

/* Puts each input's tokens after its sequence's own, without counting them yet. */
static qm_status take_inputs(qm_context *context, const qm_sequence_input *inputs, size_t count) {
    context->calls++;
    for (const qm_sequence_input *input = inputs; input != inputs + count; input++) {
        QM_TRY(check_input(context, input));
        qm_sequence *sequence = &context->sequences[input->sequence];
        if (sequence->latest_call == context->calls) {
            return QM_FAIL(QM_ERR_ARGUMENT, "sequence %u has two inputs", input->sequence);
        }
        sequence->latest_call = context->calls;
        if (input->count > 0) {
            QM_TRY(make_room(sequence, sequence->length + input->count));
            memcpy(sequence->tokens + sequence->length, input->tokens,
                   input->count * sizeof *input->tokens);
        }
    }
    return QM_OK;
}

/* Up to `most` of the tokens that an input's sequence still lacks in the cache. */
static qm_pass_part next_part(const qm_context *context, const qm_sequence_input *input,
                              size_t most) {
    const qm_sequence *sequence = &context->sequences[input->sequence];
    const size_t goal = input->count > 0 ? sequence->length + input->count : sequence->cached;
    const size_t end = qm_min(goal, sequence->cached + most);
    const size_t first_output = goal - input->outputs;
    const size_t from = qm_clamp(first_output, sequence->cached, end);
    const bool is_prompt = input->count >= input->outputs + UNSURE_PROMPT_END;
    qm_pass_part part = {
        .span = {input->sequence, sequence->cached, end, .sure_length = first_output + 1,
                 .landmark = is_prompt ? first_output - UNSURE_PROMPT_END : 0},
        .tokens = sequence->tokens,
        .outputs = end - from,
        .hidden = sequence->hidden,
        .first_hidden = sequence->length,
    };
    if (part.outputs > 0) {
        part.logits =
            input->logits + (from - first_output) * context->runner.model->info.vocab_size;
    }
    return part;
}

/* Fills the next pass from the inputs, in their order. Returns the number of its parts. */
static size_t fill_pass(qm_context *context, const qm_sequence_input *inputs, size_t count) {
    size_t parts = 0;
    size_t room = context->options.batch;
    for (size_t i = 0; i < count && room > 0; i++) {
        const qm_pass_part part = next_part(context, &inputs[i], room);
        if (part.span.first < part.span.end) {
            context->parts[parts] = part;
            context->spans[parts++] = part.span;
            room -= part.span.end - part.span.first;
        }
    }
    return parts;
}

static qm_status run_pass(qm_context *context, size_t parts) {
    qm_cache *cache = &context->cache;
    const qm_cache_span *spans = context->spans;
    for (size_t i = 0; i < parts; i++) {
        qm_cache_slide(cache, spans[i]);
    }
    if (!qm_cache_has_room(cache, spans, parts)) {
        qm_pass_forget_programs(&context->runner);
        QM_TRY(qm_cache_grow(cache, spans, parts));
    }
    QM_TRY(qm_cache_claim(cache, spans, parts));
    QM_TRY(qm_pass_run(&context->runner, context->parts, parts));
    for (size_t i = 0; i < parts; i++) {
        context->sequences[spans[i].sequence].cached = spans[i].end;
    }
    return QM_OK;
}

static void truncate_sequence(qm_context *context, uint32_t index, size_t length) {
    qm_sequence *sequence = &context->sequences[index];
    sequence->length = qm_min(sequence->length, length);
    sequence->cached =
        qm_cache_truncate(&context->cache, index, qm_min(sequence->cached, sequence->length));
}

qm_status qm_context_eval_sequences(qm_context *context, const qm_sequence_input *inputs,
                                    size_t count) {
    QM_TRY(qm_check_pointer(context, "context"));
    QM_TRY(count > 0 ? qm_check_pointer(inputs, "inputs") : QM_OK);
    QM_TRY(take_inputs(context, inputs, count));
    qm_status status = QM_OK;
    for (size_t parts = 0; status == QM_OK && (parts = fill_pass(context, inputs, count)) > 0;) {
        status = run_pass(context, parts);
    }
    for (size_t i = 0; i < count; i++) {
        if (status == QM_OK) {
            context->sequences[inputs[i].sequence].length += inputs[i].count;
        } else {
            truncate_sequence(context, inputs[i].sequence, SIZE_MAX);
        }
    }
    return status;
}

qm_status qm_context_eval(qm_context *context, const int32_t *tokens, size_t count, size_t outputs,
                          float *logits) {
    const qm_sequence_input input = {0, tokens, count, outputs, logits};
    return qm_context_eval_sequences(context, &input, 1);
}

qm_status qm_context_truncate_sequence(qm_context *context, uint32_t sequence, size_t length) {
    QM_TRY(check_sequence(context, sequence));
    truncate_sequence(context, sequence, length);
    return QM_OK;
}

void qm_context_truncate(qm_context *context, size_t length) {
    if (context != NULL) {
        truncate_sequence(context, 0, length);
    }
}

qm_status qm_context_fork(qm_context *context, uint32_t from, uint32_t to) {
    QM_TRY(check_sequence(context, from));
    QM_TRY(check_sequence(context, to));
    const qm_sequence *source = &context->sequences[from];
    qm_sequence *copy = &context->sequences[to];
    if (from == to) {
        return QM_OK;
    }
    QM_TRY(make_room(copy, source->length));
    QM_TRY(qm_cache_fork(&context->cache, from, to));
    for (copy->length = 0; copy->length < source->length; copy->length++) {
        copy->tokens[copy->length] = source->tokens[copy->length];
    }
    copy->cached = source->cached;
    return QM_OK;
}

qm_status qm_context_explain(qm_context *context, size_t tokens, qm_plan_fn report, void *user) {
    QM_TRY(qm_check_pointer(context, "context"));
    if (report == NULL || tokens == 0 || tokens > context->options.batch) {
        return QM_FAIL(QM_ERR_ARGUMENT, "explaining needs a callback, and 1 to %u tokens",
                       context->options.batch);
    }
    const qm_pass_shape at_full_length = {
        .tokens = tokens,
        .outputs = 1,
        .sequences = 1,
        .pages = qm_div_up(context->options.capacity, QM_PAGE_SIZE),
    };
    qm_program *program = NULL;
    QM_TRY(qm_pass_program(&context->runner, at_full_length, &program));
    for (size_t i = 0; i < qm_program_length(program); i++) {
        qm_plan plan = {.size = sizeof plan};
        QM_TRY(qm_program_explain(program, i, &plan));
        report(&plan, user);
    }
    return QM_OK;
}
