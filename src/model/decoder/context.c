/* A sequence of tokens: its memory, its programs, and the cutting of input into batches. */
#include "base/common.h"
#include "model/decoder/decoder.h"
#include "model/limits.h"

#include <stdlib.h>

enum {
    DEFAULT_CAPACITY = 4096,
    DENSE_BATCH = 256,   /* its activations stay in a usual L3 */
    EXPERT_BATCH = 1024, /* each expert gets only a share of the tokens */
};

typedef struct pass {
    qm_program *program;
    size_t tokens;
    size_t outputs;
} pass;

struct qm_context {
    const qm_model *model;
    qm_workspace workspace;
    size_t batch;
    size_t logit_rows;
    size_t length;
    int32_t *positions;
    pass passes[2]; /* the latest for one token, and for several */
};

/* One buffer holds the tokens, their positions, and then the recorder's temporaries. */
static qm_status create_activations(qm_context *context) {
    qm_workspace *w = &context->workspace;
    const size_t list_bytes = qm_round_up(context->batch * sizeof(int32_t), QM_CACHE_LINE);
    w->temporaries = 2 * list_bytes;
    const size_t bytes = qm_decoder_activation_bytes(context->model, w, context->batch);
    QM_TRY(qm_buffer_create(context->model->device, bytes, &w->activations));
    w->tokens = qm_tensor_view(w->activations, 0, QM_TYPE_I32, context->batch, 1, 1);
    w->positions = qm_tensor_view(w->activations, list_bytes, QM_TYPE_I32, context->batch, 1, 1);
    return QM_OK;
}

static qm_status create(qm_context *context, const qm_context_options *given) {
    const qm_config *c = &context->model->config;
    qm_context_options options;
    QM_TRY(qm_read_sized(&options, sizeof options, given, "qm_context_options"));
    const uint32_t capacity = options.capacity ? options.capacity : DEFAULT_CAPACITY;
    if (capacity > QM_MAX_CONTEXT) {
        return QM_FAIL(QM_ERR_ARGUMENT, "a context holds at most %d tokens, not %u", QM_MAX_CONTEXT,
                       capacity);
    }
    const size_t default_batch = c->experts > 0 ? EXPERT_BATCH : DENSE_BATCH;
    context->batch = qm_min(capacity, options.batch ? options.batch : default_batch);
    context->positions = malloc(context->batch * sizeof *context->positions);
    if (context->positions == NULL) {
        return qm_out_of_memory();
    }
    context->workspace.capacity = capacity;
    size_t cache_bytes = 0;
    for (uint32_t i = 0; i < c->layer_count; i++) {
        const qm_layer_config *layer = &c->layers[i];
        cache_bytes +=
            sizeof(uint16_t) * layer->kv_heads * (layer->key_size + layer->value_size) * capacity;
    }
    const qm_status status =
        qm_buffer_create(context->model->device, cache_bytes, &context->workspace.cache);
    if (status != QM_OK) {
        return qm_fail(status, "no room for the KV cache of %u tokens (try a smaller context): %s",
                       capacity, qm_last_error());
    }
    return create_activations(context);
}

qm_status qm_context_create(qm_model *model, const qm_context_options *options,
                            qm_context **context) {
    QM_TRY(qm_check_pointer(model, "model"));
    QM_TRY(qm_check_pointer(context, "context"));
    qm_context *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->model = model;
    const qm_status status = create(made, options);
    if (status != QM_OK) {
        qm_context_release(made);
        return status;
    }
    *context = made;
    return QM_OK;
}

static void forget(pass *p) {
    qm_program_release(p->program);
    p->program = NULL;
}

static void drop_logits(qm_context *context) {
    forget(&context->passes[0]);
    forget(&context->passes[1]);
    qm_buffer_release(context->workspace.logits);
    context->workspace.logits = NULL;
    context->logit_rows = 0;
}

void qm_context_release(qm_context *context) {
    if (context != NULL) {
        drop_logits(context);
        qm_buffer_release(context->workspace.activations);
        qm_buffer_release(context->workspace.cache);
        free(context->positions);
        free(context);
    }
}

static size_t logit_bytes(const qm_context *context, size_t rows) {
    return rows * context->model->info.vocab_size * sizeof(float);
}

