/* Finding a model's tensors, checking their shapes and putting them on the device. */
#include "base/common.h"
#include "model/arch/arch.h"
#include "model/arch/shared/keys.h"
#include "model/decoder/decoder.h"
#include "model/metadata.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The loader goes over a model's tensors twice. The first time it only checks them, so that a bad
 * file is refused before any weights are packed. */
typedef struct loader {
    qm_model *model;
    const qm_gguf *file;
    const qm_context_options *context; /* to leave room for; NULL for the default */
    bool is_outline;
    bool only_checking;
    uint32_t weight_flags;
    uint32_t layer; /* the one being loaded */
    const qm_gguf_tensor **used;
    size_t used_count;
    const qm_gguf_tensor *divisors[QM_CONTEXT_KINDS]; /* of RoPE's frequencies; optional */
} loader;

static qm_status find_tensor(loader *l, qm_tensor_name full_name, qm_presence presence,
                             qm_tensor_shape shape, const qm_gguf_tensor **tensor) {
    const char *name = full_name.text;
    *tensor = qm_gguf_find_tensor(l->file, name);
    if (*tensor == NULL) {
        return presence == QM_OPTIONAL ? QM_OK
                                       : QM_FAIL(QM_ERR_DATA, "the model has no tensor '%s'", name);
    }
    const uint64_t *wanted = shape.sizes;
    const uint64_t *got = (*tensor)->shape;
    if (got[0] != wanted[0] || got[1] != wanted[1] || got[2] != wanted[2] || got[3] != 1) {
        return QM_FAIL(QM_ERR_DATA,
                       "tensor '%s' has the shape [%llu, %llu, %llu], but the model's metadata "
                       "calls for [%llu, %llu, %llu]",
                       name, (unsigned long long)got[0], (unsigned long long)got[1],
                       (unsigned long long)got[2] * got[3], (unsigned long long)wanted[0],
                       (unsigned long long)wanted[1], (unsigned long long)wanted[2]);
    }
    if (!qm_type_readable((*tensor)->type)) {
        const char *type = qm_type_name((*tensor)->type);
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "tensor '%s' is of type %s (id %u), which qmill cannot compute with", name,
                       type ? type : "unknown", (*tensor)->type);
    }
    if (l->only_checking) {
        l->used[l->used_count++] = *tensor;
    }
    return QM_OK;
}

static void keep_buffer(qm_model *model, qm_buffer *buffer) {
    model->buffers[model->buffer_count++] = buffer;
}

static qm_status upload_floats(qm_model *model, const float *values, size_t count,
                               qm_tensor *vector) {
    qm_buffer *buffer = NULL;
    QM_TRY(qm_buffer_create(model->device, count * sizeof *values, &buffer));
    keep_buffer(model, buffer);
    *vector = qm_tensor_view(buffer, 0, QM_TYPE_F32, count, 1, 1);
    return qm_buffer_write(buffer, 0, values, count * sizeof *values);
}

/* Norms, biases and taps become F32, whatever their type and alignment in the file. A file has the
 * taps of each channel together, and the op wants a row for each tap. */
static qm_status load_floats(loader *l, const qm_gguf_tensor *tensor, bool transposed,
                             qm_tensor *floats) {
    const size_t columns = tensor->shape[transposed];
    const size_t rows = tensor->shape[!transposed];
    const size_t count = columns * rows;
    float *values = malloc(2 * count * sizeof *values);
    QM_TRY(values ? QM_OK : qm_out_of_memory());
    const float *stored = values + count;
    qm_status status = qm_decode_row(tensor->type, tensor->data, count, values + count);
    for (size_t i = 0; status == QM_OK && i < count; i++) {
        values[i] = stored[transposed ? i % columns * rows + i / columns : i];
    }
    if (status == QM_OK) {
        status = upload_floats(l->model, values, count, floats);
        *floats = qm_tensor_view(floats->buffer, 0, QM_TYPE_F32, columns, rows, 1);
    }
    free(values);
    return status;
}

/* Packing speeds up matmuls, so it is wasted on embeddings that are only looked up. */
static qm_status load_matrix(loader *l, qm_tensor_role role, const qm_gguf_tensor *tensor,
                             qm_tensor *matrix) {
    const bool only_looked_up = role == QM_TENSOR_LAYER_EMBEDDINGS ||
                                role == QM_TENSOR_HEAD_EMBEDDINGS ||
                                (role == QM_TENSOR_EMBEDDINGS && !l->model->config.tied);
    const uint32_t flags = l->weight_flags | (only_looked_up ? QM_WEIGHTS_IN_PLACE : 0);
    QM_TRY(qm_weights_load(l->model->device, tensor, flags, matrix));
    keep_buffer(l->model, matrix->buffer);
    return QM_OK;
}

