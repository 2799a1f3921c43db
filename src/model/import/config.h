/* A checkpoint's config.json as a config. */
#ifndef QM_MODEL_IMPORT_CONFIG_H
#define QM_MODEL_IMPORT_CONFIG_H

#include "model/arch/arch.h"

typedef struct qm_imported_config {
    const qm_model_type *type;
    bool is_multimodal;
    qm_settings settings; /* of the language model */
    qm_config config;
} qm_imported_config;

/* Fills in a zeroed struct with all but the layers, and refuses, by name, whatever a GGUF cannot
 * express. The JSON must outlive it, and its config must be released even after a failure. */
qm_status qm_import_config(const json_t *json, qm_imported_config *imported);

/* Makes the layers, with a prediction head if the checkpoint has one. */
qm_status qm_import_layers(qm_imported_config *imported, bool has_prediction_head);

#endif
