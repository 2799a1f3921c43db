#include "model/import/weights.h"

#include "base/common.h"
#include "model/import/names.h"
#include "model/import/rope.h"
#include "model/import/stored.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct importer {
    qm_source *source;
    qm_imported_config *imported;
    const qm_config *config;
    qm_checkpoint *checkpoint;
    qm_checkpoint_names names;
    uint32_t layer; /* the one being imported */
} importer;

/* The source owns the tensor's slices, and any data that is not mapped, from the start. */
static qm_source_tensor *next_tensor(importer *im) {
    return &im->source->tensors[im->source->count++];
}

static qm_status give_name(qm_source_tensor *tensor, qm_tensor_name name) {
    tensor->header.name = strdup(name.text);
    tensor->stored_as_f32 = true;
    return tensor->header.name ? QM_OK : qm_out_of_memory();
}

static qm_checkpoint_tensor *find(const importer *im, qm_tensor_role role) {
    const qm_tensor_name name = qm_checkpoint_name(&im->names, role, im->layer);
    return qm_checkpoint_find(im->checkpoint, name.text);
}

/* A checkpoint has a delta net's value heads in groups that share a key head. A GGUF has the first
 * of each group, then the second of each, and so on. */
static qm_shuffle shuffle_for(const importer *im, qm_tensor_role role, qm_extent side) {
    const qm_config *c = im->config;
    const qm_layer_config *layer = &c->layers[im->layer];
    if (qm_tensor_defs[role].transform == QM_TRANSFORM_PAIR_ROWS && side != QM_EXTENT_WIDTH &&
        layer->rope.style == QM_ROPE_ADJACENT) {
        return (qm_shuffle){0, 2, layer->key_size / 2, 1};
    }
    if (side != QM_EXTENT_DELTA_CHANNELS && side != QM_EXTENT_DELTA_VALUES &&
        side != QM_EXTENT_DELTA_HEADS) {
        return (qm_shuffle){0};
    }
    return (qm_shuffle){
        .first = side == QM_EXTENT_DELTA_CHANNELS ? 2 * c->delta_key_heads * c->delta_head_size : 0,
        .groups = c->delta_key_heads,
        .members = c->delta_value_heads / c->delta_key_heads,
        .unit = side == QM_EXTENT_DELTA_HEADS ? 1 : c->delta_head_size,
    };
}

static void replace_with_floats(qm_source_tensor *vector, const float *values) {
    qm_gguf_tensor header = vector->header;
    header.type = QM_TYPE_F32;
    header.data = values;
    *vector = qm_source_tensor_of(&header);
    vector->mapped = false;
}

static qm_status transform_values(const importer *im, qm_tensor_role role,
                                  qm_source_tensor *vector) {
    const qm_transform transform = qm_tensor_defs[role].transform;
    const bool is_centered =
        transform == QM_TRANSFORM_NORM && im->imported->type->has_centered_norms;
    if (!is_centered && transform != QM_TRANSFORM_NEGATIVE_EXP) {
        return QM_OK;
    }
    const size_t count = vector->header.shape[0];
    float *values = malloc(2 * count * sizeof *values); /* with room for the stored row */
    QM_TRY(values ? QM_OK : qm_out_of_memory());
    const uint8_t *row = qm_source_row(vector, 0, (uint8_t *)(values + count));
    const qm_status status = qm_decode_row(vector->header.type, row, count, values);
    replace_with_floats(vector, values);
    QM_TRY(status);
    const float gain = role == QM_TENSOR_QUERY_NORM ? im->config->query_gain : 1;
    for (size_t i = 0; i < count; i++) {
        values[i] = is_centered ? (1 + values[i]) * gain : -expf(values[i]);
    }
    return QM_OK;
}

static qm_status add_weight(importer *im, qm_tensor_role role, qm_tensor_name stored) {
    const qm_extent *sides = qm_tensor_defs[role].shape;
    const qm_tensor_shape shape = qm_weight_shape(im->config, role, im->layer);
    qm_source_tensor *tensor = next_tensor(im);
    QM_TRY(shape.dims == 3
               ? qm_stored_experts(im->checkpoint, im->imported->type, role, stored, shape, tensor)
               : qm_stored_tensor(im->checkpoint, stored.text, shape, tensor));
    tensor->columns.shuffle = shuffle_for(im, role, sides[0]);
    tensor->rows.shuffle = shuffle_for(im, role, sides[1]);
    QM_TRY(transform_values(im, role, tensor));
    return give_name(tensor, qm_gguf_name(im->config, role, im->layer));
}

static qm_status add_bias(importer *im, qm_tensor_role role, qm_tensor_name stored) {
    const qm_tensor_shape shape = qm_bias_shape(im->config, role, im->layer);
    qm_source_tensor *tensor = next_tensor(im);
    if (shape.dims == 2) {
        QM_TRY(qm_stored_expert_biases(im->checkpoint, role, stored, shape, tensor));
    } else {
        stored = qm_companion_name(stored, "bias");
        QM_TRY(qm_stored_tensor(im->checkpoint, stored.text, shape, tensor));
    }
    tensor->columns.shuffle = shuffle_for(im, role, qm_tensor_defs[role].shape[1]);
    return give_name(tensor, qm_companion_name(qm_gguf_name(im->config, role, im->layer), "bias"));
}