/* Embeddings have no scale. Nor have the router and Gemma 4's down experts, since Gemma 4 keeps
 * other tensors under those names. */
static bool may_have_scale(const loader *l, qm_tensor_role role) {
    if (role == QM_TENSOR_EXPERT_DOWNS) {
        return !qm_layer_has(&l->model->config.layers[l->layer], QM_TENSOR_EXPERT_SCALES);
    }
    return role != QM_TENSOR_ROUTER && role != QM_TENSOR_EMBEDDINGS &&
           role != QM_TENSOR_LAYER_EMBEDDINGS && role != QM_TENSOR_HEAD_EMBEDDINGS;
}

/* NVFP4 checkpoints have a scale for each matrix. Their `input_scale` serves only to round the
 * activations to four bits, which qmill does not do. */
static qm_status find_scale(loader *l, qm_tensor_name name, size_t matrices,
                            const qm_gguf_tensor **scale) {
    const qm_tensor_shape shape = {1, {matrices, 1, 1}};
    QM_TRY(find_tensor(l, qm_companion_name(name, "input_scale"), QM_OPTIONAL, shape, scale));
    return find_tensor(l, qm_companion_name(name, "scale"), QM_OPTIONAL, shape, scale);
}

/* With no `weights`, the tensors are only checked, and may be missing. */
static qm_status load_weights(loader *l, qm_tensor_role role, qm_weights *weights) {
    const qm_config *c = &l->model->config;
    const qm_tensor_def *def = &qm_tensor_defs[role];
    const qm_tensor_name name = qm_gguf_name(c, role, l->layer);
    const qm_tensor_shape shape = qm_weight_shape(c, role, l->layer);
    const qm_gguf_tensor *weight = NULL;
    const qm_gguf_tensor *bias = NULL;
    QM_TRY(find_tensor(l, name, def->optional || !weights ? QM_OPTIONAL : QM_REQUIRED, shape,
                       &weight));
    if (def->bias != 0) {
        QM_TRY(find_tensor(l, qm_companion_name(name, "bias"), QM_OPTIONAL,
                           qm_bias_shape(c, role, l->layer), &bias));
    }
    const bool are_taps = def->shape[0] == QM_EXTENT_TAPS;
    const bool is_matrix = shape.dims > 1 && !are_taps;
    const qm_gguf_tensor *scale = NULL;
    if (is_matrix && may_have_scale(l, role)) {
        QM_TRY(find_scale(l, name, shape.sizes[2], &scale));
    }
    if (weight == NULL || weights == NULL || l->only_checking) {
        return QM_OK;
    }
    QM_TRY(is_matrix ? load_matrix(l, role, weight, &weights->weight)
                     : load_floats(l, weight, are_taps, &weights->weight));
    QM_TRY(scale != NULL ? load_floats(l, scale, false, &weights->scale) : QM_OK);
    return bias != NULL ? load_floats(l, bias, false, &weights->bias) : QM_OK;
}

/* Layers with the same frequencies share one tensor, and so do both kinds of context. */
static qm_status make_frequencies(loader *l, size_t kind) {
    qm_model *model = l->model;
    const qm_rope_config *rope = &model->config.layers[l->layer].rope;
    const qm_gguf_tensor *divisors = rope->takes_divisors ? l->divisors[kind] : NULL;
    qm_tensor *frequencies = model->layers[l->layer].frequencies;
    if (kind == QM_LONG_CONTEXT && l->divisors[kind] == l->divisors[QM_SHORT_CONTEXT]) {
        frequencies[kind] = frequencies[QM_SHORT_CONTEXT];
        return QM_OK;
    }
    for (uint32_t earlier = 0; earlier < l->layer; earlier++) {
        if (model->layers[earlier].frequencies[kind].buffer != NULL &&
            qm_rope_same_frequencies(rope, &model->config.layers[earlier].rope)) {
            frequencies[kind] = model->layers[earlier].frequencies[kind];
            return QM_OK;
        }
    }
    float values[QM_MAX_HEAD_SIZE / 2];
    QM_TRY(divisors ? qm_decode_row(divisors->type, divisors->data, rope->pairs, values) : QM_OK);
    for (uint32_t i = 0; i < rope->pairs; i++) {
        values[i] = qm_rope_frequency(rope, i, divisors ? values[i] : 1);
    }
    return upload_floats(model, values, rope->pairs, &frequencies[kind]);
}

static qm_status make_plain_gain(loader *l, size_t size, float gain) {
    float values[QM_MAX_HEAD_SIZE];
    for (size_t i = 0; i < size; i++) {
        values[i] = gain;
    }
    return upload_floats(l->model, values, size, &l->model->layers[l->layer].plain_gain);
}