static qm_status program_for(qm_context *context, size_t tokens, size_t outputs,
                             qm_program **program) {
    if (outputs > context->logit_rows) {
        drop_logits(context);
        QM_TRY(qm_buffer_create(context->model->device, logit_bytes(context, outputs),
                                &context->workspace.logits));
        context->logit_rows = outputs;
    }
    pass *p = &context->passes[tokens > 1];
    if (p->program == NULL || p->tokens != tokens || p->outputs != outputs) {
        forget(p);
        QM_TRY(
            qm_decoder_record(context->model, &context->workspace, tokens, outputs, &p->program));
        p->tokens = tokens;
        p->outputs = outputs;
    }
    *program = p->program;
    return QM_OK;
}

static qm_status write_list(const qm_tensor *list, const int32_t *values, size_t count) {
    return qm_buffer_write(list->buffer, list->offset, values, count * sizeof *values);
}

static qm_status run_batch(qm_context *context, const int32_t *tokens, size_t count,
                           size_t position, size_t outputs, float *logits) {
    qm_program *program = NULL;
    QM_TRY(program_for(context, count, outputs, &program));
    for (size_t i = 0; i < count; i++) {
        context->positions[i] = (int32_t)(position + i);
    }
    QM_TRY(write_list(&context->workspace.tokens, tokens, count));
    QM_TRY(write_list(&context->workspace.positions, context->positions, count));
    QM_TRY(qm_program_run(program));
    return outputs > 0
               ? qm_buffer_read(context->workspace.logits, 0, logits, logit_bytes(context, outputs))
               : QM_OK;
}

static qm_status check_input(const qm_context *context, const int32_t *tokens, size_t count) {
    const qm_model *model = context->model;
    if (count > context->workspace.capacity - context->length) {
        return QM_FAIL(QM_ERR_LIMIT, "%zu more tokens do not fit in a context of %u that holds %zu",
                       count, context->workspace.capacity, context->length);
    }
    const uint32_t window = model->config.usual_layer.window;
    if (window != 0 && context->length + count > window) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "past %u tokens the model needs sliding-window attention, which qmill lacks",
                       window);
    }
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || (uint32_t)tokens[i] >= model->info.vocab_size) {
            return QM_FAIL(QM_ERR_ARGUMENT, "token %d is not in the vocabulary of %u", tokens[i],
                           model->info.vocab_size);
        }
    }
    return QM_OK;
}

qm_status qm_context_eval(qm_context *context, const int32_t *tokens, size_t count, size_t outputs,
                          float *logits) {
    QM_TRY(qm_check_pointer(context, "context"));
    QM_TRY(count > 0 ? qm_check_pointer(tokens, "tokens") : QM_OK);
    QM_TRY(outputs > 0 ? qm_check_pointer(logits, "logits") : QM_OK);
    if (outputs > count) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%zu tokens cannot give %zu rows of logits", count,
                       outputs);
    }
    QM_TRY(check_input(context, tokens, count));
    const size_t first_output = count - outputs;
    for (size_t done = 0; done < count; done += context->batch) {
        const size_t end = qm_min(count, done + context->batch);
        const size_t from = qm_clamp(first_output, done, end);
        float *out =
            from < end ? logits + (from - first_output) * context->model->info.vocab_size : NULL;
        QM_TRY(
            run_batch(context, tokens + done, end - done, context->length + done, end - from, out));
    }
    context->length += count;
    return QM_OK;
}

void qm_context_truncate(qm_context *context, size_t length) {
    if (context != NULL) {
        context->length = qm_min(context->length, length);
    }
}

qm_status qm_context_explain(qm_context *context, size_t tokens, qm_plan_fn report, void *user) {
    QM_TRY(qm_check_pointer(context, "context"));
    if (report == NULL || tokens == 0 || tokens > context->batch) {
        return QM_FAIL(QM_ERR_ARGUMENT, "explaining needs a callback, and 1 to %zu tokens",
                       context->batch);
    }
    qm_program *program = NULL;
    QM_TRY(program_for(context, tokens, 1, &program));
    for (size_t i = 0; i < qm_program_length(program); i++) {
        qm_plan plan = {.size = sizeof plan};
        QM_TRY(qm_program_explain(program, i, &plan));
        report(&plan, user);
    }
    return QM_OK;
}