/* Adds a role's tensors if the layer has them. */
static qm_status add_role(importer *im, qm_tensor_role role) {
    const qm_tensor_def *def = &qm_tensor_defs[role];
    const qm_layer_config *layer = &im->config->layers[im->layer];
    qm_checkpoint_tensor *found = find(im, role);
    if (found != NULL && qm_layer_may_spare(layer, role)) {
        found->used = true;
    }
    if (!qm_layer_has(layer, role) || (def->optional && found == NULL)) {
        return QM_OK;
    }
    const qm_tensor_name stored = qm_checkpoint_name(&im->names, role, im->layer);
    QM_TRY(add_weight(im, role, stored));
    return def->bias & im->config->biases ? add_bias(im, role, stored) : QM_OK;
}

static qm_status add_rope_divisors(importer *im, qm_tensor_role role) {
    qm_settings *settings = &im->imported->settings;
    const uint32_t pairs = im->config->usual_layer.rope.pairs;
    float *divisors = calloc(qm_max(1, pairs), sizeof *divisors);
    QM_TRY(divisors ? QM_OK : qm_out_of_memory());
    if (!qm_import_rope_divisors(settings, im->config, role, divisors)) {
        free(divisors);
        return QM_OK;
    }
    qm_source_tensor *tensor = next_tensor(im);
    tensor->header = (qm_gguf_tensor){.dims = 1, .shape = {pairs, 1, 1, 1}};
    replace_with_floats(tensor, divisors);
    QM_TRY(settings->status);
    return give_name(tensor, qm_gguf_name(im->config, role, 0));
}

/* A tied checkpoint holds the matrix under either name, or under both. If the two differ,
 * transformers unties them, and so do we. */
static qm_status add_embeddings(importer *im) {
    const qm_checkpoint_tensor *in = find(im, QM_TENSOR_EMBEDDINGS);
    qm_checkpoint_tensor *out = find(im, QM_TENSOR_OUTPUT);
    bool tied = im->config->tied;
    if (tied && in != NULL && out != NULL) {
        tied = in->tensor.bytes == out->tensor.bytes &&
               memcmp(in->tensor.data, out->tensor.data, in->tensor.bytes) == 0;
        out->used = tied;
    }
    im->source->shape.tied = tied;
    const qm_tensor_role stored =
        tied && in == NULL && out != NULL ? QM_TENSOR_OUTPUT : QM_TENSOR_EMBEDDINGS;
    return add_weight(im, QM_TENSOR_EMBEDDINGS, qm_checkpoint_name(&im->names, stored, 0));
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static qm_status check_all_used(const importer *im) {
    size_t skipped = 0;
    const char *example = NULL;
    for (size_t i = 0; i < im->checkpoint->count; i++) {
        const char *name = im->checkpoint->tensors[i].tensor.name;
        const bool follows_from_config = strstr(name, "rotary_emb.inv_freq") != NULL;
        if (im->checkpoint->tensors[i].used || follows_from_config) {
            continue;
        }
        if (!im->imported->is_multimodal || starts_with(name, im->names.body)) {
            return QM_FAIL(QM_ERR_UNSUPPORTED,
                           "tensor '%s' has no place in the model that config.json describes",
                           name);
        }
        example = name;
        skipped++;
    }
    if (skipped > 0) {
        qm_warn(&im->source->warnings,
                "only the language model is imported: %zu tensors, such as '%s', are left out",
                skipped, example);
    }
    return QM_OK;
}

/* No stored tensor makes more than two. */
static qm_status prepare_source(importer *im) {
    const qm_config *config = im->config;
    im->source->tensors = calloc(2 * im->checkpoint->count + QM_ROLES, sizeof(qm_source_tensor));
    im->source->shape = (qm_mix_shape){
        .layers = qm_config_all_layers(config),
        .heads = config->usual_layer.heads,
        .kv_heads = config->usual_layer.kv_heads,
        .experts = config->experts,
    };
    return im->source->tensors ? QM_OK : qm_out_of_memory();
}

qm_status qm_import_weights(qm_source *source, qm_imported_config *imported,
                            qm_checkpoint *checkpoint) {
    const qm_config *config = &imported->config;
    importer im = {source,
                   imported,
                   config,
                   checkpoint,
                   qm_find_checkpoint_names(checkpoint, imported),
                   .layer = config->layer_count};
    const bool has_head =
        qm_has_feature(config, QM_HAS_PREDICTION) && find(&im, QM_TENSOR_HEAD_JOIN) != NULL;
    QM_TRY(qm_import_layers(imported, has_head));
    QM_TRY(prepare_source(&im));
    im.layer = 0;
    QM_TRY(add_embeddings(&im));
    for (qm_tensor_role role = QM_TENSOR_ROPE_DIVISORS; role < QM_ROLES; role++) {
        QM_TRY(add_rope_divisors(&im, role));
    }
    for (; im.layer < qm_config_all_layers(config); im.layer++) {
        for (qm_tensor_role role = 0; role < QM_LAYER_ROLES; role++) {
            QM_TRY(add_role(&im, role));
        }
    }
    im.layer = 0;
    for (qm_tensor_role role = QM_TENSOR_LAYER_EMBEDDINGS; role < QM_TENSOR_OUTPUT; role++) {
        QM_TRY(add_role(&im, role));
    }
    QM_TRY(source->shape.tied ? QM_OK : add_role(&im, QM_TENSOR_OUTPUT));
    return check_all_used(&im);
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
