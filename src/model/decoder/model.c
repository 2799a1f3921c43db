/* Finding a model's tensors, checking their shapes and putting them on the device. */
#include "base/common.h"
#include "model/decoder/decoder.h"
#include "model/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct shape {
    uint64_t columns;
    uint64_t rows;
    uint64_t slices;
} shape;

/* The walk over a model's tensors is made twice: first only to check, so that a bad file is refused
 * before any weights are packed. */
typedef struct loader {
    qm_model *model;
    const qm_gguf *file;
    bool only_checking;
    uint32_t weight_flags;
    char prefix[16]; /* "blk.N." within a layer */
    const qm_gguf_tensor **used;
    size_t used_count;
} loader;

static qm_status find_tensor(loader *l, const char *stem, const char *suffix, qm_presence presence,
                             shape wanted, const qm_gguf_tensor **tensor) {
    char name[64];
    snprintf(name, sizeof name, "%s%s.%s", l->prefix, stem, suffix);
    *tensor = qm_gguf_find_tensor(l->file, name);
    if (*tensor == NULL) {
        return presence == QM_OPTIONAL ? QM_OK
                                       : QM_FAIL(QM_ERR_DATA, "the model has no tensor '%s'", name);
    }
    const uint64_t *got = (*tensor)->shape;
    if (got[0] != wanted.columns || got[1] != wanted.rows || got[2] != wanted.slices ||
        got[3] != 1) {
        return QM_FAIL(QM_ERR_DATA,
                       "tensor '%s' has the shape [%llu, %llu, %llu], but the model's metadata "
                       "calls for [%llu, %llu, %llu]",
                       name, (unsigned long long)got[0], (unsigned long long)got[1],
                       (unsigned long long)got[2] * got[3], (unsigned long long)wanted.columns,
                       (unsigned long long)wanted.rows, (unsigned long long)wanted.slices);
    }
    if (!qm_type_supported((*tensor)->type)) {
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
static qm_status load_vector(loader *l, const char *stem, const char *suffix, qm_presence presence,
                             size_t count, qm_tensor *vector) {
    const qm_gguf_tensor *tensor = NULL;
    QM_TRY(find_tensor(l, stem, suffix, presence, (shape){count, 1, 1}, &tensor));
    if (tensor == NULL || l->only_checking) {
        return QM_OK;
    }
    float *values = malloc(count * sizeof *values);
    qm_status status =
        values ? qm_decode_row(tensor->type, tensor->data, count, values) : qm_out_of_memory();
    if (status == QM_OK) {
        status = upload_floats(l->model, values, count, vector);
    }
    free(values);
    return status;
}

static qm_status load_norm(loader *l, const char *stem, size_t count, qm_tensor *gain) {
    return load_vector(l, stem, "weight", QM_REQUIRED, count, gain);
}

static qm_status load_matrix(loader *l, const char *stem, shape size, uint32_t flags,
                             qm_tensor *weights) {
    const qm_gguf_tensor *tensor = NULL;
    QM_TRY(find_tensor(l, stem, "weight", QM_REQUIRED, size, &tensor));
    if (!l->only_checking) {
        QM_TRY(qm_weights_load(l->model->device, tensor, l->weight_flags | flags, weights));
        keep_buffer(l->model, weights->buffer);
    }
    return QM_OK;
}

static qm_status load_linear(loader *l, const char *stem, size_t inputs, size_t outputs,
                             qm_linear *linear) {
    QM_TRY(load_matrix(l, stem, (shape){inputs, outputs, 1}, 0, &linear->weights));
    return load_vector(l, stem, "bias", QM_OPTIONAL, outputs, &linear->bias);
}

static qm_status load_attention(loader *l, const qm_config *c, qm_layer *layer) {
    const size_t query_width = (size_t)c->heads * c->head_size;
    const size_t key_width = (size_t)c->kv_heads * c->head_size;
    QM_TRY(load_norm(l, "attn_norm", c->width, &layer->attention_norm));
    QM_TRY(load_linear(l, "attn_q", c->width, query_width, &layer->query));
    QM_TRY(load_linear(l, "attn_k", c->width, key_width, &layer->key));
    QM_TRY(load_linear(l, "attn_v", c->width, key_width, &layer->value));
    if (c->architecture->qk_norms) {
        QM_TRY(load_norm(l, "attn_q_norm", c->head_size, &layer->query_norm));
        QM_TRY(load_norm(l, "attn_k_norm", c->head_size, &layer->key_norm));
    }
    return load_linear(l, "attn_output", query_width, c->width, &layer->attention_output);
}

static qm_status load_ffn(loader *l, const qm_config *c, qm_layer *layer) {
    QM_TRY(load_norm(l, "ffn_norm", c->width, &layer->ffn_norm));
    if (c->experts == 0) {
        QM_TRY(load_linear(l, "ffn_gate", c->width, c->ffn_width, &layer->gate));
        QM_TRY(load_linear(l, "ffn_up", c->width, c->ffn_width, &layer->up));
        return load_linear(l, "ffn_down", c->ffn_width, c->width, &layer->down);
    }
    const shape widening = {c->width, c->ffn_width, c->experts};
    const shape narrowing = {c->ffn_width, c->width, c->experts};
    QM_TRY(load_matrix(l, "ffn_gate_inp", (shape){c->width, c->experts, 1}, 0,
                       &layer->router.weights));
    QM_TRY(load_matrix(l, "ffn_gate_exps", widening, 0, &layer->gate.weights));
    QM_TRY(load_matrix(l, "ffn_up_exps", widening, 0, &layer->up.weights));
    return load_matrix(l, "ffn_down_exps", narrowing, 0, &layer->down.weights);
}

static qm_status load_frequencies(loader *l, const qm_rope_config *rope) {
    const qm_gguf_tensor *factors = NULL;
    QM_TRY(
        find_tensor(l, "rope_freqs", "weight", QM_OPTIONAL, (shape){rope->pairs, 1, 1}, &factors));
    if (l->only_checking) {
        return QM_OK;
    }
    float values[QM_MAX_HEAD_SIZE / 2];
    QM_TRY(factors ? qm_decode_row(factors->type, factors->data, rope->pairs, values) : QM_OK);
    for (uint32_t i = 0; i < rope->pairs; i++) {
        values[i] = qm_rope_frequency(rope, i, factors ? values[i] : 1);
    }
    return upload_floats(l->model, values, rope->pairs, &l->model->frequencies);
}

static qm_status load_tensors(loader *l) {
    qm_model *model = l->model;
    const qm_config *c = &model->config;
    const size_t vocab_size = model->info.vocab_size;
    const bool tied = qm_gguf_find_tensor(l->file, "output.weight") == NULL;
    l->prefix[0] = '\0';
    QM_TRY(load_matrix(l, "token_embd", (shape){c->width, vocab_size, 1},
                       tied ? 0 : QM_WEIGHTS_IN_PLACE, &model->embeddings));
    model->output.weights = model->embeddings;
    QM_TRY(tied ? QM_OK : load_linear(l, "output", c->width, vocab_size, &model->output));
    QM_TRY(load_norm(l, "output_norm", c->width, &model->output_norm));
    QM_TRY(load_frequencies(l, &c->rope));
    for (uint32_t i = 0; i < c->layers; i++) {
        snprintf(l->prefix, sizeof l->prefix, "blk.%u.", i);
        QM_TRY(load_attention(l, c, &model->layers[i]));
        QM_TRY(load_ffn(l, c, &model->layers[i]));
    }
    return QM_OK;
}

static int compare_addresses(const void *left, const void *right) {
    return memcmp(left, right, sizeof(void *));
}

/* A tensor that we would ignore means that the model is not the one we think. */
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
    const qm_gguf_tensor *embeddings = qm_gguf_find_tensor(file, "token_embd.weight");
    const qm_gguf_entry *tokens = qm_gguf_find_entry(file, "tokenizer.ggml.tokens");
    if (embeddings == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the model has no tensor 'token_embd.weight'");
    }
    model->info = (qm_model_info){
        .architecture = model->config.architecture->name,
        .vocab_size =
            (uint32_t)qm_clamp(tokens ? tokens->count : embeddings->shape[1], 1, INT32_MAX),
        .layers = model->config.layers,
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
    model->layers = calloc(model->config.layers, sizeof *model->layers);
    model->buffers = calloc(tensors + 1, sizeof(void *)); /* the frequencies may have no tensor */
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
    /* Packing a part of a model that is too large would leave no memory for reading the rest. */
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
    free(model);
}

const qm_model_info *qm_model_get_info(const qm_model *model) {
    return model ? &model->info : NULL;
}