static qm_status make_constants(loader *l, const qm_layer_config *layer) {
    if (layer->parts & QM_PART_DELTA_NET) {
        const uint32_t size = l->model->config.delta_head_size;
        return make_plain_gain(l, size, 1 / sqrtf((float)size));
    }
    if ((layer->parts & QM_PART_ATTENTION) && layer->rope.pairs > 0) {
        QM_TRY(make_frequencies(l, QM_SHORT_CONTEXT));
        QM_TRY(make_frequencies(l, QM_LONG_CONTEXT));
    }
    return layer->parts & QM_PART_VALUE_NORM ? make_plain_gain(l, layer->value_size, 1) : QM_OK;
}

/* Only the first prediction head drafts. */
static qm_status load_layer(loader *l) {
    const qm_layer_config *layer = &l->model->config.layers[l->layer];
    const bool is_used = l->layer <= l->model->config.layer_count;
    for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
        if (qm_layer_has(layer, role) && is_used) {
            QM_TRY(load_weights(l, role, &l->model->layers[l->layer].weights[role]));
        } else if (qm_layer_has(layer, role) || qm_layer_may_spare(layer, role)) {
            QM_TRY(load_weights(l, role, NULL));
        }
    }
    return l->only_checking ? QM_OK : make_constants(l, layer);
}

static qm_status find_divisors(loader *l, qm_tensor_role role, qm_presence presence, size_t kind) {
    const qm_config *c = &l->model->config;
    return find_tensor(l, qm_gguf_name(c, role, 0), presence, qm_weight_shape(c, role, 0),
                       &l->divisors[kind]);
}

static qm_status find_rope_divisors(loader *l) {
    if (qm_has_feature(&l->model->config, QM_HAS_LONG_ROPE)) {
        QM_TRY(find_divisors(l, QM_TENSOR_LONG_DIVISORS, QM_OPTIONAL, QM_LONG_CONTEXT));
        return find_divisors(l, QM_TENSOR_SHORT_DIVISORS,
                             l->divisors[QM_LONG_CONTEXT] ? QM_REQUIRED : QM_OPTIONAL,
                             QM_SHORT_CONTEXT);
    }
    QM_TRY(find_divisors(l, QM_TENSOR_ROPE_DIVISORS, QM_OPTIONAL, QM_SHORT_CONTEXT));
    l->divisors[QM_LONG_CONTEXT] = l->divisors[QM_SHORT_CONTEXT];
    return QM_OK;
}

static qm_status load_tensors(loader *l) {
    qm_model *model = l->model;
    const qm_config *c = &model->config;
    QM_TRY(load_weights(l, QM_TENSOR_EMBEDDINGS, &model->embeddings));
    if (c->tied) {
        model->output = model->embeddings;
    } else {
        QM_TRY(load_weights(l, QM_TENSOR_OUTPUT, &model->output));
    }
    QM_TRY(load_weights(l, QM_TENSOR_OUTPUT_NORM, &model->output_norm));
    if (c->layer_input_size > 0) {
        QM_TRY(load_weights(l, QM_TENSOR_LAYER_EMBEDDINGS, &model->layer_embeddings));
        QM_TRY(load_weights(l, QM_TENSOR_LAYER_PROJECTION, &model->layer_projection));
        QM_TRY(load_weights(l, QM_TENSOR_LAYER_PROJECTION_NORM, &model->layer_projection_norm));
    }
    QM_TRY(find_rope_divisors(l));
    for (l->layer = 0; l->layer < qm_config_all_layers(c); l->layer++) {
        QM_TRY(load_layer(l));
    }
    return QM_OK;
}

static int compare_addresses(const void *left, const void *right) {
    return memcmp(left, right, sizeof(void *));
}

/* A tensor that the decoder would not use means that the model has a feature that we lack. */
static qm_status refuse_unused(const loader *l) {
    qsort(l->used, l->used_count, sizeof(void *), compare_addresses);
    for (size_t i = 0; i < qm_gguf_tensor_count(l->file); i++) {
        const qm_gguf_tensor *tensor = qm_gguf_tensor_at(l->file, i);
        if (bsearch(&tensor, l->used, l->used_count, sizeof(void *), compare_addresses) == NULL) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "tensor '%s' has no place in qmill's %s decoder",
                           tensor->name, l->model->info.architecture);
        }
    }
    return QM_OK;
}

static qm_status describe(qm_model *model, const qm_gguf *file) {
    const char *unknown_key = NULL;
    QM_TRY(qm_config_read(file, &model->config, &unknown_key));
    model->info = (qm_model_info){
        .architecture = model->config.architecture->name,
        .vocab_size = model->config.vocab_size,
        .layers = model->config.layer_count,
        .width = model->config.width,
        .trained_context = model->config.trained_context,
        .unknown_key = unknown_key,
    };
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
        model->info.parameters += tensor->shape[0] * tensor->shape[1] * tensor->shape[2];
        model->info.weight_bytes += tensor->bytes;
    }
    return QM_OK;
}

