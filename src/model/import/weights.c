#include "model/import/weights.h"

#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHAPE_BYTES = 96 };

typedef struct importer {
    qm_source *source;
    const qm_model_type *type;
    const qm_config *config;
    qm_checkpoint *checkpoint;
    uint32_t layer; /* the one being imported */
} importer;

static qm_tensor_name checkpoint_name(const importer *im, qm_tensor_role role, uint32_t expert,
                                      const char *suffix) {
    const char *own = im->type->tensor_names[role];
    const char *stem = own ? own : qm_tensor_defs[role].checkpoint_name;
    const char *star = strchr(stem, '*');
    qm_tensor_name name;
    if (star != NULL) {
        snprintf(name.text, sizeof name.text, "model.layers.%u.%.*s%u%s.%s", im->layer,
                 (int)(star - stem), stem, expert, star + 1, suffix);
    } else if (role < QM_LAYER_ROLES) {
        snprintf(name.text, sizeof name.text, "model.layers.%u.%s.%s", im->layer, stem, suffix);
    } else {
        snprintf(name.text, sizeof name.text, "%s.%s", stem, suffix);
    }
    return name;
}

/* Writes a shape in PyTorch's order, with the row length last, as the checkpoint has it. */
static const char *shape_text(const qm_gguf_tensor *tensor, char text[SHAPE_BYTES]) {
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = tensor->dims; i-- > 0;) {
        length += (size_t)snprintf(text + length, SHAPE_BYTES - length, "%" PRIu64 "%s",
                                   tensor->shape[i], i > 0 ? ", " : "");
    }
    return text;
}

/* Finds a tensor of the checkpoint, checks its shape, and marks it as used. */
static qm_status take(importer *im, const char *name, qm_tensor_shape shape,
                      qm_gguf_tensor *tensor) {
    qm_checkpoint_tensor *found = qm_checkpoint_find(im->checkpoint, name);
    if (found == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the checkpoint has no tensor '%s'", name);
    }
    const qm_gguf_tensor wanted = {
        .dims = shape.dims,
        .shape = {shape.sizes[0], shape.sizes[1], shape.sizes[2], 1},
    };
    if (memcmp(found->tensor.shape, wanted.shape, sizeof wanted.shape) != 0 ||
        found->tensor.dims != wanted.dims) {
        char has[SHAPE_BYTES];
        char needs[SHAPE_BYTES];
        return QM_FAIL(QM_ERR_DATA, "tensor '%s' has shape [%s], but config.json calls for [%s]",
                       name, shape_text(&found->tensor, has), shape_text(&wanted, needs));
    }
    found->used = true;
    *tensor = found->tensor;
    return QM_OK;
}

/* Appends a tensor to the source, which then owns its slices and any data that is not mapped. */
static qm_status append(importer *im, qm_tensor_role role, const char *suffix,
                        qm_source_tensor tensor) {
    tensor.header.name = strdup(qm_gguf_name(im->config, role, im->layer, suffix).text);
    tensor.stored_as_f32 = true;
    im->source->tensors[im->source->count++] = tensor;
    return tensor.header.name ? QM_OK : qm_out_of_memory();
}

static qm_status add_tensor(importer *im, qm_tensor_role role, const char *suffix,
                            qm_tensor_shape shape) {
    const qm_layer_config *layer = &im->config->layers[im->layer];
    const qm_tensor_name stored = checkpoint_name(im, role, 0, suffix);
    qm_source_tensor tensor = {.mapped = true};
    QM_TRY(take(im, stored.text, shape, &tensor.header));
    if (qm_tensor_defs[role].transform == QM_TRANSFORM_PAIR_ROWS &&
        layer->rope.style == QM_ROPE_ADJACENT) {
        tensor.interleave = layer->key_size;
    }
    return append(im, role, suffix, tensor);
}

static qm_status gather_experts(importer *im, qm_tensor_role role, qm_source_tensor *stack) {
    const qm_tensor_shape whole = qm_weight_shape(im->config, role, im->layer);
    const qm_tensor_shape one = {.dims = 2, .sizes = {whole.sizes[0], whole.sizes[1], 1}};
    for (uint32_t expert = 0; expert < im->config->experts; expert++) {
        const qm_tensor_name stored = checkpoint_name(im, role, expert, "weight");
        const qm_type type_so_far = stack->header.type;
        QM_TRY(take(im, stored.text, one, &stack->header));
        if (expert > 0 && stack->header.type != type_so_far) {
            return QM_FAIL(QM_ERR_DATA, "tensor '%s' differs in type from the other experts",
                           stored.text);
        }
        stack->slices[expert] = stack->header.data;
    }
    stack->header.dims = 3;
    stack->header.shape[2] = im->config->experts;
    return QM_OK;
}

static qm_status add_experts(importer *im, qm_tensor_role role) {
    qm_source_tensor stack = {.mapped = true,
                              .slices = calloc(im->config->experts, sizeof(void *))};
    const qm_status status = stack.slices ? gather_experts(im, role, &stack) : qm_out_of_memory();
    if (status != QM_OK) {
        free((void *)stack.slices);
        return status;
    }
    return append(im, role, "weight", stack);
}

