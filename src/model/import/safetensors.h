/* A folder's weights: model.safetensors, or the shards that its index names. */
#ifndef QM_MODEL_IMPORT_SAFETENSORS_H
#define QM_MODEL_IMPORT_SAFETENSORS_H

#include "model/import/json.h"

typedef struct qm_checkpoint_tensor {
    qm_gguf_tensor tensor; /* with its shape in GGUF's order */
    const char *dtype;
    bool is_float; /* F32, F16 or BF16; only then has the tensor a type */
    bool used;     /* set by the import, so that it can find tensors left over */
} qm_checkpoint_tensor;

typedef struct qm_shard {
    qm_string contents;
    qm_string header_text; /* these two are parts of the contents */
    qm_string data;
    json_t *header; /* owns the tensors' names */
} qm_shard;

typedef struct qm_checkpoint {
    qm_shard *shards;
    size_t shard_count;
    qm_checkpoint_tensor *tensors; /* sorted by name */
    size_t count;
} qm_checkpoint;

/* Fills in a zeroed struct. Close it even after a failure. */
qm_status qm_checkpoint_open(qm_checkpoint *checkpoint, const char *folder);
void qm_checkpoint_close(qm_checkpoint *checkpoint);

qm_checkpoint_tensor *qm_checkpoint_find(const qm_checkpoint *checkpoint, const char *name);

#endif