static void use_if_present(const qm_weights *own, qm_weights *weights) {
    if (own->weight.buffer != NULL) {
        *weights = *own;
    }
}

static qm_status make_head(qm_model *model) {
    qm_model *head = malloc(sizeof *head);
    QM_TRY(head ? QM_OK : qm_out_of_memory());
    *head = *model;
    head->layers += model->config.layer_count;
    head->config.layers += model->config.layer_count;
    head->config.layer_count = 1;
    head->config.prediction_layers = 0;
    use_if_present(&head->layers->weights[QM_TENSOR_HEAD_EMBEDDINGS], &head->embeddings);
    use_if_present(&head->layers->weights[QM_TENSOR_HEAD_OUTPUT_NORM], &head->output_norm);
    use_if_present(&head->layers->weights[QM_TENSOR_HEAD_OUTPUT], &head->output);
    model->head = head;
    return QM_OK;
}

static qm_status load(loader *l) {
    qm_model *model = l->model;
    QM_TRY(describe(model, l->file));
    /* The converter counts the heads that a configuration names, even if a checkpoint has none. */
    const uint32_t head = model->config.layer_count;
    if (!qm_gguf_find_tensor(l->file,
                             qm_gguf_name(&model->config, QM_TENSOR_HEAD_JOIN, head).text)) {
        model->config.prediction_layers = 0;
    }
    const size_t tensors = qm_gguf_tensor_count(l->file);
    const size_t layers = qm_config_all_layers(&model->config);
    model->layers = calloc(layers, sizeof *model->layers);
    /* A layer may add its frequencies and a gain. */
    model->buffers = calloc(tensors + (QM_CONTEXT_KINDS + 1) * layers, sizeof(void *));
    l->used = calloc(tensors, sizeof(void *));
    if (model->layers == NULL || model->buffers == NULL || l->used == NULL) {
        return qm_out_of_memory();
    }
    QM_TRY(load_tensors(l));
    QM_TRY(refuse_unused(l));

    const qm_device_info *device = qm_device_get_info(model->device);
    if (device->memory_bytes != 0 && model->info.weight_bytes > device->memory_bytes) {
        return QM_FAIL(QM_ERR_MEMORY,
                       "the model's weights take %llu MiB, and %s can address only %zu MiB",
                       (unsigned long long)model->info.weight_bytes >> 20, device->name,
                       device->memory_bytes >> 20);
    }
    if (l->is_outline) {
        return QM_OK;
    }
    bool packs = false;
    if (!(l->weight_flags & QM_WEIGHTS_IN_PLACE)) {
        QM_TRY(qm_model_can_pack(model, l->context, &packs));
    }
    l->weight_flags |= QM_WEIGHTS_MAPPED | (packs ? 0 : QM_WEIGHTS_IN_PLACE);
    l->only_checking = false;
    QM_TRY(load_tensors(l));
    return model->config.prediction_layers > 0 ? make_head(model) : QM_OK;
}

static qm_status create(qm_device *device, const qm_gguf *file, loader l, qm_model **model) {
    QM_TRY(qm_check_pointer(device, "device"));
    QM_TRY(qm_check_pointer(file, "file"));
    QM_TRY(qm_check_pointer(model, "model"));
    l.model = calloc(1, sizeof *l.model);
    l.file = file;
    l.only_checking = true;
    if (l.model == NULL) {
        return qm_out_of_memory();
    }
    l.model->device = device;
    const qm_status status = load(&l);
    free(l.used);
    if (status != QM_OK) {
        qm_model_release(l.model);
        return status;
    }
    *model = l.model;
    return QM_OK;
}

qm_status qm_model_load(qm_device *device, const qm_gguf *file, qm_model **model) {
    return qm_model_load_for(device, file, NULL, model);
}

qm_status qm_model_load_for(qm_device *device, const qm_gguf *file,
                            const qm_context_options *context, qm_model **model) {
    return create(device, file, (loader){.context = context}, model);
}

qm_status qm_model_outline(qm_device *device, const qm_gguf *file, qm_model **model) {
    return create(device, file, (loader){.is_outline = true}, model);
}

qm_status qm_model_load_in_place(qm_device *device, const qm_gguf *file, qm_model **model) {
    return create(device, file, (loader){.weight_flags = QM_WEIGHTS_IN_PLACE}, model);
}

void qm_model_release(qm_model *model) {
    if (model == NULL) {
        return;
    }
    for (size_t i = 0; i < model->buffer_count; i++) {
        qm_buffer_release(model->buffers[i]);
    }
    free(model->buffers);
    free(model->head);
    free(model->layers);
    qm_config_release(&model->config);
    free(model);
}

const qm_model_info *qm_model_get_info(const qm_model *model) {
    return model ? &model->info : NULL;
}