static qm_status add_weight_and_bias(importer *im, qm_tensor_role role) {
    const qm_tensor_def *def = &qm_tensor_defs[role];
    if (def->transform == QM_TRANSFORM_STACK_EXPERTS) {
        return add_experts(im, role);
    }
    QM_TRY(add_tensor(im, role, "weight", qm_weight_shape(im->config, role, im->layer)));
    if (def->bias & im->config->biases) {
        QM_TRY(add_tensor(im, role, "bias", qm_bias_shape(im->config, role, im->layer)));
    }
    return QM_OK;
}

static qm_status add_layer(importer *im, uint32_t index) {
    im->layer = index;
    for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
        if (qm_layer_has(&im->config->layers[index], role)) {
            QM_TRY(add_weight_and_bias(im, role));
        }
    }
    return QM_OK;
}

static qm_status add_rope_divisors(importer *im, const qm_rope_config *rope) {
    float *divisors = calloc(rope->pairs, sizeof *divisors);
    if (divisors == NULL) {
        return qm_out_of_memory();
    }
    for (uint32_t pair = 0; pair < rope->pairs; pair++) {
        divisors[pair] = qm_rope_llama3_divisor(rope, pair);
    }
    const qm_gguf_tensor header = {
        .type = QM_TYPE_F32, .dims = 1, .shape = {rope->pairs, 1, 1, 1}, .data = divisors};
    return append(im, QM_TENSOR_ROPE_DIVISORS, "weight", (qm_source_tensor){.header = header});
}

/* A tied checkpoint holds the matrix under either name, or under both. If the two differ,
 * transformers unties them, and so do we. */
static qm_status add_embeddings(importer *im) {
    const qm_tensor_name in_name = checkpoint_name(im, QM_TENSOR_EMBEDDINGS, 0, "weight");
    const qm_tensor_name out_name = checkpoint_name(im, QM_TENSOR_OUTPUT, 0, "weight");
    qm_checkpoint_tensor *in = qm_checkpoint_find(im->checkpoint, in_name.text);
    qm_checkpoint_tensor *out = qm_checkpoint_find(im->checkpoint, out_name.text);
    bool tied = im->config->tied;
    if (tied && in != NULL && out != NULL) {
        tied = in->tensor.bytes == out->tensor.bytes &&
               memcmp(in->tensor.data, out->tensor.data, in->tensor.bytes) == 0;
        out->used = tied;
    }
    im->source->shape.tied = tied;
    const bool only_output = tied && in == NULL && out != NULL;
    qm_source_tensor tensor = {.mapped = true};
    QM_TRY(take(im, only_output ? out_name.text : in_name.text,
                qm_weight_shape(im->config, QM_TENSOR_EMBEDDINGS, 0), &tensor.header));
    return append(im, QM_TENSOR_EMBEDDINGS, "weight", tensor);
}

static qm_status check_all_used(const qm_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->count; i++) {
        const char *name = checkpoint->tensors[i].tensor.name;
        const bool follows_from_config = strstr(name, "rotary_emb.inv_freq") != NULL;
        if (!checkpoint->tensors[i].used && !follows_from_config) {
            return QM_FAIL(QM_ERR_UNSUPPORTED,
                           "tensor '%s' has no place in the model that config.json describes",
                           name);
        }
    }
    return QM_OK;
}

qm_status qm_import_weights(qm_source *source, const qm_model_type *type, const qm_config *config,
                            qm_checkpoint *checkpoint) {
    const size_t most_weights = (size_t)config->layer_count * QM_LAYER_ROLES + QM_ROLES;
    const size_t most_biases = most_weights;
    source->tensors = calloc(most_weights + most_biases, sizeof *source->tensors);
    if (source->tensors == NULL) {
        return qm_out_of_memory();
    }
    const qm_layer_config *usual = &config->usual_layer;
    source->shape = (qm_mix_shape){
        .layers = config->layer_count,
        .heads = usual->heads,
        .kv_heads = usual->kv_heads,
        .experts = config->experts,
    };
    importer im = {.source = source, .type = type, .config = config, .checkpoint = checkpoint};
    QM_TRY(add_embeddings(&im));
    if (usual->rope.scaling == QM_SCALING_LLAMA3) {
        QM_TRY(add_rope_divisors(&im, &usual->rope));
    }
    for (uint32_t i = 0; i < config->layer_count; i++) {
        QM_TRY(add_layer(&im, i));
    }
    QM_TRY(add_weight_and_bias(&im, QM_TENSOR_OUTPUT_NORM));
    if (!source->shape.tied) {
        QM_TRY(add_weight_and_bias(&im, QM_TENSOR_OUTPUT));
    }
    return check_all_used(checkpoint);
}

void qm_import_weights_release(qm_source *source) {
    for (size_t i = 0; i < source->count; i++) {
        const qm_source_tensor *tensor = &source->tensors[i];
        free((void *)tensor->header.name);
        free((void *)tensor->slices);
        if (!tensor->mapped) {
            free((void *)tensor->header.data);
        }
    }
    free(source->tensors);
}
