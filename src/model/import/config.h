/* A checkpoint's config.json as a config. */
#ifndef QM_MODEL_IMPORT_CONFIG_H
#define QM_MODEL_IMPORT_CONFIG_H

#include "model/arch/arch.h"

/* Fills in a zeroed config, which must be released even after a failure. Refuses, by name, whatever
 * a GGUF cannot express. */
qm_status qm_import_config(const json_t *json, const qm_model_type **type, qm_config *config);

#endif
