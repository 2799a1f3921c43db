#include "model/calibrate/calibrator.h"

#include "base/mapped_file.h"
#include "model/decoder/context.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_CHUNK = 512, ENOUGH_TOKENS = 4096 };

/* How many tokens have a residual at one time, by default. Products need all of them at once. */
enum { TOKENS_FOR_SQUARES = 16384, TOKENS_FOR_PRODUCTS = 65536 };

qm_status qm_calibration_text_check(const qm_calibration_text *given, qm_calibration_text *text) {
    QM_TRY(qm_read_sized(text, sizeof *text, given, "qm_calibration_text"));
    text->chunk_size = text->chunk_size ? text->chunk_size : DEFAULT_CHUNK;
    if (text->text == NULL || text->length + 1 < text->chunk_size) {
        return QM_FAIL(
            QM_ERR_ARGUMENT,
            "the calibration text has %zu bytes, and so fewer than one chunk of %u tokens",
            text->text ? text->length : 0, text->chunk_size);
    }
    if (memchr(text->text, '\0', text->length) != NULL) {
        return QM_FAIL(QM_ERR_DATA,
                       "the calibration text has a zero byte: it must be plain text in UTF-8");
    }
    return QM_OK;
}

static void choose_chunks(qm_calibrator *self, size_t most) {
    const size_t tokens = self->wants_products ? TOKENS_FOR_PRODUCTS : TOKENS_FOR_SQUARES;
    self->chunks = qm_min(self->tokens.count / self->chunk_size, most ? most : SIZE_MAX);
    self->in_hand = qm_min(self->chunks, qm_div_up(tokens, self->chunk_size));
    if (!self->wants_products || self->in_hand == self->chunks) {
        return;
    }
    if (most == 0) {
        qm_warn(&self->warnings, "only the first %zu of the text's %zu chunks are used by default",
                self->in_hand, self->chunks);
        self->chunks = self->in_hand;
    }
    self->in_hand = self->chunks;
}

/* As in llama.cpp, each chunk starts a text of its own. */
static qm_status cut_text(qm_calibrator *self, const qm_tokenizer *tokenizer,
                          qm_calibration_text text) {
    QM_TRY(qm_tokenizer_encode(tokenizer, text.text, text.length, QM_ENCODE_ADD_SPECIAL,
                               &self->tokens));
    self->chunk_size = text.chunk_size;
    choose_chunks(self, text.most_chunks);
    if (self->chunks == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "the calibration text has %zu tokens, fewer than one chunk of %zu",
                       self->tokens.count, self->chunk_size);
    }
    if (self->chunks * self->chunk_size < ENOUGH_TOKENS) {
        qm_warn(&self->warnings, "%zu tokens are too few to calibrate well; give %d or more",
                self->chunks * self->chunk_size, ENOUGH_TOKENS);
    }
    const qm_tokenizer_info *info = qm_tokenizer_get_info(tokenizer);
    for (size_t chunk = 0; info->add_bos && chunk < self->chunks; chunk++) {
        self->tokens.ids[chunk * self->chunk_size] = info->bos;
    }
    return QM_OK;
}

qm_status qm_calibrator_open(qm_calibrator *self, const char *path,
                             const qm_calibration_text *given) {
    qm_calibration_text text;
    QM_TRY(qm_calibration_text_check(given, &text));
    QM_TRY(qm_gguf_open(path, &self->file));
    qm_tokenizer *tokenizer = NULL;
    QM_TRY(qm_tokenizer_load(self->file, &tokenizer));
    const qm_status status = cut_text(self, tokenizer, text);
    qm_tokenizer_release(tokenizer);
    QM_TRY(status);

    QM_TRY(qm_model_load_in_place(self->device, self->file, &self->model));
    const qm_context_options options = {sizeof options, (uint32_t)self->chunk_size,
                                        .batch = (uint32_t)self->chunk_size};
    QM_TRY(qm_context_create(self->model, &options, &self->context));
    QM_TRY(qm_pass_use_hidden(&self->context->runner, self->chunk_size));
    self->context->runner.workspace.probe = &self->probe;
    self->residuals =
        calloc(self->in_hand * self->chunk_size, self->model->config.width * sizeof(float));
    return self->residuals ? QM_OK : qm_out_of_memory();
}

void qm_calibrator_close(qm_calibrator *self) {
    qm_context_release(self->context);
    qm_probe_clear(&self->probe);
    qm_model_release(self->model);
    qm_gguf_close(self->file);
    qm_tokens_release(&self->tokens);
    free(self->residuals);
}

uint32_t qm_calibrator_steps(const qm_calibrator *self) {
    return self->model->config.layer_count + !self->model->config.tied;
}

static qm_tensor_name name_of(const qm_calibrator *self, const qm_capture *capture) {
    const qm_config *config = &self->model->config;
    const uint32_t layer = self->probe.layer;
    for (qm_tensor_role role = 0; role < QM_LAYER_ROLES && layer < config->layer_count; role++) {
        if (self->model->layers[layer].weights[role].weight.buffer == capture->weights.buffer) {
            return qm_gguf_name(config, role, layer);
        }
    }
    return qm_gguf_name(config, QM_TENSOR_OUTPUT, 0);
}

