#include "base/common.h"
#include "model/arch/arch.h"

#include <stdlib.h>

qm_status qm_config_make_layers(qm_config *config) {
    config->layers = calloc(config->layer_count, sizeof *config->layers);
    if (config->layers == NULL) {
        return qm_out_of_memory();
    }
    for (uint32_t i = 0; i < config->layer_count; i++) {
        config->layers[i] = config->usual_layer;
        if (config->architecture->adjust_layer != NULL) {
            config->architecture->adjust_layer(i, &config->layers[i]);
        }
    }
    return QM_OK;
}

void qm_config_release(qm_config *config) {
    free(config->layers);
}
