#include "model/decoder/pass.h"

#include "base/common.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

qm_status qm_pass_runner_create(qm_pass_runner *runner, const qm_model *model,
                                const qm_cache *cache, const qm_context_options *options) {
    const bool is_long = options->capacity > model->config.usual_layer.rope.original_context;
    *runner = (qm_pass_runner){.model = model, .workspace = {cache, is_long}};
    const size_t bytes = qm_decoder_activation_bytes(model, cache, options->batch);
    return qm_buffer_create(model->device, bytes, &runner->workspace.activations);
}

void qm_pass_forget_programs(qm_pass_runner *runner) {
    for (size_t i = 0; i < QM_KEPT_PROGRAMS; i++) {
        qm_program_release(runner->programs[i].program);
        runner->programs[i] = (qm_kept_program){0};
    }
}

void qm_pass_runner_release(qm_pass_runner *runner) {
    qm_pass_forget_programs(runner);
    qm_buffer_release(runner->workspace.activations);
    qm_buffer_release(runner->workspace.indices);
    qm_buffer_release(runner->workspace.logits);
    qm_buffer_release(runner->workspace.hidden);
    free(runner->indices);
}

static qm_status replace_buffer(qm_pass_runner *runner, size_t bytes, qm_buffer **buffer) {
    qm_pass_forget_programs(runner);
    qm_buffer_release(*buffer);
    *buffer = NULL;
    return qm_buffer_create(runner->model->device, bytes, buffer);
}

static size_t hidden_bytes(const qm_pass_runner *runner, size_t rows) {
    return rows * runner->model->config.width * sizeof(float);
}

qm_status qm_pass_use_hidden(qm_pass_runner *runner, size_t batch) {
    return replace_buffer(runner, hidden_bytes(runner, batch), &runner->workspace.hidden);
}

static size_t logit_bytes(const qm_pass_runner *runner, size_t rows) {
    return rows * runner->model->info.vocab_size * sizeof(float);
}

static qm_status make_room(qm_pass_runner *runner, qm_pass_shape shape) {
    if (shape.outputs > runner->logit_rows) {
        runner->logit_rows = 0;
        QM_TRY(
            replace_buffer(runner, logit_bytes(runner, shape.outputs), &runner->workspace.logits));
        runner->logit_rows = shape.outputs;
    }
    const size_t indices = qm_pool_indices_at(shape, runner->workspace.cache->pool_count);
    if (indices > runner->index_room) {
        runner->index_room = 0;
        free(runner->indices);
        runner->indices = calloc(2 * indices, sizeof(int32_t));
        QM_TRY(runner->indices ? QM_OK : qm_out_of_memory());
        QM_TRY(replace_buffer(runner, 2 * indices * sizeof(int32_t), &runner->workspace.indices));
        runner->index_room = 2 * indices;
    }
    return QM_OK;
}

qm_status qm_pass_program(qm_pass_runner *runner, qm_pass_shape shape, qm_program **program) {
    QM_TRY(make_room(runner, shape));
    qm_kept_program *kept = runner->programs;
    size_t i = 0;
    while (i + 1 < QM_KEPT_PROGRAMS && memcmp(&kept[i].shape, &shape, sizeof shape) != 0) {
        i++;
    }
    if (memcmp(&kept[i].shape, &shape, sizeof shape) != 0) {
        qm_program_release(kept[i].program);
        kept[i] = (qm_kept_program){0};
        QM_TRY(qm_decoder_record(runner->model, &runner->workspace, shape, &kept[i].program));
        kept[i].shape = shape;
    }
    const qm_kept_program found = kept[i];
    memmove(kept + 1, kept, i * sizeof *kept);
    kept[0] = found;
    *program = found.program;
    return QM_OK;
}

/* The page tables double in length as sequences grow, so that few passes need a new program. */
static qm_pass_shape shape_of(const qm_pass_part *parts, size_t count) {
    qm_pass_shape shape = {.sequences = count, .pages = 1};
    for (const qm_pass_part *part = parts; part < parts + count; part++) {
        shape.tokens += part->span.end - part->span.first;
        shape.outputs += part->outputs;
        while (shape.pages * QM_PAGE_SIZE < part->span.end) {
            shape.pages *= 2;
        }
    }
    return shape;
}

static float query_scale(const qm_config *config, size_t position) {
    if (config->temperature == 0) {
        return 1;
    }
    const size_t contexts = position / config->usual_layer.rope.original_context;
    return 1 + config->temperature * log1pf((float)contexts);
}

