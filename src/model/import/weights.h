/* A checkpoint's tensors under their GGUF names. */
#ifndef QM_MODEL_IMPORT_WEIGHTS_H
#define QM_MODEL_IMPORT_WEIGHTS_H

#include "model/import/config.h"
#include "model/import/safetensors.h"
#include "model/quantize/source.h"

/* Makes the config's layers, and fills in the source's tensors and shape. Every tensor that the
 * config calls for must be there, in its shape, and the language model must have no other. The
 * checkpoint must outlive the result. */
qm_status qm_import_weights(qm_source *source, qm_imported_config *imported,
                            qm_checkpoint *checkpoint);

/* Frees what qm_import_weights() made, even if it failed. */
void qm_import_weights_release(qm_source *source);

#endif