static qm_status append_items(const qm_calibrator *self, qm_inputs_list *list) {
    for (const qm_capture *capture = self->probe.captures;
         capture < self->probe.captures + self->probe.count; capture++) {
        qm_inputs item = {.columns = capture->weights.shape[0],
                          .matrices = capture->weights.shape[2],
                          .has_products = self->wants_products};
        if (capture->x.buffer == NULL) {
            item = list->items[list->count - 1];
            item.is_borrowed = true;
        }
        item.name = name_of(self, capture);
        QM_TRY(qm_inputs_append(list, item));
    }
    return QM_OK;
}

/* A token has one row of `x` for all its experts, or one for each. An expert's rows are gathered in
 * `room`, which has a row for each token. */
static qm_status add_by_expert(const qm_calibrator *self, const qm_capture *capture, const float *x,
                               const int32_t *chosen, float *room, qm_inputs *inputs) {
    const size_t used = capture->chosen.shape[0];
    for (size_t expert = 0; expert < inputs->matrices; expert++) {
        size_t count = 0;
        for (size_t i = 0; i < used * self->chunk_size && count < self->chunk_size; i++) {
            if ((size_t)chosen[i] == expert) {
                const size_t row = capture->x.shape[1] == 1 ? i / used : i;
                memcpy(room + count++ * inputs->columns, x + row * inputs->columns,
                       inputs->columns * sizeof *x);
            }
        }
        QM_TRY(qm_inputs_add(inputs, self->device, expert, room, count));
    }
    return QM_OK;
}

/* `x` has room for the captured inputs, and after them for what add_by_expert() needs. */
static qm_status read_and_add(const qm_calibrator *self, const qm_capture *capture, float *x,
                              size_t room_bytes, qm_inputs *inputs) {
    const size_t x_bytes = capture->x.stride[3];
    QM_TRY(qm_buffer_read(capture->x.buffer, 0, x, x_bytes));
    if (capture->chosen.buffer == NULL) {
        return qm_inputs_add(inputs, self->device, 0, x, self->chunk_size);
    }
    float *room = x + x_bytes / sizeof *x;
    void *chosen = room + room_bytes / sizeof *x;
    QM_TRY(qm_buffer_read(capture->chosen.buffer, 0, chosen, capture->chosen.stride[3]));
    return add_by_expert(self, capture, x, chosen, room, inputs);
}

static qm_status add_capture(const qm_calibrator *self, const qm_capture *capture,
                             qm_inputs *inputs) {
    const size_t id_bytes = capture->chosen.stride[3];
    const size_t room_bytes = id_bytes > 0 ? self->chunk_size * capture->x.stride[1] : 0;
    float *x = malloc(capture->x.stride[3] + room_bytes + id_bytes);
    QM_TRY(x ? QM_OK : qm_out_of_memory());
    const qm_status status = read_and_add(self, capture, x, room_bytes, inputs);
    free(x);
    return status;
}

static qm_status run_chunk(qm_calibrator *self, size_t chunk) {
    const size_t steps = qm_calibrator_steps(self);
    const size_t own = chunk - self->first_in_hand;
    const size_t done = self->first_in_hand * steps + self->probe.layer * self->in_hand + own;
    QM_TRY(self->poll((double)done / (double)(self->chunks * steps), self->poll_user));
    qm_context_truncate(self->context, 0);
    self->context->sequences[0].hidden =
        self->residuals + own * self->chunk_size * self->model->config.width;
    return qm_context_eval(self->context, self->tokens.ids + chunk * self->chunk_size,
                           self->chunk_size, 0, NULL);
}

static void drop_pages(const qm_gguf *file) {
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
        qm_drop_mapped_pages(tensor->data, tensor->bytes);
    }
}

/* The step's items start at `first` in the list. */
static qm_status measure_layer(qm_calibrator *self, qm_inputs_list *list, size_t first) {
    qm_pass_forget_programs(&self->context->runner);
    for (size_t chunk = self->first_in_hand; chunk < self->first_in_hand + self->in_hand; chunk++) {
        QM_TRY(run_chunk(self, chunk));
        QM_TRY(chunk == 0 ? append_items(self, list) : QM_OK);
        for (size_t i = 0; i < self->probe.count; i++) {
            qm_inputs *inputs = &list->items[first + i];
            QM_TRY(inputs->is_borrowed ? QM_OK
                                       : add_capture(self, &self->probe.captures[i], inputs));
        }
    }
    for (size_t i = first; i < first + self->probe.count; i++) {
        if (!qm_inputs_are_finite(&list->items[i])) {
            return QM_FAIL(QM_ERR_DATA,
                           "running the text gave NaN or infinity before '%s': check the weights "
                           "that come before it",
                           list->items[i].name.text);
        }
    }
    drop_pages(self->file);
    self->probe.layer++;
    return QM_OK;
}

qm_status qm_calibrator_step(qm_calibrator *self, qm_inputs_list *list) {
    return measure_layer(self, list, list->count);
}

qm_status qm_calibrator_run(qm_calibrator *self, qm_inputs_list *list) {
    for (; self->first_in_hand < self->chunks; self->first_in_hand += self->in_hand) {
        self->in_hand = qm_min(self->in_hand, self->chunks - self->first_in_hand);
        self->probe.layer = 0;
        for (size_t first = 0; self->probe.layer < qm_calibrator_steps(self);) {
            QM_TRY(measure_layer(self, list, first));
            first += self->probe.count;
        }
    }
    return QM_OK;
}