/* Makes a position of the pass's sequence number `part` its token number `token`. */
static void describe_token(qm_pass_runner *runner, qm_pass_shape shape, const qm_pass_part *parts,
                           size_t part, size_t position, size_t token) {
    const qm_cache *cache = runner->workspace.cache;
    const qm_cache_span span = parts[part].span;
    const float scale = query_scale(&runner->model->config, position);
    int32_t *own = runner->indices + token;
    own[QM_LIST_IDS * shape.tokens] = parts[part].tokens[position];
    own[QM_LIST_SLOT_BEFORE * shape.tokens] = qm_states_slot(&cache->states, span, position);
    own[QM_LIST_SLOT_AFTER * shape.tokens] = qm_states_slot(&cache->states, span, position + 1);
    memcpy(&own[QM_LIST_QUERY_SCALES * shape.tokens], &scale, sizeof scale);
    for (size_t i = 0; i < cache->pool_count; i++) {
        const qm_kv_pool *pool = &cache->pools[i];
        const int32_t page = pool->tables[span.sequence].pages[position / QM_PAGE_SIZE];
        int32_t *column = runner->indices + qm_pool_indices_at(shape, i) + token;
        column[QM_LIST_POSITIONS * shape.tokens] = (int32_t)position;
        column[QM_LIST_FIRST_VISIBLE * shape.tokens] =
            (int32_t)qm_pool_first_visible(pool, position);
        column[QM_LIST_SEQUENCES * shape.tokens] = (int32_t)part;
        column[QM_LIST_SLOTS * shape.tokens] =
            page * QM_PAGE_SIZE + (int32_t)(position % QM_PAGE_SIZE);
    }
}

static void describe_pages(qm_pass_runner *runner, qm_pass_shape shape, const qm_pass_part *parts,
                           size_t part) {
    const qm_cache *cache = runner->workspace.cache;
    for (size_t i = 0; i < cache->pool_count; i++) {
        const qm_page_table *table = &cache->pools[i].tables[parts[part].span.sequence];
        int32_t *row = runner->indices + qm_page_table_at(shape, i) + part * shape.pages;
        for (size_t page = 0; page < shape.pages; page++) {
            row[page] = page >= table->first && page < table->end ? table->pages[page] : -1;
        }
    }
}

/* The program gives logits for its last tokens, so those that want them go last. */
static qm_status upload_indices(qm_pass_runner *runner, qm_pass_shape shape,
                                const qm_pass_part *parts) {
    size_t next_plain = 0;
    size_t next_output = shape.tokens - shape.outputs;
    for (size_t part = 0; part < shape.sequences; part++) {
        const qm_cache_span span = parts[part].span;
        for (size_t position = span.first; position < span.end; position++) {
            const bool has_logits = position >= span.end - parts[part].outputs;
            describe_token(runner, shape, parts, part, position,
                           has_logits ? next_output++ : next_plain++);
        }
        describe_pages(runner, shape, parts, part);
    }
    const size_t count = qm_pool_indices_at(shape, runner->workspace.cache->pool_count);
    return qm_buffer_write(runner->workspace.indices, 0, runner->indices, count * sizeof(int32_t));
}

typedef enum direction { TO_DEVICE, FROM_DEVICE } direction;

/* Positions `first` up to `end` of a part are the pass's tokens from `*token` on. */
static qm_status move_rows(qm_pass_runner *runner, direction way, const qm_pass_part *part,
                           size_t first, size_t end, size_t *token) {
    const size_t from = qm_clamp(part->first_hidden, first, end);
    const size_t offset = hidden_bytes(runner, *token + from - first);
    const size_t bytes = hidden_bytes(runner, end - from);
    *token += end - first;
    if (part->hidden == NULL || bytes == 0) {
        return QM_OK;
    }
    float *rows = part->hidden + (from - part->first_hidden) * runner->model->config.width;
    return way == TO_DEVICE ? qm_buffer_write(runner->workspace.hidden, offset, rows, bytes)
                            : qm_buffer_read(runner->workspace.hidden, offset, rows, bytes);
}

static qm_status move_hidden(qm_pass_runner *runner, direction way, qm_pass_shape shape,
                             const qm_pass_part *parts) {
    size_t next_plain = 0;
    size_t next_output = shape.tokens - shape.outputs;
    for (const qm_pass_part *part = parts; part < parts + shape.sequences; part++) {
        const size_t first_output = part->span.end - part->outputs;
        QM_TRY(move_rows(runner, way, part, part->span.first, first_output, &next_plain));
        QM_TRY(move_rows(runner, way, part, first_output, part->span.end, &next_output));
    }
    return QM_OK;
}

qm_status qm_pass_run(qm_pass_runner *runner, const qm_pass_part *parts, size_t count) {
    const qm_pass_shape shape = shape_of(parts, count);
    qm_program *program = NULL;
    QM_TRY(qm_pass_program(runner, shape, &program));
    QM_TRY(upload_indices(runner, shape, parts));
    if (qm_is_prediction_head(runner->model) || runner->workspace.probe != NULL) {
        QM_TRY(move_hidden(runner, TO_DEVICE, shape, parts));
    }
    QM_TRY(qm_program_run(program));
    QM_TRY(move_hidden(runner, FROM_DEVICE, shape, parts));
    size_t offset = 0;
    for (const qm_pass_part *part = parts; part < parts + count; part++) {
        const size_t bytes = logit_bytes(runner, part->outputs);
        QM_TRY(bytes > 0 ? qm_buffer_read(runner->workspace.logits, offset, part->logits, bytes)
                         : QM_OK);
        offset += bytes;
    }
    return QM_OK;
}
