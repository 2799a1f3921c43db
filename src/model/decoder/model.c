/* Finding a model's tensors, checking their shapes and putting them on the device. */
#include "base/common.h"
#include "model/arch/arch.h"
#include "model/arch/shared/keys.h"
#include "model/decoder/decoder.h"
#include "model/metadata.h"

#include <stdlib.h>
#include <string.h>

/* The loader goes over a model's tensors twice. The first time it only checks them, so that a bad
 * file is refused before any weights are packed. */
typedef struct loader {
    qm_model *model;
    const qm_gguf *file;
    bool only_checking;
    uint32_t weight_flags;
    uint32_t layer; /* the one being loaded */
    const qm_gguf_tensor **used;
    size_t used_count;
} loader;

static qm_status find_tensor(loader *l, qm_tensor_role role, const char *suffix,
                             qm_presence presence, qm_tensor_shape shape,
                             const qm_gguf_tensor **tensor) {
    const qm_tensor_name full_name = qm_gguf_name(&l->model->config, role, l->layer, suffix);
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

/* Norms and biases become F32, whatever their type and alignment in the file. */
static qm_status load_vector(loader *l, qm_tensor_role role, const char *suffix,
                             qm_presence presence, qm_tensor_shape shape, qm_tensor *vector) {
    const qm_gguf_tensor *tensor = NULL;
    QM_TRY(find_tensor(l, role, suffix, presence, shape, &tensor));
    if (tensor == NULL || l->only_checking) {
        return QM_OK;
    }
    const size_t count = shape.sizes[0];
    float *values = malloc(count * sizeof *values);
    qm_status status =
        values ? qm_decode_row(tensor->type, tensor->data, count, values) : qm_out_of_memory();
    if (status == QM_OK) {
        status = upload_floats(l->model, values, count, vector);
    }
    free(values);
    return status;
}

static qm_status load_matrix(loader *l, qm_tensor_role role, qm_tensor_shape shape,
                             qm_tensor *matrix) {
    const qm_gguf_tensor *tensor = NULL;
    QM_TRY(find_tensor(l, role, "weight", QM_REQUIRED, shape, &tensor));
    if (l->only_checking) {
        return QM_OK;
    }
    /* Packing speeds up matmuls, so it is wasted on embeddings that are only looked up. */
    const bool only_looked_up = role == QM_TENSOR_EMBEDDINGS && !l->model->config.tied;
    const uint32_t flags = l->weight_flags | (only_looked_up ? QM_WEIGHTS_IN_PLACE : 0);
    QM_TRY(qm_weights_load(l->model->device, tensor, flags, matrix));
    keep_buffer(l->model, matrix->buffer);
    return QM_OK;
}

static qm_status load_weights(loader *l, qm_tensor_role role, qm_weights *weights) {
    const qm_config *c = &l->model->config;
    const qm_tensor_shape shape = qm_weight_shape(c, role, l->layer);
    if (shape.dims == 1) {
        return load_vector(l, role, "weight", QM_REQUIRED, shape, &weights->weight);
    }
    QM_TRY(load_matrix(l, role, shape, &weights->weight));
    if (qm_tensor_defs[role].bias != 0) {
        QM_TRY(load_vector(l, role, "bias", QM_OPTIONAL, qm_bias_shape(c, role, l->layer),
                           &weights->bias));
    }
    return QM_OK;
}

/* Layers with the same frequencies share one tensor. The file's divisors, if it has any, are for
 * the layers that have the usual RoPE. */
static qm_status make_frequencies(qm_model *model, uint32_t index, const qm_gguf_tensor *divisors) {
    const qm_config *c = &model->config;
    const qm_rope_config *rope = &c->layers[index].rope;
    qm_tensor *frequencies = &model->layers[index].frequencies;
    for (uint32_t earlier = 0; earlier < index; earlier++) {
        if (qm_rope_same_frequencies(rope, &c->layers[earlier].rope)) {
            *frequencies = model->layers[earlier].frequencies;
            return QM_OK;
        }
    }
    const bool divided = divisors != NULL && qm_rope_same_frequencies(rope, &c->usual_layer.rope);
    float values[QM_MAX_HEAD_SIZE / 2];
    QM_TRY(divided ? qm_decode_row(divisors->type, divisors->data, rope->pairs, values) : QM_OK);
    for (uint32_t i = 0; i < rope->pairs; i++) {
        values[i] = qm_rope_frequency(rope, i, divided ? values[i] : 1);
    }
    return upload_floats(model, values, rope->pairs, frequencies);
}

static qm_status load_layer(loader *l, uint32_t index, const qm_gguf_tensor *rope_divisors) {
    const qm_layer_config *config = &l->model->config.layers[index];
    l->layer = index;
    for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
        if (qm_layer_has(config, role)) {
            QM_TRY(load_weights(l, role, &l->model->layers[index].weights[role]));
        }
    }
    if (config->rope.pairs > 0 && !l->only_checking) {
        QM_TRY(make_frequencies(l->model, index, rope_divisors));
    }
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
    const qm_gguf_tensor *rope_divisors = NULL;
    QM_TRY(find_tensor(l, QM_TENSOR_ROPE_DIVISORS, "weight", QM_OPTIONAL,
                       qm_weight_shape(c, QM_TENSOR_ROPE_DIVISORS, 0), &rope_divisors));
    for (uint32_t i = 0; i < c->layer_count; i++) {
        QM_TRY(load_layer(l, i, rope_divisors));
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
    QM_TRY(qm_config_read(file, &model->config));
    model->info = (qm_model_info){
        .architecture = model->config.architecture->name,
        .vocab_size = model->config.vocab_size,
        .layers = model->config.layer_count,
        .width = model->config.width,
        .trained_context = model->config.trained_context,
    };
    for (size_t i = 0; i < qm_gguf_tensor_count(file); i++) {
        const qm_gguf_tensor *tensor = qm_gguf_tensor_at(file, i);
        model->info.parameters += tensor->shape[0] * tensor->shape[1] * tensor->shape[2];
        model->info.weight_bytes += tensor->bytes;
    }
    return QM_OK;
}

static qm_status load(loader *l) {
    qm_model *model = l->model;
    QM_TRY(describe(model, l->file));
    const size_t tensors = qm_gguf_tensor_count(l->file);
    const size_t layers = model->config.layer_count;
    model->layers = calloc(layers, sizeof *model->layers);
    model->buffers = calloc(tensors + layers, sizeof(void *)); /* a layer may add its frequencies */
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
    /* Packed weights are a copy in memory. If they cannot all fit, none are packed, because a
     * partial copy would leave no memory for the mapped pages of the rest. */
    const bool fits = model->info.weight_bytes <= device->packing_bytes;
    l->weight_flags = QM_WEIGHTS_MAPPED | (fits ? 0 : QM_WEIGHTS_IN_PLACE);
    l->only_checking = false;
    return load_tensors(l);
}

qm_status qm_model_load(qm_device *device, const qm_gguf *file, qm_model **model) {
    QM_TRY(qm_check_pointer(device, "device"));
    QM_TRY(qm_check_pointer(file, "file"));
    QM_TRY(qm_check_pointer(model, "model"));
    loader l = {.model = calloc(1, sizeof *l.model), .file = file, .only_checking = true};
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

void qm_model_release(qm_model *model) {
    if (model == NULL) {
        return;
    }
    for (size_t i = 0; i < model->buffer_count; i++) {
        qm_buffer_release(model->buffers[i]);
    }
    free(model->buffers);
    free(model->layers);
    qm_config_release(&model->config);
    free(model);
}

const qm_model_info *qm_model_get_info(const qm_model *model) {
    return model ? &model->info : NULL;
}
