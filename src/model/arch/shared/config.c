#include "base/common.h"
#include "model/arch/arch.h"

#include <stdlib.h>

qm_status qm_config_make_layers(qm_config *config) {
    config->layers = calloc(qm_config_all_layers(config), sizeof *config->layers);
    if (config->layers == NULL) {
        return qm_out_of_memory();
    }
    for (uint32_t i = 0; i < qm_config_all_layers(config); i++) {
        config->layers[i] = config->usual_layer;
    }
    return QM_OK;
}

void qm_config_set_window_period(qm_config *config, uint32_t period) {
    for (uint32_t count = period; period > 0 && count <= config->layer_count; count += period) {
        config->layers[count - 1].window = 0;
    }
}

static uint32_t mixer_of(const qm_config *config, uint32_t index) {
    const uint32_t interval = config->attention_interval;
    if (index >= config->layer_count) {
        return QM_PART_ATTENTION | QM_PART_PREDICTION;
    }
    if (interval != 0 && (index + 1) % interval != 0) {
        return QM_PART_DELTA_NET;
    }
    return config->layers[index].kv_heads == 0 ? QM_PART_CONVOLUTION : QM_PART_ATTENTION;
}

static uint32_t feed_forward_of(const qm_config *config, uint32_t index) {
    if (config->experts == 0 || index < config->dense_layers) {
        return QM_PART_DENSE;
    }
    return QM_PART_EXPERTS | (config->shared_width > 0 ? QM_PART_SHARED_EXPERT : 0);
}

/* A layer reads the cache of the latest layer of its own kind that has one. */
static qm_status share_cache(qm_config *config, uint32_t index) {
    qm_layer_config *layer = &config->layers[index];
    layer->parts |= QM_PART_SHARED_KV;
    for (layer->kv_layer = index; layer->kv_layer-- > 0;) {
        const qm_layer_config *owner = &config->layers[layer->kv_layer];
        if (qm_layer_has_own_cache(owner) && owner->window == layer->window &&
            owner->kv_heads == layer->kv_heads) {
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_DATA, "layer %u shares keys and values, but no layer like it makes any",
                   index);
}

static qm_status finish_layer(qm_config *config, uint32_t index) {
    const qm_architecture *architecture = config->architecture;
    qm_layer_config *layer = &config->layers[index];
    layer->parts |= architecture->parts | mixer_of(config, index) | feed_forward_of(config, index);
    layer->parts |= config->layer_input_size > 0 ? QM_PART_LAYER_INPUT : 0;
    if (layer->window != 0 && qm_has_feature(config, QM_HAS_SLIDING_ROPE)) {
        layer->key_size = config->sliding_layer.key_size;
        layer->value_size = config->sliding_layer.value_size;
        layer->rope = config->sliding_layer.rope;
    }
    if ((layer->parts & QM_PART_ATTENTION) &&
        (layer->kv_heads == 0 || layer->heads % layer->kv_heads != 0)) {
        return QM_FAIL(QM_ERR_DATA, "%u attention heads cannot share %u KV heads", layer->heads,
                       layer->kv_heads);
    }
    if ((layer->parts & QM_PART_KEYS_AS_VALUES) && layer->key_size != layer->value_size) {
        return QM_FAIL(QM_ERR_DATA, "layer %u has no values, and its keys are of another size",
                       index);
    }
    if (index < config->layer_count && index + config->shared_kv_layers >= config->layer_count) {
        QM_TRY(share_cache(config, index));
    }
    if (architecture->adjust_layer != NULL) {
        architecture->adjust_layer(index, layer);
    }
    return QM_OK;
}

qm_status qm_config_finish_layers(qm_config *config) {
    for (uint32_t i = 0; i < qm_config_all_layers(config); i++) {
        QM_TRY(finish_layer(config, i));
    }
    if (config->architecture->adjust != NULL) {
        config->architecture->adjust(config);
    }
    return QM_OK;
}

void qm_config_release(qm_config *config) {
    free(config->layers);
}
