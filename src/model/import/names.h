/* Where a checkpoint keeps its language model's tensors. */
#ifndef QM_MODEL_IMPORT_NAMES_H
#define QM_MODEL_IMPORT_NAMES_H

#include "model/import/config.h"
#include "model/import/safetensors.h"

typedef struct qm_checkpoint_names {
    const qm_imported_config *imported;
    const char *body;   /* the prefix of the embeddings and the layers */
    const char *output; /* that of the output matrix */
} qm_checkpoint_names;

qm_checkpoint_names qm_find_checkpoint_names(const qm_checkpoint *checkpoint,
                                             const qm_imported_config *imported);

/* A * stands for an expert's number. Layer `layer_count` is the prediction head. */
qm_tensor_name qm_checkpoint_name(const qm_checkpoint_names *names, qm_tensor_role role,
                                  uint32_t layer);

#endif
